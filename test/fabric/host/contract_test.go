package host

import (
	"context"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

// A world is two hosts on one subnet. Host a has 10.0.0.1/24 on ib0 and
// 10.0.1.1/24 on ib1, b likewise with .2, and arp_ignore is 1.
type world struct {
	a, b *node
	// rewatch watches b again, after its watch has been stopped.
	rewatch func() *node
	// These change b's ib0.
	addIP, removeIP func(netip.Prefix)
	pull, plug      func()
	// restartSM starts the SM anew, and it gives b's ib0 this LID.
	restartSM func(hw.LID)
	silenceSA func(bool)
}

var contract = []struct {
	name  string
	check func(*testing.T, world)
}{
	{"reports interfaces and their changes", checkInterfaces},
	{"carries ARP", checkARP},
	{"finds IPv6 neighbours", checkNeighbours},
	{"asks the SA", checkSA},
	{"follows an SM restart", checkSMRestart},
}

func checkInterfaces(t *testing.T, w world) {
	w.b.awaitNames("ib0", "ib1")
	b0, b1 := w.b.up("ib0"), w.b.up("ib1")
	if b0.PKey != hw.DefaultPKey || b0.Broadcast != hw.BroadcastGroup(hw.DefaultPKey) || b0.Child || b0.AnswersForSiblings ||
		b0.Addr.GID.Prefix() != hw.DefaultPrefix || b0.Port.Rate == 0 || !b0.Port.SMLID.IsUnicast() ||
		!slices.Equal(b0.Prefixes, []netip.Prefix{netip.MustParsePrefix("10.0.0.2/24")}) {
		t.Errorf("ib0 is %+v", b0)
	}
	if b0.ID == b1.ID || b0.Port.ID == b1.Port.ID || b0.Addr.GID == b1.Addr.GID || b0.Port.LID == b1.Port.LID {
		t.Errorf("two ports are not told apart: %+v and %+v", b0, b1)
	}

	extra := netip.MustParsePrefix("10.9.0.2/16")
	w.addIP(extra)
	w.b.awaitInterface("ib0", func(i *hw.Interface) bool { return slices.Contains(i.Prefixes, extra) })
	w.removeIP(extra)
	w.b.awaitInterface("ib0", func(i *hw.Interface) bool { return slices.Equal(i.Prefixes, b0.Prefixes) })

	w.pull()
	w.b.awaitInterface("ib0", func(i *hw.Interface) bool { return !i.Carrier && i.Port.State == hw.PortDown })
	w.a.awaitError(t.Context(), between(w.a.up("ib0"), b0), hw.ErrNoPath)
	carryAll(w.a, w.a.up("ib0"), w.b, b1, "to the other port")
	time.Sleep(quiet) // OpenSM can miss a replug during its sweep
	w.plug()
	carryAll(w.a, w.a.up("ib0"), w.b, w.b.up("ib0"), "after the replug")

	var reports int
	w.a.await(func() error { reports = w.a.reports; return nil })
	w.a.throughout(func() error { return unless(w.a.reports == reports, "a report with no change") })
}

func checkARP(t *testing.T, w world) {
	a0, a1, b0, b1 := w.a.up("ib0"), w.a.up("ib1"), w.b.up("ib0"), w.b.up("ib1")
	carryAll(w.a, a0, w.b, b0, "hello")

	largest := labelled("largest", hw.MaxARPLen)
	carry(w.a, a0, w.b, b0, hw.Multicast, largest)
	carry(w.a, a0, w.a, a1, hw.Multicast, largest)
	private := labelled("private", 100)
	carry(w.a, a0, w.b, b0, hw.Unicast, private)
	w.a.throughout(func() error { return unless(!w.a.heard(a0.ID, hw.Multicast, largest), "the sender heard itself") })
	w.b.throughout(func() error { return unless(!w.b.heard(b1.ID, hw.Unicast, private), "a unicast went astray") })

	ipA, ipB := a0.Prefixes[0].Addr(), b0.Prefixes[0].Addr()
	request, reply := standard(opRequest, a0.Addr, ipA, hw.Addr{}, ipB), standard(opReply, b0.Addr, ipB, a0.Addr, ipA)
	repeat(t, func() error { return w.a.Send(a0.ID, a0.Broadcast, request) },
		w.a.locked(func() error { return unless(w.a.heard(a0.ID, hw.Unicast, reply), "no reply from b's kernel") }))

	if w.a.Send(a0.ID, b0.Addr, labelled("", hw.MaxARPLen+1)) == nil {
		t.Error("an oversized packet was accepted")
	}
	if w.a.Send(9999, b0.Addr, private) == nil {
		t.Error("an unknown interface was accepted")
	}

	w.b.stop()
	late := labelled("late", 100)
	rig.Must(t, w.a.Send(a0.ID, b0.Addr, late))
	w.b.throughout(func() error { return unless(!w.b.heard(b0.ID, hw.Unicast, late), "a call after Watch returned") })
	b := w.rewatch()
	carryAll(w.a, a0, b, b.up("ib0"), "watched again")
}

func checkNeighbours(t *testing.T, w world) {
	held := netip.MustParsePrefix("fd00::2/64")
	w.addIP(held)
	a0 := w.a.up("ib0")
	b0 := w.b.awaitInterface("ib0", func(i *hw.Interface) bool { return slices.Contains(i.Prefixes, held) })

	// A holder answers every time, however lately it did.
	want := hw.Neighbour{Interface: a0.ID, IP: held.Addr(), Addr: b0.Addr}
	for range 3 {
		repeat(t, func() error { return w.a.Solicit(a0.ID, held.Addr()) }, w.a.locked(func() error {
			defer func() { w.a.neighbours = nil }()
			return unless(slices.Contains(w.a.neighbours, want), "the answers are %v, not %v", w.a.neighbours, want)
		}))
	}

	w.removeIP(held)
	time.Sleep(quiet)
	w.a.await(func() error { w.a.neighbours = nil; return nil })
	rig.Must(t, w.a.Solicit(a0.ID, held.Addr()))
	w.a.throughout(func() error { return unless(len(w.a.neighbours) == 0, "a former holder: %v", w.a.neighbours) })
	if w.a.Solicit(9999, held.Addr()) == nil {
		t.Error("an unknown interface was accepted")
	}
}

func checkSA(t *testing.T, w world) {
	a0, a1, b0 := w.a.up("ib0"), w.a.up("ib1"), w.b.up("ib0")
	for _, from := range []hw.Interface{a0, a1} {
		p := w.a.awaitPath(from, b0)
		if p.SGID != from.Addr.GID || p.DGID != b0.Addr.GID || p.SLID != from.Port.LID || p.PKey != hw.DefaultPKey ||
			p.MTU < 2048 || p.Rate != from.Port.Rate {
			t.Errorf("the path from %+v is %+v", from, p)
		}
	}

	fails := func(ctx context.Context, want error, change func(*hw.PathQuery)) {
		t.Helper()
		q := between(a0, b0)
		change(&q)
		w.a.awaitError(ctx, q, want)
	}
	asItIs := func(*hw.PathQuery) {}
	fails(t.Context(), hw.ErrNoPath, func(q *hw.PathQuery) { q.DGID = hw.NewGID(hw.DefaultPrefix, 0xdead) })
	fails(t.Context(), hw.ErrNoPath, func(q *hw.PathQuery) { q.PKey = 0x8123 })
	fails(t.Context(), hw.ErrNoSAAccess, func(q *hw.PathQuery) { q.Port.Device = "absent" })

	w.silenceSA(true)
	fails(t.Context(), hw.ErrSASilent, asItIs)
	impatient, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	fails(impatient, context.DeadlineExceeded, asItIs)
	w.silenceSA(false)
	w.a.awaitPath(a0, b0)
}

func checkSMRestart(_ *testing.T, w world) {
	a0 := w.a.up("ib0")
	w.a.awaitPath(a0, w.b.up("ib0"))
	for _, lid := range []hw.LID{209, 298} {
		time.Sleep(quiet)
		a0 = w.a.up("ib0")
		w.restartSM(lid)
		b0 := w.b.awaitInterface("ib0", func(i *hw.Interface) bool { return i.Up() && i.Port.LID == lid })
		w.a.awaitInterface("ib0", func(i *hw.Interface) bool {
			return i.Up() && i.Port.LID == a0.Port.LID && i.Port.Reregistrations > a0.Port.Reregistrations
		})
		w.a.awaitPath(a0, b0)
		carry(w.a, a0, w.b, b0, hw.Multicast, labelled(lid.String(), 100))
	}
}
