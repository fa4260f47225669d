package resolver

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// These hold trouble in one place to that place.

func (w *world) container(on *sim.Host, prefix string) (*sim.Host, *sim.Interface) {
	h := w.fabric.AddHost()
	return h, h.AddInterface(portOf(on, 0), sim.InterfaceConfig{Child: true, Prefixes: prefixes(prefix)})
}

func TestContainerCannotAdvertiseItsHostsName(t *testing.T) {
	inWorld(t, ibarp.Config{}, func(w *world) {
		guest, _ := w.container(w.legacy(2), "10.0.0.77/24")
		w.start(guest, ibarp.Config{Name: "birch", GUID: 0x777})
		wantName(w.T, w.resolver(site(map[string]string{"birch": "10.0.0.2"}), dump("birch", 2)), "10.0.0.77", "")
	})
}

func TestContainersDeathLeavesItsHostsPath(t *testing.T) {
	inWorld(t, ibarp.Config{}, func(w *world) {
		_, child := w.container(w.legacy(2), "10.0.0.77/24")
		r := w.resolver(nil)
		lookup(w.T, r, "10.0.0.2", query.Query{LIDs: true})
		lookup(w.T, r, "10.0.0.77", query.Query{})
		child.Remove()
		w.rails[0].SilenceSA(true)
		_, _ = w.engine.Lookup(w.Context(), query.Query{Target: target("10.0.0.77"), Recheck: true}, nil)
		wantEndpoints(w.T, r, "10.0.0.2", both(query.Legacy, 2)[0])
	})
}

func TestPathsEndWithOurPartition(t *testing.T) {
	inWorld(t, ibarp.Config{}, func(w *world) {
		w.legacy(2)
		r := w.resolver(nil)
		lookup(w.T, r, "10.0.0.2", query.Query{LIDs: true})
		w.rails[0].SilenceSA(true)
		w.self.Interfaces()[0].SetPKey(0x8001)
		time.Sleep(time.Second)
		w.self.Interfaces()[0].SetPKey(0xffff)
		time.Sleep(time.Second)
		if routes, err := askRoutes(w.Context(), r, "10.0.0.2"); err == nil {
			w.Errorf("got %+v", routes)
		}
	})
}

func TestDumpStandsWhileOurLinksAreDown(t *testing.T) {
	inWorld(t, ibarp.Config{}, func(w *world) {
		w.aware(2, "birch")
		r := w.resolver(nil, dump("birch", 2))
		portOf(w.self, 0).Unplug()
		portOf(w.self, 1).Unplug()
		for _, wait := range []time.Duration{time.Second, 3 * ibarp.DefaultRefresh} {
			time.Sleep(wait)
			wantEndpoints(w.T, r, "0x21", "static fe80::21 lid=921 []", "static fe80::22 lid=922 []")
			wantName(w.T, r, "0x21", "birch")
		}
	})
}

func TestUnusedLocalPortChangesNoOrder(t *testing.T) {
	inWorld(t, ibarp.Config{Paths: ibarp.PathsOff}, func(w *world) {
		w.legacy(2)
		spare := w.self.AddPort(w.fabric.AddRail(0), sim.PortConfig{GUID: 0x13})
		w.self.AddInterface(spare, sim.InterfaceConfig{})
		spare.Unplug()
		time.Sleep(time.Second)
		wantFirst(w.T, lookup(w.T, w.resolver(nil, dump("birch", 2), "10.0.0.2 birch\n"), "0x22", query.Query{LIDs: true}), 0x22)
	})
}

func TestSMRestartMakesNobodyWaitForADeadPort(t *testing.T) {
	inWorld(t, ibarp.Config{}, func(w *world) {
		portOf(w.legacy(2), 1).Unplug()
		r := w.resolver(nil, birchHosts)
		lookup(w.T, r, "birch", query.Query{})
		w.rails[0].RestartSM()
		time.Sleep(time.Second)
		start := time.Now()
		lookup(w.T, r, "birch", query.Query{})
		if time.Since(start) > 100*time.Millisecond {
			w.Errorf("took %v", time.Since(start))
		}
	})
}

func TestSlowUpstreamIsNotABusyEngine(t *testing.T) {
	inWorld(t, ibarp.Config{}, func(w *world) {
		r := w.resolver(func(context.Context, string) ([]netip.Addr, time.Duration, error) {
			time.Sleep(1500 * time.Millisecond)
			return nil, time.Minute, nil
		})
		if _, err := ask(w.Context(), r, "birch", query.Query{}); err == nil || errors.Is(err, query.ErrBusy) || errors.Is(err, query.ErrNotFound) {
			w.Errorf("got %v", err)
		}
		wantError(w.T, r, "birch", query.ErrNotFound)
	})
}

func TestTooSmallACacheDoesNotFloodTheSA(t *testing.T) {
	const hosts, queriesEach = 7, 8 // two ports, each asked for from two of ours, twice
	for _, capacity := range []int{1, 10} {
		inWorld(t, ibarp.Config{Capacity: capacity}, func(w *world) {
			var files []string
			for n := 2; n < 2+hosts; n++ {
				w.legacy(n)
				files = append(files, dump(fmt.Sprint("h", n), n))
			}
			w.rails[0].DelaySA(time.Millisecond)
			w.rails[1].DelaySA(time.Millisecond)
			r := w.resolver(nil, files...)
			var asking sync.WaitGroup
			for n := 2; n < 2+hosts; n++ {
				asking.Go(func() { wantError(w.T, r, fmt.Sprint("h", n), nil) })
			}
			asking.Wait()
			const queriesOfARail = 5 // One sees how the SA stands, three ask for the subnet's size, and one for a table.
			if queries := w.rails[0].Queries() + w.rails[1].Queries(); queries > hosts*queriesEach+queriesOfARail*len(w.rails) {
				w.Errorf("capacity %d: %d queries", capacity, queries)
			}
			time.Sleep(time.Second)
		})
	}
}
