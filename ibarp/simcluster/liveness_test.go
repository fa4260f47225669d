package simcluster_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/ibarp/simcluster"
)

// use has each asker look each peer's first IP up once in a period, at times of its own, until stop is called.
func use(askers, peers []*host, period time.Duration, got func(peer *host, node query.Answer, err error, took time.Duration)) (stop func()) {
	return useAs(func(peer *host) query.Target { return byIP(peer.ip(0)) }, askers, peers, period, got)
}

func useAs(target func(*host) query.Target, askers, peers []*host, period time.Duration, got func(*host, query.Answer, error, time.Duration)) (stop func()) {
	var users sync.WaitGroup
	var stopped atomic.Bool
	random := rand.New(rand.NewPCG(1, 1))
	for _, asker := range askers {
		for _, peer := range peers {
			phase := time.Duration(random.Int64N(int64(period)))
			users.Go(func() {
				for time.Sleep(phase); !stopped.Load(); {
					start := time.Now()
					node, err := asker.query(query.Query{Target: target(peer)})
					if got != nil {
						got(peer, node, err, time.Since(start))
					}
					time.Sleep(max(time.Millisecond, period-time.Since(start)))
				}
			})
		}
	}
	return func() {
		stopped.Store(true)
		users.Wait()
	}
}

func many(n int, add func() *host) (hosts []*host) {
	for range n {
		hosts = append(hosts, add())
	}
	return hosts
}

// perSecond lets time pass, and returns the broadcasts and the extended group's packets in each second of it.
func (l *lab) perSecond(d time.Duration) (broadcasts, multicasts float64) {
	before := l.Counts()
	pass(d)
	after := l.Counts()
	return float64(after.Broadcast-before.Broadcast) / d.Seconds(), float64(after.Multicast-before.Multicast) / d.Seconds()
}

func (l *lab) kinds() map[string]func() *host {
	return map[string]func() *host{"aware": l.aware, "legacy": l.legacy}
}

func forEachKind(t *testing.T, test func(t *testing.T, l *lab, add func() *host)) {
	for _, kind := range []string{"aware", "legacy"} {
		t.Run(kind, func(t *testing.T) { inLab(t, func(t *testing.T, l *lab) { test(t, l, l.kinds()[kind]) }) })
	}
}

func TestAHostInUseThatLosesPowerIsSoonLeftOut(t *testing.T) {
	forEachKind(t, func(t *testing.T, l *lab, add func() *host) {
		a, peers := l.aware(), many(sized(20, 250), add)
		victim := peers[7]
		var lastServed atomic.Pointer[time.Time]
		var steady atomic.Bool
		stop := use([]*host{a}, peers, 100*time.Millisecond, func(peer *host, node query.Answer, err error, took time.Duration) {
			if peer == victim && len(node.Endpoints) > 0 {
				lastServed.Store(new(time.Now()))
			}
			if steady.Load() && peer != victim && (err != nil || took > 0) {
				t.Errorf("%s, in steady use, took %v: %v", peer.name, took, err)
			}
		})
		defer stop()
		pass(announcing + 1234*time.Millisecond)
		steady.Store(true)
		_, packets := l.perSecond(10 * time.Second)
		victim.powerOff()
		died := time.Now()
		pass(10 * time.Second)
		served := lastServed.Load().Sub(died)
		t.Logf("%d in use: served for %v, at %.0f group packets a second on each rail", len(peers), served, packets/2)
		if served > window {
			t.Errorf("want %v at most", window)
		}
	})
}

func TestNoLivePortIsLeftOutUnderLoss(t *testing.T) {
	forEachKind(t, func(t *testing.T, l *lab, add func() *host) {
		a, peers := l.aware(), many(sized(10, 250), add)
		pass(announcing)
		for _, peer := range peers {
			a.find(byIP(peer.ip(0)))
		}
		l.SetConditions(sim.Conditions{Loss: 0.02, Delay: linkDelay})
		stop := use([]*host{a}, peers, time.Second, func(peer *host, node query.Answer, err error, _ time.Duration) {
			if want := map[bool]int{true: 2, false: 1}[peer.engine != nil]; len(node.Endpoints) != want {
				t.Errorf("%s: got %v\n%s", peer.name, err, served(node))
			}
		})
		pass(5 * time.Minute)
		stop()
	})
}

func TestADeafPortIsLeftOutThoughItSends(t *testing.T) {
	forEachKind(t, func(_ *testing.T, l *lab, add func() *host) {
		a, b := l.aware(), add()
		target := byIP(b.ip(0))
		a.find(target)
		b.port(0).SetDeaf(true)
		for second := range 120 {
			b.ib[0].KernelRequest(a.ip(0))
			if b.engine != nil {
				_, _ = b.lookup(query.Target{Name: fmt.Sprint("absent", second)})
			} else {
				pass(time.Second)
			}
			if node, _ := a.lookup(target); second >= 4 && slices.ContainsFunc(node.Endpoints, func(e query.Endpoint) bool { return e.GID == gidOf(b.ib[0]) }) {
				l.t.Fatalf("it is served after %d s", second)
			}
		}
	})
}

func TestACablePullIsToldInTheOtherRailsPartition(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		hosts := many(2, func() *host {
			h := l.legacy()
			h.ib[0].SetPKey(0x8001)
			h.ib[1].SetPKey(0x8002)
			return h.start(ibarp.Config{})
		})
		a, b := hosts[0], hosts[1]
		pass(announcing)
		a.expect(byName(b), query.Aware, b.ib...)
		b.port(0).Unplug()
		pass(promptly)
		a.expect(byName(b), query.Aware, b.ib[1])
		b.port(0).Plug()
		pass(promptly)
		a.expect(byName(b), query.Aware, b.ib...)
	})
}

func TestAStalledDaemonLosesNothing(t *testing.T) {
	for _, stall := range []time.Duration{2500 * time.Millisecond, 20 * time.Second} {
		inLab(t, func(t *testing.T, l *lab) {
			a, b := l.pair()
			if _, err := b.engine.Publish("", query.Service{Name: "kv", Port: 7000}); err != nil {
				t.Fatal(err)
			}
			pass(announcing + refresh) // so that the next lookup starts a check
			b.Stall(stall)
			for start := time.Now(); time.Since(start) < 40*time.Second; pass(250 * time.Millisecond) {
				node, since := a.find(byName(b)), time.Since(start)
				whole := served(node) == truth(query.Aware, b.ib) && len(node.Endpoints[0].Services) == 1
				if mustBe := since < lingering || since > stall+window; mustBe && !whole || since > lingering+checkTime && since < stall && whole {
					t.Fatalf("%v into a stall of %v: %+v", since, stall, node)
				}
			}
		})
	}
}

// After so long, only the SA can vouch for its LIDs, so it is legacy until it speaks.
func TestADaemonThatStallsAfterALongQuietKeepsItsServices(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b := l.pair()
		if _, err := b.engine.Publish("", query.Service{Name: "kv", Port: 7000}); err != nil {
			t.Fatal(err)
		}
		pass(50 * time.Minute)
		b.Stall(2500 * time.Millisecond)
		if node := a.expect(byName(b), query.Legacy, b.ib...); len(node.Endpoints[0].Services) != 1 {
			t.Errorf("got %+v", node)
		}
		pass(window)
		// This lookup asks both the kernel and the engine, and ends with whichever answers first.
		a.find(byName(b))
		pass(promptly)
		a.expect(byName(b), query.Aware, b.ib...)
	})
}

// The peers are stand-ins, which cost nothing while they are not asked.
func TestTheWindowGrowsWithThePeersInUse(t *testing.T) {
	for _, inUse := range map[bool][]int{false: {400}, true: {1000, 4000}}[*full] {
		for kind, hosts := range map[string]int{"aware": inUse*4/3 + 2, "legacy": inUse * 4} {
			inCluster(t, hosts, func(t *testing.T, c *simcluster.Cluster, a *host) { useMany(t, c, a, kind, inUse) })
		}
	}
}

func useMany(t *testing.T, c *simcluster.Cluster, a *host, kind string, inUse int) {
	var targets []query.Target
	var victim simcluster.Node
	for n := 2; len(targets) < inUse; n++ {
		if node := c.Node(n); node.Legacy == (kind == "legacy") {
			victim, targets = node, append(targets, byIP(node.Interfaces[0].State().Prefixes[0].Addr()))
		}
	}
	var lastServed time.Time
	ctx, stop := context.WithCancel(t.Context())
	var users sync.WaitGroup
	for n, target := range targets {
		users.Go(func() {
			for time.Sleep(time.Duration(n) * time.Second / time.Duration(inUse)); ctx.Err() == nil; time.Sleep(time.Second) {
				if node, _ := a.query(query.Query{Target: target}); n == inUse-1 && len(node.Endpoints) > 0 {
					lastServed = time.Now()
				}
			}
		})
	}
	pass(time.Minute)
	before := c.Fabric().Counts()
	pass(time.Minute)
	after, status, died := c.Fabric().Counts(), a.engine.Status(), time.Now()
	victim.Interfaces[0].Port().Unplug()
	victim.Interfaces[1].Port().Unplug()
	pass(refresh + deadline)
	stop()
	users.Wait()

	window, perRail := max(status.AwareWindow, status.LegacyWindow), (after.Multicast-before.Multicast)/120
	t.Logf("%d %s in use: a window of %v, served for %v; each second %d group packets a rail, and %d unicast checks",
		inUse, kind, window, lastServed.Sub(died), perRail, (after.Unicast-before.Unicast)/120)
	if window > min(refresh, time.Duration(inUse)*12*time.Millisecond) || lastServed.Sub(died) > window || perRail > 300 {
		t.Error("want 12 ms for each, no lookup served past it, and 300 packets at most")
	}
}

func TestIdleEndpointsCountAsStale(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, _ := l.pair()
		pass(expiry)
		if states := a.engine.Stats().EndpointStates; states["stale"] != 2 || states["reachable"] != 0 {
			t.Errorf("the endpoints count as %v", states)
		}
	})
}
