package takeover

import (
	"net/netip"
	"testing"
	"time"
)

func TestWhatMovesNothing(t *testing.T) {
	run(t, "an SM restart", twoPorts, func(w *world) {
		w.setCarrier(0, false)
		w.pass(rejoinTime - time.Second)
		w.want()
		w.pass(time.Second) // By now the port must have lost its partition.
		w.want(onIB1)
		w.setCarrier(1, false)
		w.pass(rejoinTime / 2)
		w.want(onIB1)
	})
	run(t, "a long time with no SM", twoPorts, func(w *world) {
		w.change(func() { w.silentSA = true })
		w.setCarrier(0, false)
		w.setCarrier(1, false)
		w.pass(time.Hour)
		w.setCarrier(1, true)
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
		w.wantCopiesMade(1)
	})
	sharedIP := []string{"0/1 1 ffff 10.0.0.1/24 10.0.0.9/24", "0/2 1 ffff 10.0.0.9/24"}
	run(t, "an IP that the kernel ignored, or that another port has", sharedIP, func(w *world) {
		w.change(func() { w.interfaces[0].Unanswered = []netip.Addr{netip.MustParseAddr(firstIP)} })
		w.pull(0)
		w.want()
		w.wantLogged("10.0.0.1 of ib0 would not move")
	})
}

func TestAnIPThatTheAdministratorRemoves(t *testing.T) {
	run(t, "from a working interface is forgotten", twoPorts, func(w *world) {
		w.removeFirstIPs()
		w.pull(0)
		w.want()
	})
	run(t, "from an interface that is set down loses its copy", twoPorts, func(w *world) {
		w.setFirstDown()
		w.want(onIB1)
		w.change(func() { w.brokenKernel = true })
		w.removeFirstIPs()
		w.change(func() { w.brokenKernel = false })
		w.pass(renewInterval)
		w.want()
		w.wantLogged("its copy is removed")
	})
	run(t, "from a dead port loses its copy once the interface is set down", twoPorts, func(w *world) {
		w.pull(0)
		w.removeFirstIPs()
		w.pass(time.Hour)
		w.want(onIB1)
		w.setFirstDown()
		w.pass(holdDown)
		w.want()
	})
}

func TestAnIPThatLeavesWithTheCarrier(t *testing.T) {
	for manager, delay := range map[string]time.Duration{"systemd-networkd": 0, "NetworkManager": 6 * time.Second} {
		run(t, "keeps its copy under "+manager, twoPorts, func(w *world) {
			w.pull(0)
			w.pass(delay)
			addAgain := w.removeFirstIPs()
			w.pass(time.Hour)
			w.want(onIB1)
			if ip := w.status(); ip.State != Moved || !ip.LeftWithCarrier {
				w.t.Errorf("the status is %+v", ip)
			}

			w.plug(0, 1)
			w.pass(time.Second)
			addAgain()
			w.wantPeersAt(firstIP, w.interfaces[1].Addr)
			w.pass(holdDown)
			w.want()
			w.wantPeersAt(firstIP, w.interfaces[0].Addr)
			w.wantCopiesMade(1)
		})
	}
	run(t, "keeps its copy while the manager sets the interface down and up", twoPorts, func(w *world) {
		w.pull(0)
		w.removeFirstIPs()
		w.want(onIB1)
		w.plug(0, 1)
		w.setFirstDown()
		w.want(onIB1)
	})
	run(t, "moves on when the stand-in fails", threePorts, func(w *world) {
		w.pull(0)
		w.removeFirstIPs()
		w.pass(time.Hour)
		w.pull(1)
		w.want("10.0.0.1/24 ib2", "10.0.1.1/24 ib2")
	})
	run(t, "is forgotten if it does not return with the carrier", twoPorts, func(w *world) {
		w.pull(0)
		w.removeFirstIPs()
		w.wantPeersAt(firstIP, w.interfaces[1].Addr)
		w.plug(0, 1)
		w.pass(holdDown - time.Second)
		w.want(onIB1)
		w.pass(time.Hour)
		w.want()
		w.wantPeersAt(firstIP, w.interfaces[1].Addr) // It was never announced at home.
	})
	run(t, "does not move for an SM restart", twoPorts, func(w *world) {
		w.setCarrier(0, false)
		addAgain := w.removeFirstIPs()
		w.pass(time.Second)
		w.setCarrier(0, true)
		w.pass(time.Second)
		addAgain()
		w.pass(time.Hour)
		w.wantCopiesMade(0)
	})
	run(t, "is reported until it has stayed through an outage", twoPorts, func(w *world) {
		w.pull(0)
		addAgain := w.removeFirstIPs()
		w.plug(0, 1)
		addAgain()
		w.pass(time.Hour)
		if !w.status().LeftWithCarrier {
			w.t.Error("it is not reported once it is back")
		}
		w.pull(0)
		w.pass(time.Minute)
		if w.status().LeftWithCarrier {
			w.t.Error("it is still reported")
		}
	})
}
