package simcluster_test

import (
	"slices"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

var underDerive = ibarp.Config{Paths: ibarp.PathsDerive}

func (l *lab) deriver() *host { return l.legacy().start(underDerive) }

// deriving starts an asker and 40 peers, all under PathsDerive.
func deriving(l *lab) (a *host, peers []*host) {
	a, peers = l.deriver(), many(40, l.deriver)
	pass(promptly)
	return a, peers
}

func (h *host) derivesPathTo(peer *host) bool {
	routes, _ := h.routes(byName(peer))
	return slices.ContainsFunc(routes, func(r query.Route) bool { return r.Derived })
}

func TestDerivedPathsEqualTheSAs(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, peers := deriving(l)
		slow, legacy := peers[20], l.legacy()
		slow.port(0).SetRate(25 * hw.Gbps)
		pass(promptly)
		before := l.rails[1].Queries()
		a.expectRoutesToAll(peers)
		a.expectRoutes(byIP(legacy.ip(1)), legacy.ib[1])
		pass(deadline)
		if got := l.rails[1].Queries() - before; got < 3 || got > 9 {
			t.Errorf("%d SA queries, want a template, a sample and one for the legacy peer", got)
		}

		peers[30].port(1).SetLID(999)
		pass(promptly)
		a.expectRoutes(byName(peers[30]), peers[30].ib...)
	})
}

func TestAPortWithAnotherMTUGetsItsOwnPath(t *testing.T) {
	for name, cfg := range map[string]ibarp.Config{"advertised": underDerive, "unknown": {}} {
		t.Run(name, func(t *testing.T) {
			inLab(t, func(t *testing.T, l *lab) {
				a := l.deriver()
				peers := many(10, func() *host { return l.hostWith(sim.PortConfig{}).start(cfg) })
				narrow := l.hostWith(sim.PortConfig{MTU: 2048}).start(cfg)
				pass(promptly)
				a.expectRoutesToAll(append(peers, narrow))
				if got, want := a.derivesPathTo(peers[9]), cfg == underDerive; got != want {
					t.Errorf("the path to a usual peer is derived: %v, want %v", got, want)
				}
			})
		})
	}
}

func TestAPortAsksForItsOwnMTUOnceForEachSM(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		l.deriver()
		pass(announcing)
		l.expectSilence()
		l.rails[0].RestartSM()
		pass(2 * rejoining)
		l.expectSilence()
		if first, second := l.rails[0].Queries(), l.rails[1].Queries(); first != 2 || second != 1 {
			t.Errorf("%d queries on the rail whose SM restarted, and %d on the other", first, second)
		}
	})
}

func TestAPortLearnsItsMTUFromAnSAThatWasAwayAtFirst(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, peers := deriving(l)
		a.expectRoutesToAll(peers[:5])
		for _, rail := range l.rails {
			rail.SilenceSA(true)
		}
		late := l.deriver()
		pass(expiry)
		l.expectSilence()

		for _, rail := range l.rails {
			rail.SilenceSA(false)
		}
		late.expectRoutes(byName(a), a.ib...)
		pass(promptly)
		a.expectRoutesToAll(peers[:1])
		if !a.derivesPathTo(late) {
			t.Error("the late host has not advertised its MTU")
		}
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
		a.expectRoutesToAll(peers)
		if status := a.engine.Status().Interfaces; status[0].Deriving || !status[1].Deriving {
			t.Errorf("deriving is %v on the uneven rail and %v on the even one", status[0].Deriving, status[1].Deriving)
		}
	})
}

func TestDerivingResumesWhenAllPathsHaveChangedAlike(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, peers := deriving(l)
		for _, sl := range []uint8{0, 3} {
			for _, peer := range peers {
				peer.port(0).SetSL(sl)
			}
			pass(expiry)
			before := l.rails[0].Queries()
			a.expectRoutesToAll(peers)
			queries := l.rails[0].Queries() - before
			if queries > 10 || !a.engine.Status().Interfaces[0].Deriving {
				t.Errorf("with SL %d, %d peers took %d queries", sl, len(peers), queries)
			}
		}
	})
}

func TestNothingIsDerivedFromALIDThatWasAdvertisedBeforeAnSMRestart(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, peers := deriving(l)
		pass(announcing)
		others, x, y := peers[:38], peers[38], peers[39]
		l.delaySAs(300 * time.Millisecond)
		for n, rail := range l.rails {
			x.port(n).SetRejoinTime(25 * time.Second)
			y.port(n).SetRejoinTime(25 * time.Second)
			rail.RestartSM()
		}
		swapLIDs(x.ib[0], y.ib[0])
		pass(time.Second)
		a.expectRoutesToAll(others)
		_, _ = a.routes(byName(x)) // This lookup may spend its time on a check.
		a.expectRoutes(byName(x), x.ib...)
	})
}

func TestAVirtualFunctionGetsNoPhysicalPortsPath(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, peers := deriving(l)
		virtual := l.hostWith(sim.PortConfig{Virtual: true}).start(underDerive)
		// A port need not say that it is virtual. A LID that is shared shows it too.
		sharing := l.hostWith(sim.PortConfig{LID: lidOf(peers[9].ib[0])}).start(underDerive)
		sharing.port(0).SetSL(2)
		pass(promptly)
		a.expectRoutesToAll([]*host{peers[0], peers[1], virtual, sharing, peers[2]})
	})
}

func TestTheKernelGetsNoPathDerivedFromAnOldLID(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b, c := l.deriver(), l.deriver(), l.deriver()
		pass(announcing)
		b.kill()
		b.port(0).SetLID(999)
		pass(time.Hour)
		a.expectRoutes(byName(c), c.ib...) // This renews the template.
		path, ok := a.engine.ConfirmedPath(t.Context(), pathQuery(a.ib[0], b.ib[0]))
		if !ok || path.DLID != 999 {
			t.Errorf("the kernel is given DLID %v, %v; want 999", path.DLID, ok)
		}
	})
}
