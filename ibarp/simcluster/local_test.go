package simcluster_test

import (
	"errors"
	"log/slog"
	"net/netip"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
)

// These faults are the asking host's own.

type stalledWriter struct{ until time.Time }

func (w stalledWriter) Write(line []byte) (int, error) {
	time.Sleep(time.Until(w.until))
	return len(line), nil
}

func TestABlockedLogHoldsNothingUp(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b := l.pair()
		b.engine.Reconfigure(ibarp.Config{Name: b.name, Log: slog.New(slog.NewTextHandler(stalledWriter{time.Now().Add(20 * time.Second)}, nil))})
		for range 30 {
			b.port(1).Unplug()
			pass(10 * time.Millisecond)
			b.port(1).Plug()
			pass(10 * time.Millisecond)
		}
		pass(announcing)
		a.engine.Flush(ibarp.Target{})
		b.engine.Flush(ibarp.Target{})
		a.expect(byName(b), ibarp.Aware, b.ib[0], b.ib[1])
		b.expect(byName(a), ibarp.Aware, a.ib...)
		if b.engine.Stats().LogLinesDropped == 0 {
			t.Error("no dropped line was counted")
		}
	})
}

func TestAnIPKeepsItsPartitionWhileOurLinkThereIsDown(t *testing.T) {
	for _, kind := range []ibarp.Kind{ibarp.Aware, ibarp.Legacy} {
		inLab(t, func(t *testing.T, l *lab) {
			a, meant, other := l.bare(), l.bare(), l.bare()
			shared := meant.prefix(0)
			a.plug(0, a.prefix(0))
			a.add(a.AddPort(l.rails[1], sim.PortConfig{}), sim.InterfaceConfig{PKey: storage, Prefixes: []netip.Prefix{a.prefix(0)}})
			meant.plug(0, shared)
			other.add(other.AddPort(l.rails[1], sim.PortConfig{}), sim.InterfaceConfig{PKey: storage, Prefixes: []netip.Prefix{shared}})
			if a.start(ibarp.Config{}); kind == ibarp.Aware {
				meant.start(ibarp.Config{})
				other.start(ibarp.Config{})
			}
			pass(announcing)
			a.expect(byIP(shared.Addr()), kind, meant.ib...)

			a.port(0).Unplug()
			for _, wait := range []time.Duration{promptly, expiry} {
				pass(wait)
				if node, err := a.lookup(byIP(shared.Addr())); !errors.Is(err, ibarp.ErrLinkDown) {
					t.Errorf("%v: got %v and\n%s", kind, err, served(node))
				}
			}
			a.port(0).Plug()
			pass(announcing)
			a.expect(byIP(shared.Addr()), kind, meant.ib...)
		})
	}
}

func TestRoutesGivesALegacyNodeItsLID(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b := l.aware(), l.legacy()
		var node ibarp.Node
		_, err := a.engine.Routes(t.Context(), &ibarp.Query{Target: byIP(b.ip(0))}, &node)
		if got, want := served(node), truth(ibarp.Legacy, b.ib[:1]); err != nil || got != want {
			t.Errorf("got %v and\n%s\nwant\n%s", err, got, want)
		}
	})
}

func TestAStoppedEngineSaysSo(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b := l.pair()
		engine, query, own := a.engine, &ibarp.Query{Target: byName(b), LIDs: true}, a.ib[0].State()
		a.find(query.Target) // which makes the answer ready
		a.stop()
		_, publish := engine.Publish("", ibarp.Service{Name: "nfs", Port: 20049})
		_, routes := engine.Routes(t.Context(), query, new(ibarp.Node))
		_, routeTo := engine.RouteTo(t.Context(), b.guid(), own.PKey)
		for call, err := range map[string]error{
			"Publish": publish, "Routes": routes, "RouteTo": routeTo,
			"Lookup": engine.Lookup(t.Context(), query, new(ibarp.Node)), "Ready": engine.Ready(),
		} {
			if !errors.Is(err, ibarp.ErrStopped) {
				t.Errorf("%s gives %v", call, err)
			}
		}
	})
}
