package simcluster_test

import (
	"net/netip"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// ranked returns a dual-port peer's interfaces in the order that h prefers them.
func (h *host) ranked(peer *host) (chosen, other *sim.Interface) {
	if h.best(byName(peer)) == gidOf(peer.ib[0]) {
		return peer.ib[0], peer.ib[1]
	}
	return peer.ib[1], peer.ib[0]
}

func TestFailoverIsPromptAndFailbackWaitsForTheHoldDown(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b := l.pair()
		chosen, other := a.ranked(b)
		chosen.Port().Unplug()
		pass(promptly)
		a.expect(byName(b), query.Aware, other)
		a.expect(byIP(chosen.State().Prefixes[0].Addr()), query.Aware, other)
		a.expectRoutes(byName(b), other)

		chosen.Port().Plug()
		pass(promptly)
		a.expect(byName(b), query.Aware, b.ib...)
		pass(holdDown - 2*promptly)
		if a.best(byName(b)) != gidOf(other) {
			t.Error("the port was chosen again within its hold-down")
		}
		pass(2 * promptly)
		if a.best(byName(b)) != gidOf(chosen) {
			t.Error("the port was not chosen again after its hold-down")
		}
		a.expectRoutes(byName(b), b.ib...)
		l.expectSilence()
	})
}

func TestAFlappingPortIsNeverChosen(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b := l.pair()
		flapping, steady := a.ranked(b)
		for range 20 {
			for _, flip := range []func(){flapping.Port().Unplug, flapping.Port().Plug} {
				flip()
				pass(time.Second)
				if a.best(byName(b)) != gidOf(steady) {
					t.Fatal("the flapping port was chosen")
				}
			}
		}
	})
}

func TestTheHolderOfAnAddressComesFirst(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b := l.pair()
		for n, i := range b.ib {
			for _, target := range []query.Target{byIP(b.ip(n)), byGUID(gidOf(i).GUID())} {
				if got := a.best(target); got != gidOf(i) {
					t.Errorf("%v leads with %v", target, got)
				}
			}
		}
	})
}

func TestALocalPortFailureMovesTheChoiceToTheOtherRail(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b := l.pair()
		for r := range l.rails {
			a.port(r).Unplug()
			pass(promptly)
			if got := a.best(byName(b)); got != gidOf(b.ib[1-r]) {
				t.Errorf("without rail %d the choice is %v", r, got)
			}
			a.expectRoutes(byName(b), b.ib[1-r])
			a.port(r).Plug()
			pass(expiry)
			a.expect(byName(b), query.Aware, b.ib...)
		}
	})
}

func TestADeadLocalLinkIsOurTroubleNotAnAbsence(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, b := l.aware(), l.legacy()
		a.port(0).Unplug()
		pass(promptly)
		a.expectError(byIP(b.ip(0)), query.ErrLinkDown)
		a.port(1).Unplug()
		pass(promptly)
		a.expectError(byName(b), query.ErrLinkDown)
		a.port(0).Plug()
		pass(promptly)
		a.expect(byIP(b.ip(0)), query.Legacy, b.ib[0])
	})
}

func TestALegacyHostFailsOverWhenAnInventoryGroupsItsPorts(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b := l.aware(), l.legacy()
		expect := func(want ...*sim.Interface) {
			t.Helper()
			node, err := a.query(query.Query{Host: query.Host{IPs: []netip.Addr{b.ip(0), b.ip(1)}}, LIDs: true})
			if err != nil || node.GUID != b.guid() || served(node) != truth(query.Legacy, want) {
				t.Fatalf("got %v, %v\n%s\nwant\n%s", node.GUID, err, served(node), truth(query.Legacy, want))
			}
		}
		expect(b.ib...)
		b.port(0).Unplug()
		pass(expiry)
		expect(b.ib[1])
		b.port(0).Plug()
		pass(expiry)
		expect(b.ib...)
	})
}

// choices returns the server's port that each peer chooses, once any change has settled.
func choices(server *host, peers []*host) (gids []hw.GID) {
	pass(holdDown + promptly)
	for _, peer := range peers {
		gids = append(gids, peer.best(byName(server)))
	}
	return gids
}

func TestAThousandPeersSpreadOverAServersPorts(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		peers, server := l.strangers(1000, ibarp.Config{}), l.aware()
		expectShare := func(what string, port *sim.Interface, least, most int) []hw.GID {
			gids := choices(server, peers)
			share := len(slices.DeleteFunc(slices.Clone(gids), func(gid hw.GID) bool { return gid != gidOf(port) }))
			t.Logf("%s has %d peers", what, share)
			if share < least || share > most {
				t.Errorf("want %d to %d", least, most)
			}
			return gids
		}
		expectShare("one of two equal ports", server.ib[0], 450, 550)
		server.port(1).SetRate(400 * hw.Gbps)
		expectShare("a port of 100 Gb/s beside one of 400", server.ib[0], 150, 250)

		// With two ports, those who move could not go wrong.
		failing := server.plug(0, prefix("10.0.99.1/16"))
		before := expectShare("a third port of 100 Gb/s", failing, 117, 217)
		failing.Port().Unplug()
		during := choices(server, peers)
		failing.Port().Plug()
		after := choices(server, peers)
		for n := range peers {
			if moved := during[n] != before[n]; moved != (before[n] == gidOf(failing)) || after[n] != before[n] {
				t.Fatalf("%s chose %v, then %v, then %v", peers[n].name, before[n], during[n], after[n])
			}
		}
	})
}

func TestOneUpdateRedirectsAllOfANodesIPs(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b := l.aware(), l.legacy()
		var ips []netip.Addr
		for ip := addr("10.0.8.0"); len(ips) < 1000; ip = ip.Next() {
			ips = append(ips, ip)
			b.ib[0].AddIP(netip.PrefixFrom(ip, 16))
		}
		b.start(ibarp.Config{})
		pass(announcing)
		expectAllAt := func(want *sim.Interface) {
			t.Helper()
			a.find(byName(b)) // one check serves them all
			pass(promptly)
			before := l.Counts().Sent()
			for _, ip := range ips {
				if got := a.best(byIP(ip)); got != gidOf(want) {
					t.Fatalf("%v leads to %v, want %v", ip, got, gidOf(want))
				}
			}
			if sent := l.Counts().Sent() - before; sent > 0 {
				t.Errorf("the lookups sent %d packets", sent)
			}
		}
		expectAllAt(b.ib[0])

		level1 := a.engine.Stats().Level1.Entries
		var observed atomic.Int32
		a.engine.Observe(func(o query.Observation) {
			if !o.IsOwn {
				observed.Add(1)
			}
		})
		b.port(0).Unplug()
		pass(announcing)
		expectAllAt(b.ib[1])
		if now := a.engine.Stats().Level1.Entries; now != level1 || int(observed.Load()) > len(b.ib) {
			t.Errorf("level 1 went from %d to %d entries, in %d events; want no change, and an event for each port", level1, now, observed.Load())
		}
	})
}

func TestABondFailsOver(t *testing.T) {
	for _, kind := range []query.Kind{query.Aware, query.Legacy} {
		t.Run(kind.String(), func(t *testing.T) {
			inLab(t, func(_ *testing.T, l *lab) {
				a, b := l.aware(), l.bare()
				bond := b.plug(0, b.prefix(0))
				active, standby := bond.Port(), b.AddPort(l.rails[0], sim.PortConfig{})
				if kind == query.Aware {
					b.start(ibarp.Config{})
				}
				pass(announcing)
				a.expect(byIP(b.ip(0)), kind, bond)
				active.Unplug()
				bond.FailOver(standby)
				pass(checkTime)
				a.expect(byIP(b.ip(0)), kind, bond)
				a.expectRoutes(byIP(b.ip(0)), bond)
				a.expectNoConflict()
			})
		})
	}
}
