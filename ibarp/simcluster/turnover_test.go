package simcluster_test

import (
	"net/netip"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

func TestContainersThatAreGoneMakeRoomForNewOnes(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, b := l.aware(), l.legacy()
		for n := range 300 {
			ip := netip.AddrFrom4([4]byte{10, 0, byte(10 + n>>8), byte(n)})
			container := l.AddHost().AddInterface(b.port(0), sim.InterfaceConfig{
				Child: true, QPN: hw.QPN(0x100 + n), Prefixes: []netip.Prefix{netip.PrefixFrom(ip, 16)},
			})
			a.expect(byIP(ip), query.Legacy, container)
			container.Remove()
		}
		a.expect(byIP(b.ip(0)), query.Legacy, b.ib[0])
	})
}

func TestAnEndpointThatReturnsWithAnotherIPLosesTheOld(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, b := l.aware(), l.legacy()
		a.find(byIP(b.ip(0)))
		next := netip.MustParsePrefix("10.0.9.9/16")
		b.ib[0].RemoveIP(b.ip(0))
		b.ib[0].AddIP(next)
		pass(expiry)
		a.expectNothing(byIP(b.ip(0)))
		a.expect(byIP(next.Addr()), query.Legacy, b.ib[0])
		pass(refresh / 2)
		a.expectNothing(byIP(b.ip(0)))
	})
}

func TestReplacingAHostMakesNoIdlePeerBroadcast(t *testing.T) {
	for name, wasAware := range map[string]bool{"aware": true, "legacy": false} {
		t.Run(name, func(t *testing.T) {
			inLab(t, func(t *testing.T, l *lab) {
				a, _ := l.pair()
				old := l.legacy()
				old.ib[0].KernelAnnounce()
				if wasAware {
					old.start(ibarp.Config{})
				}
				pass(announcing)
				old.powerOff()
				pass(time.Hour)

				before := l.Counts().Broadcast
				heir := l.bare()
				heir.plug(0, old.prefix(0))
				heir.plug(1, old.prefix(1))
				heir.start(ibarp.Config{Name: old.name})
				pass(announcing)
				if sent := l.Counts().Broadcast - before; sent > 0 {
					t.Errorf("%d broadcasts", sent)
				}
				a.expect(byName(old), query.Aware, heir.ib...)
			})
		})
	}
}

func TestANameFollowsTheEngineToAnotherHost(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, b := l.pair()
		b.stop()
		pass(promptly)
		a.expect(byName(b), query.Legacy, b.ib...)
		c := l.legacy().start(ibarp.Config{Name: b.name})
		pass(promptly)
		a.expect(byName(b), query.Aware, c.ib...)
	})
}
