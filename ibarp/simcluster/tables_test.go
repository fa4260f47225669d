package simcluster_test

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
)

// These tests have one asker, with default options, and peers that have one port each.

// queriesForTable is the query for a table, and the three for the subnet's size that come before the first.
const queriesForTable = 4

func (l *lab) awarePort() *host { return l.hostWith(sim.PortConfig{}).start(ibarp.Config{}) }

func (l *lab) legacyPort() *host { return l.hostWith(sim.PortConfig{}) }

// addIdlePorts makes the first rail larger.
func (l *lab) addIdlePorts(count int) {
	for range count {
		l.AddHost().AddPort(l.rails[0], sim.PortConfig{})
	}
}

// missesAtOnce asks for the paths to some peers, so many at a time. It returns how many lookups gave no true path.
func (h *host) missesAtOnce(atOnce int, peers []*host) int {
	var misses atomic.Int64
	var asking sync.WaitGroup
	for worker := range atOnce {
		asking.Go(func() {
			for n := worker; n < len(peers); n += atOnce {
				routes, _ := h.routes(byIP(peers[n].ip(0)))
				if len(routes) != 1 || !h.isTrue(routes[0], peers[n].ib[0]) {
					misses.Add(1)
				}
			}
		})
	}
	asking.Wait()
	return int(misses.Load())
}

func (h *host) expectRoutesAtOnce(atOnce int, peers []*host) {
	h.lab.t.Helper()
	if misses := h.missesAtOnce(atOnce, peers); misses > 0 {
		h.lab.t.Errorf("%d of %d lookups gave no true path", misses, len(peers))
	}
}

// expectCost fails unless the SAs get at most so many queries during a step, and exactly so many for tables.
func (l *lab) expectCost(queries, tables int, step func()) {
	l.t.Helper()
	queriesBefore, tablesBefore := l.queries(), l.tableQueries()
	step()
	pass(promptly)
	gotQueries, gotTables := l.queries()-queriesBefore, l.tableQueries()-tablesBefore
	if gotQueries > queries || gotTables != tables {
		l.t.Errorf("%d queries, of which %d for tables; want at most %d, and %d", gotQueries, gotTables, queries, tables)
	}
}

func TestAnOddPeerGetsItsOwnPathAfterTheSAHasBeenSlow(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, peers := l.awarePort(), many(underRace(60, 199), l.awarePort)
		otherSL := l.awarePort()
		otherSL.port(0).SetSL(3)
		otherMTU := l.hostWith(sim.PortConfig{MTU: 2048}).start(ibarp.Config{})
		l.delaySAs(250 * time.Millisecond)
		a.expectRoutesAtOnce(warmAtOnce, peers)

		l.delaySAs(0)
		lateSL := l.awarePort()
		lateSL.port(0).SetSL(3)
		lateMTU := l.hostWith(sim.PortConfig{MTU: 2048}).start(ibarp.Config{})
		pass(promptly)
		a.expectRoutesToAll([]*host{otherSL, otherMTU, lateSL, lateMTU})
	})
}

func TestAFewPathsAreAskedForSingly(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, peers := l.awarePort(), many(7, l.legacyPort)
		l.expectCost(len(peers), 0, func() { a.expectRoutesAtOnce(1, peers) })
	})
}

func TestLookupsShareOneTable(t *testing.T) {
	// A port sends 16 queries before it wants a table. Then a window of 32 can go before
	// its 3 queries for the subnet's size, another before the table, and one during the hold.
	const mostQueries = 16 + 32 + 3 + 32 + 1 + 1
	for _, atOnce := range []int{1, warmAtOnce, 200} {
		t.Run(fmt.Sprint(atOnce, " at once"), func(t *testing.T) {
			inLab(t, func(_ *testing.T, l *lab) {
				a, peers := l.awarePort(), many(200, l.legacyPort)
				l.rails[0].LimitSA(openSMRate / 10)
				l.expectCost(mostQueries, 1, func() { a.expectRoutesAtOnce(atOnce, peers) })
				pass(announcing)
				l.expectSilence()
			})
		})
	}
}

func TestASmallJobOnALargeSubnetAsksForNoTable(t *testing.T) {
	const jobHosts, otherPorts = 64, 40_000
	for name, tt := range map[string]struct{ portsBelow, extraQueries int }{
		"with high LIDs":       {otherPorts / 2, 0},
		"with the lowest LIDs": {0, 3}, // These show that the subnet is larger than the job's LIDs say.
	} {
		t.Run(name, func(t *testing.T) {
			inLab(t, func(_ *testing.T, l *lab) {
				l.addIdlePorts(tt.portsBelow)
				a, peers := l.awarePort(), many(jobHosts-1, l.legacyPort)
				l.addIdlePorts(otherPorts - tt.portsBelow)
				l.expectCost(len(peers)+tt.extraQueries, 0, func() { a.expectRoutesAtOnce(warmAtOnce, peers) })
			})
		})
	}
}

func TestATableRechecksEveryPath(t *testing.T) {
	for name, outdate := range map[string]func(*lab){
		"after an SM restart": func(l *lab) { l.rails[0].RestartSM() },
		"after refresh":       func(*lab) { pass(expiry) },
	} {
		t.Run(name, func(t *testing.T) {
			inLab(t, func(_ *testing.T, l *lab) {
				a, peers := l.awarePort(), slices.Concat(many(20, l.awarePort), many(100, l.legacyPort))
				a.expectRoutesAtOnce(1, peers)
				swapLIDs(peers[100].ib[0], peers[101].ib[0])
				peers[19].port(0).SetSL(5)
				outdate(l)
				pass(promptly)
				l.expectCost(len(peers)/5, 1, func() { a.expectRoutesAtOnce(1, peers) })
			})
		})
	}
}

func TestTablesKeepLegacyPeersInSteadyUseCheap(t *testing.T) {
	const seconds = 60
	inLab(t, func(t *testing.T, l *lab) {
		a, peers := l.awarePort(), many(underRace(100, 200), l.legacyPort)
		for range seconds {
			a.expectRoutesAtOnce(4, peers)
			pass(time.Second)
		}
		t.Logf("%d peers, each used every second: %d queries a minute, of which %d for tables", len(peers), l.queries(), l.tableQueries())
		if l.queries() > 6*seconds {
			t.Error("want 6 queries a second at most")
		}
		pass(deadline)
		l.expectSilence()
	})
}

func TestAFewPeersInSteadyUseNeedNoTableOfALargerSubnet(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, peers := l.awarePort(), many(30, l.legacyPort)
		l.addIdlePorts(1000)
		a.expectRoutesAtOnce(1, peers)
		l.expectCost(10*len(peers), 0, func() {
			for range 40 {
				pass(time.Second)
				a.expectRoutesAtOnce(1, peers)
			}
		})
	})
}

func TestAChangeOutdatesATablesPath(t *testing.T) {
	changes := map[string]func(*host){
		"a new LID": func(h *host) { h.port(0).SetLID(900) },
		"back with another rate": func(h *host) {
			h.port(0).Unplug()
			pass(promptly)
			h.port(0).SetRate(25 * hw.Gbps)
			h.port(0).Plug()
		},
	}
	for name, change := range changes {
		for when, delay := range map[string]time.Duration{"after the table": 0, "while the table is on its way": time.Second} {
			t.Run(name+"/"+when, func(t *testing.T) {
				inLab(t, func(_ *testing.T, l *lab) {
					a, odd := l.pair()
					peers := many(20, l.legacyPort)
					l.delaySAs(delay)
					go a.missesAtOnce(len(peers), peers)
					for l.tableQueries() == 0 {
						pass(time.Millisecond)
					}
					pass(10 * time.Millisecond)
					change(odd)
					l.delaySAs(0)
					pass(deadline)
					a.expectRoutes(byName(odd), odd.ib...)
				})
			})
		}
	}
}

func TestNoLookupFailsForTryingATable(t *testing.T) {
	for name, policy := range map[string]sim.TablePolicy{"dropped": sim.DropTables, "refused": sim.RefuseTables} {
		for _, delay := range []time.Duration{0, 100 * time.Millisecond, 400 * time.Millisecond, 800 * time.Millisecond, 1500 * time.Millisecond} {
			for _, load := range []struct{ atOnce, peers int }{{4, 48}, {12, 48}, {32, 32}, {32, 48}} {
				t.Run(fmt.Sprintf("%s/delay=%v/%+v", name, delay, load), func(t *testing.T) {
					missesUnder := func(mode ibarp.PathMode) (misses int) {
						inLab(t, func(_ *testing.T, l *lab) {
							a, peers := l.legacyPort().start(ibarp.Config{Paths: mode}), many(load.peers, l.legacyPort)
							l.setTablePolicy(policy)
							l.delaySAs(delay)
							misses = a.missesAtOnce(load.atOnce, peers)
						})
						return misses
					}
					if auto, singly := missesUnder(ibarp.PathsAuto), missesUnder(ibarp.PathsSA); auto > singly {
						t.Errorf("%d lookups failed, against %d under paths sa", auto, singly)
					}
				})
			}
		}
	}
}

func TestAnSAThatGivesNoTablesIsSeldomTriedAgain(t *testing.T) {
	for name, tt := range map[string]struct {
		policy        sim.TablePolicy
		triesInAnHour int
	}{"dropped": {sim.DropTables, 5}, "refused": {sim.RefuseTables, 1}} {
		t.Run(name, func(t *testing.T) {
			inLab(t, func(t *testing.T, l *lab) {
				a, peers := l.awarePort(), many(20, l.legacyPort)
				l.setTablePolicy(tt.policy)
				l.rails[0].HardenSA(true)
				for range 59 {
					a.expectRoutesAtOnce(1, peers)
					a.expectRoutesAtOnce(1, many(1, l.legacyPort))
					pass(time.Minute)
				}
				if tries := l.tableQueries(); tries < 1 || tries > tt.triesInAnHour {
					t.Errorf("%d tries, want 1 to %d", tries, tt.triesInAnHour)
				}
				if a.log.count("table of paths") != 1 || a.log.count("does not answer") > 0 {
					t.Errorf("want one line on the table, and the SA taken for well:\n%s", &a.log)
				}

				l.setTablePolicy(sim.ServeTables)
				pass(time.Hour)
				const forSize = 3 * 3 // A hardened SA is asked three times for each of three LIDs.
				l.expectCost(len(peers)+forSize+1, 1, func() {
					a.expectRoutesAtOnce(1, peers[:10])
					pass(time.Second)
					a.expectRoutesAtOnce(1, peers[10:])
				})
			})
		})
	}
}

func TestPathsStayExactWhileTablesAreLost(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, peers := l.awarePort(), many(40, l.awarePort)
		l.addIdlePorts(900)
		pass(announcing)
		l.SetConditions(sim.Conditions{Loss: 0.02, Delay: linkDelay})
		a.expectRoutesAtOnce(8, peers)
		pass(time.Minute)
		if tables := a.engine.Stats().PathTables; tables["silent"] != 1 {
			t.Errorf("want one lost table, and got %v", tables)
		}
	})
}
