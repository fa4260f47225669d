package sim_test

import (
	"bytes"
	"context"
	"encoding/hex"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sim"
)

var (
	broadcast = hw.BroadcastGroup(hw.DefaultPKey)
	extended  = hw.ExtendedGroup(broadcast)
	ip        = netip.MustParseAddr
)

func prefixes(texts ...string) (list []netip.Prefix) {
	for _, text := range texts {
		list = append(list, netip.MustParsePrefix(text))
	}
	return list
}

// plug gives a host a new port with one interface.
func plug(h *sim.Host, r *sim.Rail, cfg sim.InterfaceConfig) *sim.Interface {
	return h.AddInterface(h.AddPort(r, sim.PortConfig{}), cfg)
}

// A recorder is an observer. Its fields may be read after synctest.Wait.
type recorder struct {
	states     [][]hw.Interface
	packets    []hw.Packet
	neighbours []hw.Neighbour
	stop       context.CancelFunc
}

func (r *recorder) InterfacesChanged(s []hw.Interface) { r.states = append(r.states, s) }
func (r *recorder) NeighbourAnswered(n hw.Neighbour)   { r.neighbours = append(r.neighbours, n) }
func (r *recorder) Received(p hw.Packet) {
	p.ARP = bytes.Clone(p.ARP)
	r.packets = append(r.packets, p)
}

// take returns the packets that have come since it was last called.
func (r *recorder) take() []hw.Packet {
	synctest.Wait()
	packets := r.packets
	r.packets = nil
	return packets
}

func watch(t *testing.T, h *sim.Host) *recorder {
	ctx, stop := context.WithCancel(t.Context())
	r := &recorder{stop: stop}
	go func() {
		if err := h.Watch(ctx, r); err != nil {
			t.Error(err)
		}
	}()
	synctest.Wait()
	return r
}

// A pair is two watched hosts on one rail, at 10.0.0.1 and 10.0.0.2.
type pair struct {
	fabric   *sim.Fabric
	rail     *sim.Rail
	a, b     *sim.Interface
	atA, atB *recorder
}

func withPair(t *testing.T, test func(*testing.T, *pair)) {
	synctest.Test(t, func(t *testing.T) {
		p := &pair{fabric: sim.New(1)}
		p.rail = p.fabric.AddRail(0)
		p.a = plug(p.fabric.AddHost(), p.rail, sim.InterfaceConfig{Prefixes: prefixes("10.0.0.1/24")})
		p.b = plug(p.fabric.AddHost(), p.rail, sim.InterfaceConfig{Prefixes: prefixes("10.0.0.2/24", "fd00::2/64")})
		p.atA, p.atB = watch(t, p.a.Host()), watch(t, p.b.Host())
		test(t, p)
	})
}

// hears sends three packets from a: "b" to the broadcast group, "e" to the extended
// group and "u" by unicast. It returns the letters that host b has heard.
func (p *pair) hears() string {
	for letter, to := range map[byte]hw.Addr{'b': broadcast, 'e': extended, 'u': p.b.State().Addr} {
		p.a.Send(to, []byte{letter})
	}
	var heard []byte
	for _, packet := range p.atB.take() {
		heard = append(heard, packet.ARP...)
	}
	slices.Sort(heard)
	return string(heard)
}

func TestFaultsDecideWhoHears(t *testing.T) {
	const limited = hw.PKey(0x7fff)
	for name, c := range map[string]struct {
		fault func(*pair)
		want  string
	}{
		"no fault":          {func(*pair) {}, "beu"},
		"sender unplugged":  {func(p *pair) { p.a.Port().Unplug() }, ""},
		"replugged":         {func(p *pair) { p.b.Port().Unplug(); p.b.Port().Plug() }, "beu"},
		"port in init":      {func(p *pair) { p.b.Port().SetState(hw.PortInit) }, ""},
		"no LID":            {func(p *pair) { p.b.Port().SetLID(0) }, ""},
		"black hole":        {func(p *pair) { p.b.Port().SetBlackHole(true) }, ""},
		"receiver blocked":  {func(p *pair) { p.b.Port().BlockExtendedGroup(true) }, "bu"},
		"sender blocked":    {func(p *pair) { p.a.Port().BlockExtendedGroup(true) }, "bu"},
		"interface down":    {func(p *pair) { p.b.SetUp(false) }, ""},
		"interface removed": {func(p *pair) { p.b.Remove() }, ""},
		"new QPN":           {func(p *pair) { p.b.SetQPN(0x208, 0x20) }, "beu"},
		"new GUID":          {func(p *pair) { p.b.Port().SetGUID(7) }, "beu"},
		"other partition":   {func(p *pair) { p.b.SetPKey(0x8010) }, ""},
		"both moved":        {func(p *pair) { p.a.SetPKey(0x8010); p.b.SetPKey(0x8010) }, "beu"},
		"one limited":       {func(p *pair) { p.b.Port().SetPKeys(limited) }, "beu"},
		"both limited":      {func(p *pair) { p.a.Port().SetPKeys(limited); p.b.Port().SetPKeys(limited) }, ""},
		"other rail":        {func(p *pair) { p.b.FailOver(p.b.Host().AddPort(p.fabric.AddRail(0), sim.PortConfig{})) }, ""},
		"crashed":           {func(p *pair) { p.b.Host().Crash() }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			withPair(t, func(t *testing.T, p *pair) {
				c.fault(p)
				if got := p.hears(); got != c.want {
					t.Errorf("heard %q, want %q", got, c.want)
				}
			})
		})
	}
}

func unhex(t *testing.T, text string) []byte {
	raw, err := hex.DecodeString(strings.Join(strings.Fields(text), ""))
	if err != nil {
		t.Fatal(err)
	}
	return raw
}

const requestForB = `0020 0800 14 04 0001  90000048 fe80000000000000 0002c90380000001 0a000001
	00000000 0000000000000000 0000000000000000 0a000002`

func TestKernelAnswersAsLinuxDoes(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		p.atB.stop()
		request := unhex(t, requestForB)
		want := unhex(t, `0020 0800 14 04 0002  80000048 fe80000000000000 0002c90380000002 0a000002
			90000048 fe80000000000000 0002c90380000001 0a000001`)
		p.a.Send(broadcast, slices.Concat(request, []byte("trailer")))
		if got := p.atA.take(); len(got) != 1 || got[0].Delivery != hw.Unicast || !bytes.Equal(got[0].ARP, want) {
			t.Errorf("got %x, want one unicast %x", got, want)
		}

		p.a.Send(extended, request) // Nobody watches b, so it has left this group.
		p.a.Send(broadcast, request[:55])
		// These change the hardware type, the address length, the opcode, the sender's IP and the target's.
		for at, value := range map[int]byte{1: 1, 4: 28, 7: 2, 31: 2, 55: 3} {
			changed := bytes.Clone(request)
			changed[at] = value
			p.a.Send(broadcast, changed)
		}
		if got := p.atA.take(); len(got) != 0 {
			t.Errorf("the kernel answered what Linux drops: %x", got)
		}
	})
}

func TestASiblingAnswersOnlyUnderARPIgnore0(t *testing.T) {
	for lax, want := range map[bool]int{false: 1, true: 2} {
		withPair(t, func(t *testing.T, p *pair) {
			plug(p.b.Host(), p.rail, sim.InterfaceConfig{AnswersForSiblings: lax})
			p.a.KernelRequest(ip("10.0.0.2"))
			if got := len(p.atA.take()); got != want {
				t.Errorf("AnswersForSiblings=%v: %d replies, want %d", lax, got, want)
			}
		})
	}
}

func TestAnIPMoves(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		p.b.RemoveIP(ip("10.0.0.2"))
		container := p.fabric.AddHost().AddInterface(p.b.Port(), sim.InterfaceConfig{Child: true})
		container.AddIP(netip.MustParsePrefix("10.0.0.2/24"))
		p.a.KernelRequest(ip("10.0.0.2"))
		want := hw.Addr{GID: p.b.State().Addr.GID, QPN: 0x49, Flags: hw.FlagConnected}.Bytes()
		if got := p.atA.take(); len(got) != 1 || !bytes.Equal(got[0].ARP[8:28], want[:]) {
			t.Errorf("got %x, want one reply from %x", got, want)
		}
	})
}

func TestOnlyVisibleChangesAreReported(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		p.b.Port().SetLID(99)
		p.a.Port().SetBlackHole(true)
		p.rail.SilenceSA(true)
		p.a.Port().Unplug()
		p.rail.FailOverSM(19)
		p.a.Port().Plug()
		synctest.Wait()
		var up []bool
		for _, state := range p.atA.states {
			up = append(up, state[0].Up())
		}
		if want := []bool{true, false, false, true}; !slices.Equal(up, want) {
			t.Fatalf("reported up %v, want %v", up, want)
		}
		if port := p.atA.states[3][0].Port; port.SMLID != 19 || port.Reregistrations != 1 {
			t.Errorf("after the SM's failover the port is %+v", port)
		}
	})
}

func TestACrashSilencesTheProcessUntilTheNextWatch(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		host := p.a.Host()
		send := func() int {
			if err := host.Send(1, extended, []byte{1}); err != nil {
				t.Fatal(err)
			}
			return len(p.atB.take())
		}
		if err := host.Watch(t.Context(), &recorder{}); err == nil {
			t.Error("a second watcher was let in")
		}
		host.Crash()
		if send() != 0 {
			t.Error("a crashed process was heard")
		}
		second := watch(t, host)
		p.atA.stop()
		if send() != 1 {
			t.Error("the new process was not heard")
		}
		p.b.Send(extended, []byte{1})
		if len(second.take()) != 1 {
			t.Error("the old watcher took the new one with it")
		}
	})
}

func TestConditions(t *testing.T) {
	const sent = 200
	for name, c := range map[string]struct {
		conditions  sim.Conditions
		wait        time.Duration
		least, most int
		reordered   bool
	}{
		"loss":        {sim.Conditions{Loss: 0.25}, 0, 130, 170, false},
		"duplication": {sim.Conditions{Duplication: 0.25}, 0, 230, 270, false},
		"in flight":   {sim.Conditions{Delay: time.Second}, time.Second - 1, 0, 0, false},
		"landed":      {sim.Conditions{Delay: time.Second}, time.Second, sent, sent, false},
		"jitter":      {sim.Conditions{Jitter: time.Second}, time.Second, sent, sent, true},
		"slow reader": {sim.Conditions{ReadTime: time.Second}, 5 * time.Second, 5, 5, false},
		"short queue": {sim.Conditions{ReadTime: time.Second, Queue: 10}, time.Hour, 10, 10, false},
	} {
		t.Run(name, func(t *testing.T) {
			withPair(t, func(t *testing.T, p *pair) {
				p.fabric.SetConditions(c.conditions)
				for n := range byte(sent) {
					p.a.Send(extended, []byte{n})
				}
				time.Sleep(c.wait)
				got := p.atB.take()
				inOrder := slices.IsSortedFunc(got, func(a, b hw.Packet) int { return bytes.Compare(a.ARP, b.ARP) })
				if len(got) < c.least || len(got) > c.most || inOrder == c.reordered {
					t.Errorf("%d packets, in order: %v; want %d to %d, %v", len(got), inOrder, c.least, c.most, !c.reordered)
				}
			})
		})
	}
}

func TestTapAndCountsSeeKernelsButNotInjections(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		var frames []sim.Frame
		stop := p.fabric.Tap(func(f sim.Frame) { frames = append(frames, f) })
		p.a.Send(broadcast, unhex(t, requestForB))
		p.b.Inject(hw.Multicast, []byte{1})
		stop()
		p.a.Send(extended, []byte{2})
		if len(frames) != 2 {
			t.Fatalf("the tap saw %+v, want a request and its reply", frames)
		}
		request, reply := frames[0], frames[1]
		if request.Kernel {
			t.Errorf("the request is marked as the kernel's: %+v", request)
		}
		if !reply.Kernel || reply.From != p.b || !p.a.Receives(reply) {
			t.Errorf("the reply is not one from b's kernel to a: %+v", reply)
		}
		if got, want := p.fabric.Counts(), (sim.Counts{Unicast: 1, Broadcast: 1, Multicast: 1, Queued: 4}); got != want {
			t.Errorf("counts are %+v, want %+v", got, want)
		}
	})
}

func TestSolicitReportsOnlyALiveHolder(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		for range 2 {
			if err := p.a.Host().Solicit(1, ip("fd00::2")); err != nil {
				t.Fatal(err)
			}
			p.b.Port().Unplug()
		}
		synctest.Wait()
		if want := []hw.Neighbour{{Interface: 1, IP: ip("fd00::2"), Addr: p.b.State().Addr}}; !slices.Equal(p.atA.neighbours, want) {
			t.Errorf("got %v, want %v", p.atA.neighbours, want)
		}
	})
}
