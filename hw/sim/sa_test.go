package sim_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sim"
)

// queryLID has host a ask who has a LID, and wait for as long as a lookup does.
func (p *pair) queryLID(t *testing.T, lid hw.LID) (hw.NodeRecord, error) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	return p.a.Host().QueryLID(ctx, p.a.State().Port.ID, lid)
}

// queryPath has host a ask for its path to b.
func (p *pair) queryPath(t *testing.T) (hw.Path, error) {
	a, b := p.a.State(), p.b.State()
	return p.a.Host().QueryPath(t.Context(), hw.PathQuery{Port: a.Port.ID, SGID: a.Addr.GID, DGID: b.Addr.GID, PKey: a.PKey})
}

func TestSA(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		p.b.Port().SetRate(25 * hw.Gbps)
		p.b.Port().SetSL(3)
		p.rail.DelaySA(time.Millisecond)
		want := hw.Path{
			SGID: p.a.State().Addr.GID, DGID: p.b.State().Addr.GID, SLID: 1, DLID: 2,
			PKey: 0xffff, MTU: 4096, Rate: 25 * hw.Gbps, SL: 3, Lifetime: 18,
		}
		start := time.Now()
		if got, err := p.queryPath(t); got != want || err != nil {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
		if took := time.Since(start); took != time.Millisecond || p.rail.Queries() != 1 {
			t.Errorf("it took %v and %d queries", took, p.rail.Queries())
		}

		p.b.Port().Unplug()
		if _, err := p.queryPath(t); !errors.Is(err, hw.ErrNoPath) {
			t.Errorf("to an unplugged port: %v", err)
		}
		p.rail.SilenceSA(true)
		if _, err := p.queryPath(t); !errors.Is(err, hw.ErrSASilent) {
			t.Errorf("from a silent SA: %v", err)
		}
	})
}

func TestNodeRecordsTellSwitchesFromAdapters(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		p.b.Host().SetName("b")
		p.rail.AddSwitch("ibedge12", sim.PortConfig{GUID: 0x5a, LID: 90})
		for _, want := range []hw.NodeRecord{
			{GUID: p.b.State().Addr.GID.GUID(), LID: 2, Number: 1, Type: hw.NodeAdapter, Description: "b mlx5_0"},
			{GUID: 0x5a, LID: 90, Type: hw.NodeSwitch, Description: "ibedge12"},
		} {
			if got, err := p.queryLID(t, want.LID); got != want || err != nil {
				t.Errorf("got %+v, %v; want %+v", got, err, want)
			}
		}
	})
}

func TestAHardenedSAStillTellsWhichPortHasALID(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		p.rail.HardenSA(true)
		want := hw.NodeRecord{GUID: p.b.State().Addr.GID.GUID(), LID: 2}
		if got, err := p.queryLID(t, 2); got != want || err != nil {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
		if _, err := p.queryLID(t, 99); !errors.Is(err, hw.ErrNoPath) {
			t.Errorf("for a LID that no port has: %v", err)
		}
	})
}

func TestLIDQueriesToAHardenedSADelayNoPath(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		p.rail.HardenSA(true)
		var asking sync.WaitGroup
		defer asking.Wait()
		for n := range hw.LID(64) {
			p.fabric.AddHost().AddPort(p.rail, sim.PortConfig{GUID: hw.GUID(0x100 + n), LID: 100 + n})
			asking.Go(func() {
				if got, err := p.queryLID(t, 100+n); got.GUID != hw.GUID(0x100+n) {
					t.Errorf("LID %d: got %+v, %v", 100+n, got, err)
				}
			})
		}
		synctest.Wait()

		start := time.Now()
		if _, err := p.queryPath(t); err != nil || time.Since(start) > 0 {
			t.Errorf("a path took %v: %v", time.Since(start), err)
		}
	})
}

func TestAHardenedSAIsSeldomAskedForNodeRecords(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		p.rail.HardenSA(true)
		for range 3 {
			_, _ = p.queryLID(t, 2) // These show the client that the SA drops NodeRecord queries.
		}
		before, start := p.rail.Queries(), time.Now()
		if _, err := p.queryLID(t, 2); err != nil {
			t.Fatal(err)
		}
		if sent := p.rail.Queries() - before; sent != 1 || time.Since(start) > 0 {
			t.Errorf("a LID took %d queries and %v", sent, time.Since(start))
		}

		p.rail.HardenSA(false)
		time.Sleep(10 * time.Minute)
		if got, err := p.queryLID(t, 2); got.Type != hw.NodeAdapter {
			t.Errorf("after the pause: got %+v, %v", got, err)
		}
	})
}

func TestLossDoesNotMakeAnSALookHardened(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		p.fabric.SetConditions(sim.Conditions{Loss: 0.1})
		for range 1000 {
			_, _ = p.queryLID(t, 2) // A few may fail.
		}
		p.fabric.SetConditions(sim.Conditions{})
		if got, err := p.queryLID(t, 2); got.Type != hw.NodeAdapter {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}

// queryTable has host a ask for all its paths.
func (p *pair) queryTable(t *testing.T) ([]hw.Path, error) {
	a := p.a.State()
	return p.a.Host().QueryPathTable(t.Context(), hw.TableQuery{Port: a.Port.ID, SGID: a.Addr.GID, PKey: a.PKey})
}

func (p *pair) addPorts(count int) {
	for range count {
		p.fabric.AddHost().AddPort(p.rail, sim.PortConfig{})
	}
}

func TestATableHasEveryPortOfThePartition(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		edge := p.rail.AddSwitch("ibedge12", sim.PortConfig{})
		alias := p.b.Host().AddPort(p.rail, sim.PortConfig{LID: 2, Virtual: true})
		p.b.Host().AddPort(p.rail, sim.PortConfig{}).SetPKeys(0x8001)
		p.b.Host().AddPort(p.rail, sim.PortConfig{}).Unplug()
		var want []hw.Path
		for _, to := range []*sim.Port{p.a.Port(), p.b.Port(), edge, alias} {
			path, _ := p.a.Port().PathTo(to, hw.DefaultPKey)
			want = append(want, path)
		}
		if got, err := p.queryTable(t); !slices.Equal(got, want) || err != nil {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	})
}

func TestATableTakesThreeMicrosecondsAPath(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		p.addPorts(998)
		p.rail.LimitSA(1000)
		start := time.Now()
		table, err := p.queryTable(t)
		if took := time.Since(start); len(table) != 1000 || took != 4*time.Millisecond {
			t.Errorf("%d paths took %v: %v", len(table), took, err)
		}
	})
}

func TestAnSAThatGivesNoTablesStillGivesPaths(t *testing.T) {
	for policy, wantRefusal := range map[sim.TablePolicy]bool{sim.DropTables: false, sim.RefuseTables: true} {
		withPair(t, func(t *testing.T, p *pair) {
			p.rail.SetTablePolicy(policy)
			_, err := p.queryTable(t)
			if !errors.Is(err, hw.ErrSASilent) || errors.Is(err, hw.ErrSADeclined) != wantRefusal {
				t.Errorf("under policy %d, a table gives %v", policy, err)
			}
			if _, err := p.queryPath(t); err != nil || p.rail.TableQueries() != 1 {
				t.Errorf("under policy %d, a path gives %v after %d queries for tables", policy, err, p.rail.TableQueries())
			}
		})
	}
}

func TestALongTableIsLikelierToBeLost(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		p.fabric.SetConditions(sim.Conditions{Loss: 0.01})
		lostOf100 := func() (lost int) {
			for range 100 {
				if _, err := p.queryTable(t); err != nil {
					lost++
				}
			}
			return lost
		}
		short := lostOf100()
		p.addPorts(500)
		if long := lostOf100(); short > 10 || long < 60 {
			t.Errorf("of 100 tables, %d short ones and %d long ones were lost", short, long)
		}
	})
}
