package simcluster_test

// Each test here restates trouble that sites have reported with other tools.

import (
	"errors"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

func TestFluxDoesNotFlipTheAnswer(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b := l.aware(), l.lax()
		l.SetConditions(sim.Conditions{Jitter: time.Millisecond}) // either port may answer first
		target := byIP(b.ib[0].State().Prefixes[0].Addr())
		first := b.ib[0]
		if a.best(target) != gidOf(first) {
			first = b.ib[1]
		}
		a.keeps(target, query.Legacy, first)
		pass(expiry)
		a.expect(target, query.Legacy, first)
		a.expectConflict("flux")
		if a.log.count("arp_ignore") == 0 {
			t.Errorf("the log does not name arp_ignore:\n%s", &a.log)
		}
	})
}

func TestAnSMRestartGivesAPeersLIDToAnotherHost(t *testing.T) {
	for kind, bound := range map[query.Kind]time.Duration{query.Aware: 2 * time.Second, query.Legacy: expiry} {
		t.Run(kind.String(), func(t *testing.T) {
			inLab(t, func(_ *testing.T, l *lab) {
				a, other := l.aware(), l.legacy()
				b, endpoints := l.withIP(kind, prefix("10.0.9.9/16"))
				b.port(0).SetLID(298)
				pass(announcing)
				a.expectRoutes(byIP(b.ip(0)), endpoints...)

				b.port(0).SetLID(209)
				other.port(0).SetLID(298)
				pass(bound)
				a.expect(byIP(b.ip(0)), kind, endpoints...)
				a.expectRoutes(byIP(b.ip(0)), endpoints...)
				a.expect(byIP(other.ip(0)), query.Legacy, other.ib[0])
			})
		})
	}
}

func TestTheSAIsSilentForFortySeconds(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, aware := l.pair()
		known, unknown := l.legacy(), l.legacy()
		a.expectRoutes(byName(aware), aware.ib...)
		a.expectRoutes(byIP(known.ip(0)), known.ib[0])
		pass(expiry)
		silence := func(on bool) {
			l.rails[0].SilenceSA(on)
			l.rails[1].SilenceSA(on)
		}

		silence(true)
		for start := time.Now(); time.Since(start) < 40*time.Second; pass(time.Second) {
			a.expect(byName(aware), query.Aware, aware.ib...)
			for _, peer := range []*host{aware, known, unknown} {
				if got := a.best(byIP(peer.ip(0))); got != gidOf(peer.ib[0]) {
					t.Fatalf("%s is served as %v", peer.name, got)
				}
				routes, err := a.routes(byIP(peer.ip(0)))
				if stale := len(routes) > 0 && routes[0].Stale; !stale && !errors.Is(err, hw.ErrSASilent) {
					t.Fatalf("the routes to %s are %+v, %v; want stale ones, or the SA's silence", peer.name, routes, err)
				}
			}
		}

		silence(false)
		pass(10 * time.Second)
		for _, peer := range []*host{aware, known, unknown} {
			_, _ = a.routes(byIP(peer.ip(0))) // a stale path is served while it is checked
		}
		pass(promptly)
		a.expectRoutes(byName(aware), aware.ib...)
		for _, peer := range []*host{known, unknown} {
			a.expect(byIP(peer.ip(0)), query.Legacy, peer.ib[0])
			a.expectRoutes(byIP(peer.ip(0)), peer.ib[0])
		}
	})
}

func TestManyProcessesLookUpTheSamePeersAtOnce(t *testing.T) {
	const processes, peerCount = 1500, 64
	inLab(t, func(t *testing.T, l *lab) {
		var peers []*host
		for n := range peerCount {
			peer := l.bare()
			peer.plug(0, peer.prefix(0))
			if peers = append(peers, peer); n%2 == 0 {
				peer.start(ibarp.Config{})
			}
		}
		a := l.lateAsker()
		l.rails[0].DelaySA(5 * time.Millisecond)

		var group sync.WaitGroup
		for process := range processes {
			group.Go(func() {
				for n := range peers {
					peer := peers[(process+n)%peerCount]
					if routes, err := a.routes(byIP(peer.ip(0))); err != nil || len(routes) != 1 {
						t.Errorf("the routes to %s are %+v, %v", peer.name, routes, err)
						return
					}
				}
			})
		}
		group.Wait()
		if l.queries() > peerCount {
			t.Errorf("%d SA queries for %d peers", l.queries(), peerCount)
		}
	})
}

func TestAPKeyMatchesItsLimitedFormInThePortsTable(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b := l.aware(), l.legacy()
		a.port(0).SetPKeys(hw.DefaultPKey, 0x0123)
		a.child(a.port(0), 0x8123, storageNet)
		theirs := b.child(b.port(0), 0x8123, storageNet)
		pass(promptly)
		if got := a.expect(byIP(b.ip(storageNet)), query.Legacy, theirs).Endpoints[0].PKey; got != 0x8123 {
			t.Errorf("the P_Key is %v", got)
		}
		a.expectRoutes(byIP(b.ip(storageNet)), theirs)
	})
}

func TestPortErrorThenReregistrationThenActive(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, b := l.pair()
		b.port(0).Unplug()
		pass(announcing)
		b.port(0).SetState(hw.PortInit)
		l.rails[0].RestartSM()
		pass(announcing)
		a.expect(byName(b), query.Aware, b.ib[1])
		b.port(0).Plug()
		pass(promptly)
		a.expect(byName(b), query.Aware, b.ib...)

		late := l.bare() // can only ask on the port that came back
		late.plug(0, late.prefix(0))
		pass(announcing)
		late.start(ibarp.Config{}).expect(byName(b), query.Aware, b.ib...)
	})
}

func TestARebootChangesTheQPNAndFlags(t *testing.T) {
	for name, wait := range map[string]func(*host){
		"heard":   func(b *host) { b.ib[0].KernelAnnounce(); pass(checkTime) },
		"unheard": func(*host) { pass(expiry) },
	} {
		t.Run(name, func(t *testing.T) {
			inLab(t, func(t *testing.T, l *lab) {
				a, b := l.aware(), l.legacy()
				a.expect(byIP(b.ip(0)), query.Legacy, b.ib[0])
				pass(announcing)
				b.ib[0].SetQPN(0x208, 0x20)
				wait(b)
				a.expect(byIP(b.ip(0)), query.Legacy, b.ib[0])
				a.expect(byGUID(b.guid()), query.Legacy, b.ib[0])
				a.expectNoConflict()
				if entries := a.engine.Entries(query.Target{}); len(entries) != 1 || entries[0].GUID != b.guid() {
					t.Errorf("the cache holds %+v", entries)
				}
			})
		})
	}
}

func TestABondMovesThereAndBackWhileAPathQueryIsInFlight(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b := l.aware(), l.bare()
		bond := b.plug(0, prefix("10.0.0.5/16"))
		portA, portB := bond.Port(), b.AddPort(l.rails[0], sim.PortConfig{})
		b.start(ibarp.Config{})
		pass(announcing)
		target := byIP(addr("10.0.0.5"))

		bond.FailOver(portB)
		pass(promptly)
		gidB := gidOf(bond)
		l.rails[0].DelaySA(200 * time.Millisecond)
		answer := make(chan []query.Route, 1)
		go func() {
			routes, _ := a.routes(target)
			answer <- routes
		}()
		pass(time.Millisecond)
		if l.queries() != 1 {
			t.Fatalf("%d queries are in flight, want 1", l.queries())
		}
		bond.FailOver(portA)

		if routes := <-answer; len(routes) != 1 || !a.isTrue(routes[0], bond) {
			t.Errorf("the waiting lookup got %+v, want the path to %v and none to %v", routes, gidOf(bond), gidB)
		}
		pass(deadline)
		a.expect(target, query.Aware, bond)
		a.expectRoutes(target, bond)
	})
}

func TestVirtualFunctionsGetTheirGUIDsLater(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a := l.aware()
		functions := []*host{l.bare(), l.bare()}
		for _, vf := range functions {
			vf.plug(0, vf.prefix(0)).Port().SetGUID(0)
			vf.start(ibarp.Config{})
			a.expectError(byName(vf), query.ErrNotFound)
		}
		if entries := a.engine.Entries(query.Target{}); len(entries) > 0 {
			t.Errorf("the cache holds %+v", entries)
		}
		for n, vf := range functions {
			vf.port(0).SetGUID(hw.GUID(0xf1 + n))
		}
		pass(promptly)
		for _, vf := range functions {
			if node := a.expect(byName(vf), query.Aware, vf.ib...); node.GUID != vf.guid() {
				t.Errorf("%s has GUID %v", vf.name, node.GUID)
			}
		}
	})
}

func TestOnlyActivePortsWithAUnicastLIDAreServed(t *testing.T) {
	for name, spoil := range map[string]func(*sim.Port){
		"init":       func(p *sim.Port) { p.SetState(hw.PortInit) },
		"armed":      func(p *sim.Port) { p.SetState(hw.PortArmed) },
		"LID 0":      func(p *sim.Port) { p.SetLID(0) },
		"LID 0xc000": func(p *sim.Port) { p.SetLID(0xc000) },
		"LID 65535":  func(p *sim.Port) { p.SetLID(65535) },
	} {
		t.Run(name, func(t *testing.T) {
			inLab(t, func(_ *testing.T, l *lab) {
				a, b := l.pair()
				spoil(b.port(0))
				b.port(1).SetLID(hw.MaxLID)
				pass(promptly)
				a.expect(byName(b), query.Aware, b.ib[1])
				b.expect(byName(b), query.Aware, b.ib[1])
			})
		})
	}
}

func TestTwoHostsKeepAnsweringForOneIP(t *testing.T) {
	forEachPairOfKinds(t, func(l *lab, first, second query.Kind) {
		shared := prefix("10.0.0.9/16")
		target := byIP(shared.Addr())
		a := l.aware()
		holder, held := l.withIP(first, shared)
		pass(announcing)
		a.expect(target, first, held...)

		rival, claimed := l.withIP(second, shared)
		a.keeps(target, first, held...)
		a.expectConflict("ip")
		if node := a.find(byIP(rival.ip(0))); node.GUID != rival.guid() || len(node.Endpoints) != len(claimed) {
			l.t.Errorf("the rival is node %v with\n%s", node.GUID, served(node))
		}

		holder.powerOff()
		pass(expiry)
		a.expect(target, second, claimed...)
	})
}

func TestTwoRailsWithTheSamePrefixAndLIDsStayApart(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b, c := l.aware(), l.aware(), l.legacy()
		b.port(0).SetLID(5)
		c.port(1).SetLID(5)
		pass(announcing)
		for r, via := range []string{"ib0", "ib1"} {
			for _, peer := range []*host{b, c} {
				if e := a.find(byIP(peer.ip(r))).Endpoints[0]; e.GID != gidOf(peer.ib[r]) || e.Via != via {
					t.Errorf("%v is %v via %s", peer.ip(r), e.GID, e.Via)
				}
			}
			a.expectRoutes(byIP(c.ip(r)), c.ib[r])
		}
		a.expectRoutes(byName(b), b.ib...)
	})
}

func TestRailsThatShareAnIPSubnetStayApart(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		flat := func() *host {
			h := l.bare()
			for r := range l.rails {
				h.plug(r, netip.PrefixFrom(h.ip(r), 8))
			}
			return h
		}
		a, b, c := flat().start(ibarp.Config{}), flat().start(ibarp.Config{}), flat()
		pass(announcing)
		for range 2 {
			a.expectRoutes(byName(b), b.ib...)
			for r := range l.rails {
				a.expect(byIP(c.ip(r)), query.Legacy, c.ib[r])
				a.expectRoutes(byIP(c.ip(r)), c.ib[r])
			}
			pass(expiry)
		}
	})
}

func TestSilentContainersOnOnePortKeepTheirOwnQPNs(t *testing.T) {
	for _, kind := range []query.Kind{query.Aware, query.Legacy} {
		t.Run(kind.String()+" host", func(t *testing.T) {
			inLab(t, func(_ *testing.T, l *lab) {
				a := l.aware()
				b, endpoints := l.withIP(kind, prefix("10.0.9.9/16"))
				containers := []*host{l.bare(), l.bare(), l.bare()}
				for _, c := range containers {
					c.child(b.port(0), hw.DefaultPKey, 0)
				}
				for range 2 {
					for _, c := range containers {
						a.expect(byIP(c.ip(0)), query.Legacy, c.ib...)
					}
					a.expect(byIP(b.ip(0)), kind, endpoints...)
					pass(expiry)
				}
				a.expectNoConflict()
			})
		})
	}
}
