package simcluster_test

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// These tests hold that a claimant who answers beats one who does not, and that otherwise the older claim wins.

// settling is how soon all hosts agree on a claim.
const settling = 3 * time.Second

func TestAFloatingIPMovesWhileTheSMFailsOver(t *testing.T) {
	forEachPairOfKinds(t, func(l *lab, first, second query.Kind) {
		a := l.aware()
		old, endpoints := l.withIP(first, floating)
		heir := l.legacy().become(second)
		pass(announcing)
		a.expect(byIP(floating.Addr()), first, endpoints...)

		l.rails[0].FailOverSM(100)
		l.rails[1].FailOverSM(100)
		pass(time.Second)
		if first == query.Aware {
			old.powerOff()
		}
		old.ib[0].RemoveIP(floating.Addr())
		heir.ib[0].AddIP(floating)
		heir.ib[0].KernelAnnounce()
		for moved := time.Now(); time.Since(moved) < time.Minute; pass(time.Second) {
			mustHaveMoved := time.Since(moved) >= settling
			node, err := a.lookup(byIP(floating.Addr()))
			isHeir := err == nil && len(node.Endpoints) > 0 && node.Endpoints[0].GID == gidOf(heir.ib[0])
			if mustHaveMoved && !isHeir {
				l.t.Fatalf("after %v it gives %v\n%s", time.Since(moved), err, served(node))
			}
		}
	})
}

func TestEveryHostGivesTheServerThatHadANameFirst(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		l.SetConditions(sim.Conditions{Delay: linkDelay, Jitter: announcedJitter})
		db := l.aware()
		pass(time.Minute)
		unaware := many(8, l.aware)
		pass(announcing)

		clone := l.legacy().start(ibarp.Config{Name: db.name})
		pass(settling)
		for _, h := range unaware {
			h.expect(byName(db), query.Aware, db.ib...)
			h.expectConflict("name")
		}
		for range 8 {
			pass(time.Minute)
			l.aware().expect(byName(db), query.Aware, db.ib...)
		}

		// A host that first hears the clone, for its IP. The clone has just spoken, and
		// without a pause its kernel could answer before its engine may speak again.
		pass(time.Second)
		late := l.aware()
		late.expect(byIP(clone.ip(0)), query.Aware, clone.ib...)
		pass(promptly)
		late.keeps(byName(db), query.Aware, db.ib...)
		pass(time.Minute)
		l.expectSilence()
	})
}

func TestTheServerGetsItsNameBackAfterAnOutage(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, db := l.pair()
		clone := l.legacy().start(ibarp.Config{Name: db.name})
		pass(announcing)
		db.cutOff(true)
		pass(expiry)
		a.expect(byName(db), query.Aware, clone.ib...)
		db.cutOff(false)
		for range 5 {
			a.find(byName(db))
			pass(time.Second)
		}
		a.expect(byName(db), query.Aware, db.ib...)
	})
}

func TestTwinsThatStartTogetherAreRankedAlikeByAll(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		l.SetConditions(sim.Conditions{Delay: linkDelay, Jitter: announcedJitter})
		askers := many(8, l.aware)
		many(2, func() *host { return l.legacy().start(ibarp.Config{Name: "db"}) })
		pass(settling)
		first := askers[0].find(query.Target{Name: "db"}).GUID
		for _, h := range askers {
			if guid := h.find(query.Target{Name: "db"}).GUID; guid != first {
				t.Errorf("%s gives %v, and %s gives %v", askers[0].name, first, h.name, guid)
			}
		}
	})
}

func TestANameStaysWithOneOfTwoPodsOnAPort(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, b := l.pair()
		pods := make([]*host, 2)
		for n := range pods {
			ip := netip.MustParsePrefix(fmt.Sprintf("10.0.7.%d/16", n+1))
			pods[n] = l.pod(b.port(0), 0, ip).start(ibarp.Config{Name: "db"})
			pass(announcing)
		}
		db := query.Target{Name: "db"}
		a.keeps(db, query.Aware, pods[0].ib...)
		a.expectConflict("guid")
		l.aware().keeps(db, query.Aware, pods[0].ib...)

		pods[0].kill()
		pods[0].ib[0].Remove()
		pass(window)
		a.expect(db, query.Aware, pods[1].ib...)
	})
}

func TestAHostThatHearsOnlyTheCloneDoesNotGiveItTheName(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, db := l.pair()
		clone := l.legacy().start(ibarp.Config{Name: db.name})
		pass(day) // The asker has forgotten both.
		if name := a.find(byIP(clone.ip(0))).Name; name != "" {
			t.Errorf("the clone has the name %q", name)
		}
		a.expect(byName(db), query.Aware, db.ib...)

		db.powerOff()
		pass(day)
		a.expect(byName(db), query.Aware, clone.ib...)
		a.expectName(byIP(clone.ip(0)), db.name)
		pass(announcing)
		l.expectSilence()
	})
}

func TestAHostThatLosesAnIPWhileTheSMFailsOverKeepsItsOwn(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, old, heir := l.aware(), l.legacy(), l.legacy()
		old.ib[0].AddIP(floating)
		a.find(byIP(old.ip(0)))
		a.find(byIP(floating.Addr()))
		pass(expiry)
		l.rails[0].FailOverSM(100)
		pass(window)
		old.ib[0].RemoveIP(floating.Addr())
		heir.ib[0].AddIP(floating)
		a.expect(byIP(old.ip(0)), query.Legacy, old.ib[0])
		a.expect(byIP(floating.Addr()), query.Legacy, heir.ib[0])
	})
}
