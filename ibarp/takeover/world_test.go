package takeover

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/internal/logtest"
)

// A world is one host's kernel, its rails, and the peers on them, in virtual time.
type world struct {
	t   *testing.T
	log logtest.Buffer

	mu         sync.Mutex
	keeper     *Keeper // nil while no process runs
	end        func()
	interfaces []*cabled
	copies     map[hw.Copy]time.Time // until when
	// believed is where each rail's peers last heard that an IP is.
	believed     map[heardOn]hw.Addr
	rivals       map[netip.Addr]time.Duration // how long each takes to answer
	refusing     hw.InterfaceID
	noSA, broken bool
	// unlisted is an interface that the server does not use, or 0.
	unlisted      hw.InterfaceID
	made, packets int
}

// A cabled is an interface with its cable. Every rail has the same prefix and LIDs.
type cabled struct {
	hw.Interface
	rail int
}

type heardOn struct {
	rail int
	key
}

var rivalAddr = hw.Addr{GID: hw.NewGID(0xfe80<<48, 0xbad), QPN: 9}

// newWorld takes interfaces as "DEVICE/PORT RAIL PKEY PREFIX...", and names them ib0 and so on.
func newWorld(t *testing.T, interfaces ...string) *world {
	w := &world{t: t, copies: map[hw.Copy]time.Time{}, believed: map[heardOn]hw.Addr{}, rivals: map[netip.Addr]time.Duration{}}
	for n, text := range interfaces {
		i, device := &cabled{}, 0
		if _, err := fmt.Sscanf(text, "%d/%d %d %x", &device, &i.Port.ID.Number, &i.rail, &i.PKey); err != nil {
			t.Fatal(err)
		}
		i.ID, i.Name, i.Carrier = hw.InterfaceID(n+1), fmt.Sprint("ib", n), true
		i.Addr = hw.Addr{GID: hw.NewGID(0xfe80<<48, hw.GUID(device<<8)+hw.GUID(i.Port.ID.Number)), QPN: hw.QPN(n + 2)}
		i.Port.ID.Device, i.Port.State, i.Port.LID, i.Port.SMLID = fmt.Sprint("mlx5_", device), hw.PortActive, 2, 1
		for _, prefix := range strings.Fields(text)[3:] {
			i.Prefixes = append(i.Prefixes, netip.MustParsePrefix(prefix))
		}
		w.interfaces = append(w.interfaces, i)
	}
	t.Cleanup(w.crash)
	return w
}

// A process is the world as one Keeper has it. Once killed, it has no effect.
type process struct {
	*world
	self *Keeper
}

func (w *world) start(takeover bool) {
	p := &process{world: w}
	p.self = NewKeeper(p, slog.New(slog.NewTextHandler(&w.log, nil)))
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { p.self.Run(ctx) })
	w.change(func() { w.keeper, w.end = p.self, func() { cancel(); running.Wait() } })
	w.turn(takeover)
}

func (w *world) turn(takeover bool) {
	if takeover {
		w.keeper.Use(w.keeper.fabric.(*process))
	} else {
		w.keeper.Use(nil)
	}
	synctest.Wait()
}

func (w *world) stop() {
	w.end()
	w.crash()
}

func (w *world) crash() {
	w.change(func() { w.keeper = nil })
	if w.end != nil {
		w.end()
	}
}

// change reports what it has done, and links that are up hear each other's engines.
func (w *world) change(do func()) {
	w.mu.Lock()
	do()
	w.report()
	for _, i := range w.interfaces {
		w.broadcast(i, arpProbe(i.Addr, netip.Addr{}))
	}
	w.mu.Unlock()
	synctest.Wait()
}

func (w *world) report() {
	var interfaces []hw.Interface
	for _, i := range w.interfaces {
		seen := i.Interface
		for _, cp := range w.held() {
			if cp.On == i.ID {
				seen.Prefixes, seen.Copies = append(slices.Clip(seen.Prefixes), cp.Prefix), append(seen.Copies, cp.Prefix.Addr())
			}
		}
		if i.ID != w.unlisted {
			interfaces = append(interfaces, seen)
		}
	}
	if w.keeper != nil {
		w.keeper.InterfacesChanged(interfaces)
	}
}

func (w *world) held() []hw.Copy {
	maps.DeleteFunc(w.copies, func(_ hw.Copy, until time.Time) bool { return !time.Now().Before(until) })
	return slices.SortedFunc(maps.Keys(w.copies), func(a, b hw.Copy) int { return a.Prefix.Addr().Compare(b.Prefix.Addr()) })
}

func (w *world) broadcast(from *cabled, arp []byte) {
	for _, to := range w.interfaces {
		if w.keeper != nil && to != from && from.Up() && to.Up() && to.rail == from.rail && to.PKey == from.PKey {
			w.keeper.Received(hw.Packet{Interface: to.ID, Delivery: hw.Broadcast, ARP: arp})
		}
	}
}

// plug cables the port of interface n to a rail, or with 0 pulls it.
func (w *world) plug(n, rail int) {
	w.change(func() {
		for _, i := range w.interfaces {
			if i.Port.ID == w.interfaces[n].Port.ID {
				if i.rail, i.Carrier, i.Port.State = rail, rail != 0, hw.PortActive; rail == 0 {
					i.Port.State = hw.PortDown
				}
			}
		}
	})
}

func (w *world) read(counter *int) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return *counter
}

func (w *world) pull(n int) { w.plug(n, 0) }

func (w *world) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// want passes the time that a move takes, and compares the copies with "PREFIX INTERFACE"s.
func (w *world) want(copies ...string) {
	w.t.Helper()
	w.pass(2 * probeWait)
	w.mu.Lock()
	defer w.mu.Unlock()
	var got []string
	for _, cp := range w.held() {
		got = append(got, fmt.Sprint(cp.Prefix, " ib", cp.On-1))
	}
	if !slices.Equal(got, copies) {
		w.t.Fatalf("copies %q, want %q\n%s", got, copies, w.log.String())
	}
}

// wantPeersAt checks where the peers on the first rail send for an IP, and has them forget.
func (w *world) wantPeersAt(ip string, holder hw.Addr) {
	w.t.Helper()
	w.pass(2 * probeWait)
	w.mu.Lock()
	defer w.mu.Unlock()
	k := heardOn{1, key{0xffff, netip.MustParseAddr(ip)}}
	if w.believed[k] != holder {
		w.t.Fatalf("peers have %s at %v, want %v", ip, w.believed[k], holder)
	}
	delete(w.believed, k)
}

func (p *process) act(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.keeper == p.self {
		do()
	}
}

func (p *process) Keep(_ []hw.Interface, wanted []hw.Copy) (refused []hw.Copy, err error) {
	p.act(func() {
		if p.broken {
			err = errors.New("broken")
			return
		}
		before := p.held()
		clear(p.copies)
		for _, cp := range wanted {
			if cp.On == p.refusing {
				refused, err = append(refused, cp), errors.New("refused")
				continue
			}
			p.copies[cp] = time.Now().Add(hw.CopyLifetime)
			p.made += count(!slices.Contains(before, cp))
		}
		if !slices.Equal(before, p.held()) {
			p.report()
		}
	})
	return refused, err
}

func (p *process) Send(from hw.InterfaceID, _ hw.Addr, arp []byte) error {
	p.act(func() { p.broadcast(p.interfaces[from-1], arp) })
	holder, ip, _ := senderOf(arp)
	if !ip.IsValid() {
		return p.Solicit(from, netip.AddrFrom4([4]byte(arp[len(arp)-4:])))
	}
	return p.Advertise(from, ip, holder)
}

func (p *process) Solicit(from hw.InterfaceID, ip netip.Addr) error {
	p.act(func() {
		p.packets++
		if delay := p.rivals[ip]; delay > 0 {
			time.AfterFunc(delay, func() { p.self.NeighbourAnswered(hw.Neighbour{Interface: from, IP: ip, Addr: rivalAddr}) })
		}
	})
	return nil
}

func (p *process) Advertise(from hw.InterfaceID, ip netip.Addr, holder hw.Addr) error {
	p.act(func() {
		p.packets++
		if i := p.interfaces[from-1]; i.Up() {
			p.believed[heardOn{i.rail, key{i.PKey, ip}}] = holder
		}
	})
	return nil
}

func (p *process) IsLocal(addr hw.Addr) bool {
	return slices.ContainsFunc(p.interfaces, func(i *cabled) bool { return i.Addr.Same(addr) })
}

func (p *process) QueryLID(_ context.Context, from hw.PortID, _ hw.LID) (record hw.NodeRecord, err error) {
	err = hw.ErrSASilent
	p.act(func() {
		for _, i := range p.interfaces {
			if i.Port.ID == from && i.rail != 0 && !p.noSA {
				record, err = hw.NodeRecord{GUID: hw.GUID(0x5000 + i.rail)}, nil
			}
		}
	})
	return record, err
}
