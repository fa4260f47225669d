package simcluster_test

import (
	"errors"
	"net/netip"
	"testing"

	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// hostWith adds a legacy host that has one port, on the first rail.
func (l *lab) hostWith(port sim.PortConfig) *host {
	h := l.bare()
	h.add(h.AddPort(l.rails[0], port), sim.InterfaceConfig{Prefixes: []netip.Prefix{h.prefix(0)}})
	return h
}

// expectRoutesToAll fails unless there is a true route to every port of some aware peers.
func (h *host) expectRoutesToAll(peers []*host) {
	h.lab.t.Helper()
	for _, peer := range peers {
		h.expectRoutes(byName(peer), peer.ib...)
	}
}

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
				b.port(0).SetSL(5) // Only the SA can tell of this.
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

func TestPathsOffNeverAsksTheSA(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a := l.legacy().start(ibarp.Config{Paths: ibarp.PathsOff})
		aware, legacy := l.aware(), l.legacy()
		a.expect(byName(aware), query.Aware, aware.ib...)
		if node := a.find(byIP(legacy.ip(0))); len(node.Endpoints) != 1 || node.Endpoints[0].LID != 0 {
			t.Errorf("a legacy peer is served as\n%s", served(node))
		}
		if _, err := a.routes(byName(aware)); !errors.Is(err, query.ErrPathsOff) || l.queries() > 0 {
			t.Errorf("got %v after %d SA queries", err, l.queries())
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
			node := a.expect(byIP(peer.ip(0)), query.Legacy, peer.ib[0])
			via[node.Endpoints[0].Via]++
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

func TestDoubtStaysWithOnePeer(t *testing.T) {
	for name, trouble := range map[string]func(*host){
		"announced move": func(h *host) { h.port(0).SetLID(900) },
		"untold move": func(h *host) {
			h.Crash()
			h.port(0).SetLID(900)
		},
		"refusal": func(h *host) {
			h.Crash()
			h.port(0).Unplug()
		},
	} {
		t.Run(name, func(t *testing.T) {
			inLab(t, func(_ *testing.T, l *lab) {
				a, odd := l.pair()
				others := many(30, l.aware)
				a.expectRoutesToAll(others)
				trouble(odd)
				pass(promptly)
				_, _ = a.query(query.Query{Target: byName(odd), Routes: true, Recheck: true})
				l.expectCost(0, 0, func() { a.expectRoutesToAll(others) })
			})
		})
	}
}
