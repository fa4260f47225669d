package simcluster_test

import (
	"errors"
	"log/slog"
	"net/netip"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/ibarp/traps"
)

// subscribe gives a host's engine the option traps.
func (h *host) subscribe() *traps.Subscriber {
	subscriber := traps.NewSubscriber(h.Host, h.engine, slog.New(slog.NewTextHandler(&h.log, nil)))
	subscriber.Set(true)
	h.runBesideEngine(subscriber.Run)
	pass(promptly)
	return subscriber
}

func (l *lab) expectSubscriptions(onFirst, onSecond int) {
	l.t.Helper()
	// Each port subscribes to two traps.
	got := [2]int{l.rails[0].Subscriptions() / 2, l.rails[1].Subscriptions() / 2}
	if want := [2]int{onFirst, onSecond}; got != want {
		l.t.Fatalf("the rails have %v subscribed ports, want %v", got, want)
	}
}

func TestAHostSubscribesOnceOnEachSubnetUntilItStops(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		h := l.legacy()
		h.plug(0, h.prefix(2))
		h.start(ibarp.Config{}).subscribe()
		pass(announcing)
		l.expectSubscriptions(1, 1)

		l.rails[0].RestartSM()
		l.rails[1].FailOverSM(100)
		pass(promptly)
		l.expectSubscriptions(1, 1)
		h.stop()
		l.expectSubscriptions(0, 0)
	})
}

func TestAFailedSubscriptionIsLoggedOnceAndTriedAgain(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		h := l.aware()
		other, err := h.ListenForTraps(h.ib[0].State().Port.ID, func(hw.Trap) {})
		if err != nil {
			t.Fatal(err)
		}
		l.rails[1].RefuseSubscriptions(true)
		subscriber := h.subscribe()
		pass(time.Hour)
		status := subscriber.Status()
		if !errors.Is(status[0].Err, hw.ErrTrapsTaken) || !errors.Is(status[1].Err, hw.ErrSADeclined) {
			t.Errorf("the status is %+v", status)
		}
		if h.log.count("cannot subscribe") != 2 {
			t.Errorf("want one warning for each port:\n%s", &h.log)
		}

		other.Close()
		l.rails[1].RefuseSubscriptions(false)
		pass(time.Minute)
		l.expectSubscriptions(1, 1)
	})
}

func TestAReportedPortYieldsToItsSiblingAtOnce(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, peer := l.aware(), l.legacy()
		l.aware().subscribe()
		pass(announcing)
		q := query.Query{Host: query.Host{IPs: []netip.Addr{peer.ip(0), peer.ip(1)}}}
		best := func() hw.GID {
			node, err := a.query(q)
			if err != nil || len(node.Endpoints) == 0 {
				t.Fatalf("the lookup gives %v, and no port", err)
			}
			return node.Endpoints[0].GID
		}
		pulled, other := peer.ib[0], peer.ib[1]
		if best() != gidOf(pulled) {
			pulled, other = other, pulled
		}

		pulled.Port().Unplug()
		pulledAt := time.Now()
		pass(sim.ReportDelay + 50*time.Millisecond)
		if best() != gidOf(other) || time.Since(pulledAt) > promptly {
			t.Errorf("after %v, the other port is not first", time.Since(pulledAt))
		}
		pass(checkTime)
		pulled.Port().Plug()
		pass(sim.ReportDelay + 50*time.Millisecond)
		best()
		pass(promptly)
		if node, _ := a.query(q); len(node.Endpoints) != 2 {
			t.Errorf("after its return, the host has only\n%s", served(node))
		}
	})
}

func TestAReportAboutALivePortTakesNothingAway(t *testing.T) {
	for _, kind := range []query.Kind{query.Aware, query.Legacy} {
		inLab(t, func(t *testing.T, l *lab) {
			a, peer := l.aware(), l.legacy().become(kind)
			l.aware().subscribe()
			pass(announcing)
			ports := peer.ib
			if kind == query.Legacy {
				ports = ports[:1]
			}
			a.expect(byIP(peer.ip(0)), kind, ports...)

			l.rails[0].Report(hw.Trap{Port: peer.guid()})
			for range 100 {
				pass(10 * time.Millisecond)
				a.expect(byIP(peer.ip(0)), kind, ports...)
			}
			if a.engine.Stats().ReportsFromPeers != 1 || a.best(byIP(peer.ip(0))) != gidOf(peer.ib[0]) {
				t.Errorf("the %v port has not been reported, or is not first again", kind)
			}
		})
	}
}

func TestAReportEndsTheKernelsEntry(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, old, heir := l.aware(), l.legacy(), l.legacy()
		a.answerKernel()
		a.subscribe()
		old.ib[0].AddIP(floating)
		a.expectConnection(floating.Addr(), old.ib[0])

		old.powerOff()
		heir.ib[0].AddIP(floating)
		pass(promptly)
		a.expectConnection(floating.Addr(), heir.ib[0])
	})
}

// deadHostIsServedFor returns how long a host that has lost power is served by one that uses a whole cluster.
func deadHostIsServedFor(t *testing.T, hosts int, subscribes bool) (servedFor time.Duration) {
	inLab(t, func(t *testing.T, l *lab) {
		c := runCluster(t, hosts)
		asker := &host{Host: c.Node(1).Host, lab: l, name: "node01"}
		defer asker.start(ibarp.Config{}).stop()
		if subscribes {
			asker.subscribe()
		}
		isServed := func(n int) bool {
			node, _ := asker.query(query.Query{Target: query.Target{Name: c.Node(n).Name}})
			return len(node.Endpoints) > 0
		}
		for range 30 {
			for n := 2; n <= hosts; n++ {
				if !c.Node(n).Legacy {
					isServed(n)
				}
			}
			pass(time.Second)
		}
		const victim = 2
		if _, err := asker.query(query.Query{Target: query.Target{Name: c.Node(victim).Name}, Recheck: true}); err != nil {
			t.Fatal(err)
		}

		for _, i := range c.Node(victim).Interfaces {
			i.Port().Unplug()
		}
		reportedAt := time.Now().Add(sim.ReportDelay)
		for isServed(victim) {
			pass(50 * time.Millisecond)
		}
		servedFor = time.Since(reportedAt)
	})
	return servedFor
}

func TestAReportedHostThatLosesPowerIsLeftOutAtAnySize(t *testing.T) {
	hosts := sized(underRace(500, 1000), 5336) // A quarter are legacy, which leaves 4,000 in use.
	with, without := deadHostIsServedFor(t, hosts, true), deadHostIsServedFor(t, hosts, false)
	t.Logf("one of %d hosts in use is left out %v after the SM's report; without traps, %v", hosts*3/4, with, without)
	if with > 1500*time.Millisecond || without < 2*with {
		t.Error("want 1.5 s at most, and far less than without")
	}
}

func TestARackThatLosesPowerMakesNoStorm(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		const rackSize = 40
		rack, others := many(rackSize, l.aware), many(12, l.aware)
		for _, h := range others[:3] {
			h.subscribe()
		}
		pass(announcing)
		for _, h := range others {
			for _, peer := range rack {
				h.find(byName(peer))
			}
		}

		before := l.Counts().Sent()
		for _, h := range rack {
			h.powerOff()
		}
		pass(time.Minute)
		sent := l.Counts().Sent() - before
		t.Logf("%d reports to 3 subscribers made %d packets", 2*rackSize, sent)
		if sent > 12 {
			t.Error("want a few packets from each subscriber at most")
		}
		if heard := others[11].engine.Stats().ReportsFromPeers; heard != 2*rackSize {
			t.Errorf("a host has heard of %d ports, want each of %d once", heard, 2*rackSize)
		}
	})
}
