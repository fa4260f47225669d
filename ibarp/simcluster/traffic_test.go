package simcluster_test

import (
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

func TestDeadHostsAreAnsweredForAtOnceAndSeldomAskedFor(t *testing.T) {
	for form, target := range map[string]func(*host) query.Target{"IP": func(h *host) query.Target { return byIP(h.ip(0)) }, "name": byName} {
		inLab(t, func(t *testing.T, l *lab) {
			askers, dead := many(sized(4, 32), l.aware), many(16, l.aware)
			var settled atomic.Bool
			stop := useAs(target, askers, dead, time.Second, func(_ *host, node query.Answer, err error, took time.Duration) {
				if settled.Load() && (took > 0 || !isDenial(node, err)) {
					t.Errorf("a lookup took %v: %v\n%s", took, err, served(node))
				}
			})
			pass(announcing)
			for _, h := range dead {
				h.powerOff()
			}
			packets := func(d time.Duration) float64 {
				broadcasts, multicasts := l.perSecond(d)
				return broadcasts + multicasts
			}
			first := packets(10 * time.Second)
			settled.Store(true)
			next, last := packets(time.Minute), packets(5*time.Minute)
			stop()
			t.Logf("16 dead, retried by %s by %d: %.0f group packets a second for 10 s, %.0f for a minute, then %.1f", form, len(askers), first, next, last)
			// Of the 40 packets that 32 askers may cause, the early retries take the same share among any number.
			const earlyRetries = 18
			if limit := earlyRetries + (40-earlyRetries)*float64(len(askers))/32; last > limit {
				t.Errorf("want %v at most", limit)
			}
		})
	}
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
				_, _ = noisy.lookup(query.Target{Name: fmt.Sprint("absent", n)})
			})
		}
		pass(2 * time.Second)
		for _, peer := range peers {
			start := time.Now()
			a.find(byName(peer))
			if time.Since(start) > 10*time.Millisecond {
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
	jobSize := underRace(13, 41)
	resolve := func(launchers int) (took time.Duration) {
		inLab(t, func(_ *testing.T, l *lab) {
			hosts := many(jobSize*launchers, l.gpuHost)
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
			for job := range slices.Chunk(hosts, jobSize) {
				group.Go(func() {
					for _, peer := range job[1:] {
						job[0].expect(byName(peer), query.Aware, peer.ib...)
					}
				})
			}
			group.Wait()
			took = time.Since(start)
		})
		return took
	}
	one, two := resolve(1), resolve(2)
	t.Logf("one launcher takes %v, and two %v", one, two)
	if two > 2*one {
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
		t.Logf("each host reads %.0f packets for each peer", each)
		if each > 64 {
			t.Error("want 64 at most")
		}

		hosts[0].port(0).SetBlackHole(true)
		hosts[0].engine.Flush(query.Target{})
		start := time.Now()
		hosts[0].find(byName(hosts[1]))
		if time.Since(start) > promptly {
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
		peers[0].expect(byName(a), query.Aware, a.ib...)
	})
}

// It can be louder than a cold one: there any copy of a node's record will do, but a check
// needs an answer from each of its ports.
func TestAnAllToAllAfterWarmIsAsQuickAsCold(t *testing.T) {
	size := sized(48, 1024)
	inLab(t, func(t *testing.T, l *lab) {
		l.strangers(size, ibarp.Config{})
		l.SetConditions(busyFabric(0))
		run := func(name string) (each float64, took time.Duration) {
			var asLegacy atomic.Int64
			var longest atomic.Pointer[time.Duration]
			longest.Store(new(time.Duration))
			before := l.Counts()
			failed, took := everyPair(l.hosts, usualSpread, func(from, to *host) bool {
				start := time.Now()
				defer func() {
					if wait := time.Since(start); wait > *longest.Load() {
						longest.Store(&wait)
					}
				}()
				return findsEachIP(from, to, &asLegacy)
			})
			pass(20 * time.Second)
			each = float64(l.Counts().Sent()-before.Sent()) / float64(size*len(l.rails))
			t.Logf("%s: %.2f messages for each node and rail, done in %v; the longest wait was %v; %d copies overflowed",
				name, each, took, *longest.Load(), l.Counts().Overflowed-before.Overflowed)
			if failed+asLegacy.Load() > 0 {
				t.Errorf("%d lookups failed, and %d gave one port", failed, asLegacy.Load())
			}
			return each, took
		}
		coldEach, coldTook := run("cold")
		if each, took := run("20 s after warm"); each > 2*coldEach || took > coldTook+usualSpread/2 {
			t.Error("want under twice the messages, and no more time than the order of goroutines can add")
		}
	})
}
