package host

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

// A world is two hosts on one subnet. Host a has 10.0.0.1/24 on ib0 and
// 10.0.1.1/24 on ib1. Host b has 10.0.0.2/24 and 10.0.1.2/24. Both have arp_ignore=1.
type world struct {
	a, b *node
	// rewatch watches b again, after its watch has been stopped.
	rewatch func() *node
	// These change b's ib0.
	addIP, removeIP func(netip.Prefix)
	pull, plug      func()
	// restartSM restarts the SM, which then gives b's ib0 this LID.
	restartSM func(hw.LID)
	silenceSA func(bool)
	// hardenSA makes the SA drop queries for NodeRecords.
	hardenSA func()
	// switchLID returns the LID of the switch, whose description is simsw0.
	switchLID func() hw.LID
}

// unknownInterface is an index that no host has.
const unknownInterface hw.InterfaceID = 9999

var contract = []struct {
	name  string
	check func(*testing.T, world)
}{
	{"reports interfaces and their changes", checkInterfaces},
	{"carries ARP", checkARP},
	{"finds IPv6 neighbours", checkNeighbours},
	{"asks the SA", checkSA},
	{"gets a table of paths", checkPathTable},
	{"finds the port that has a LID", checkLIDs},
	{"follows an SM restart", checkSMRestart},
}

func checkInterfaces(t *testing.T, w world) {
	w.b.awaitNames("ib0", "ib1")
	b0, b1 := w.b.up("ib0"), w.b.up("ib1")
	requireAll(t, b0, map[string]bool{
		"is in the default partition":      b0.PKey == hw.DefaultPKey,
		"has the default broadcast group":  b0.Broadcast == hw.BroadcastGroup(hw.DefaultPKey),
		"is no child":                      !b0.Child,
		"answers only for its own IPs":     !b0.AnswersForSiblings,
		"has the default prefix":           b0.Addr.GID.Prefix() == hw.DefaultPrefix,
		"has a rate":                       b0.Port.Rate != 0,
		"has an SM":                        b0.Port.SMLID.IsUnicast(),
		"has its IP":                       slices.Equal(b0.Prefixes, []netip.Prefix{netip.MustParsePrefix("10.0.0.2/24")}),
		"has another index than ib1":       b0.ID != b1.ID,
		"is on another port than ib1":      b0.Port.ID != b1.Port.ID,
		"has another GID and LID than ib1": b0.Addr.GID != b1.Addr.GID && b0.Port.LID != b1.Port.LID,
	})

	extra := netip.MustParsePrefix("10.9.0.2/16")
	w.addIP(extra)
	w.b.awaitInterface("ib0", func(i *hw.Interface) bool { return slices.Contains(i.Prefixes, extra) })
	w.removeIP(extra)
	w.b.awaitInterface("ib0", func(i *hw.Interface) bool { return slices.Equal(i.Prefixes, b0.Prefixes) })

	w.pull()
	w.b.awaitInterface("ib0", func(i *hw.Interface) bool { return !i.Carrier && i.Port.State == hw.PortDown })
	w.a.awaitError(t.Context(), between(w.a.up("ib0"), b0), hw.ErrNoPath)
	carryAll(w.a, w.a.up("ib0"), w.b, b1, "to the other port")
	time.Sleep(quiet) // OpenSM can miss a replug during its sweep.
	w.plug()
	carryAll(w.a, w.a.up("ib0"), w.b, w.b.up("ib0"), "after the replug")

	reports := w.a.reportCount()
	rig.Throughout(t, quiet, func() error { return unless(w.a.reportCount() == reports, "a report with no change") })
}

func checkARP(t *testing.T, w world) {
	a0, a1 := w.a.up("ib0"), w.a.up("ib1")
	b0, b1 := w.b.up("ib0"), w.b.up("ib1")
	carryAll(w.a, a0, w.b, b0, "hello")

	// Multicast reaches the sender's other port, but not the sender.
	largest := labelled("largest", hw.MaxARPLen)
	carry(w.a, a0, w.b, b0, hw.Multicast, largest)
	carry(w.a, a0, w.a, a1, hw.Multicast, largest)
	w.a.neverHears(a0, hw.Multicast, largest)

	// Unicast reaches one port.
	private := labelled("private", 100)
	carry(w.a, a0, w.b, b0, hw.Unicast, private)
	w.b.neverHears(b1, hw.Unicast, private)

	// The peer's kernel answers standard ARP.
	ipA, ipB := a0.Prefixes[0].Addr(), b0.Prefixes[0].Addr()
	request := standard(opRequest, a0.Addr, ipA, hw.Addr{}, ipB)
	reply := standard(opReply, b0.Addr, ipB, a0.Addr, ipA)
	repeat(t,
		func() error { return w.a.Send(a0.ID, a0.Broadcast, request) },
		func() error { return unless(w.a.heard(a0, hw.Unicast, reply), "no reply from b's kernel") })

	if err := w.a.Send(a0.ID, b0.Addr, labelled("", hw.MaxARPLen+1)); err == nil {
		t.Error("an oversized packet was accepted")
	}
	if err := w.a.Send(unknownInterface, b0.Addr, private); err == nil {
		t.Error("an unknown interface was accepted")
	}

	// No report comes after Watch has returned, and the host can be watched again.
	w.b.stop()
	late := labelled("late", 100)
	rig.Must(t, w.a.Send(a0.ID, b0.Addr, late))
	w.b.neverHears(b0, hw.Unicast, late)
	b := w.rewatch()
	carryAll(w.a, a0, b, b.up("ib0"), "watched again")
}

func checkNeighbours(t *testing.T, w world) {
	held := netip.MustParsePrefix("fd00::2/64")
	w.addIP(held)
	a0 := w.a.up("ib0")
	b0 := w.b.awaitInterface("ib0", func(i *hw.Interface) bool { return slices.Contains(i.Prefixes, held) })
	solicit := func() error { return w.a.Solicit(a0.ID, held.Addr()) }

	// A holder answers every time, even if it has just answered.
	want := hw.Neighbour{Interface: a0.ID, IP: held.Addr(), Addr: b0.Addr}
	for range 3 {
		repeat(t, solicit, func() error {
			answers := w.a.takeNeighbours()
			return unless(slices.Contains(answers, want), "the answers are %v, not %v", answers, want)
		})
	}

	// A former holder is not remembered.
	w.removeIP(held)
	time.Sleep(quiet)
	w.a.takeNeighbours()
	rig.Must(t, solicit())
	time.Sleep(quiet)
	if answers := w.a.takeNeighbours(); len(answers) > 0 {
		t.Errorf("a former holder was reported: %v", answers)
	}
	if err := w.a.Solicit(unknownInterface, held.Addr()); err == nil {
		t.Error("an unknown interface was accepted")
	}
}

func checkSA(t *testing.T, w world) {
	a0, a1 := w.a.up("ib0"), w.a.up("ib1")
	b0 := w.b.up("ib0")
	for _, from := range []hw.Interface{a0, a1} {
		path := w.a.awaitPath(from, b0)
		requireAll(t, path, map[string]bool{
			"starts at " + from.Name:      path.SGID == from.Addr.GID && path.SLID == from.Port.LID,
			"ends at b":                   path.DGID == b0.Addr.GID,
			"is in the default partition": path.PKey == hw.DefaultPKey,
			"has a usual MTU":             path.MTU >= 2048,
			"has the port's rate":         path.Rate == from.Port.Rate,
		})
	}

	good := between(a0, b0)
	unknownPeer, otherPartition, unknownPort := good, good, good
	unknownPeer.DGID = hw.NewGID(hw.DefaultPrefix, 0xdead)
	otherPartition.PKey = 0x8123
	unknownPort.Port.Device = "absent"
	w.a.awaitError(t.Context(), unknownPeer, hw.ErrNoPath)
	w.a.awaitError(t.Context(), otherPartition, hw.ErrNoPath)
	w.a.awaitError(t.Context(), unknownPort, hw.ErrNoSAAccess)

	w.silenceSA(true)
	w.a.awaitError(t.Context(), good, hw.ErrSASilent)
	impatient, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	w.a.awaitError(impatient, good, context.DeadlineExceeded)
	w.silenceSA(false)
	w.a.awaitPath(a0, b0)
}

func checkPathTable(t *testing.T, w world) {
	const pathsInADatagram = 3
	a0, a1 := w.a.up("ib0"), w.a.up("ib1")
	b0, b1 := w.b.up("ib0"), w.b.up("ib1")
	q := hw.TableQuery{Port: a0.Port.ID, SGID: a0.Addr.GID, PKey: a0.PKey}
	var table []hw.Path
	rig.Eventually(t, func() (err error) {
		table, err = w.a.QueryPathTable(t.Context(), q)
		return err
	})
	if len(table) <= pathsInADatagram {
		t.Fatalf("the table fits one datagram: %+v", table)
	}
	for _, to := range []hw.Interface{a0, a1, b0, b1} {
		if path := w.a.awaitPath(a0, to); !slices.Contains(table, path) {
			t.Errorf("the table lacks %+v: %+v", path, table)
		}
	}
	switchLID := w.switchLID()
	if !slices.ContainsFunc(table, func(path hw.Path) bool { return path.DLID == switchLID }) {
		t.Errorf("the table lacks the switch at LID %v: %+v", switchLID, table)
	}

	q.PKey = 0x8123
	if table, err := w.a.QueryPathTable(t.Context(), q); len(table) > 0 || err != nil {
		t.Errorf("in a partition with no member, the table is %+v, %v", table, err)
	}
}

func checkLIDs(t *testing.T, w world) {
	const unusedLID = 999
	a0, b0 := w.a.up("ib0"), w.b.up("ib0")
	requireUnused := func() {
		t.Helper()
		rig.Eventually(t, func() error {
			record, err := w.a.QueryLID(t.Context(), a0.Port.ID, unusedLID)
			return unless(errors.Is(err, hw.ErrNoPath), "an unused LID gives %+v, %v", record, err)
		})
	}

	adapter := w.a.awaitNode(a0, b0.Port.LID)
	requireAll(t, adapter, map[string]bool{
		"is an adapter's":   adapter.Type == hw.NodeAdapter,
		"names b's port":    adapter.GUID == b0.Addr.GID.GUID() && adapter.Number == b0.Port.ID.Number,
		"has b's LID":       adapter.LID == b0.Port.LID,
		"has a description": adapter.Description != "",
	})
	if record := w.a.awaitNode(a0, w.switchLID()); record.Type != hw.NodeSwitch || record.Description != "simsw0" {
		t.Errorf("the switch's record is %+v", record)
	}
	requireUnused()

	// The first queries show that the SA drops NodeRecords. The later ones ask only for the path.
	w.hardenSA()
	want := hw.NodeRecord{GUID: adapter.GUID, LID: adapter.LID}
	for range 5 {
		if got := w.a.awaitNode(a0, b0.Port.LID); got != want {
			t.Errorf("a hardened SA gives %+v, want %+v", got, want)
		}
	}
	requireUnused()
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
