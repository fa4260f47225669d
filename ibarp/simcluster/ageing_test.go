package simcluster_test

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// These tests hold that an engine's word ends with time, whether or not anyone asks.

const day = 24 * time.Hour

func (h *host) expectName(target query.Target, want string) {
	h.lab.t.Helper()
	if got := h.find(target).Name; got != want {
		h.lab.t.Errorf("%s looked %v up and got the name %q, want %q", h.name, target, got, want)
	}
}

func TestADeadHostsNameEndsAfterAnHour(t *testing.T) {
	for _, period := range []time.Duration{time.Second, 20 * time.Second, 5 * time.Minute, time.Hour, 7 * day} {
		t.Run(fmt.Sprint("asked every ", period), func(t *testing.T) {
			inLab(t, func(_ *testing.T, l *lab) {
				a, db := l.pair()
				db.powerOff()
				died := time.Now()
				for pass(period); time.Since(died) < time.Hour; pass(period) {
					a.expectNothing(byName(db))
				}
				for _, target := range []query.Target{byName(db), byGUID(db.guid()), byIP(db.ip(0))} {
					a.expectError(target, query.ErrNotFound)
				}
			})
		})
	}
}

func TestAHostInUseOutlastsThatHour(t *testing.T) {
	forEachKind(t, func(t *testing.T, l *lab, add func() *host) {
		a, b := l.aware(), add()
		a.find(byIP(b.ip(0)))
		stop := use([]*host{a}, []*host{b}, 2*time.Second, func(_ *host, node query.Answer, err error, _ time.Duration) {
			if err != nil || len(node.Endpoints) == 0 {
				t.Errorf("got %v, %v", served(node), err)
			}
		})
		a.engine.Observe(func(o query.Observation) {
			if o.What == query.Forgotten {
				t.Errorf("got %+v", o)
			}
		})
		pass(2 * time.Hour)
		stop()
	})
}

func TestAnotherSystemOnAHostsHardwareHasNoName(t *testing.T) {
	for _, qpn := range []hw.QPN{0x48, 0x208} {
		for _, isInUse := range []bool{false, true} {
			inLab(t, func(_ *testing.T, l *lab) {
				a, db := l.pair()
				db.powerOff()
				if !isInUse {
					pass(day)
				}
				for _, i := range db.ib {
					i.SetQPN(qpn, hw.FlagConnected)
					i.Port().Plug()
				}
				if isInUse {
					stop := use([]*host{a}, []*host{db}, 10*time.Second, nil)
					pass(time.Hour)
					stop()
				}
				a.expect(byIP(db.ip(0)), query.Legacy, db.ib[0])
				a.expectName(byIP(db.ip(0)), "")
				a.expectError(byName(db), query.ErrNotFound)
			})
		}
	}
}

func TestAPodsNameNeverPassesToTheNextPod(t *testing.T) {
	const firstQPN = 0x100
	firstIP, otherIP := netip.MustParsePrefix("10.0.7.1/16"), netip.MustParsePrefix("10.0.7.2/16")
	for _, next := range []struct {
		qpn hw.QPN
		ip  netip.Prefix
	}{{firstQPN + 1, firstIP}, {firstQPN, otherIP}} {
		for _, end := range []func(*host){(*host).stop, (*host).kill} {
			inLab(t, func(_ *testing.T, l *lab) {
				a, b := l.pair()
				db := l.pod(b.port(0), firstQPN, firstIP).start(ibarp.Config{})
				pass(announcing)
				a.expect(byName(db), query.Aware, db.ib...)
				end(db)
				db.ib[0].Remove()
				pass(time.Minute)

				heir := l.pod(b.port(0), next.qpn, next.ip)
				a.expect(byIP(next.ip.Addr()), query.Legacy, heir.ib...)
				a.expectName(byIP(next.ip.Addr()), "")
				pass(window)
				a.expectNothing(byName(db))
				a.expectName(byIP(next.ip.Addr()), "")
			})
		}
	}
}

func TestAPoolGivesNoMemberWhoseDaemonIsGoneWhileAnotherAnswers(t *testing.T) {
	for _, since := range []time.Duration{window, time.Minute, 50 * time.Minute, time.Hour} {
		inLab(t, func(t *testing.T, l *lab) {
			askers := many(sized(12, 40), l.aware)
			killed, alive := l.aware(), l.aware()
			killed.publish("kv")
			alive.publish("kv")
			pass(announcing)
			killed.kill()
			pass(since)
			if chosen := l.choices(askers); slices.Contains(chosen, killed.name) {
				t.Errorf("%v after %s was killed, the askers get %v", since, killed.name, chosen)
			}
			members, err := askers[0].engine.Members(t.Context(), kv, nil)
			mayBeStalled := since < lingering
			if err != nil || members[0].Name != alive.name || len(members) > 1 && !mayBeStalled {
				t.Errorf("%v after one was killed, the pool has %d members: %v", since, len(members), err)
			}
		})
	}
}

func TestAPoolKeepsItsOnlyMemberThroughAStall(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b := l.pair()
		b.publish("kv")
		pass(10 * time.Minute)
		b.Stall(2500 * time.Millisecond)
		for start := time.Now(); time.Since(start) < 2*lingering; pass(250 * time.Millisecond) {
			if node, err := a.query(kv); node.Name != b.name || len(node.Endpoints) == 0 {
				t.Fatalf("%v into the stall: %v", time.Since(start), err)
			}
		}
	})
}

func TestAnAdaptersGUIDAndLIDFollowItToAnotherHost(t *testing.T) {
	for _, kind := range []query.Kind{query.Aware, query.Legacy} {
		for _, qpn := range []hw.QPN{0x48, 0x208} {
			for _, isInUse := range []bool{true, false} {
				t.Run(fmt.Sprintf("%v, QPN %v, in use %v", kind, qpn, isInUse), func(t *testing.T) {
					inLab(t, func(_ *testing.T, l *lab) { moveAdapter(l, kind, qpn, isInUse) })
				})
			}
		}
	}
}

func moveAdapter(l *lab, kind query.Kind, qpn hw.QPN, isInUse bool) {
	heir := l.bare()
	heir.plug(1, heir.prefix(1)) // This port has the lower GUID, and so gives the heir its own.
	a, old := l.pair()
	port, guid, lid := old.port(0), old.guid(), old.ib[0].State().Port.LID
	old.scrap()
	for range 60 {
		pass(10 * time.Second)
		if isInUse {
			a.expectNothing(byGUID(guid))
		}
	}

	port.Plug()
	moved := heir.add(port, sim.InterfaceConfig{QPN: qpn, Prefixes: []netip.Prefix{heir.prefix(0)}})
	want, wantName := []*sim.Interface{moved}, ""
	if kind == query.Aware {
		heir.start(ibarp.Config{})
		want, wantName = heir.ib, heir.name
	} else {
		moved.KernelAnnounce()
	}
	pass(checkTime)
	answer, err := a.holders(lid, query.Scope{Via: "ib0"})
	if err != nil || len(answer.Holders) != 1 || answer.Holders[0].Name != wantName {
		l.t.Errorf("LID %v is that of %+v, %v; want %q", lid, answer.Holders, err, wantName)
	}
	a.expect(byGUID(guid), kind, want...)
	a.expectName(byGUID(guid), wantName)
	a.expectNothing(byName(old))
}

func TestADeadPortThatAnswersForAnotherIPIsAnotherMachines(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, old := l.pair()
		port := old.port(1)
		old.kill()
		port.Unplug()
		old.ib[1].Remove()
		pass(window)
		a.find(byName(old))
		pass(lingering)
		a.expect(byName(old), query.Legacy, old.ib[0])

		// The old host gets a new adapter for that IP, and another host gets the old one.
		old.plug(1, old.prefix(1)).KernelAnnounce()
		pass(checkTime)
		port.Plug()
		heir := l.bare()
		moved := heir.add(port, sim.InterfaceConfig{Prefixes: []netip.Prefix{heir.prefix(1)}})
		a.expect(byIP(heir.ip(1)), query.Legacy, moved)
		a.expectName(byIP(heir.ip(1)), "")
		a.keeps(byName(old), query.Legacy, old.ib[0])
	})
}

func TestARebootEndsAllTheIPsOfTheOldEndpoint(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, b := l.pair()
		b.ib[0].AddIP(floating)
		pass(announcing)
		b.kill()
		b.ib[0].RemoveIP(floating.Addr())
		b.ib[0].SetQPN(0x208, hw.FlagConnected)
		pass(window)
		a.find(byName(b))
		pass(lingering)
		a.expect(byName(b), query.Legacy, b.ib...)
		a.expectError(byIP(floating.Addr()), query.ErrNotFound)
	})
}

func TestAKernelAnswersForADeadEngineJustAfterAnSMRestart(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, b := l.pair()
		b.kill()
		pass(expiry)
		for _, rail := range l.rails {
			rail.FailOverSM(100)
		}
		pass(time.Second)
		a.expect(byIP(b.ip(0)), query.Legacy, b.ib...)
	})
}
