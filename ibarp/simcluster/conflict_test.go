package simcluster_test

import (
	"net/netip"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

func (h *host) expectConflict(kind string) {
	h.lab.t.Helper()
	if conflicts := h.engine.Stats().Conflicts; conflicts[kind] == 0 || h.log.count("level=WARN") == 0 {
		h.lab.t.Errorf("%s reports no conflict of kind %q: it counts %v, and logs\n%s", h.name, kind, conflicts, &h.log)
	}
}

// keeps fails unless the target's answer stays the same through several checks.
func (h *host) keeps(target query.Target, kind query.Kind, want ...*sim.Interface) {
	h.lab.t.Helper()
	for start := time.Now(); time.Since(start) < 5*refresh; pass(700 * time.Millisecond) {
		h.expect(target, kind, want...)
	}
}

// withIP adds a host of either kind that holds a second IP, and makes that heard.
func (l *lab) withIP(kind query.Kind, ip netip.Prefix) (h *host, endpoints []*sim.Interface) {
	h = l.legacy()
	h.ib[0].AddIP(ip)
	if kind == query.Aware {
		return h, h.start(ibarp.Config{}).ib
	}
	h.ib[0].KernelAnnounce()
	return h, h.ib[:1]
}

func forEachPairOfKinds(t *testing.T, test func(l *lab, first, second query.Kind)) {
	kinds := []query.Kind{query.Aware, query.Legacy}
	for _, first := range kinds {
		for _, second := range kinds {
			t.Run(first.String()+" then "+second.String(), func(t *testing.T) {
				inLab(t, func(_ *testing.T, l *lab) { test(l, first, second) })
			})
		}
	}
}

func TestAnIPMovesToAnotherHost(t *testing.T) {
	forEachPairOfKinds(t, func(l *lab, first, second query.Kind) {
		a := l.aware()
		old, endpoints := l.withIP(first, floating)
		pass(announcing)
		a.expect(byIP(floating.Addr()), first, endpoints...)

		old.ib[0].RemoveIP(floating.Addr())
		_, moved := l.withIP(second, floating)
		pass(checkTime)
		a.expect(byIP(floating.Addr()), second, moved...)
		a.expect(byIP(old.ip(0)), first, endpoints...)
		a.expectNoConflict()
	})
}

func TestAnIPThatMovesInSilenceIsFoundAgain(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, b, c := l.aware(), l.legacy(), l.legacy()
		b.ib[0].AddIP(floating)
		a.expect(byIP(floating.Addr()), query.Legacy, b.ib[0])
		b.ib[0].RemoveIP(floating.Addr())
		c.ib[0].AddIP(floating)
		for range 4 { // b stays fresh through its other IP
			a.find(byIP(b.ip(0)))
			pass(expiry / 4)
		}
		a.expect(byIP(floating.Addr()), query.Legacy, c.ib[0])
	})
}

func TestASecondClaimantOfANameIsReportedNotBelieved(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, b := l.pair()
		a.find(byName(b))
		twin := l.legacy().start(ibarp.Config{Name: b.name})
		a.keeps(byName(b), query.Aware, b.ib...)
		a.expect(byIP(twin.ip(0)), query.Aware, twin.ib...)
		a.expectConflict("name")
		b.expect(byName(b), query.Aware, b.ib...)
		b.expectConflict("name")

		b.powerOff()
		pass(expiry)
		a.expect(byName(b), query.Aware, twin.ib...)
	})
}

func TestANameMovesToTheHostThatReplacesADeadOne(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, b := l.pair()
		b.powerOff()
		successor := l.legacy().start(ibarp.Config{Name: b.name})
		pass(checkTime + promptly)
		a.expect(byName(b), query.Aware, successor.ib...)
		a.expectNoConflict()
	})
}

func TestASecondClaimantOfAGUIDIsReportedNotBelieved(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, b := l.pair()
		a.find(byName(b))
		twin := l.legacy().start(ibarp.Config{GUID: b.guid()})
		a.keeps(byGUID(b.guid()), query.Aware, b.ib...)
		a.expect(byName(b), query.Aware, b.ib...)
		a.expectConflict("guid")
		b.expectConflict("guid")

		b.powerOff()
		pass(expiry)
		a.expect(byGUID(b.guid()), query.Aware, twin.ib...)
	})
}

func TestAPeerCannotTakeALocalAddress(t *testing.T) {
	for _, kind := range []query.Kind{query.Aware, query.Legacy} {
		inLab(t, func(_ *testing.T, l *lab) {
			a := l.aware()
			l.withIP(kind, a.prefix(0))
			a.keeps(byIP(a.ip(0)), query.Aware, a.ib...)
			a.expectConflict("ip")
		})
	}
}

// lax adds a host with two ports on one rail and one subnet, under arp_ignore=0.
func (l *lab) lax() *host {
	h := l.bare()
	for n := range byte(2) {
		ip := netip.AddrFrom4([4]byte{10, 0, 100 + n, byte(h.number)})
		h.add(h.AddPort(l.rails[0], sim.PortConfig{}), sim.InterfaceConfig{
			Prefixes: []netip.Prefix{netip.PrefixFrom(ip, 16)}, AnswersForSiblings: true,
		})
	}
	return h
}

func TestAnAwareHostsRecordOverrulesItsKernelsFlux(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b := l.aware(), l.lax().start(ibarp.Config{})
		for range 3 {
			for _, holder := range b.ib {
				pass(announcing)
				ip := holder.State().Prefixes[0].Addr()
				a.ib[0].KernelRequest(ip)
				pass(promptly)
				if a.expect(byIP(ip), query.Aware, b.ib...).Endpoints[0].GID != gidOf(holder) {
					t.Errorf("%v does not lead to its holder", ip)
				}
			}
			b.port(0).SetLID(b.ib[0].State().Port.LID + 50)
		}
		pass(time.Hour)
		b.port(1).SetLID(400)
		pass(promptly)
		if b.log.count("level=WARN") != 1 || b.log.count("arp_ignore") == 0 {
			t.Errorf("the lax host should warn once of arp_ignore; it logs\n%s", &b.log)
		}
	})
}
