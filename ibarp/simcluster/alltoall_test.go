package simcluster_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// The figures here are counts and virtual times, which do not depend on the
// machine. They come from tests because a benchmark cannot use synctest.
var full = flag.Bool("full", false, "run the all-to-all start and the floods at full size; add -v for the figures")

func clusterSizes() []int {
	if *full {
		return []int{64, 256, 1024}
	}
	return []int{32}
}

// busyFabric is a fabric whose receivers can fall behind. The queue is about what
// a default socket buffer holds for a dual-port host.
func busyFabric(loss float64) sim.Conditions {
	return sim.Conditions{Loss: loss, Delay: linkDelay, Jitter: linkDelay, ReadTime: 10 * time.Microsecond, Queue: 512}
}

const (
	// A job's processes start within usualSpread of each other, or at worst within tightSpread.
	usualSpread = 100 * time.Millisecond
	tightSpread = time.Millisecond
	// lookupsAtOnce is how many peers each process asks for at a time.
	lookupsAtOnce = 16
)

// everyPair has each host visit every other, beginning with the next one up, and
// returns how many visits failed and how long they all took.
func everyPair(hosts []*host, spread time.Duration, visit func(from, to *host) bool) (failed int64, took time.Duration) {
	return everyPairBy(lookupsAtOnce, hosts, spread, visit)
}

func everyPairBy(atOnce int, hosts []*host, spread time.Duration, visit func(from, to *host) bool) (failed int64, took time.Duration) {
	random, start := rand.New(rand.NewPCG(1, 1)), time.Now()
	var failures atomic.Int64
	var group sync.WaitGroup
	for n, from := range hosts {
		launch := time.Duration(random.Int64N(int64(spread)))
		for worker := range atOnce {
			group.Go(func() {
				time.Sleep(launch)
				for step := 1 + worker; step < len(hosts); step += atOnce {
					if !visit(from, hosts[(n+step)%len(hosts)]) {
						failures.Add(1)
					}
				}
			})
		}
	}
	group.Wait()
	return failures.Load(), time.Since(start)
}

// findsEachIP reports whether both of a peer's IPs lead to their holders. It counts
// the answers that lack the other port: where the extended exchange is lost on a
// quiet group, the peer's kernel answers first, and the peer is legacy for a moment.
func findsEachIP(from, to *host, asLegacy *atomic.Int64) bool {
	for rail, holder := range to.ib {
		node, err := from.lookup(byIP(to.ip(rail)))
		if err != nil || len(node.Endpoints) == 0 || node.Endpoints[0].GID != gidOf(holder) {
			return false
		}
		if len(node.Endpoints) < len(to.ib) {
			asLegacy.Add(1)
		}
	}
	return true
}

func TestColdAllToAll(t *testing.T) {
	for _, size := range clusterSizes() {
		for _, c := range []struct {
			loss   float64
			spread time.Duration
		}{{0, usualSpread}, {0.01, usualSpread}, {0.01, tightSpread}} {
			t.Run(fmt.Sprintf("hosts=%d/loss=%v/spread=%v", size, c.loss, c.spread), func(t *testing.T) {
				coldAllToAll(t, size, c.loss, c.spread)
			})
		}
	}
}

func coldAllToAll(t *testing.T, size int, loss float64, spread time.Duration) {
	const target = 4 // ARP messages for each node and rail
	plain := plainARP(t, size, loss)
	inLab(t, func(t *testing.T, l *lab) {
		l.strangers(size, ibarp.Config{})
		l.SetConditions(busyFabric(loss))
		before := l.Counts()
		var asLegacy atomic.Int64
		failed, took := everyPair(l.hosts, spread, func(from, to *host) bool { return findsEachIP(from, to, &asLegacy) })
		pass(announcing)
		after := l.Counts()

		each := float64(after.Sent()-before.Sent()) / float64(size*len(l.rails))
		t.Logf("%.2f ARP messages for each node and rail (plain ARP: %.0f); %d lookups failed, %d gave one port; done in %v; %d copies overflowed",
			each, plain, failed, asLegacy.Load(), took.Round(time.Millisecond), after.Overflowed)
		if each > target || failed > 0 {
			t.Errorf("want at most %d messages and no failed lookup", target)
		}
		// Without loss no answer may be partial. With it, some must be: no number of tries
		// tells an aware host whose packets were lost from a legacy one, which must not be
		// kept waiting. They are no more than the share that is lost, and soon whole.
		if lookups := size * (size - 1) * len(l.rails); float64(asLegacy.Load()) > loss*float64(lookups) {
			t.Errorf("too many of %d lookups gave one port", lookups)
		}
		asLegacy.Store(0)
		failed, _ = everyPair(l.hosts, spread, func(from, to *host) bool { return findsEachIP(from, to, &asLegacy) })
		if failed > 0 || asLegacy.Load() > 0 {
			t.Errorf("%v later, %d lookups fail and %d still give one port", announcing, failed, asLegacy.Load())
		}
	})
}

// plainARP returns the messages for each node and rail when legacy kernels do the
// same job. As in Linux, a host learns from a request for its own IP and from a
// reply, and asks three times at most.
func plainARP(t *testing.T, size int, loss float64) (each float64) {
	inLab(t, func(_ *testing.T, l *lab) {
		for range size {
			l.legacy()
		}
		l.SetConditions(sim.Conditions{Loss: loss})
		ask := func(i *sim.Interface, ip netip.Addr) (answered bool) {
			lost := l.Counts().Lost
			i.KernelRequest(ip)
			return l.Counts().Lost == lost
		}
		for n, from := range l.hosts {
			for _, to := range l.hosts[n+1:] {
				for rail, i := range from.ib {
					for try := 0; try < 3 && !ask(i, to.ip(rail)); {
						try++
					}
				}
			}
		}
		each = float64(l.Counts().Sent()) / float64(size*len(l.rails))
	})
	return each
}

func TestSAQueriesOfAColdAllToAll(t *testing.T) {
	const target = 8 // for each local port
	queriesPerPort := func(t *testing.T, size int, mode ibarp.PathMode) (each float64) {
		inLab(t, func(t *testing.T, l *lab) {
			l.strangersUnder(mode, size)
			before := l.queries()
			l.SetConditions(busyFabric(0))
			failed, _ := everyPair(l.hosts, usualSpread, func(from, to *host) bool {
				routes, err := routesOf(from.engine, query.Query{Target: byIP(to.ip(0))})
				return err == nil && len(routes) == len(to.ib)
			})
			pass(deadline)
			if failed > 0 {
				t.Errorf("%d lookups failed", failed)
			}
			each = float64(l.queries()-before) / float64(size*len(l.rails))
		})
		return each
	}
	for _, size := range clusterSizes() {
		t.Run(fmt.Sprint("hosts=", size), func(t *testing.T) {
			derived, asked := queriesPerPort(t, size, ibarp.PathsDerive), queriesPerPort(t, size, ibarp.PathsSA)
			t.Logf("%.2f SA queries for each port under paths derive (paths sa: %.2f)", derived, asked)
			if derived > target {
				t.Errorf("want at most %d", target)
			}
		})
	}
}
