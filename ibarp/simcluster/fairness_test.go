package simcluster_test

import (
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/ibarp/simcluster"
)

// These tests hold that a heavy asker pays for its own questions.

func TestAMonitorSlowsNobodysFailover(t *testing.T) {
	monitored := sized(1000, 4000)
	alone := noticeDeaths(t, 0)
	beside := noticeDeaths(t, monitored)
	t.Logf("a host that uses 30 servers serves a dead one for %v alone, and for %v beside a monitor of %d", alone, beside, monitored)
	if beside > window {
		t.Errorf("want %v at most", window)
	}
}

// standIns returns the first so many aware peers of a large cluster.
func standIns(c *simcluster.Cluster, count int) []*host {
	var peers []*host
	for n := 2; len(peers) < count; n++ {
		if node := c.Node(n); !node.Legacy {
			peers = append(peers, &host{name: node.Name, ib: node.Interfaces})
		}
	}
	return peers
}

// startOnLegacyHost starts an engine on the nth legacy host of a large cluster, for which no stand-in speaks.
func (l *lab) startOnLegacyHost(c *simcluster.Cluster, n int) *host {
	const legacyEvery = 4
	node := c.Node(n * legacyEvery)
	h := &host{Host: node.Host, lab: l, name: node.Name}
	return h.start(ibarp.Config{})
}

// noticeDeaths returns the longest time for which a host serves one of its 30 servers after that has lost power.
func noticeDeaths(t *testing.T, monitored int) (longest time.Duration) {
	const servers, victims = 30, 8
	inCluster(t, (monitored+servers)*4/3+100, func(t *testing.T, c *simcluster.Cluster, monitor *host) {
		peers := standIns(c, monitored+servers)
		stopMonitor := useAs(byName, []*host{monitor}, peers[servers:], 10*time.Second, func(peer *host, node query.Answer, err error, _ time.Duration) {
			if err != nil || len(node.Endpoints) != 2 {
				t.Errorf("the monitor's lookup of %s gives %v\n%s", peer.name, err, served(node))
			}
		})
		defer stopMonitor()

		client := monitor.lab.startOnLegacyHost(c, 1)
		defer client.stop()
		var lastServed sync.Map
		stopClient := useAs(byName, []*host{client}, peers[:servers], time.Second, func(peer *host, node query.Answer, _ error, _ time.Duration) {
			if len(node.Endpoints) > 0 {
				lastServed.Store(peer, time.Now())
			}
		})
		defer stopClient()

		pass(2 * time.Minute)
		for _, victim := range peers[:victims] {
			victim.port(0).Unplug()
			victim.port(1).Unplug()
			died := time.Now()
			pass(refresh + 3700*time.Millisecond)
			last, _ := lastServed.Load(victim)
			longest = max(longest, last.(time.Time).Sub(died))
		}
	})
	return longest
}

// Each of the askers uses a few servers of its own, so no answer on the group would serve another asker.
func TestManyLightAskersDoNotFloodTheGroup(t *testing.T) {
	const serversEach = 60
	askers := sized(8, 60)
	inCluster(t, askers*serversEach*4/3+2, func(t *testing.T, c *simcluster.Cluster, first *host) {
		servers := standIns(c, askers*serversEach)
		for n := range askers {
			asker := first.lab.startOnLegacyHost(c, n+1)
			defer asker.stop()
			defer useAs(byName, []*host{asker}, servers[n*serversEach:][:serversEach], time.Second, nil)()
		}
		pass(15 * time.Second)
		_, multicasts := first.lab.perSecond(30 * time.Second)
		t.Logf("%d askers of %d servers each: %.0f group packets a second on each rail", askers, serversEach, multicasts/2)
		if multicasts/2 > 300 {
			t.Error("want 300 at most")
		}
	})
}

func TestManyLegacyHostsAreFoundAtOnce(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, peers := l.aware(), many(512, l.legacy)
		pass(announcing)
		l.SetConditions(busyFabric(0))
		var failed, lacking atomic.Int64
		var lookups sync.WaitGroup
		start := time.Now()
		for _, peer := range peers {
			lookups.Go(func() {
				node, err := a.query(query.Query{Host: line(peer.name, peer.ip(0), peer.ip(1))})
				if err != nil {
					failed.Add(1)
				} else if len(node.Endpoints) != 2 {
					lacking.Add(1)
				}
			})
		}
		lookups.Wait()
		t.Logf("%d legacy hosts in %v: %d lookups failed, and %d lack a port", len(peers), time.Since(start), failed.Load(), lacking.Load())
		if failed.Load()+lacking.Load() > 0 {
			t.Error("want none")
		}
	})
}

// askForAbsent looks so many different absent targets up in a second, until stop is called.
func (h *host) askForAbsent(perSecond int, queryFor func(n int) query.Query, got func(err error, took time.Duration)) (stop func()) {
	var lookups sync.WaitGroup
	var stopped atomic.Bool
	lookups.Go(func() {
		for n := 0; !stopped.Load(); n++ {
			lookups.Go(func() {
				start := time.Now()
				_, err := h.query(queryFor(n))
				got(err, time.Since(start))
			})
			time.Sleep(time.Second / time.Duration(perSecond))
		}
	})
	return func() {
		stopped.Store(true)
		lookups.Wait()
	}
}

func absentIP(n int) query.Query {
	return query.Query{Target: byIP(netip.AddrFrom4([4]byte{10, 0, byte(16 + n>>8), byte(n)}))}
}

func absentName(n int) query.Query {
	return query.Query{Target: query.Target{Name: fmt.Sprint("absent", n)}}
}

// expectLegacyHostsQuickly looks 40 legacy hosts up for the first time, four in a second.
func (h *host) expectLegacyHostsQuickly(peers []*host) {
	var lookups sync.WaitGroup
	defer lookups.Wait()
	for _, peer := range peers {
		pass(250 * time.Millisecond)
		lookups.Go(func() {
			start := time.Now()
			node, err := h.query(query.Query{Host: line(peer.name, peer.ip(0), peer.ip(1))})
			if took := time.Since(start); err != nil || len(node.Endpoints) != 2 || took > 500*time.Millisecond {
				h.lab.t.Errorf("%s took %v, and has %d ports: %v", peer.name, took, len(node.Endpoints), err)
			}
		})
	}
}

func TestAbsentIPsDoNotHoldUpLiveOnes(t *testing.T) {
	for _, perSecond := range []int{100, 200} {
		inLab(t, func(_ *testing.T, l *lab) {
			a, peers := l.aware(), many(40, l.legacy)
			defer a.askForAbsent(perSecond, absentIP, func(error, time.Duration) {})()
			pass(announcing)
			a.expectLegacyHostsQuickly(peers)
		})
	}
}

func TestOneAskerCannotUseUpTheLimits(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, peers := l.aware(), many(20, l.legacy)
		pass(announcing)
		refused := make(chan struct{})
		noteRefusal := sync.OnceFunc(func() { close(refused) })
		stop := a.askForAbsent(5000, absentName, func(err error, _ time.Duration) {
			if errors.Is(err, query.ErrBusy) {
				noteRefusal()
			}
		})
		defer stop()
		<-refused
		for _, peer := range peers {
			if _, err := a.query(query.Query{Target: byIP(peer.ip(0)), Asker: 1}); err != nil {
				l.t.Errorf("beside the flood, another asker got %v", err)
			}
		}
	})
}

func TestLookupsPastTheLimitAreRefusedAtOnce(t *testing.T) {
	sameName := func(int) query.Query { return absentName(0) }
	for name, flood := range map[string]struct {
		perSecond, mostWaiting int
		queryFor               func(int) query.Query
	}{
		"different names": {5000, 1300, absentName},
		"one name":        {10_000, 4100, sameName},
	} {
		t.Run(name, func(t *testing.T) {
			inLab(t, func(t *testing.T, l *lab) {
				a, _ := l.pair()
				var waiting, mostWaiting, refusedAtOnce atomic.Int64
				counted := func(n int) query.Query {
					mostWaiting.Store(max(mostWaiting.Load(), waiting.Add(1)))
					return flood.queryFor(n)
				}
				stop := a.askForAbsent(flood.perSecond, counted, func(err error, took time.Duration) {
					waiting.Add(-1)
					if errors.Is(err, query.ErrBusy) && took == 0 {
						refusedAtOnce.Add(1)
					}
				})
				pass(2 * time.Second)
				stop()
				if mostWaiting.Load() > int64(flood.mostWaiting) || refusedAtOnce.Load() == 0 {
					t.Errorf("up to %d lookups waited, and %d were refused at once", mostWaiting.Load(), refusedAtOnce.Load())
				}
			})
		})
	}
}
