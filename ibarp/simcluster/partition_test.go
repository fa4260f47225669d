package simcluster_test

import (
	"net/netip"
	"testing"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// The storage partition uses 10.5.0.0/16.
const (
	storage        hw.PKey = 0x8010
	storageLimited hw.PKey = 0x0010
	storageNet             = 5
)

func (h *host) child(port *sim.Port, pkey hw.PKey, network int) *sim.Interface {
	return h.add(port, sim.InterfaceConfig{PKey: pkey, Child: true, Prefixes: []netip.Prefix{h.prefix(network)}})
}

func TestNothingOfOnePartitionLeaksIntoAnother(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		member, outsider, b := l.aware(), l.aware(), l.aware()
		member.child(member.port(0), storage, storageNet)
		private := b.child(b.port(0), storage, storageNet)
		outsider.ib[0].AddIP(outsider.prefix(storageNet)) // so that it does ask
		pass(announcing)

		member.expect(byName(b), query.Aware, b.ib...)
		member.expectRoutes(byName(b), b.ib...)
		outsider.expect(byName(b), query.Aware, b.ib[:2]...)
		outsider.expectError(byIP(b.ip(storageNet)), query.ErrNotFound)
		if e := member.find(byIP(b.ip(storageNet))).Endpoints[0]; e.PKey != storage || e.Via != "ib2" {
			t.Errorf("the storage IP leads with %+v", e)
		}

		// A record replaces its own partition alone.
		b.port(1).SetLID(77)
		pass(promptly)
		member.expect(byName(b), query.Aware, b.ib...)

		// Here no record can tell of the change: b has left the partition.
		private.Remove()
		pass(expiry)
		member.expect(byName(b), query.Aware, b.ib[:2]...)
	})
}

func TestTwoPartitionsMayUseTheSameIP(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, b, c := l.aware(), l.aware(), l.bare()
		a.child(a.port(0), storage, storageNet)
		c.add(c.AddPort(l.rails[0], sim.PortConfig{}), sim.InterfaceConfig{PKey: storage, Prefixes: []netip.Prefix{b.prefix(0)}})
		c.start(ibarp.Config{})
		pass(announcing)
		a.expect(byName(b), query.Aware, b.ib...)
		a.expect(byName(c), query.Aware, c.ib...)
		a.expect(byIP(b.ip(0)), query.Aware, b.ib...)
		a.expectNoConflict()
	})
}

func TestLimitedMembersFindOnlyFullOnes(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		member := func(pkey hw.PKey) *host {
			h := l.bare()
			h.add(h.AddPort(l.rails[0], sim.PortConfig{}), sim.InterfaceConfig{PKey: pkey, Prefixes: []netip.Prefix{h.prefix(storageNet)}})
			return h.start(ibarp.Config{})
		}
		full, a, b := member(storage), member(storageLimited), member(storageLimited)
		a.expect(byName(full), query.Aware, full.ib...)
		a.expectRoutes(byName(full), full.ib...)
		full.expect(byName(b), query.Aware, b.ib...)
		a.expectError(byName(b), query.ErrNotFound)
		a.expectError(byIP(b.ip(storageNet)), query.ErrNotFound)
	})
}

func TestLeavingAPartitionForgetsItsEndpoints(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, b := l.pair()
		ours := a.child(a.port(0), storage, storageNet)
		b.child(b.port(0), storage, storageNet)
		pass(promptly)
		a.expect(byName(b), query.Aware, b.ib...)
		ours.Remove()
		pass(promptly)
		a.expect(byName(b), query.Aware, b.ib[:2]...)
	})
}

func TestAContainerIsANodeOfItsOwn(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b := l.pair()
		container := l.bare()
		container.child(b.port(0), hw.DefaultPKey, 0)
		madeUp := container.start(ibarp.Config{}).engine.Status().GUID
		pass(announcing)
		container.stop()
		container.start(ibarp.Config{})
		pass(announcing)
		if guid := a.find(byName(container)).GUID; guid != madeUp || guid == b.guid() {
			t.Errorf("its GUID was %v, and is %v", madeUp, guid)
		}

		a.expect(byName(container), query.Aware, container.ib...)
		a.expect(byName(b), query.Aware, b.ib...)
		b.expect(byName(container), query.Aware, container.ib...)
		container.expect(byName(b), query.Aware, b.ib...)
		a.expectNoConflict()
	})
}
