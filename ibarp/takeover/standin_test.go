package takeover

import (
	"net/netip"
	"slices"
	"testing"
	"time"
)

func TestChoiceOfStandIn(t *testing.T) {
	twoAdapters := []string{"0/1 1 ffff 10.0.0.1/24 fd00::1/64", "1/1 1 ffff", "0/2 1 ffff"}
	run(t, "the same adapter, and then the next", twoAdapters, func(w *world) {
		w.pull(0)
		w.want("10.0.0.1/24 ib2", "fd00::1/64 ib2")
		w.pull(2)
		w.want(onIB1, "fd00::1/64 ib1")
		w.wantPeersAt("fd00::1", w.interfaces[1].Addr)
	})
	twoIPs := []string{"0/1 1 ffff 10.0.0.1/24 10.0.0.9/32", "1/1 1 ffff", "2/1 1 ffff"}
	run(t, "copies are spread, each with its route", twoIPs, func(w *world) {
		w.pull(0)
		w.want(onIB1, "10.0.0.9/24 ib2")
	})
	partitions := []string{"0/1 1 8001 10.1.0.1/24", "0/1 1 8002 10.2.0.1/24", "0/2 1 ffff", "1/1 1 8001"}
	run(t, "within the partition", partitions, func(w *world) {
		w.pull(0)
		w.want("10.1.0.1/24 ib3")
		w.wantLogged("10.2.0.1 of ib1 cannot move")
	})
	run(t, "a port that has settled", []string{twoPorts[0], "1/1 1 ffff", "2/1 1 ffff"}, func(w *world) {
		w.pull(1)
		w.plug(1, 1)
		w.pull(0)
		w.want("10.0.0.1/24 ib2")
	})
	sharedPort := []string{twoPorts[0], "0/1 1 ffff", "1/1 1 ffff", "2/1 1 ffff"}
	run(t, "another port, for an interface that is set down", sharedPort, func(w *world) {
		w.setFirstDown()
		w.want("10.0.0.1/24 ib2")
		w.change(func() { w.unlisted = 3 })
		w.want("10.0.0.1/24 ib3")
	})
	run(t, "a second one, while the home port is active without carrier", threePorts, func(w *world) {
		w.pull(0)
		w.want(onIB1)
		w.plug(0, 1)
		w.setCarrier(0, false)
		w.pull(1)
		w.want("10.0.0.1/24 ib2", "10.0.1.1/24 ib2")
	})
	run(t, "none, if its kernel refuses", twoPorts, func(w *world) {
		w.change(func() { w.refusing = 2 })
		w.pull(0)
		w.wantPeersAt(firstIP, w.interfaces[0].Addr)
	})
	run(t, "not one whose kernel refuses", threePorts, func(w *world) {
		w.change(func() { w.refusing = 2 })
		w.pull(0)
		w.want("10.0.0.1/24 ib2")
		w.wantLogged("refused")
	})
}

func TestPolicy(t *testing.T) {
	onlyFirstIP := Policy{IPs: []netip.Prefix{netip.MustParsePrefix(firstIP + "/32")}}
	onlyIB2 := Policy{Interfaces: []string{"eth*", "ib[2-9]"}}

	twoIPs := []string{"0/1 1 ffff 10.0.0.1/24 10.0.0.9/24", "0/2 1 ffff"}
	run(t, "only the named IPs move, or are announced", twoIPs, func(w *world) {
		w.turnOn(onlyFirstIP)
		w.wantPeersAt("10.0.0.9", w.interfaces[0].Addr)
		w.pull(0)
		w.want(onIB1)
		w.plug(0, 1)
		w.pass(time.Hour)
		w.wantPeersAt("10.0.0.9", noHolder)
		if ips := w.server.keeper.Status().IPs; len(ips) != 1 {
			w.t.Errorf("the status lists %+v", ips)
		}
	})
	run(t, "only the named interfaces stand in", threePorts, func(w *world) {
		w.turnOn(onlyIB2)
		if got := w.status().StandIns; !slices.Equal(got, []string{"ib2"}) {
			w.t.Errorf("the stand-ins are %q", got)
		}
		if got := w.server.keeper.Status().Excluded; !slices.Equal(got, []string{"ib0", "ib1"}) {
			w.t.Errorf("the excluded interfaces are %q", got)
		}
		w.pull(0)
		w.want("10.0.0.1/24 ib2")
		w.pull(2)
		w.want()
		w.wantLogged("10.0.0.1 of ib0 cannot move")
	})
	run(t, "a reload moves a copy off an interface", threePorts, func(w *world) {
		w.pull(0)
		w.want(onIB1)
		w.turnOn(onlyIB2)
		w.want("10.0.0.1/24 ib2")
	})
	run(t, "a restart moves a copy off an interface", threePorts, func(w *world) {
		w.pull(0)
		w.want(onIB1)
		w.stop()
		w.policy = onlyIB2
		w.start()
		w.want("10.0.0.1/24 ib2")
	})
	run(t, "a reload removes a copy, and its peers are still called home", twoIPs, func(w *world) {
		w.pull(0)
		w.want(onIB1, "10.0.0.9/24 ib1")
		w.turnOn(onlyFirstIP)
		w.want(onIB1)
		w.plug(0, 1)
		w.wantPeersAt("10.0.0.9", w.interfaces[0].Addr)
	})
}
