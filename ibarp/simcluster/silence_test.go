package simcluster_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

func isDenial(node query.Answer, err error) bool {
	return errors.Is(err, query.ErrNotFound) || err == nil && len(node.Endpoints) == 0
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
				stop := use([]*host{a}, slices.Concat(cached, uncached), time.Second, func(peer *host, node query.Answer, err error, _ time.Duration) {
					since := time.Since(restarted)
					mustServe := since > max(tt.ours, tt.theirs)+window || slices.Contains(cached, peer) && since < refresh
					if isDenial(node, err) || mustServe && err != nil || err == nil && peer.engine != nil && slices.Contains(cached, peer) && served(node) != truth(query.Aware, peer.ib) {
						t.Errorf("%s at %v: %v\n%s", peer.name, since, err, served(node))
					}
				})
				pass(tt.pause + time.Minute)
				stop()
				a.expectError(query.Target{Name: "absent"}, query.ErrNotFound)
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
		for _, target := range []query.Target{byName(aware), byIP(legacy.ip(0))} {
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

func TestNoLiveHostIsDeniedAfterAPausedSMThatNoLookupMet(t *testing.T) {
	for _, mode := range []ibarp.PathMode{ibarp.PathsAuto, ibarp.PathsOff} {
		for _, pause := range []time.Duration{20 * time.Second, time.Minute} {
			inLab(t, func(t *testing.T, l *lab) {
				a, peers := l.legacy().start(ibarp.Config{Paths: mode}), []*host{l.aware(), l.legacy()}
				a.find(byIP(peers[1].ip(0)))
				pass(announcing)
				for rail := range l.rails {
					for _, h := range l.hosts {
						h.port(rail).SetRejoinTime(pause + 16*time.Second)
					}
					l.rails[rail].RestartSM()
					l.rails[rail].SilenceSA(true)
					time.AfterFunc(pause, func() { l.rails[rail].SilenceSA(false) })
				}
				pass(max(rejoining, pause) + time.Second)
				for _, peer := range peers {
					if node, err := a.lookup(byIP(peer.ip(0))); isDenial(node, err) {
						t.Errorf("paths %v, a pause of %v: %s gives %v", mode, pause, peer.name, err)
					}
				}
				pass(2 * time.Minute)
				a.expectError(query.Target{Name: "absent"}, query.ErrNotFound)
				pass(deadline)
				l.expectSilence()
			})
		}
	}
}

func TestAStalledDaemonsHostIsNotDeniedWhileItsKernelWaitsForTheSA(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b := l.pair()
		for _, rail := range l.rails {
			rail.RequirePaths()
			rail.DelaySA(1500 * time.Millisecond)
		}
		pass(window)
		b.Stall(2500 * time.Millisecond)
		for start := time.Now(); time.Since(start) < 5*time.Second; pass(100 * time.Millisecond) {
			if node, err := a.query(query.Query{Target: byName(b)}); isDenial(node, err) {
				t.Fatalf("denied after %v: %v", time.Since(start), err)
			}
		}
	})
}

func TestAnOverdueQueryShowsThatTheSAHasTurnedSlow(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		first, second, legacy := l.aware(), l.aware(), l.legacy()
		a, _ := l.pair()
		a.expectRoutes(byName(first), first.ib...)
		l.rails[0].RequirePaths()
		l.rails[0].DelaySA(1500 * time.Millisecond)
		go func() { _, _ = a.routes(byName(second)) }()
		if node, err := a.lookup(byIP(legacy.ip(0))); isDenial(node, err) {
			t.Errorf("got %v", err)
		}
		pass(2 * deadline)
	})
}

// Our own kernel needs a path for each unicast check.
func TestNoLegacyHostIsDeniedUnderLossWhileTheSAIsSilent(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, peers := l.aware(), many(10, l.legacy)
		l.rails[0].RequirePaths()
		for _, peer := range peers {
			a.find(byIP(peer.ip(0)))
		}
		l.rails[0].SilenceSA(true)
		l.SetConditions(sim.Conditions{Loss: 0.02, Delay: linkDelay})
		stop := use([]*host{a}, peers, time.Second, func(peer *host, node query.Answer, err error, _ time.Duration) {
			if isDenial(node, err) {
				t.Errorf("%s: %v", peer.name, err)
			}
		})
		pass(2 * time.Minute)
		stop()
	})
}

// askInVain looks a target up every second, until it is only seldom asked for.
func (h *host) askInVain(target query.Target) {
	for start := time.Now(); time.Since(start) < 50*time.Second; pass(time.Second) {
		_, _ = h.lookup(target)
	}
}

func TestAnSMRestartEndsTheMemoryOfMisses(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, b := l.aware(), l.legacy()
		a.find(byIP(b.ip(0)))
		b.port(0).SetBlackHole(true)
		a.askInVain(byIP(b.ip(0)))
		b.port(0).SetBlackHole(false)
		l.rails[0].RestartSM()
		pass(checkTime)
		a.expect(byIP(b.ip(0)), query.Legacy, b.ib[0])
	})
}

func TestARecordEndsTheMemoryOfMisses(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, b := l.aware(), l.legacy()
		b.powerOff()
		a.askInVain(byIP(b.ip(0)))
		b.port(0).Plug()
		b.port(1).Plug()
		b.start(ibarp.Config{})
		pass(announcing)
		b.stop()
		pass(promptly)
		a.expect(byIP(b.ip(0)), query.Legacy, b.ib...)
	})
}
