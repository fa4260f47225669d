package takeover

import (
	"net/netip"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

var (
	theIP = netip.MustParseAddr(firstIP)
	// noHolder is what peers believe who have heard no announcement.
	noHolder hw.Addr
)

// addRival gives the first IP to another host, which answers after a delay.
func (w *world) addRival(delay time.Duration) { w.change(func() { w.rivals[theIP] = delay }) }

func (w *world) removeRival() { w.change(func() { clear(w.rivals) }) }

func TestAnIPThatARivalHas(t *testing.T) {
	run(t, "is not copied until the rival lets go", twoPorts, func(w *world) {
		w.addRival(time.Millisecond)
		w.pull(0)
		w.pass(time.Hour)
		w.wantLogged("another host answers for it")
		w.removeRival()
		w.pass(checkInterval + 2*time.Second)
		w.want(onIB1)
		w.wantCopiesMade(1)
	})
	run(t, "is not copied because two probes are lost", twoPorts, func(w *world) {
		w.addRival(time.Millisecond)
		w.pull(0)
		w.pass(time.Minute)
		w.change(func() { w.lostProbes = 2 })
		w.pass(time.Minute)
		w.wantCopiesMade(0)
	})
	run(t, "is not copied if the rival has claimed it, and answers slowly", twoPorts, func(w *world) {
		w.addRival(time.Second)
		w.receive(1, arpAnnouncement(rivalAddr, theIP))
		w.pull(0)
		w.pass(time.Minute)
		w.wantCopiesMade(0)
	})
	run(t, "is given up, with its peers, to a slow answer", twoPorts, func(w *world) {
		w.addRival(time.Second)
		w.pull(0)
		w.pass(time.Second)
		w.want()
		w.wantPeersAt(firstIP, rivalAddr)
		w.plug(0, 1)
		w.pass(time.Hour)
		w.wantPeersAt(firstIP, noHolder)
	})
	run(t, "is given up if the rival takes it silently", twoPorts, func(w *world) {
		w.pull(0)
		w.pass(time.Hour)
		w.addRival(time.Millisecond)
		w.pass(checkInterval)
		w.want()
	})
	run(t, "is given up at once if the rival announces it", twoPorts, func(w *world) {
		w.pull(0)
		w.pass(time.Hour + time.Second)
		w.addRival(time.Millisecond)
		w.receive(1, arpAnnouncement(rivalAddr, theIP))
		w.want()
		w.wantPeersAt(firstIP, rivalAddr)
	})
	for delay, want := range map[time.Duration]hw.Addr{time.Millisecond: noHolder, time.Second: rivalAddr} {
		run(t, "is not called home", twoPorts[:1], func(w *world) {
			w.pull(0)
			w.change(func() { clear(w.believed) })
			w.addRival(delay)
			w.plug(0, 1)
			w.pass(time.Hour)
			w.wantPeersAt(firstIP, want)
		})
	}
	run(t, "is given up under IPv6 too", []string{"0/1 1 ffff fd00::1/64", "0/2 1 ffff"}, func(w *world) {
		w.pull(0)
		w.want("fd00::1/64 ib1")
		w.change(func() { w.rivals[netip.MustParseAddr("fd00::1")] = time.Millisecond })
		w.pass(checkInterval)
		w.want()
	})
}

func TestWhoIsNoRival(t *testing.T) {
	// wantCopyWithin3s allows for the 40 ms that want passes.
	wantCopyWithin3s := func(w *world) {
		w.t.Helper()
		w.pass(3*time.Second - 2*probeWait)
		w.want(onIB1)
		if w.log.Count("another host answers") > 0 {
			w.t.Errorf("the log blames a host that is gone:\n%s", w.log.String())
		}
	}
	run(t, "a host that claimed the IP once, and is gone", twoPorts, func(w *world) {
		w.receive(1, arpAnnouncement(rivalAddr, theIP))
		w.pass(4 * time.Second)
		w.pull(0)
		wantCopyWithin3s(w)
	})
	run(t, "a host that answered a probe once, and is gone", twoPorts, func(w *world) {
		w.receive(1, kernelReply(theIP, w.interfaces[1].Addr, netip.IPv4Unspecified()))
		w.pass(4 * time.Second)
		w.pull(0)
		wantCopyWithin3s(w)
	})
	run(t, "a host that claims a moved IP, but answers no probe", twoPorts, func(w *world) {
		w.pull(0)
		w.want(onIB1)
		for range 100 {
			w.receive(1, arpAnnouncement(rivalAddr, theIP))
			w.want(onIB1)
		}
	})
	run(t, "a host with proxy ARP", threePorts, func(w *world) {
		w.change(func() { w.proxyARP = true })
		w.pull(0)
		w.pass(time.Minute)
		w.want(onIB1)
		w.wantCopiesMade(1)
		w.pull(1)
		w.want("10.0.0.1/24 ib2", "10.0.1.1/24 ib2")
		w.plug(0, 1)
		w.pass(time.Hour)
		w.wantPeersAt(firstIP, w.interfaces[0].Addr)
	})
	run(t, "a port of this host that the server does not use", threePorts, func(w *world) {
		w.change(func() { w.unlisted = 3 })
		w.receive(1, arpAnnouncement(w.interfaces[2].Addr, theIP))
		w.pull(0)
		w.want(onIB1)
	})
	run(t, "a host on another rail", []string{twoPorts[0], twoPorts[1], "1/1 2 ffff"}, func(w *world) {
		w.receive(2, arpAnnouncement(rivalAddr, theIP))
		w.pull(0)
		w.want(onIB1)
	})
}

func TestAMalformedPacketMakesNoRival(t *testing.T) {
	with := func(offset int, value byte) []byte {
		arp := arpAnnouncement(rivalAddr, theIP)
		arp[offset] = value
		return arp
	}
	for name, arp := range map[string][]byte{
		"a wrong opcode":          with(7, 9),
		"a wrong protocol length": with(5, 16),
		"QPN 0":                   with(11, 0),
		"a cut packet":            arpAnnouncement(rivalAddr, theIP)[:40],
	} {
		run(t, name, twoPorts, func(w *world) {
			w.receive(1, arp)
			w.pull(0)
			w.want(onIB1)
		})
	}
}
