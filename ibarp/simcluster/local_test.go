package simcluster_test

import (
	"errors"
	"log/slog"
	"net/netip"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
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
		a.engine.Flush(query.Target{})
		b.engine.Flush(query.Target{})
		a.expect(byName(b), query.Aware, b.ib[0], b.ib[1])
		b.expect(byName(a), query.Aware, a.ib...)
		if b.engine.Stats().LogLinesDropped == 0 {
			t.Error("no dropped line was counted")
		}
	})
}

func TestAnIPKeepsItsPartitionWhileOurLinkThereIsDown(t *testing.T) {
	for _, kind := range []query.Kind{query.Aware, query.Legacy} {
		inLab(t, func(t *testing.T, l *lab) {
			a, meant, other := l.bare(), l.bare(), l.bare()
			shared := meant.prefix(0)
			a.plug(0, a.prefix(0))
			a.add(a.AddPort(l.rails[1], sim.PortConfig{}), sim.InterfaceConfig{PKey: storage, Prefixes: []netip.Prefix{a.prefix(0)}})
			meant.plug(0, shared)
			other.add(other.AddPort(l.rails[1], sim.PortConfig{}), sim.InterfaceConfig{PKey: storage, Prefixes: []netip.Prefix{shared}})
			a.start(ibarp.Config{})
			if kind == query.Aware {
				meant.start(ibarp.Config{})
				other.start(ibarp.Config{})
			}
			pass(announcing)
			a.expect(byIP(shared.Addr()), kind, meant.ib...)

			a.port(0).Unplug()
			for _, wait := range []time.Duration{promptly, expiry} {
				pass(wait)
				if node, err := a.lookup(byIP(shared.Addr())); !errors.Is(err, query.ErrLinkDown) {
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
		node, err := a.query(query.Query{Target: byIP(b.ip(0)), Routes: true})
		if got, want := served(node), truth(query.Legacy, b.ib[:1]); err != nil || got != want {
			t.Errorf("got %v and\n%s\nwant\n%s", err, got, want)
		}
	})
}

func TestAStoppedEngineSaysSo(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b := l.pair()
		engine, q := a.engine, query.Query{Target: byName(b), LIDs: true}
		a.find(q.Target)
		a.stop()
		_, publish := engine.Publish("", query.Service{Name: "nfs", Port: 20049})
		_, lookup := engine.Lookup(t.Context(), q, nil)
		_, routesTo := engine.RoutesTo(t.Context(), query.Query{}, nil, []query.Port{{GUID: b.guid()}})
		for call, err := range map[string]error{"Publish": publish, "Lookup": lookup, "RoutesTo": routesTo, "Ready": engine.Ready()} {
			if !errors.Is(err, query.ErrStopped) {
				t.Errorf("%s gives %v", call, err)
			}
		}
	})
}
