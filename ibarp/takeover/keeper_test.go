package takeover

import (
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

const (
	firstIP = "10.0.0.1"
	onIB1   = "10.0.0.1/24 ib1"
)

var twoPorts = []string{"0/1 1 ffff 10.0.0.1/24", "0/2 1 ffff 10.0.1.1/24"}

func run(t *testing.T, name string, interfaces []string, test func(*world)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t, interfaces...)
			w.start(true)
			w.pass(2 * homeAnnouncing)
			test(w)
		})
	})
}

func (w *world) wantLogged(text string) {
	w.t.Helper()
	if !strings.Contains(w.log.String(), text) {
		w.t.Fatalf("the log lacks %q:\n%s", text, w.log.String())
	}
}

func TestChoiceOfSurvivor(t *testing.T) {
	run(t, "the same adapter, and then the next", []string{"0/1 1 ffff 10.0.0.1/24 fd00::1/64", "1/1 1 ffff", "0/2 1 ffff"}, func(w *world) {
		w.pull(0)
		w.want("10.0.0.1/24 ib2", "fd00::1/64 ib2")
		w.pull(2)
		w.want(onIB1, "fd00::1/64 ib1")
		w.wantPeersAt("fd00::1", w.interfaces[1].Addr)
	})
	run(t, "spread, each with its route", []string{"0/1 1 ffff 10.0.0.1/24 10.0.0.9/32", "1/1 1 ffff", "2/1 1 ffff"}, func(w *world) {
		w.pull(0)
		w.want(onIB1, "10.0.0.9/24 ib2")
	})
	run(t, "within the partition", []string{"0/1 1 8001 10.1.0.1/24", "0/1 1 8002 10.2.0.1/24", "0/2 1 ffff", "1/1 1 8001"}, func(w *world) {
		w.pull(0)
		w.want("10.1.0.1/24 ib3")
		w.wantLogged("10.2.0.1 of ib1 cannot move")
	})
	run(t, "never another rail", []string{twoPorts[0], "0/2 2 ffff 10.0.1.1/24"}, func(w *world) {
		w.pull(0)
		w.pass(time.Hour)
		w.want()
		w.wantLogged("10.0.0.1 of ib0 cannot move")
	})
	run(t, "a survivor that returns, if to the same SM", twoPorts, func(w *world) {
		w.pull(0)
		w.pull(1)
		w.want()
		w.plug(1, 1)
		w.want(onIB1)
		w.pull(1)
		w.plug(1, 2)
		w.want()
	})
	run(t, "not on a guess", twoPorts, func(w *world) {
		w.change(func() { w.noSA = true })
		w.pull(0)
		w.want(onIB1)
		w.pull(1)
		w.plug(1, 1)
		w.want()
	})
	run(t, "a survivor that returns, once the SA does", twoPorts, func(w *world) {
		w.change(func() { w.noSA = true })
		w.pull(0)
		w.pull(1)
		w.plug(1, 1)
		w.change(func() { w.noSA = false })
		w.pass(inquiryPause)
		w.want(onIB1)
	})
	run(t, "one that has settled", []string{twoPorts[0], "1/1 1 ffff", "2/1 1 ffff"}, func(w *world) {
		w.pull(1)
		w.plug(1, 1)
		w.pull(0)
		w.want("10.0.0.1/24 ib2")
	})
	run(t, "another port, for an interface that is disabled", []string{twoPorts[0], "0/1 1 ffff", "1/1 1 ffff", "2/1 1 ffff"}, func(w *world) {
		w.change(func() { w.interfaces[0].Carrier, w.interfaces[0].Disabled = false, true })
		w.want("10.0.0.1/24 ib2")
		w.change(func() { w.unlisted = 3 })
		w.want("10.0.0.1/24 ib3")
	})
	run(t, "again, while the home port is half back", append(twoPorts, "1/1 1 ffff"), func(w *world) {
		w.pull(0)
		w.want(onIB1)
		w.plug(0, 1)
		w.change(func() { w.interfaces[0].Carrier = false })
		w.pull(1)
		w.want("10.0.0.1/24 ib2", "10.0.1.1/24 ib2")
	})
	run(t, "none, if its kernel refuses", twoPorts, func(w *world) {
		w.change(func() { w.refusing = 2 })
		w.pull(0)
		w.wantPeersAt(firstIP, w.interfaces[0].Addr)
	})
	run(t, "not one whose kernel refuses", append(twoPorts, "1/1 1 ffff"), func(w *world) {
		w.change(func() { w.refusing = 2 })
		w.pull(0)
		w.want("10.0.0.1/24 ib2")
		w.wantLogged("refused")
	})
}

func TestWhatMovesNothing(t *testing.T) {
	run(t, "an SM restart", twoPorts, func(w *world) {
		w.change(func() { w.interfaces[0].Carrier = false })
		w.pass(rejoinTime - time.Second)
		w.want()
		w.pass(time.Second) // by now it has lost its partition
		w.want(onIB1)
		w.change(func() { w.interfaces[1].Carrier = false })
		w.pass(rejoinTime / 2)
		w.want(onIB1)
	})
	run(t, "a long time with no SM", twoPorts, func(w *world) {
		w.change(func() { w.noSA, w.interfaces[0].Carrier, w.interfaces[1].Carrier = true, false, false })
		w.pass(time.Hour)
		w.change(func() { w.interfaces[1].Carrier = true })
		w.pass(rejoinTime - time.Second)
		w.want()
		w.pass(time.Second)
		w.want(onIB1)
	})
	run(t, "a copy that is made permanent", twoPorts, func(w *world) {
		w.pull(0)
		w.want(onIB1)
		w.change(func() {
			clear(w.copies)
			w.interfaces[1].Prefixes = append(w.interfaces[1].Prefixes, w.interfaces[0].Prefixes...)
		})
		w.want()
	})
	run(t, "a flapping cable", twoPorts, func(w *world) {
		for range 20 {
			w.pull(0)
			w.want(onIB1)
			w.plug(0, 1)
			w.pass(holdDown - time.Second)
			w.wantPeersAt(firstIP, w.interfaces[1].Addr)
		}
		w.pass(time.Second)
		w.want()
		if w.read(&w.made) != 1 {
			w.t.Errorf("made %d copies", w.read(&w.made))
		}
	})
	run(t, "an IP that the kernel ignored, or that a sibling has", []string{"0/1 1 ffff 10.0.0.1/24 10.0.0.9/24", "0/2 1 ffff 10.0.0.9/24"}, func(w *world) {
		w.change(func() { w.interfaces[0].Unanswered = []netip.Addr{netip.MustParseAddr(firstIP)} })
		w.pull(0)
		w.want()
		w.wantLogged("10.0.0.1 of ib0 would not move")
	})
	run(t, "an IP that is taken away", twoPorts, func(w *world) {
		w.pull(0)
		w.want(onIB1)
		w.change(func() { w.broken, w.interfaces[0].Prefixes = true, nil })
		w.change(func() { w.broken = false })
		w.pass(renewal)
		w.want()
	})
}

func TestAnotherHostsIP(t *testing.T) {
	ip := netip.MustParseAddr(firstIP)
	run(t, "is not copied until it lets go", twoPorts, func(w *world) {
		w.change(func() { w.rivals[ip] = time.Millisecond })
		w.pull(0)
		w.pass(time.Hour)
		w.wantLogged("another host answers for it")
		w.change(func() { clear(w.rivals) })
		w.pass(rivalMemory)
		if w.want(onIB1); w.read(&w.made) != 1 {
			w.t.Errorf("made %d copies", w.read(&w.made))
		}
	})
	run(t, "is given up, with its peers, to a slow answer", twoPorts, func(w *world) {
		w.change(func() { w.rivals[ip] = time.Second })
		w.pull(0)
		w.pass(time.Second)
		w.want()
		w.wantPeersAt(firstIP, rivalAddr)
		w.plug(0, 1)
		w.pass(time.Hour)
		w.change(func() {})
		w.wantPeersAt(firstIP, hw.Addr{})
	})
	run(t, "is given up if it is taken later", twoPorts, func(w *world) {
		w.pull(0)
		w.pass(time.Hour)
		w.change(func() { w.rivals[ip] = time.Millisecond })
		w.pass(beat)
		w.want()
	})
	for delay, want := range map[time.Duration]hw.Addr{time.Millisecond: {}, time.Second: rivalAddr} {
		run(t, "is not called home", twoPorts[:1], func(w *world) {
			w.pull(0)
			w.change(func() { w.rivals[ip], w.believed = delay, map[heardOn]hw.Addr{} })
			w.plug(0, 1)
			w.pass(time.Hour)
			w.wantPeersAt(firstIP, want)
		})
	}
	run(t, "is not one that our own spare port answers for", append(twoPorts, "1/1 1 ffff"), func(w *world) {
		w.change(func() { w.unlisted = 3 })
		w.keeper.Received(hw.Packet{Interface: 2, ARP: arpAnnouncement(w.interfaces[2].Addr, ip)})
		w.pull(0)
		w.want(onIB1)
	})
	run(t, "counts for nothing on another rail", append(twoPorts, "1/1 2 ffff"), func(w *world) {
		w.keeper.NeighbourAnswered(hw.Neighbour{Interface: 3, IP: ip, Addr: rivalAddr})
		w.pull(0)
		w.want(onIB1)
	})
}

func TestAnnouncements(t *testing.T) {
	run(t, "are repeated, and then end", twoPorts, func(w *world) {
		w.wantPeersAt(firstIP, w.interfaces[0].Addr)
		w.pull(0)
		for range 30 {
			w.pass(beat)
			w.wantPeersAt(firstIP, w.interfaces[1].Addr)
		}
		w.plug(0, 1)
		for range 5 {
			w.pass(holdDown)
			w.wantPeersAt(firstIP, w.interfaces[0].Addr)
		}
		w.pass(homeAnnouncing)
		w.change(func() { w.packets = 0 })
		if w.pass(time.Hour); w.read(&w.packets) != 0 {
			w.t.Errorf("%d packets in an idle hour", w.read(&w.packets))
		}
	})
	run(t, "follow a carrier's return", twoPorts[:1], func(w *world) {
		w.pull(0)
		w.wantPeersAt(firstIP, w.interfaces[0].Addr)
		w.plug(0, 1)
		w.wantPeersAt(firstIP, w.interfaces[0].Addr)
	})
}

func TestLifecycle(t *testing.T) {
	run(t, "a restart keeps the copy, and can move it on", append(twoPorts, "1/1 1 ffff"), func(w *world) {
		w.pull(0)
		w.want(onIB1)
		w.stop()
		w.pass(hw.CopyLifetime - time.Second)
		w.start(true)
		w.pass(time.Hour)
		if w.want(onIB1); w.read(&w.made) != 1 {
			w.t.Errorf("made %d copies", w.read(&w.made))
		}
		w.pull(1)
		w.want("10.0.0.1/24 ib2", "10.0.1.1/24 ib2")
	})
	run(t, "a stop in the hold-down calls the peers home, and leaves the copy", twoPorts, func(w *world) {
		w.pull(0)
		w.want(onIB1)
		w.plug(0, 1)
		w.stop()
		w.wantPeersAt(firstIP, w.interfaces[0].Addr)
		w.pull(0)
		w.start(true)
		w.pass(time.Hour)
		w.want(onIB1)
	})
	run(t, "a copy with no original is cleared", twoPorts, func(w *world) {
		w.pull(0)
		w.want(onIB1)
		w.crash()
		w.interfaces[0].Prefixes = nil
		w.start(true)
		w.want()
	})
	run(t, "turning it off removes the copy, and still calls the peers home", twoPorts, func(w *world) {
		w.pull(0)
		w.want(onIB1)
		w.turn(false)
		w.want()
		w.pass(time.Hour)
		w.plug(0, 1)
		w.wantPeersAt(firstIP, w.interfaces[0].Addr)
	})
	run(t, "off, it only listens", twoPorts, func(w *world) {
		w.crash()
		w.packets = 0
		w.start(false)
		w.pull(0)
		w.pass(time.Hour)
		if w.want(); w.read(&w.packets) != 0 {
			w.t.Errorf("sent %d packets", w.read(&w.packets))
		}
		w.turn(true)
		w.want(onIB1)
	})
}
