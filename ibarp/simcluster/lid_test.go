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
)

// expectHolders takes each as its name or else its description, and a former one in brackets.
func (h *host) expectHolders(lid hw.LID, scope ibarp.Scope, want string, filed ...hw.GUID) {
	h.lab.t.Helper()
	holders, err := h.engine.Holders(h.lab.t.Context(), lid, scope, filed)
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
	if slices.Sort(got); strings.Join(got, " ") != want || errors.Is(err, ibarp.ErrNotFound) != (want == "") {
		h.lab.t.Errorf("LID %v in %+v is that of %v, %v; want %s", lid, scope, got, err, want)
	}
}

func TestALIDIsLookedForOnEachRail(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b := l.pair()
		old := l.legacy()
		old.SetName("store7")
		all := ibarp.Scope{}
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
		a.expectHolders(703, ibarp.Scope{Via: "ib0"}, "node02")
		a.expectHolders(999, all, "")

		old.port(1).SetLID(704)
		l.rails[1].RestartSM()
		pass(promptly)
		a.expectHolders(703, ibarp.Scope{Via: "ib1"}, "")
	})
}

func TestALIDOutlastsItsHostUntilItIsGivenOutAgain(t *testing.T) {
	forEachKind(t, func(t *testing.T, l *lab, add func() *host) {
		a, b := l.aware(), add()
		name, rail := `""`, ibarp.Scope{Via: "ib0"}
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
		a.expectHolders(2, rail, `"heir mlx5_0"`, b.guid())
		a.expectHolders(9, rail, "", heir.guid()) // a file's old word
		if l.rails[0].SilenceSA(true); !errors.Is(second(a.engine.Holders(t.Context(), 10, rail, nil)), hw.ErrSASilent) {
			t.Error("a LID was denied while the SA was silent")
		}
	})
}

func second(_ []ibarp.Holder, err error) error { return err }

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
			a.expectHolders(lid, ibarp.Scope{}, want)
		}
		if l.queries() != 2 {
			t.Errorf("two ports on one subnet made %d queries for two LIDs", l.queries())
		}
	})
}

func TestANodeRecordEndsWhenItsPortIsHeardToMove(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		hosts, old, rail := l.strangers(2, ibarp.Config{}), l.legacy(), ibarp.Scope{Via: "ib0"}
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
		a.expect(byName(pod), ibarp.Aware, pod.ib...)
		for _, asker := range []*host{a, pod} {
			asker.expectHolders(2, ibarp.Scope{Via: "ib0"}, `"host mlx5_0"`)
			asker.expectError(byGUID(old.guid()), ibarp.ErrNotFound)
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
		holders, err := a.engine.Holders(t.Context(), 703, ibarp.Scope{}, []hw.GUID{5, 6, 7, 8})
		if err != nil || holders[0].Name != b.name || !holders[0].Partial || time.Since(start) > deadline {
			t.Errorf("after %v: %+v, %v", time.Since(start), holders, err)
		}
	})
}

func TestBarePortsOnOneSubnetAskForALIDOnce(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a := l.wide(slices.Repeat(l.rails[:1], 8)...).start(ibarp.Config{})
		a.expectHolders(998, ibarp.Scope{}, "")
		before := l.queries()
		if a.expectHolders(999, ibarp.Scope{}, ""); l.queries() != before+1 {
			t.Errorf("it took %d queries", l.queries()-before)
		}
	})
}
