package linux

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/hw"
)

// Config says what a Host attaches to.
type Config struct {
	// Patterns choose interfaces by name, as path.Match does. If there are none, every IPoIB
	// interface is chosen. A bond is chosen by its own name, and its members never are.
	Patterns []string
	// Log takes warnings. Nil discards them.
	Log *slog.Logger
}

// A Host is this machine's attachment to the fabric. It sends on the interfaces
// that Watch last reported, also after Watch has returned.
type Host struct {
	tree  tree
	log   *slog.Logger
	drops counters
	// changed tells Watch to look at the interfaces again.
	changed chan struct{}
	// closing ends when Close is called.
	closing context.Context
	cancel  context.CancelFunc
	readers sync.WaitGroup

	warnOfNoRDMACM sync.Once
	// watching is held for as long as Watch runs.
	watching sync.Mutex

	// Socket readers hold observerMu for reading while they call the observer. Watch holds it
	// for writing while it opens sockets and reports. So no packet comes before its interface.
	observerMu sync.RWMutex
	observer   hw.Observer

	mu          sync.RWMutex
	chosen      patterns
	attachments map[hw.InterfaceID]*attachment
	saPorts     map[hw.PortID]*saPort
	events      map[hw.PortID]portEvents
	// netdevs holds every IPoIB interface, whether it is chosen or not.
	netdevs []netdev
}

var _ hw.Host = (*Host)(nil)

// Open returns a Host, which the caller must close. If a chosen interface exists
// and the process lacks CAP_NET_RAW, the error wraps os.ErrPermission.
func Open(cfg Config) (*Host, error) {
	chosen, err := newPatterns(cfg.Patterns)
	if err != nil {
		return nil, err
	}
	devs, err := dumpNetdevs()
	if err != nil {
		return nil, err
	}
	devs = chosen.choose(devs)
	if len(devs) > 0 {
		if err := CheckRawAccess(); err != nil {
			return nil, fmt.Errorf("%s: %w", devs[0].name, err)
		}
	}
	if cfg.Log == nil {
		cfg.Log = slog.New(slog.DiscardHandler)
	}
	h := &Host{
		tree:        machineTree(),
		log:         cfg.Log,
		drops:       newCounters(dropOverflow, dropBadFrame, dropBadAdvertisement, dropSendFailed),
		changed:     make(chan struct{}, 1),
		chosen:      chosen,
		attachments: make(map[hw.InterfaceID]*attachment),
		saPorts:     make(map[hw.PortID]*saPort),
		events:      make(map[hw.PortID]portEvents),
	}
	h.closing, h.cancel = context.WithCancel(context.Background())
	return h, nil
}

// SetPatterns replaces Config.Patterns. Interfaces that stay chosen keep their sockets.
func (h *Host) SetPatterns(list []string) error {
	chosen, err := newPatterns(list)
	if err != nil {
		return err
	}
	h.mu.Lock()
	h.chosen = chosen
	h.mu.Unlock()
	h.lookAgain()
	return nil
}

// Close ends Watch, and waits until every socket and device is released.
func (h *Host) Close() error {
	h.cancel()
	h.watching.Lock()
	defer h.watching.Unlock()

	h.mu.Lock()
	attachments := h.attachments
	saPorts := h.saPorts
	h.attachments = nil
	h.mu.Unlock()
	for _, a := range attachments {
		a.close()
	}
	for _, port := range saPorts {
		port.close()
	}
	h.readers.Wait()
	return nil
}

// Send implements hw.Link.
func (h *Host) Send(from hw.InterfaceID, to hw.Addr, arp []byte) error {
	if len(arp) > hw.MaxARPLen {
		return fmt.Errorf("an ARP packet of %d bytes exceeds the limit of %d", len(arp), hw.MaxARPLen)
	}
	return h.sendOn(from, func(a *attachment) error { return h.sendFrame(a, to, unix.ETH_P_ARP, arp) })
}

func (h *Host) sendFrame(a *attachment, to hw.Addr, etherType uint16, packet []byte) error {
	err := a.arp.send(to, etherType, packet)
	if a.arp.unicastFull.Load() {
		h.lookAgain()
	}
	return err
}

// Solicit implements hw.Neighbours.
func (h *Host) Solicit(from hw.InterfaceID, ip netip.Addr) error {
	return h.sendNDP(from, ip, func(a *attachment) error { return a.ndp.solicit(ip, *a.addr.Load()) })
}

// Advertise sends an unsolicited neighbour advertisement, which tells every neighbour who has an IPv6 address.
func (h *Host) Advertise(from hw.InterfaceID, ip netip.Addr, holder hw.Addr) error {
	return h.sendNDP(from, ip, func(a *attachment) error { return a.ndp.advertise(h.tree, ip, holder) })
}

func (h *Host) sendNDP(from hw.InterfaceID, ip netip.Addr, send func(*attachment) error) error {
	if !ip.Is6() || ip.Is4In6() || ip.IsMulticast() {
		return fmt.Errorf("%v is not an IPv6 unicast address", ip)
	}
	return h.sendOn(from, func(a *attachment) error {
		if a.ndp == nil {
			return errors.New("this kernel has no IPv6")
		}
		return send(a)
	})
}

func (h *Host) sendOn(id hw.InterfaceID, send func(*attachment) error) error {
	h.mu.RLock()
	a := h.attachments[id]
	h.mu.RUnlock()
	err := errors.New("not attached")
	if a != nil {
		err = send(a)
	}
	if err != nil {
		h.drops.count(dropSendFailed)
		return fmt.Errorf("sending on interface %d: %w", id, err)
	}
	return nil
}

// IsLocal reports whether a hardware address is that of one of this host's interfaces, chosen or not.
func (h *Host) IsLocal(addr hw.Addr) bool {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return slices.ContainsFunc(h.netdevs, func(dev netdev) bool { return dev.addr.Same(addr) })
}

// lookAgain makes Watch read the interfaces now.
func (h *Host) lookAgain() {
	select {
	case h.changed <- struct{}{}:
	default:
	}
}
