package simcluster_test

import (
	"errors"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sa"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

func TestAPathCostsOneQueryUntilItIsOld(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b := l.pair()
		for round := 1; round <= 2; round++ {
			for range 10 {
				a.expectRoutes(byName(b), b.ib...)
			}
			if got := l.queries(); got != 2*round {
				t.Errorf("%d SA queries after round %d, want %d", got, round, 2*round)
			}
			pass(expiry)
		}
	})
}

func TestAKnownChangeDeletesPathsAtOnce(t *testing.T) {
	for name, change := range map[string]func(l *lab, a, b *host){
		"SM restart":  func(l *lab, _, _ *host) { l.rails[0].RestartSM() },
		"SM failover": func(l *lab, _, _ *host) { l.rails[0].FailOverSM(19) },
		"local LID":   func(_ *lab, a, _ *host) { a.port(0).SetLID(300) },
		"peer's LID":  func(_ *lab, _, b *host) { b.port(0).SetLID(300) },
	} {
		t.Run(name, func(t *testing.T) {
			inLab(t, func(_ *testing.T, l *lab) {
				a, b := l.pair()
				a.expectRoutes(byName(b), b.ib...)
				b.port(0).SetSL(5) // which only the SA can tell
				change(l, a, b)
				pass(promptly)
				a.expectRoutes(byName(b), b.ib...)
			})
		})
	}
}

func TestALegacyPeersLIDFollowsAnSMRestartThatThisHostSees(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, b := l.aware(), l.legacy()
		a.expect(byIP(b.ip(0)), query.Legacy, b.ib[0])
		b.port(0).SetLID(209)
		l.rails[0].RestartSM()
		pass(promptly)
		a.expect(byIP(b.ip(0)), query.Legacy, b.ib[0])
	})
}

func TestAStalePathIsServedForTwoMinutesAtMostAndLendsNoLID(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b := l.aware(), l.legacy()
		target := byIP(b.ip(0))
		a.expectRoutes(target, b.ib[0])
		l.rails[0].SilenceSA(true)

		pass(expiry)
		if routes, err := a.routes(target); err != nil || len(routes) != 1 || !routes[0].Stale {
			t.Errorf("got %+v, %v; want one stale route", routes, err)
		}
		start := time.Now()
		if node := a.find(target); len(node.Endpoints) != 1 || node.Endpoints[0].LID != 0 || time.Since(start) > 500*time.Millisecond {
			t.Errorf("got\n%s\nafter %v; want one endpoint with no LID in 500 ms", served(node), time.Since(start))
		}

		pass(2 * time.Minute)
		if routes, err := a.routes(target); !errors.Is(err, hw.ErrSASilent) {
			t.Errorf("got %+v, %v; want the SA's silence", routes, err)
		}
		pass(sa.Lifetime)
		l.expectSilence()
	})
}

func TestOneSilentSALeavesTheOtherRailsPath(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, b := l.pair()
		l.rails[0].SilenceSA(true)
		a.expectRoutes(byName(b), b.ib[1])
	})
}

func TestPathsOffNeverAsksTheSA(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, aware, legacy := l.legacy().start(ibarp.Config{Paths: ibarp.PathsOff}), l.aware(), l.legacy()
		a.expect(byName(aware), query.Aware, aware.ib...)
		if node := a.find(byIP(legacy.ip(0))); len(node.Endpoints) != 1 || node.Endpoints[0].LID != 0 {
			t.Errorf("a legacy peer is served as\n%s", served(node))
		}
		if _, err := a.routes(byName(aware)); !errors.Is(err, query.ErrPathsOff) || l.queries() > 0 {
			t.Errorf("got %v after %d SA queries", err, l.queries())
		}
	})
}

// deriving starts an engine under PathsDerive, and 40 aware peers.
func deriving(l *lab) (a *host, peers []*host) {
	a = l.legacy().start(ibarp.Config{Paths: ibarp.PathsDerive})
	for range 40 {
		peers = append(peers, l.aware())
	}
	pass(promptly)
	return a, peers
}

func TestDerivedPathsEqualTheSAs(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, peers := deriving(l)
		slow, legacy := peers[20], l.legacy()
		slow.port(0).SetRate(25 * hw.Gbps)
		pass(promptly)
		for _, peer := range peers {
			a.expectRoutes(byName(peer), peer.ib...)
		}
		a.expectRoutes(byIP(legacy.ip(1)), legacy.ib[1])
		pass(deadline)
		if got := l.rails[1].Queries(); got < 3 || got > 9 {
			t.Errorf("%d SA queries, want a template, a sample and one for the legacy peer", got)
		}

		peers[30].port(1).SetLID(999)
		pass(promptly)
		a.expectRoutes(byName(peers[30]), peers[30].ib...)
	})
}

func TestOneMismatchReturnsAPortToTheSA(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, peers := deriving(l)
		for _, peer := range peers[1:] {
			peer.port(0).SetSL(3)
		}
		for _, peer := range peers {
			if _, err := a.routes(byName(peer)); err != nil {
				t.Fatal(err)
			}
		}
		pass(deadline)
		for _, peer := range peers {
			a.expectRoutes(byName(peer), peer.ib...)
		}
		if status := a.engine.Status().Interfaces; status[0].Deriving || !status[1].Deriving {
			t.Errorf("deriving is %v on the uneven rail and %v on the even one", status[0].Deriving, status[1].Deriving)
		}
	})
}

func TestTwoLocalPortsOnOneRailShareThePeers(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a := l.bare()
		a.plug(0, a.prefix(0))
		a.plug(0, prefix("10.0.9.1/16"))
		a.start(ibarp.Config{})
		via := map[string]int{}
		for range 40 {
			peer := l.legacy()
			via[a.expect(byIP(peer.ip(0)), query.Legacy, peer.ib[0]).Endpoints[0].Via]++
		}
		if via["ib0"] < 10 || via["ib1"] < 10 {
			t.Errorf("40 peers are reached via %v", via)
		}
		a.port(0).Unplug()
		pass(promptly)
		for _, peer := range l.hosts[1:] {
			a.expectRoutes(byIP(peer.ip(0)), peer.ib[0])
		}
	})
}

func TestTheKernelGetsNoPathDerivedFromAnOldLID(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a := l.legacy().start(ibarp.Config{Paths: ibarp.PathsDerive})
		b, c := l.pair()
		b.kill()
		b.port(0).SetLID(999)
		pass(time.Hour)
		a.expectRoutes(byName(c), c.ib...) // which renews the template
		own := a.ib[0].State()
		path, ok := a.engine.ConfirmedPath(t.Context(), hw.PathQuery{Port: own.Port.ID, SGID: own.Addr.GID, DGID: gidOf(b.ib[0]), PKey: own.PKey})
		if !ok || path.DLID != 999 {
			t.Errorf("the kernel is given DLID %v, %v; want 999", path.DLID, ok)
		}
	})
}
