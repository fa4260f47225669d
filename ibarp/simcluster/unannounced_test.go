package simcluster_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// These tests move LIDs that nobody announces, and give the asker no event.

// unannounced is how long such a LID may be served after it has moved.
const unannounced = 5 * time.Second

func lidOf(i *sim.Interface) hw.LID { return i.State().Port.LID }

func swapLIDs(a, b *sim.Interface) {
	lidOfA, lidOfB := lidOf(a), lidOf(b)
	a.Port().SetLID(lidOfB)
	b.Port().SetLID(lidOfA)
}

// A lidReader returns the LID that an asker serves for a port. It returns zero for none, and for a stale path.
type lidReader func() hw.LID

func lidInPath(asker *host, q query.Query, port *sim.Interface) lidReader {
	return func() hw.LID {
		routes, _ := routesOf(asker.engine, q)
		i := slices.IndexFunc(routes, func(r query.Route) bool { return r.Path.DGID == gidOf(port) && !r.Stale })
		if i < 0 {
			return 0
		}
		return routes[i].Path.DLID
	}
}

func lidInAddress(asker *host, q query.Query, port *sim.Interface) lidReader {
	q.LIDs = true
	return func() hw.LID {
		node, _ := asker.query(q)
		i := slices.IndexFunc(node.Endpoints, func(e query.Endpoint) bool { return e.GID == gidOf(port) })
		if i < 0 {
			return 0
		}
		return node.Endpoints[i].LID
	}
}

// expectLIDFollows reads a port's LID, makes a move, and then reads the LID at intervals.
func expectLIDFollows(t *testing.T, read lidReader, port *sim.Interface, move func(), every time.Duration) {
	t.Helper()
	if got := read(); got != lidOf(port) {
		t.Fatalf("before the move, the LID is %v, not %v", got, lidOf(port))
	}
	move()
	movedAt := time.Now()
	for time.Since(movedAt) < expiry {
		pass(every)
		age := time.Since(movedAt)
		if got := read(); age >= unannounced && got != lidOf(port) {
			t.Fatalf("%v after the move, the LID is %v, not %v", age, got, lidOf(port))
		}
	}
}

var lidReaders = map[string]func(*host, query.Query, *sim.Interface) lidReader{"path": lidInPath, "address": lidInAddress}

// inEachRecord runs a test for each record that has a LID, and for askers of several habits.
func inEachRecord(t *testing.T, test func(l *lab, expect func(*host, query.Query, *sim.Interface, func()))) {
	for record, newReader := range lidReaders {
		for _, every := range []time.Duration{time.Second, unannounced, 29 * time.Second} {
			t.Run(fmt.Sprintf("%s/every=%v", record, every), func(t *testing.T) {
				inLab(t, func(t *testing.T, l *lab) {
					test(l, func(asker *host, q query.Query, port *sim.Interface, move func()) {
						expectLIDFollows(t, newReader(asker, q, port), port, move, every)
					})
				})
			})
		}
	}
}

func TestLegacyPeersSwapLIDs(t *testing.T) {
	inEachRecord(t, func(l *lab, expect func(*host, query.Query, *sim.Interface, func())) {
		a, b, c := l.aware(), l.legacy(), l.legacy()
		expect(a, query.Query{Target: byIP(b.ip(0))}, b.ib[0], func() { swapLIDs(b.ib[0], c.ib[0]) })
	})
}

func TestAPeersLIDMovesOnceItsEngineIsKilled(t *testing.T) {
	inEachRecord(t, func(l *lab, expect func(*host, query.Query, *sim.Interface, func())) {
		a, b := l.pair()
		c := l.legacy()
		expect(a, query.Query{Target: byIP(b.ip(0))}, b.ib[0], func() {
			b.kill()
			swapLIDs(b.ib[0], c.ib[0])
		})
	})
}

func TestAStaticPeersLIDMoves(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b, c := l.aware(), l.legacy(), l.legacy()
		read := func() hw.LID {
			routes, err := a.engine.RoutesTo(context.Background(), query.Query{Routes: true}, nil, []query.Port{{GUID: b.guid()}})
			if err != nil || routes[0].Err != nil || routes[0].Stale {
				return 0
			}
			return routes[0].Path.DLID
		}
		expectLIDFollows(t, read, b.ib[0], func() { swapLIDs(b.ib[0], c.ib[0]) }, time.Second)
	})
}

func TestALIDLeadsToItsNewLegacyHolder(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b, c := l.aware(), l.legacy(), l.legacy()
		q := query.Query{Target: query.Target{LID: lidOf(b.ib[0])}, Scope: query.Scope{Via: "ib0"}}
		for _, holder := range []*host{b, c} {
			found, err := a.engine.LIDHolders(context.Background(), q, nil)
			if err != nil || len(found.Holders) != 1 || found.Holders[0].GUID != holder.guid() {
				t.Fatalf("got %+v, %v; want %s", found.Holders, err, holder.name)
			}
			swapLIDs(b.ib[0], c.ib[0])
			pass(unannounced)
		}
	})
}

func TestAnUnannouncedLIDIsWithheldWhileTheSAIsSilent(t *testing.T) {
	for name, newPeer := range map[string]func(*lab) *host{"legacy": (*lab).legacy, "killed": (*lab).aware} {
		for record, newReader := range lidReaders {
			t.Run(name+"/"+record, func(t *testing.T) {
				inLab(t, func(t *testing.T, l *lab) {
					a, b := l.aware(), newPeer(l)
					pass(announcing)
					read := newReader(a, query.Query{Target: byIP(b.ip(0))}, b.ib[0])
					read()
					b.kill()
					b.port(0).SetLID(999)
					l.rails[0].SilenceSA(true)
					pass(unannounced)
					for range 20 {
						if got := read(); got != 0 {
							t.Fatalf("the old LID %v is served as fresh", got)
						}
						pass(time.Second)
					}
				})
			})
		}
	}
}

// A bare port gives its host no event, so that host's record can be behind. A stopped watcher stands for that here.
func TestABarePortsLIDMoves(t *testing.T) {
	for record, newReader := range lidReaders {
		t.Run(record, func(t *testing.T) {
			inLab(t, func(t *testing.T, l *lab) {
				a, b := l.aware(), l.legacy()
				b.ib[1].SetUp(false)
				b.start(ibarp.Config{})
				pass(announcing)
				read := newReader(a, query.Query{Target: byName(b), AllPorts: true}, b.ib[1])
				expectLIDFollows(t, read, b.ib[1], func() { b.port(1).SetLID(999) }, time.Second)
			})
		})
	}
}
