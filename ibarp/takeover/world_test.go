package takeover

import (
	"context"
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
	"github.com/ibarp/coredns-ibarp/internal/state"
)

const (
	firstIP = "10.0.0.1"
	onIB1   = "10.0.0.1/24 ib1"
	// unplugged is the rail of a port that has no cable.
	unplugged = 0
)

var (
	twoPorts   = []string{"0/1 1 ffff 10.0.0.1/24", "0/2 1 ffff 10.0.1.1/24"}
	threePorts = []string{twoPorts[0], twoPorts[1], "1/1 1 ffff"}
	rivalAddr  = hw.Addr{GID: hw.NewGID(hw.DefaultPrefix, 0xbad), QPN: 9}
)

// A world is one host's kernel, its rails, and the peers on them, in virtual time.
type world struct {
	t   *testing.T
	log logtest.Buffer
	// stateDir and policy apply to the next server that starts.
	stateDir string
	policy   Policy

	mu         sync.Mutex
	server     *server // This is nil while no server runs.
	interfaces []*cabled
	// copies holds the time at which each copy expires.
	copies map[hw.Copy]time.Time
	// believed holds, for each rail, where its peers last heard that an IP is.
	believed map[ipOnRail]hw.Addr
	// rivals holds the IPs that another host has, and how long it takes to answer.
	rivals map[netip.Addr]time.Duration
	faults
	counts counts
}

// faults are the world's switches.
type faults struct {
	// proxyARP adds a host that answers every request but a probe.
	proxyARP bool
	// lostProbes is the number of coming probes that get lost.
	lostProbes int
	silentSA   bool
	// brokenKernel makes every call of Keep fail.
	brokenKernel bool
	// refusing is an interface on which the kernel makes no copy, or 0.
	refusing hw.InterfaceID
	// unlisted is an interface that the server does not use, or 0.
	unlisted hw.InterfaceID
}

type counts struct{ copiesMade, packets, kernelCalls int }

// A cabled is an interface, and the rail that its cable leads to. Every rail has the same prefix and LIDs.
type cabled struct {
	hw.Interface
	rail int
}

type ipOnRail struct {
	rail int
	addressKey
}

// run runs a test in a world whose server has been idle for a while.
func run(t *testing.T, name string, interfaces []string, test func(*world)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t, interfaces...)
			w.start()
			w.pass(2 * homeAnnounceTime)
			test(w)
		})
	})
}

// newWorld takes interfaces as "DEVICE/PORT RAIL PKEY PREFIX...", and names them ib0, ib1 and so on.
func newWorld(t *testing.T, interfaces ...string) *world {
	w := &world{
		t:        t,
		stateDir: t.TempDir(),
		copies:   map[hw.Copy]time.Time{},
		believed: map[ipOnRail]hw.Addr{},
		rivals:   map[netip.Addr]time.Duration{},
	}
	for n, text := range interfaces {
		w.interfaces = append(w.interfaces, parseInterface(t, n, text))
	}
	t.Cleanup(w.crash)
	return w
}

func parseInterface(t *testing.T, n int, text string) *cabled {
	var device, rail int
	var port uint8
	var pkey hw.PKey
	if _, err := fmt.Sscanf(text, "%d/%d %d %x", &device, &port, &rail, &pkey); err != nil {
		t.Fatal(err)
	}
	guid := hw.GUID(device<<8) + hw.GUID(port)
	i := hw.Interface{
		ID:      hw.InterfaceID(n + 1),
		Name:    fmt.Sprint("ib", n),
		Addr:    hw.Addr{GID: hw.NewGID(hw.DefaultPrefix, guid), QPN: hw.QPN(n + 2)},
		PKey:    pkey,
		Port:    hw.Port{ID: hw.PortID{Device: fmt.Sprint("mlx5_", device), Number: port}, State: hw.PortActive, LID: 2, SMLID: 1},
		Carrier: true,
	}
	for _, prefix := range strings.Fields(text)[3:] {
		i.Prefixes = append(i.Prefixes, netip.MustParsePrefix(prefix))
	}
	return &cabled{Interface: i, rail: rail}
}

// start starts a server with takeover on.
func (w *world) start() {
	w.startOff()
	w.turnOn(w.policy)
}

// startOff starts a server with takeover off.
func (w *world) startOff() {
	log := slog.New(slog.NewTextHandler(&w.log, nil))
	folder := state.Open(w.stateDir, log)
	s := &server{world: w}
	s.keeper = NewKeeper(s, folder, log)

	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { s.keeper.Run(ctx) })
	s.end = sync.OnceFunc(func() {
		cancel()
		running.Wait()
		folder.Close()
	})
	w.change(func() { w.server = s })
}

func (w *world) turnOn(policy Policy) {
	w.server.keeper.TurnOn(w.server, policy)
	synctest.Wait()
}

func (w *world) turnOff() {
	w.server.keeper.TurnOff()
	synctest.Wait()
}

// stop ends the server cleanly.
func (w *world) stop() {
	w.server.end()
	w.crash()
}

// crash ends the server so that its last step has no effect.
func (w *world) crash() {
	s := w.server
	w.change(func() { w.server = nil })
	if s != nil {
		s.end()
	}
}

// change changes the world and reports that to the server. Each link that is up then
// sends a packet, as the engine does, and the other links on its rail hear it.
func (w *world) change(apply func()) {
	w.mu.Lock()
	apply()
	w.report()
	for _, i := range w.interfaces {
		w.broadcast(i, arpProbe(i.Addr, netip.Addr{}))
	}
	w.mu.Unlock()
	synctest.Wait()
}

// report tells the server of the interfaces. The caller holds w.mu.
func (w *world) report() {
	if w.server == nil {
		return
	}
	var interfaces []hw.Interface
	for _, i := range w.interfaces {
		if i.ID == w.unlisted {
			continue
		}
		seen := i.Interface
		for _, cp := range w.heldCopies() {
			if cp.On == i.ID {
				seen.Prefixes = append(slices.Clip(seen.Prefixes), cp.Prefix)
				seen.Copies = append(seen.Copies, cp.Prefix.Addr())
			}
		}
		interfaces = append(interfaces, seen)
	}
	w.server.keeper.InterfacesChanged(interfaces)
}

// heldCopies returns the copies that have not expired, in the order of their IPs. The caller holds w.mu.
func (w *world) heldCopies() []hw.Copy {
	maps.DeleteFunc(w.copies, func(_ hw.Copy, expiry time.Time) bool { return !time.Now().Before(expiry) })
	return slices.SortedFunc(maps.Keys(w.copies), func(a, b hw.Copy) int { return a.Prefix.Addr().Compare(b.Prefix.Addr()) })
}

// broadcast delivers a packet to the host's other links on the sender's rail. The caller holds w.mu.
func (w *world) broadcast(from *cabled, arp []byte) {
	if w.server == nil || !from.Up() {
		return
	}
	for _, to := range w.interfaces {
		sameGroup := to.rail == from.rail && to.PKey == from.PKey
		if to != from && to.Up() && sameGroup {
			w.server.keeper.Received(hw.Packet{Interface: to.ID, Delivery: hw.Broadcast, ARP: arp})
		}
	}
}

// receive has interface n receive a broadcast from another host.
func (w *world) receive(n int, arp []byte) {
	w.server.keeper.Received(hw.Packet{Interface: w.interfaces[n].ID, Delivery: hw.Broadcast, ARP: arp})
	synctest.Wait()
}

// plug cables the port of interface n to a rail.
func (w *world) plug(n, rail int) {
	w.change(func() {
		for _, i := range w.interfaces {
			if i.Port.ID != w.interfaces[n].Port.ID {
				continue
			}
			i.rail = rail
			i.Carrier = rail != unplugged
			i.Port.State = hw.PortActive
			if rail == unplugged {
				i.Port.State = hw.PortDown
			}
		}
	})
}

func (w *world) pull(n int) { w.plug(n, unplugged) }

func (w *world) setCarrier(n int, carrier bool) {
	w.change(func() { w.interfaces[n].Carrier = carrier })
}

// setFirstDown sets ib0 down, as an administrator does.
func (w *world) setFirstDown() {
	w.change(func() {
		w.interfaces[0].Carrier = false
		w.interfaces[0].Disabled = true
	})
}

// removeFirstIPs takes the IPs off ib0, and returns a function that adds them again.
func (w *world) removeFirstIPs() (addAgain func()) {
	ib0 := w.interfaces[0]
	prefixes := ib0.Prefixes
	w.change(func() { ib0.Prefixes = nil })
	return func() { w.change(func() { ib0.Prefixes = prefixes }) }
}

func (w *world) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (w *world) count() counts {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.counts
}

// status returns the status of the first IP.
func (w *world) status() IPStatus {
	w.t.Helper()
	for _, ip := range w.server.keeper.Status().IPs {
		if ip.IP.String() == firstIP {
			return ip
		}
	}
	w.t.Fatalf("the status does not list %s", firstIP)
	return IPStatus{}
}

// want passes the time that a move takes, and then requires these copies. Each is given as "PREFIX INTERFACE".
func (w *world) want(copies ...string) {
	w.t.Helper()
	w.pass(2 * probeWait)
	w.mu.Lock()
	defer w.mu.Unlock()
	var got []string
	for _, cp := range w.heldCopies() {
		got = append(got, fmt.Sprint(cp.Prefix, " ib", cp.On-1))
	}
	if !slices.Equal(got, copies) {
		w.t.Fatalf("copies %q, want %q\n%s", got, copies, w.log.String())
	}
}

// wantCopiesMade requires the number of copies that the kernel has added so far.
func (w *world) wantCopiesMade(want int) {
	w.t.Helper()
	if got := w.count().copiesMade; got != want {
		w.t.Fatalf("%d copies were made, want %d\n%s", got, want, w.log.String())
	}
}

// wantPeersAt checks where the peers on the first rail send for an IP. They then forget it.
func (w *world) wantPeersAt(ip string, holder hw.Addr) {
	w.t.Helper()
	w.pass(2 * probeWait)
	w.mu.Lock()
	defer w.mu.Unlock()
	key := ipOnRail{1, addressKey{hw.DefaultPKey, netip.MustParseAddr(ip)}}
	if w.believed[key] != holder {
		w.t.Fatalf("peers have %s at %v, want %v", ip, w.believed[key], holder)
	}
	delete(w.believed, key)
}

func (w *world) wantLogged(text string) {
	w.t.Helper()
	if !strings.Contains(w.log.String(), text) {
		w.t.Fatalf("the log lacks %q:\n%s", text, w.log.String())
	}
}
