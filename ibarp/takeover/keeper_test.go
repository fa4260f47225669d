package takeover

import (
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

// wantIdle requires that the server sends nothing and leaves the kernel alone, from an earlier count until an hour from now.
func (w *world) wantIdle(since counts) {
	w.t.Helper()
	w.pass(time.Hour)
	if now := w.count(); now != since {
		w.t.Errorf("the counts went from %+v to %+v", since, now)
	}
}

func TestAnnouncements(t *testing.T) {
	run(t, "are repeated, and then end", twoPorts, func(w *world) {
		w.wantPeersAt(firstIP, w.interfaces[0].Addr)
		w.pull(0)
		for range 30 {
			w.pass(announceInterval)
			w.wantPeersAt(firstIP, w.interfaces[1].Addr)
		}
		w.plug(0, 1)
		for range 5 {
			w.pass(holdDown)
			w.wantPeersAt(firstIP, w.interfaces[0].Addr)
		}
		w.pass(homeAnnounceTime)
		w.wantIdle(w.count())
	})
	run(t, "follow a carrier's return", twoPorts[:1], func(w *world) {
		w.pull(0)
		w.wantPeersAt(firstIP, w.interfaces[0].Addr)
		w.plug(0, 1)
		w.wantPeersAt(firstIP, w.interfaces[0].Addr)
	})
}

func TestLifecycle(t *testing.T) {
	run(t, "a restart keeps the copy, and can move it on", threePorts, func(w *world) {
		w.pull(0)
		w.want(onIB1)
		w.stop()
		w.pass(hw.CopyLifetime - time.Second)
		w.stateDir = "" // The copy alone shows that the ports share a subnet.
		w.start()
		w.pass(time.Hour)
		w.want(onIB1)
		w.wantCopiesMade(1)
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
		w.start()
		w.pass(time.Hour)
		w.want(onIB1)
	})
	run(t, "a copy with no original is removed at the start", twoPorts, func(w *world) {
		w.pull(0)
		w.want(onIB1)
		w.crash()
		w.removeFirstIPs()
		w.start()
		w.want()
	})
	run(t, "the kernel is called once at the start, to restore its settings", twoPorts, func(w *world) {
		if calls := w.count().kernelCalls; calls != 1 {
			w.t.Errorf("%d calls", calls)
		}
	})
	run(t, "turning it off removes the copy, and still calls the peers home", twoPorts, func(w *world) {
		w.pull(0)
		w.want(onIB1)
		w.turnOff()
		w.want()
		w.pass(time.Hour)
		w.plug(0, 1)
		w.wantPeersAt(firstIP, w.interfaces[0].Addr)
	})
	run(t, "while it is off, it only listens", twoPorts, func(w *world) {
		w.crash()
		before := w.count()
		w.stateDir = ""
		w.startOff()
		w.pull(0)
		w.wantIdle(before)
		w.turnOn(Policy{})
		w.want(onIB1)
	})
}
