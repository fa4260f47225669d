package simcluster_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
)

// use has each asker look each peer's first IP up once in a period, at times of its own, until stop is called.
func use(askers, peers []*host, period time.Duration, got func(peer *host, node ibarp.Node, err error, took time.Duration)) (stop func()) {
	var users sync.WaitGroup
	var stopped atomic.Bool
	random := rand.New(rand.NewPCG(1, 1))
	for _, asker := range askers {
		for _, peer := range peers {
			phase := time.Duration(random.Int64N(int64(period)))
			users.Go(func() {
				for time.Sleep(phase); !stopped.Load(); {
					start := time.Now()
					node, err := asker.query(ibarp.Query{Target: byIP(peer.ip(0))})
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
		stop := use([]*host{a}, peers, 100*time.Millisecond, func(peer *host, node ibarp.Node, err error, took time.Duration) {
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
		if t.Logf("%d in use: served for %v, at %.0f group packets a second on each rail", len(peers), served, packets/2); served > window {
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
		stop := use([]*host{a}, peers, time.Second, func(peer *host, node ibarp.Node, err error, _ time.Duration) {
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
			if b.ib[0].KernelRequest(a.ip(0)); b.engine != nil {
				_, _ = b.lookup(ibarp.Target{Name: fmt.Sprint("absent", second)})
			} else {
				pass(time.Second)
			}
			if node, _ := a.lookup(target); second >= 4 && slices.ContainsFunc(node.Endpoints, func(e ibarp.Endpoint) bool { return e.GID == gidOf(b.ib[0]) }) {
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
		a.expect(byName(b), ibarp.Aware, b.ib...)
		b.port(0).Unplug()
		pass(promptly)
		a.expect(byName(b), ibarp.Aware, b.ib[1])
		b.port(0).Plug()
		pass(promptly)
		a.expect(byName(b), ibarp.Aware, b.ib...)
	})
}

func TestAStalledDaemonLosesNothing(t *testing.T) {
	for _, stall := range []time.Duration{2500 * time.Millisecond, 20 * time.Second} {
		inLab(t, func(t *testing.T, l *lab) {
			a, b := l.pair()
			if _, err := b.engine.Publish("", ibarp.Service{Name: "kv", Port: 7000}); err != nil {
				t.Fatal(err)
			}
			pass(refresh - time.Second)
			b.Stall(stall)
			for start := time.Now(); time.Since(start) < 40*time.Second; pass(250 * time.Millisecond) {
				node, since := a.find(byName(b)), time.Since(start)
				whole := served(node) == truth(ibarp.Aware, b.ib) && len(node.Endpoints[0].Services) == 1
				if mustBe := since < lingering || since > stall+window; mustBe && !whole || since > lingering+checkTime && since < stall && whole {
					t.Fatalf("%v into a stall of %v: %+v", since, stall, node)
				}
			}
		})
	}
}

func isDenial(node ibarp.Node, err error) bool {
	return errors.Is(err, ibarp.ErrNotFound) || err == nil && len(node.Endpoints) == 0
}

func TestNoLiveHostIsDeniedWhilePortsRejoin(t *testing.T) {
	for name, tt := range map[string]struct{ ours, theirs, pause time.Duration }{
		"ours is last":     {17 * time.Second, time.Second, 0},
		"theirs are last":  {time.Second, 17 * time.Second, 0},
		"the SM is paused": {65 * time.Second, 75 * time.Second, time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			inLab(t, func(t *testing.T, l *lab) {
				a, cached, uncached := l.aware(), []*host{l.aware(), l.legacy()}, append(l.strangers(1, ibarp.Config{}), l.legacy())
				for _, peer := range cached {
					a.find(byIP(peer.ip(0)))
				}
				for _, h := range l.hosts {
					for rail := range l.rails {
						h.port(rail).SetRejoinTime(map[bool]time.Duration{true: tt.ours, false: tt.theirs}[h == a])
					}
				}
				for _, rail := range l.rails {
					rail.RequirePaths()
					rail.RestartSM()
					rail.SilenceSA(true)
					time.AfterFunc(tt.pause+time.Millisecond, func() { rail.SilenceSA(false) })
				}
				restarted := time.Now()
				stop := use([]*host{a}, slices.Concat(cached, uncached), time.Second, func(peer *host, node ibarp.Node, err error, _ time.Duration) {
					since := time.Since(restarted)
					mustServe := since > max(tt.ours, tt.theirs)+window || slices.Contains(cached, peer) && since < refresh
					if isDenial(node, err) || mustServe && err != nil || err == nil && peer.engine != nil && slices.Contains(cached, peer) && served(node) != truth(ibarp.Aware, peer.ib) {
						t.Errorf("%s at %v: %v\n%s", peer.name, since, err, served(node))
					}
				})
				pass(tt.pause + time.Minute)
				stop()
				a.expectError(ibarp.Target{Name: "absent"}, ibarp.ErrNotFound)
			})
		})
	}
}

func TestNoHostIsDeniedByAnEngineThatStartsWithNoSM(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		aware, legacy, a := l.aware(), l.legacy(), l.legacy()
		pass(announcing)
		for rail := range l.rails {
			l.rails[rail].RequirePaths()
			l.rails[rail].SilenceSA(true)
			a.port(rail).BlockExtendedGroup(true) // as only an SM could let it in
		}
		a.start(ibarp.Config{})
		for _, target := range []ibarp.Target{byName(aware), byIP(legacy.ip(0))} {
			if node, err := a.lookup(target); isDenial(node, err) {
				t.Errorf("%v: %v", target, err)
			}
		}
	})
}

func TestALegacyReplyThatWaitsForTheSAIsNoDenial(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, _ := l.pair()
		b := l.legacy()
		l.rails[0].RequirePaths()
		l.rails[0].DelaySA(1500 * time.Millisecond)
		if node, err := a.lookup(byIP(b.ip(0))); isDenial(node, err) {
			t.Errorf("got %v", err)
		}
		pass(deadline)
		a.find(byIP(b.ip(0)))
	})
}

func TestDeadHostsAreAnsweredForAtOnceAndSeldomAskedFor(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		askers, dead := many(sized(4, 32), l.aware), many(16, l.aware)
		var settled atomic.Bool
		stop := use(askers, dead, time.Second, func(_ *host, node ibarp.Node, err error, took time.Duration) {
			if settled.Load() && (took > 0 || !isDenial(node, err)) {
				t.Errorf("a lookup took %v: %v\n%s", took, err, served(node))
			}
		})
		pass(announcing)
		for _, h := range dead {
			h.powerOff()
		}
		pass(10 * time.Second)
		settled.Store(true)
		pass(time.Minute)
		broadcasts, multicasts := l.perSecond(5 * time.Minute)
		stop()
		limit := 40 * float64(len(askers)) / 32
		if t.Logf("16 dead, retried by %d: %.1f group packets a second", len(askers), broadcasts+multicasts); broadcasts+multicasts > limit {
			t.Errorf("want %v at most", limit)
		}
	})
}

func TestADeadHostIsForgottenInTheEnd(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, b := l.pair()
		b.powerOff()
		stop := use([]*host{a}, []*host{b}, 20*time.Second, nil)
		pass(time.Hour + 3*time.Minute)
		stop()
		a.expectError(byName(b), ibarp.ErrNotFound)
	})
}

func TestLegacyHostsInUseCostFewBroadcasts(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		askers, peers := many(sized(10, 30), l.aware), many(sized(30, 270), l.legacy)
		stop := use(askers, peers, 10*time.Second, nil)
		defer stop()
		pass(30 * time.Second)
		broadcasts, multicasts := l.perSecond(2 * time.Minute)
		t.Logf("%d legacy hosts used by %d: %.1f broadcasts and %.1f extended packets a second", len(peers), len(askers), broadcasts, multicasts)
		if limit := float64(len(peers)) / 10; broadcasts+multicasts > 2*limit || broadcasts > limit {
			t.Errorf("want %v broadcasts at most", limit)
		}
	})
}

func TestOneHostsMissesDoNotSlowAnothersLookups(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		peers := l.strangers(20, ibarp.Config{})
		noisy, a := l.pair()
		var misses sync.WaitGroup
		defer misses.Wait()
		for n := range 100 {
			misses.Go(func() {
				time.Sleep(time.Duration(n) * 50 * time.Millisecond)
				_, _ = noisy.lookup(ibarp.Target{Name: fmt.Sprint("absent", n)})
			})
		}
		pass(2 * time.Second)
		for _, peer := range peers {
			start := time.Now()
			if a.find(byName(peer)); time.Since(start) > 10*time.Millisecond {
				t.Errorf("a cold lookup took %v", time.Since(start))
			}
		}
	})
}

// gpuHost adds a host with eight ports on one subnet, each in an IP subnet of its own.
func (l *lab) gpuHost() *host {
	h := l.bare()
	for network := range 8 {
		h.plug(0, h.prefix(network))
	}
	return h
}

func TestTwoLaunchersDoNotSlowEachOther(t *testing.T) {
	resolve := func(launchers int) (took time.Duration) {
		inLab(t, func(_ *testing.T, l *lab) {
			hosts := many(41*launchers, l.gpuHost)
			for _, mute := range []bool{true, false} {
				for _, h := range hosts {
					for n := range h.ib {
						h.port(n).SetBlackHole(mute)
					}
					if mute {
						h.start(ibarp.Config{})
					}
				}
				pass(announcing)
			}
			start := time.Now()
			var group sync.WaitGroup
			for job := range slices.Chunk(hosts, 41) {
				group.Go(func() {
					for _, peer := range job[1:] {
						job[0].expect(byName(peer), ibarp.Aware, peer.ib...)
					}
				})
			}
			group.Wait()
			took = time.Since(start)
		})
		return took
	}
	one, two := resolve(1), resolve(2)
	if t.Logf("one launcher takes %v, and two %v", one, two); two > 2*one {
		t.Error("want twice at most")
	}
}

func TestOnePortSpeaksForAllOnASubnet(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		hosts := many(17, func() *host { return l.gpuHost().start(ibarp.Config{}) })
		pass(announcing)
		before := l.Counts().Queued
		l.rails[0].RestartSM()
		pass(time.Minute)
		each := float64(l.Counts().Queued-before) / float64(len(hosts)*(len(hosts)-1))
		if t.Logf("each host reads %.0f packets for each peer", each); each > 64 {
			t.Error("want 64 at most")
		}

		hosts[0].port(0).SetBlackHole(true)
		hosts[0].engine.Flush(ibarp.Target{})
		start := time.Now()
		if hosts[0].find(byName(hosts[1])); time.Since(start) > promptly {
			t.Errorf("with its speaker mute, a lookup took %v", time.Since(start))
		}
	})
}

func TestMessagesFitASmallMTU(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		peers, a := l.strangers(sized(64, 256), ibarp.Config{}), l.bare()
		prefixes := []netip.Prefix{a.prefix(0)}
		for n := range 400 {
			prefixes = append(prefixes, netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 0, byte(100 + n>>8), byte(n)}), 16))
		}
		a.add(a.AddPort(l.rails[0], sim.PortConfig{MTU: hw.MTU(1024)}), sim.InterfaceConfig{Prefixes: prefixes, MTU: 1020})
		a.start(ibarp.Config{})
		var group sync.WaitGroup
		for _, peer := range peers {
			group.Go(func() {
				if _, err := a.lookup(byName(peer)); err != nil {
					t.Errorf("%s: %v", peer.name, err)
				}
			})
		}
		group.Wait()
		peers[0].expect(byName(a), ibarp.Aware, a.ib...)
	})
}
