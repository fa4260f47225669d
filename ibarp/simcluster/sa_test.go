package simcluster_test

import (
	"errors"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sa"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// These tests make the SA slow or silent.

func (l *lab) delaySAs(d time.Duration) {
	for _, rail := range l.rails {
		rail.DelaySA(d)
	}
}

func TestAnSAThatTakesSecondsStillGivesPaths(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, peers := l.aware(), many(3, l.aware)
		pass(announcing)
		l.delaySAs(3 * time.Second)
		maxQueries := 4 // The first query is repeated, since the SA's pace is not yet known.
		for _, peer := range peers {
			before, start := l.rails[0].Queries(), time.Now()
			if _, err := a.routes(byName(peer)); !errors.Is(err, hw.ErrSASilent) {
				t.Errorf("the lookup that runs out of time gets %v", err)
			}
			a.expectRoutes(byName(peer), peer.ib...)
			took, queries := time.Since(start), l.rails[0].Queries()-before
			if took > 5*time.Second || queries > maxQueries {
				t.Errorf("%s took %v and %d queries", peer.name, took, queries)
			}
			maxQueries = 1
		}

		before := l.queries()
		a.expectRoutes(byName(peers[0]), peers[0].ib...)
		if l.queries() > before || a.log.count("SA") > 0 {
			t.Errorf("slowness was taken for a new SM:\n%s", &a.log)
		}

		crowd := many(24, l.aware)
		pass(announcing)
		for _, peer := range crowd {
			go func() { _, _ = a.routes(byName(peer)) }() // Each gives up, and its query goes on.
		}
		pass(5 * time.Second)
		a.expectRoutesToAll(crowd)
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
		node := a.find(target)
		took := time.Since(start)
		if len(node.Endpoints) != 1 || node.Endpoints[0].LID != 0 || took > 500*time.Millisecond {
			t.Errorf("got\n%s\nafter %v; want one endpoint with no LID in 500 ms", served(node), took)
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

func TestAnAwarePeersAddressNeedsNoSA(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b := l.pair()
		for _, pause := range []time.Duration{0, time.Second, window, unannounced, expiry} {
			pass(pause)
			a.expect(byName(b), query.Aware, b.ib...)
		}
		if l.queries() > 0 {
			t.Errorf("%d SA queries", l.queries())
		}
	})
}
