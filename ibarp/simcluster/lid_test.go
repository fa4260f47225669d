package simcluster_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

func (h *host) holders(lid hw.LID, scope query.Scope) (query.LIDAnswer, error) {
	return h.engine.LIDHolders(h.lab.t.Context(), query.Query{Target: query.Target{LID: lid}, Scope: scope}, nil)
}

// expectHolders takes each as its name or else its description, and a former one in brackets.
func (h *host) expectHolders(lid hw.LID, scope query.Scope, want string) {
	h.lab.t.Helper()
	answer, err := h.holders(lid, scope)
	holders := answer.Holders
	var got []string
	for _, holder := range holders {
		text := holder.Name
		if text == "" {
			text = fmt.Sprintf("%q", holder.Description)
		}
		if !holder.Active {
			text = "(" + text + ")"
		}
		got = append(got, text)
	}
	slices.Sort(got)
	if strings.Join(got, " ") != want || errors.Is(err, query.ErrNotFound) != (want == "") {
		h.lab.t.Errorf("LID %v in %+v is that of %v, %v; want %s", lid, scope, got, err, want)
	}
}

func TestALIDIsLookedForOnEachRail(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b := l.pair()
		old := l.legacy()
		old.SetName("store7")
		all := query.Scope{}
		a.expectHolders(2, all, "node02 node02")
		a.expectHolders(1, all, "node01 node01")
		if l.queries() != 0 {
			t.Errorf("the cache knew, but the SA got %d queries", l.queries())
		}

		b.port(0).SetLID(703)
		old.port(1).SetLID(703)
		pass(promptly)
		for range 2 {
			a.expectHolders(703, all, `"store7 mlx5_1" node02`)
		}
		if l.rails[0].Queries() != 0 || l.rails[1].Queries() != 1 {
			t.Errorf("the SAs got %d and %d queries", l.rails[0].Queries(), l.rails[1].Queries())
		}
		a.expectHolders(703, query.Scope{Via: "ib0"}, "node02")
		a.expectHolders(999, all, "")

		old.port(1).SetLID(704)
		l.rails[1].RestartSM()
		pass(promptly)
		a.expectHolders(703, query.Scope{Via: "ib1"}, "")
	})
}

func TestALIDOutlastsItsHostUntilItIsGivenOutAgain(t *testing.T) {
	forEachKind(t, func(t *testing.T, l *lab, add func() *host) {
		a, b := l.aware(), add()
		name, rail := `""`, query.Scope{Via: "ib0"}
		if b.engine != nil {
			name = b.name
		}
		pass(announcing)
		a.expectRoutes(byIP(b.ip(0)), b.ib[:map[bool]int{true: 2, false: 1}[b.engine != nil]]...)
		b.powerOff()
		b.port(0).Unplug()
		pass(expiry)
		a.expectNothing(byIP(b.ip(0)))
		a.expectHolders(2, rail, "("+name+")")

		heir := l.legacy()
		heir.SetName("heir")
		heir.port(0).SetLID(2)
		pass(window)
		a.expectHolders(2, rail, `"heir mlx5_0"`)
		oldWord := query.Query{Target: query.Target{LID: 9}, Scope: rail}
		if former, err := a.engine.FormerHolders(t.Context(), oldWord, nil, []hw.GUID{heir.guid()}); len(former) > 0 || err != nil {
			t.Errorf("a port that lives on with another LID is given as %+v, %v", former, err)
		}
		l.rails[0].SilenceSA(true)
		if _, err := a.holders(10, rail); !errors.Is(err, hw.ErrSASilent) {
			t.Error("a LID was denied while the SA was silent")
		}
	})
}

func TestAnyOfAPortsLIDsNamesIt(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		withLIDs := func(first hw.LID) *host {
			h := l.bare()
			for n := range 2 {
				h.add(h.AddPort(l.rails[0], sim.PortConfig{LID: first + hw.LID(4*n), LMC: 2}), sim.InterfaceConfig{}).AddIP(h.prefix(n))
			}
			return h
		}
		a := withLIDs(8).start(ibarp.Config{})
		withLIDs(128).start(ibarp.Config{})
		withLIDs(136).SetName("old")
		pass(announcing)
		for lid, want := range map[hw.LID]string{15: "node01", 128: "node02", 135: "node02", 139: `"old mlx5_0"`, 127: ""} {
			a.expectHolders(lid, query.Scope{}, want)
		}
		if l.queries() != 2 {
			t.Errorf("two ports on one subnet made %d queries for two LIDs", l.queries())
		}
	})
}

func TestANodeRecordEndsWhenItsPortIsHeardToMove(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		hosts, old, rail := l.strangers(2, ibarp.Config{}), l.legacy(), query.Scope{Via: "ib0"}
		a, b := hosts[0], hosts[1]
		b.SetName("first")
		old.SetName("second")
		a.expectHolders(2, rail, `"first mlx5_0"`)
		b.port(0).SetLID(800)
		old.port(0).SetLID(2)
		pass(promptly)
		a.expectHolders(2, rail, `"second mlx5_0"`)
	})
}

func TestAContainerDoesNotPassForItsHost(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, old, pod := l.aware(), l.legacy(), l.bare()
		old.SetName("host")
		pod.child(old.port(0), hw.DefaultPKey, 0)
		pod.start(ibarp.Config{})
		pass(announcing)
		a.expect(byName(pod), query.Aware, pod.ib...)
		for _, asker := range []*host{a, pod} {
			asker.expectHolders(2, query.Scope{Via: "ib0"}, `"host mlx5_0"`)
			asker.expectError(byGUID(old.guid()), query.ErrNotFound)
		}
	})
}

func TestASilentSAMakesAListOfHoldersPartial(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b := l.pair()
		b.port(0).SetLID(703)
		l.rails[1].SilenceSA(true)
		pass(promptly)
		start := time.Now()
		answer, err := a.holders(703, query.Scope{})
		if err != nil || answer.Holders[0].Name != b.name || !answer.Partial || time.Since(start) > deadline {
			t.Errorf("after %v: %+v, %v", time.Since(start), answer, err)
		}
	})
}

func TestBarePortsOnOneSubnetAskForALIDOnce(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a := l.wide(slices.Repeat(l.rails[:1], 8)...).start(ibarp.Config{})
		a.expectHolders(998, query.Scope{}, "")
		before := l.queries()
		a.expectHolders(999, query.Scope{}, "")
		if l.queries() != before+1 {
			t.Errorf("it took %d queries", l.queries()-before)
		}
	})
}

func TestAFlushDropsNodeRecords(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, first, second, rail := l.aware(), l.legacy(), l.legacy(), query.Scope{Via: "ib0"}
		first.SetName("first")
		second.SetName("second")
		pass(announcing)
		a.expectHolders(2, rail, `"first mlx5_0"`)
		first.port(0).SetLID(3)
		second.port(0).SetLID(2)
		a.engine.Flush(query.Target{})
		a.expectHolders(2, rail, `"second mlx5_0"`)
	})
}

func TestALIDThatOnlyTheSAHasToldOutlastsItsHost(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, b := l.pair()
		rail := query.Scope{Via: "ib0"}
		b.Crash() // so that it cannot announce its new LID
		b.port(0).SetLID(703)
		a.expectHolders(703, rail, b.name)
		b.powerOff()
		pass(expiry)
		a.expectHolders(703, rail, "("+b.name+")")
	})
}
