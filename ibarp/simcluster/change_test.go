package simcluster_test

import (
	"slices"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// visible returns the interfaces that a peer in the default partition should serve.
func (h *host) visible() []*sim.Interface {
	return slices.DeleteFunc(h.Interfaces(), func(i *sim.Interface) bool {
		state := i.State()
		return !state.Up() || state.PKey != hw.DefaultPKey
	})
}

func TestEveryLocalChangeIsAnnounced(t *testing.T) {
	for name, change := range map[string]func(*host){
		"cable pulled":      func(h *host) { h.port(0).Unplug() },
		"interface down":    func(h *host) { h.ib[0].SetUp(false) },
		"new LID":           func(h *host) { h.port(0).SetLID(209) },
		"new QPN":           func(h *host) { h.ib[0].SetQPN(0x208, hw.FlagConnected) },
		"new P_Key":         func(h *host) { h.ib[0].SetPKey(0x8010) },
		"left partition":    func(h *host) { h.port(0).SetPKeys() },
		"IP added":          func(h *host) { h.ib[0].AddIP(prefix("10.0.7.7/16")) },
		"IPv6 added":        func(h *host) { h.ib[0].AddIP(prefix("fd00::2/64")) },
		"IP removed":        func(h *host) { h.ib[0].RemoveIP(h.ip(0)) },
		"IP to other port":  func(h *host) { h.ib[0].RemoveIP(h.ip(0)); h.ib[1].AddIP(h.prefix(0)) },
		"adapter added":     func(h *host) { h.plug(1, prefix("10.1.7.7/16")) },
		"adapter removed":   func(h *host) { h.ib[0].Remove() },
		"adapter exchanged": func(h *host) { h.ib[0].Remove(); h.plug(0, h.prefix(0)) },
	} {
		t.Run(name, func(t *testing.T) {
			inLab(t, func(t *testing.T, l *lab) {
				a, b := l.pair()
				guid := a.expect(byName(b), query.Aware, b.ib...).GUID
				change(b)
				pass(promptly)
				if node := a.expect(byName(b), query.Aware, b.visible()...); node.GUID != guid {
					t.Errorf("the node's GUID went from %v to %v", guid, node.GUID)
				}
				a.expectRoutes(byName(b), b.visible()...)
				a.expectNoConflict()
				pass(announcing)
				l.expectSilence()
			})
		})
	}
}

func TestAnAnnouncementIsRepeated(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, b := l.pair()
		l.SetConditions(sim.Conditions{Loss: 1})
		b.port(0).Unplug()
		pass(time.Second)
		l.SetConditions(sim.Conditions{})
		pass(announcing)
		a.expect(byName(b), query.Aware, b.ib[1])
	})
}

func TestANodeTurnsFromLegacyToAwareAndBack(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b := l.aware(), l.legacy()
		for range 2 {
			a.find(byIP(b.ip(0)))
			a.find(byIP(b.ip(1)))
			b.start(ibarp.Config{})
			pass(promptly)
			a.expect(byIP(b.ip(1)), query.Aware, b.ib...)
			if entries := a.engine.Entries(query.Target{}); len(entries) != 1 {
				t.Errorf("the legacy entries were not absorbed: %+v", entries)
			}

			b.ib[1].KernelRequest(a.ip(1))
			pass(promptly)
			a.expect(byIP(b.ip(1)), query.Aware, b.ib...)

			pass(expiry) // and with it, what the SA said
			a.find(byName(b))
			b.stop()
			b.port(0).SetLID(b.ib[0].State().Port.LID + 100) // the advertised LID must not be kept
			pass(checkTime)
			if node := a.expect(byName(b), query.Legacy, b.ib...); node.GUID != b.guid() {
				t.Errorf("after its goodbye the node's GUID is %v", node.GUID)
			}
		}
		a.expectNoConflict()
	})
}

func TestALegacyHostThatRebootsAsAwareHasItsIPsAtOnce(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, b := l.aware(), l.legacy()
		a.find(byIP(b.ip(0)))
		pass(expiry)
		b.ib[0].SetQPN(0x208, hw.FlagConnected)
		b.start(ibarp.Config{})
		a.expect(byName(b), query.Aware, b.ib...)
	})
}

func TestADeadPortsIPIsFollowedToAnotherHost(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, c := l.aware(), l.legacy()
		b, _ := l.withIP(query.Aware, floating)
		pass(announcing)
		b.kill()
		b.port(0).Unplug()
		pass(expiry)
		a.expect(byIP(floating.Addr()), query.Legacy, b.ib[1])
		c.ib[0].AddIP(floating)
		pass(expiry)
		a.expect(byIP(floating.Addr()), query.Legacy, c.ib[0])
	})
}

func TestAGoodbyeCostsNothingUntilTheNodeIsUsed(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, b := l.pair()
		b.stop()
		l.expectSilence()
		a.expect(byName(b), query.Legacy, b.ib...)
	})
}

func TestAHostThatShutsDownIsWithdrawnAtOnce(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, b := l.pair()
		b.stop()
		b.powerOff()
		pass(promptly)
		a.expect(byName(b), query.Aware)
	})
}

func TestARestartedEngineIsBelievedAtOnce(t *testing.T) {
	for name, end := range map[string]func(*host){"goodbye": (*host).stop, "crash": (*host).kill} {
		t.Run(name, func(t *testing.T) {
			inLab(t, func(_ *testing.T, l *lab) {
				a, b := l.pair()
				for lid := range hw.LID(5) {
					end(b)
					b.port(0).SetLID(200 + lid)
					b.start(ibarp.Config{})
					pass(promptly)
					a.expect(byName(b), query.Aware, b.ib...)
				}
				a.expectNoConflict()
			})
		})
	}
}

// silentFaults are those of which no peer is told, with what is left of an aware host.
var silentFaults = map[string]struct {
	fault func(*host)
	kind  query.Kind
	left  int
}{
	"daemon killed": {(*host).kill, query.Legacy, 2},
	"power lost":    {(*host).powerOff, query.Aware, 0},
	"black hole":    {func(h *host) { h.port(1).SetBlackHole(true) }, query.Aware, 1},
	"daemon killed, then a cable pulled": {
		func(h *host) { h.kill(); h.port(1).Unplug() }, query.Legacy, 1,
	},
}

func TestAnOldEntryIsServedWhileItIsChecked(t *testing.T) {
	for name, c := range silentFaults {
		t.Run(name, func(t *testing.T) {
			inLab(t, func(t *testing.T, l *lab) {
				a, b := l.pair()
				a.find(byName(b))
				c.fault(b)
				pass(window - promptly)
				start := time.Now()
				a.expect(byName(b), query.Aware, b.ib...)
				if waited := time.Since(start); waited > 0 {
					t.Errorf("the lookup waited %v", waited)
				}
				pass(checkTime)
				if c.kind == query.Legacy {
					pass(lingering)
				}
				a.expect(byName(b), c.kind, b.ib[:c.left]...)
			})
		})
	}
}

func TestAnExpiredEntryIsCheckedBeforeItIsServed(t *testing.T) {
	for name, c := range silentFaults {
		t.Run(name, func(t *testing.T) {
			inLab(t, func(_ *testing.T, l *lab) {
				a, b := l.pair()
				c.fault(b)
				pass(expiry)
				a.expect(byName(b), c.kind, b.ib[:c.left]...)
			})
		})
	}
}

func TestAFreshEntryCostsNothing(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b := l.pair()
		c := l.legacy()
		a.find(byIP(c.ip(0)))
		a.find(byName(b))
		pass(promptly)
		before, queries := l.Counts().Sent(), l.queries()
		for range 5 {
			pass(promptly)
			a.expect(byName(b), query.Aware, b.ib...)
			a.expect(byIP(c.ip(0)), query.Legacy, c.ib[0])
		}
		if sent := l.Counts().Sent() - before; sent > 0 || l.queries() > queries {
			t.Errorf("%d packets and %d SA queries were sent", sent, l.queries()-queries)
		}
	})
}

func TestASilentPortIsWithdrawnAndRestoredUnderSteadyUse(t *testing.T) {
	for _, kind := range []query.Kind{query.Aware, query.Legacy} {
		t.Run(kind.String(), func(t *testing.T) {
			inLab(t, func(_ *testing.T, l *lab) {
				a, b := l.aware(), l.legacy()
				endpoints := b.ib[:1]
				if kind == query.Aware {
					endpoints = b.start(ibarp.Config{}).ib
				}
				pass(announcing)
				use := func() {
					for start := time.Now(); time.Since(start) < refresh*3/2; pass(time.Second) {
						_, _ = a.lookup(byIP(b.ip(0))) // which may fail while the port is silent
					}
				}
				a.expect(byIP(b.ip(0)), kind, endpoints...)
				b.port(0).SetBlackHole(true)
				use()
				a.expect(byIP(b.ip(0)), kind, endpoints[1:]...)
				b.port(0).SetBlackHole(false)
				use()
				a.expect(byIP(b.ip(0)), kind, endpoints...)
			})
		})
	}
}
