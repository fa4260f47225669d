package view

import (
	"context"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// begin starts an answer that depends on subjects.
func begin(ctx context.Context, b *Board, subjects ...Subject) (context.Context, *Lease) {
	ctx, lease := Begin(ctx)
	LeaseIn(ctx).Follow(b)
	for _, s := range subjects {
		LeaseIn(ctx).DependOn(s)
	}
	return ctx, lease
}

func TestWhatEndsALease(t *testing.T) {
	ip := func(text string) Subject { return IPSubject(netip.MustParseAddr(text)) }
	change := func(s Subject) func(*Board) { return func(b *Board) { b.Change(s) } }
	wait := func(d time.Duration) func(*Board) { return func(*Board) { time.Sleep(d) } }
	eightPorts, wide := []Subject{1, 2, 3, 4, 5, 6, 7, 8, 9, 1, 2, 3}, []Subject{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}
	for name, tt := range map[string]struct {
		on    []Subject
		event func(*Board)
		holds bool
	}{
		"just before its time":       {wide, wait(time.Second - 1), true},
		"its time":                   {nil, wait(time.Second), false},
		"its subject":                {eightPorts, change(9), false},
		"another subject":            {eightPorts, change(99), true},
		"its IP":                     {[]Subject{ip("10.0.0.1")}, change(ip("10.0.0.1")), false},
		"another IP":                 {[]Subject{ip("10.0.0.1"), ip("fd00::1")}, change(ip("10.0.0.2")), true},
		"a subject that did not fit": {wide, change(12), false},
		"everything":                 {nil, (*Board).ChangeAll, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			b, table := NewBoard(), NewTable[string, int]()
			b.Change(1) // what came before the answer does not count
			b.ChangeAll()
			_, lease := begin(t.Context(), b, tt.on...)
			lease.EndBy(mono.Now().Add(time.Second))
			lease.EndBy(mono.Now().Add(time.Hour))
			table.Store("before", 7, lease)
			tt.event(b)
			table.Store("after", 7, lease)
			for _, stored := range []string{"before", "after"} {
				if got, ok := table.Load(t.Context(), stored); ok != tt.holds || ok && got != 7 {
					t.Errorf("%s: an answer stored %s it loads as %d, %t; want %t", name, stored, got, ok, tt.holds)
				}
			}
		})
	}
}

func TestChangeBeforeTheSubjectIsNamed(t *testing.T) {
	b := NewBoard()
	_, lease := begin(t.Context(), b)
	b.Change(1)
	if lease.DependOn(1); lease.Holds() {
		t.Error("the lease holds, though the answer may have read its subject before the change")
	}
}

func TestNestedAnswers(t *testing.T) {
	b, table := NewBoard(), NewTable[string, int]()
	_, kept := begin(t.Context(), b)
	table.Store("kept", 1, kept)

	ctx, outer := begin(t.Context(), b)
	ctx, inner := begin(ctx, b, 1)
	table.Store("inner", 1, inner)
	LeaseIn(Detach(ctx)).Void()
	_, innerKept := table.Load(t.Context(), "inner")
	_, reused := table.Load(ctx, "kept")
	if innerKept || reused || !outer.Holds() {
		t.Errorf("inner answer kept: %t; kept one reused: %t; outer lease holds: %t; want only the last", innerKept, reused, outer.Holds())
	}
	if b.Change(1); outer.Holds() {
		t.Error("the outer answer outlives what the inner one was made from")
	}
	if kept.Void(); kept.Holds() {
		t.Error("a void lease holds")
	}
}

func TestLoadsCountAsHits(t *testing.T) {
	b, table := NewBoard(), NewTable[string, int]()
	_, lease := begin(t.Context(), b)
	lease.Hit(1)
	for range 300 {
		lease.Hit(2)
	}
	table.Store("q", 1, lease)
	table.Load(t.Context(), "q")
	table.Load(t.Context(), "q")
	b.ChangeAll()
	if table.Load(t.Context(), "q"); b.Hits(1) != 2 || b.Hits(2) != 2*255 {
		t.Errorf("hits are %d and %d, want 2 and 510", b.Hits(1), b.Hits(2))
	}
}

func TestSweepDropsOnlyEndedAnswers(t *testing.T) {
	b, table := NewBoard(), NewTable[int, int]()
	for i := range 10000 {
		_, lease := begin(t.Context(), b, Subject(min(i, 1)))
		table.Store(i, i, lease)
		b.Change(1)
	}
	if _, ok := table.Load(t.Context(), 0); !ok || table.answers.Size() > 2000 {
		t.Errorf("%d answers are left; the good one among them: %t", table.answers.Size(), ok)
	}
}

func TestEditionKeepsOneVersion(t *testing.T) {
	var e Edition[int, string, int]
	_, lease := Begin(t.Context())
	e.For(0).Store("q", 1, lease)
	for i, version := range []int{0, 1, 0} {
		if _, ok := e.For(version).Load(t.Context(), "q"); ok != (i == 0) {
			t.Errorf("step %d: version %d has the answer: %t", i, version, ok)
		}
	}
}

func TestNoReaderSeesAnAnswerOlderThanAPostedChange(t *testing.T) {
	b, table := NewBoard(), NewTable[string, int64]()
	var source, posted atomic.Int64
	var poster sync.Mutex
	var readers sync.WaitGroup
	for range 4 {
		readers.Go(func() {
			for i := range 5000 {
				atLeast := posted.Load()
				if got, ok := table.Load(t.Context(), "q"); !ok {
					_, lease := begin(t.Context(), b, 1)
					table.Store("q", source.Load(), lease)
				} else if got < atLeast {
					t.Errorf("loaded version %d after %d was posted", got, atLeast)
					return
				}
				if i%7 == 0 {
					poster.Lock()
					source.Add(1)
					b.Change(1)
					posted.Add(1)
					poster.Unlock()
				}
			}
		})
	}
	readers.Wait()
}
