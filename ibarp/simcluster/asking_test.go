package simcluster_test

import (
	"errors"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

var (
	addr   = netip.MustParseAddr
	prefix = netip.MustParsePrefix
)

// lateAsker starts an engine after every announcement is over, so that its cache is empty.
func (l *lab) lateAsker() *host {
	pass(announcing)
	h := l.aware()
	pass(announcing)
	return h
}

func TestAnAwarePeerIsFoundByEveryKindOfTarget(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		b := l.legacy()
		b.ib[1].AddIP(prefix("fd01::1/64"))
		b.start(ibarp.Config{GUID: 0xabc})
		a := l.lateAsker()
		a.ib[1].AddIP(prefix("fd01::2/64"))
		for _, target := range []query.Target{
			byName(b), byIP(b.ip(0)), byIP(b.ip(1)), byIP(addr("fd01::1")), byGUID(0xabc), byGUID(gidOf(b.ib[1]).GUID()),
		} {
			pass(announcing)
			a.engine.Flush(query.Target{})
			if node := a.expect(target, query.Aware, b.ib...); node.GUID != 0xabc || node.Name != b.name {
				t.Errorf("%v is node %v, %q", target, node.GUID, node.Name)
			}
		}
		if counts := l.Counts(); counts.Unicast+counts.Broadcast+l.queries() > 0 {
			t.Errorf("the extended group was not enough: %+v and %d SA queries", counts, l.queries())
		}
	})
}

func TestALegacyPeerIsFoundByIPAndItsLIDByTheSA(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		b, a := l.legacy(), l.lateAsker()
		pass(refresh)
		start := time.Now()
		node := a.expect(byIP(b.ip(1)), query.Legacy, b.ib[1])
		if took := time.Since(start); took > 20*time.Millisecond {
			t.Errorf("a quiet group held the standard request up for %v", took)
		}
		if node.GUID != gidOf(b.ib[1]).GUID() || node.Endpoints[0].Via != "ib1" || l.queries() != 1 {
			t.Errorf("got %+v after %d SA queries", node, l.queries())
		}
		pass(checkTime)
		l.expectSilence()
	})
}

func TestLocalTargetsNeedNoAsking(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a := l.lateAsker()
		before := l.Counts().Sent()
		for _, target := range []query.Target{byName(a), byIP(a.ip(1)), byGUID(a.guid())} {
			a.expect(target, query.Aware, a.ib...)
		}
		a.expectError(byIP(addr("192.0.2.1")), query.ErrOffLink)
		if sent := l.Counts().Sent() - before; sent > 0 {
			t.Errorf("%d packets were sent", sent)
		}
	})
}

func TestAMissIsQuickSharedAndBrieflyRemembered(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a := l.lateAsker()
		absent := byIP(addr("10.0.9.9"))
		cost := func(lookups int) int {
			before, start := l.Counts().Sent(), time.Now()
			var group sync.WaitGroup
			for range lookups {
				group.Go(func() {
					if _, err := a.lookup(absent); !errors.Is(err, query.ErrNotFound) {
						t.Errorf("got %v", err)
					}
				})
			}
			group.Wait()
			if time.Since(start) >= checkTime {
				t.Errorf("a miss took %v", time.Since(start))
			}
			return l.Counts().Sent() - before
		}
		alone, remembered := cost(1), cost(1)
		pass(announcing)
		if shared := cost(100); alone == 0 || remembered != 0 || shared != alone {
			t.Errorf("a miss sent %d packets, its repeat %d, and 100 at once %d", alone, remembered, shared)
		}

		holder := l.bare().plug(0, prefix("10.0.9.9/16"))
		holder.KernelAnnounce()
		pass(time.Millisecond)
		a.expect(absent, query.Legacy, holder)
	})
}

func TestLostFirstPacketsAreSentAgain(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		aware, legacy := l.aware(), l.legacy()
		a := l.lateAsker()
		loseFirst := func() {
			a.engine.Flush(query.Target{})
			l.SetConditions(sim.Conditions{Loss: 1})
			time.AfterFunc(50*time.Millisecond, func() { l.SetConditions(sim.Conditions{}) })
		}
		loseFirst()
		a.expect(byName(aware), query.Aware, aware.ib...)
		loseFirst()
		a.expect(byIP(legacy.ip(0)), query.Legacy, legacy.ib[0])
	})
}

func TestIPv6OfALegacyPeerComesFromNeighbourDiscovery(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, b := l.aware(), l.legacy()
		a.ib[0].AddIP(prefix("fd00::1/64"))
		b.ib[0].AddIP(prefix("fd00::2/64"))
		pass(announcing)
		target := byIP(addr("fd00::2"))
		a.expect(target, query.Legacy, b.ib[0])
		a.expectError(byIP(addr("fd00::3")), query.ErrNotFound)
		a.expectError(byIP(addr("fd99::2")), query.ErrOffLink)
		pass(expiry)
		a.expect(target, query.Legacy, b.ib[0])
		b.port(0).Unplug()
		pass(expiry)
		a.expectNothing(target)
	})
}

func TestALinkLocalAddressIsNeverServed(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, b := l.pair()
		b.ib[0].AddIP(prefix("fe80::2/64"))
		pass(promptly)
		a.expect(byName(b), query.Aware, b.ib...)
	})
}

func TestMarkFindsAPeerWhoseExtendedGroupIsBlocked(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b := l.aware(), l.legacy()
		b.port(0).BlockExtendedGroup(true)
		b.port(1).BlockExtendedGroup(true)
		b.start(ibarp.Config{Mark: true})
		pass(announcing)
		a.engine.Flush(query.Target{})
		b.engine.Flush(query.Target{})
		l.SetConditions(sim.Conditions{Delay: 20 * time.Millisecond})
		go func() {
			if _, err := b.lookup(byIP(a.ip(0))); err != nil {
				t.Errorf("the blocked host's own lookup: %v", err)
			}
		}()
		pass(50 * time.Millisecond) // for the marked request, but not yet the unicast exchange
		if entries := a.engine.Entries(query.Target{}); len(entries) != 1 || entries[0].Endpoints[0].Kind != query.Unidentified {
			t.Fatalf("the entries are %+v, want an unidentified one", entries)
		}
		pass(promptly)
		a.expect(byIP(b.ip(0)), query.Aware, b.ib...)
		if entries := a.engine.Entries(byName(b)); len(entries) != 1 || !entries[0].UnicastOnly {
			t.Fatalf("the entries are %+v, want one that is asked by unicast", entries)
		}

		b.port(0).SetLID(77)
		pass(expiry)
		a.expect(byName(b), query.Aware, b.ib...)
	})
}

func TestWithoutMarkABlockedPeerIsLegacy(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, b := l.aware(), l.legacy()
		b.port(0).BlockExtendedGroup(true)
		b.port(1).BlockExtendedGroup(true)
		b.start(ibarp.Config{})
		a.expect(byIP(b.ip(0)), query.Legacy, b.ib[0])
		b.expect(byIP(a.ip(0)), query.Legacy, a.ib[0])
	})
}

func TestARecordInSeveralPartsArrivesWholeDespiteDisorder(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, b := l.aware(), l.legacy()
		for range 4 {
			i := b.plug(0)
			for n := range 70 {
				i.AddIP(netip.PrefixFrom(netip.AddrFrom16([16]byte{0xfd, 14: byte(len(b.ib)), 15: byte(n)}), 64))
			}
		}
		l.SetConditions(sim.Conditions{Jitter: 5 * time.Millisecond, Duplication: 0.2})
		b.start(ibarp.Config{})
		pass(promptly)
		a.expect(byName(b), query.Aware, b.ib...)

		b.ib[3].Remove()
		pass(promptly)
		a.expect(byName(b), query.Aware, slices.Delete(slices.Clone(b.ib), 3, 4)...)
	})
}

func TestServicesComeAndGoWithTheirPublisher(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b := l.pair()
		offers := func(service query.Service) (gids []hw.GID) {
			pass(promptly)
			for _, e := range a.find(byIP(b.ip(0))).Endpoints {
				if slices.Contains(e.Services, service) {
					gids = append(gids, e.GID)
				}
			}
			return gids
		}
		everywhere, datagram := query.Service{Name: "store", Port: 7471}, query.Service{Name: "ud", QPN: 0x99, QKey: 0x11}
		_, err1 := b.engine.Publish("", everywhere)
		withdraw, err2 := b.engine.Publish("ib1", datagram)
		if err := errors.Join(err1, err2); err != nil {
			t.Fatal(err)
		}
		if got := offers(datagram); !slices.Equal(got, []hw.GID{gidOf(b.ib[1])}) {
			t.Errorf("a service of ib1 is offered at %v", got)
		}
		withdraw()
		if len(offers(datagram)) != 0 || len(offers(everywhere)) != 2 {
			t.Errorf("after one was withdrawn: %+v", a.find(byName(b)))
		}
		b.stop()
		if got := offers(everywhere); len(got) != 0 {
			t.Errorf("after a goodbye a service is offered at %v", got)
		}
	})
}

func TestAPortOutsideTheExtendedGroupIsCheckedByItsKernel(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, b := l.pair()
		b.port(1).BlockExtendedGroup(true)
		pass(expiry)
		a.expect(byIP(b.ip(1)), query.Aware, b.ib...)
	})
}

func TestALinkThatFailsDuringALookupLeavesTheRestOfTheAnswer(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b := l.legacy(), l.legacy()
		child := a.add(a.port(0), sim.InterfaceConfig{Child: true, PKey: 0x8001, Prefixes: []netip.Prefix{a.prefix(5)}})
		a.start(ibarp.Config{})
		a.find(byIP(b.ip(0)))
		time.AfterFunc(50*time.Millisecond, func() { child.SetUp(false) })
		node, err := a.query(query.Query{Host: query.Host{IPs: []netip.Addr{b.ip(0), b.ip(5)}}})
		if err != nil || len(node.Endpoints) != 1 {
			t.Errorf("got %v and\n%s", err, served(node))
		}
	})
}
