package linux

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"slices"
	"sync"

	"github.com/ibarp/coredns-ibarp/hw"
)

// Config says what a Host attaches to.
type Config struct {
	// Patterns choose interfaces by name, as path.Match does. None chooses every
	// IPoIB interface. A bond goes by its own name, and hides its members.
	Patterns []string
	// Log takes warnings. Nil discards them.
	Log *slog.Logger
}

// A Host is this machine's attachment to the fabric. It sends on the interfaces
// that Watch last reported, also after Watch has returned.
type Host struct {
	tree    tree
	log     *slog.Logger
	drops   tally
	changed chan struct{} // tells Watch to look again
	closing context.Context
	cancel  context.CancelFunc
	readers sync.WaitGroup

	warnedBlind sync.Once
	watching    sync.Mutex // held for as long as Watch runs

	// Readers hold gate while they call the observer, and Watch shuts it while it
	// reports. So no packet overtakes the news of its interface.
	gate     sync.RWMutex
	observer hw.Observer

	mu          sync.RWMutex
	chosen      patterns
	attachments map[hw.InterfaceID]*attachment
	saPorts     map[hw.PortID]*saPort
	events      map[hw.PortID]portEvents
	netdevs     []netdev // chosen or not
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
	if devs = chosen.choose(devs); len(devs) > 0 {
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
		drops:       newTally(dropOverflow, dropBadFrame, dropBadAdvertisement, dropSendFailed),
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
	attachments, saPorts := h.attachments, h.saPorts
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
	return h.sendOn(from, func(a *attachment) error {
		err := a.arp.send(to, arp)
		if a.arp.clogged.Load() {
			h.lookAgain()
		}
		return err
	})
}

// Solicit implements hw.Neighbours.
func (h *Host) Solicit(from hw.InterfaceID, ip netip.Addr) error {
	return h.sendNDP(from, ip, func(a *attachment) error { return a.ndp.solicit(ip, *a.addr.Load()) })
}

// Advertise tells all neighbours, unasked, who holds an IPv6 address.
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

// IsLocal reports whether Watch last found an address on any interface, chosen or not.
func (h *Host) IsLocal(addr hw.Addr) bool {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return slices.ContainsFunc(h.netdevs, func(dev netdev) bool { return dev.addr.Same(addr) })
}

// QueryPath implements hw.SA.
func (h *Host) QueryPath(ctx context.Context, q hw.PathQuery) (hw.Path, error) {
	port, err := h.saPortOf(q.Port)
	if err != nil {
		return hw.Path{}, err
	}
	path, err := port.client.QueryPath(ctx, q)
	if errors.Is(err, hw.ErrSASilent) && !errors.Is(err, hw.ErrSADeclined) {
		h.noteSATrouble(q.Port)
	}
	return path, err
}

// QueryLID implements hw.SA.
func (h *Host) QueryLID(ctx context.Context, from hw.PortID, lid hw.LID) (hw.NodeRecord, error) {
	port, err := h.saPortOf(from)
	if err != nil {
		return hw.NodeRecord{}, err
	}
	gid, err := h.tree.portGID(from)
	if err != nil {
		return hw.NodeRecord{}, fmt.Errorf("%w: %w", hw.ErrNoSAAccess, err)
	}
	record, err := port.client.QueryLID(ctx, gid, lid)
	if errors.Is(err, hw.ErrSASilent) || errors.Is(err, context.DeadlineExceeded) {
		h.noteSATrouble(from)
	}
	return record, err
}

func (h *Host) saPortOf(id hw.PortID) (*saPort, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closing.Err() != nil {
		return nil, fmt.Errorf("%w: %w", hw.ErrNoSAAccess, os.ErrClosed)
	}
	if h.saPorts[id] == nil {
		h.saPorts[id] = newSAPort(h.tree, id, func() { h.noteSATrouble(id) })
	}
	return h.saPorts[id], nil
}

// noteSATrouble has the port read again, as it may have another SM.
func (h *Host) noteSATrouble(id hw.PortID) {
	h.mu.Lock()
	events := h.events[id]
	events.saTroubles++
	h.events[id] = events
	h.mu.Unlock()
}

func (h *Host) noteReregistration(id hw.PortID) {
	h.mu.Lock()
	events := h.events[id]
	events.reregistrations++
	h.events[id] = events
	h.mu.Unlock()
	h.lookAgain()
}

func (h *Host) lookAgain() {
	select {
	case h.changed <- struct{}{}:
	default:
	}
}

// tell calls the observer, if there is one.
func (h *Host) tell(call func(hw.Observer)) {
	h.gate.RLock()
	defer h.gate.RUnlock()
	if h.observer != nil {
		call(h.observer)
	}
}
