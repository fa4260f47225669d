package view

import (
	"fmt"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// leaseOn starts an answer that depends on some keys.
func leaseOn(v *Versions, keys ...Key) *Lease {
	lease := NewLease()
	lease.Follow(v)
	for _, key := range keys {
		lease.DependOn(key)
	}
	return lease
}

func TestWhatEndsALease(t *testing.T) {
	ip := func(text string) Key { return IPKey(netip.MustParseAddr(text)) }
	change := func(s Key) func(*Versions) { return func(b *Versions) { b.Change(s) } }
	wait := func(d time.Duration) func(*Versions) { return func(*Versions) { time.Sleep(d) } }
	eightPorts, wide := []Key{1, 2, 3, 4, 5, 6, 7, 8, 9, 1, 2, 3}, []Key{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}
	for name, tt := range map[string]struct {
		on    []Key
		event func(*Versions)
		holds bool
	}{
		"just before its time":   {wide, wait(time.Second - 1), true},
		"its time":               {nil, wait(time.Second), false},
		"its key":                {eightPorts, change(9), false},
		"another key":            {eightPorts, change(99), true},
		"its IP":                 {[]Key{ip("10.0.0.1")}, change(ip("10.0.0.1")), false},
		"another IP":             {[]Key{ip("10.0.0.1"), ip("fd00::1")}, change(ip("10.0.0.2")), true},
		"a key that did not fit": {wide, change(12), false},
		"everything":             {nil, (*Versions).ChangeAll, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			b, table := NewVersions(), NewTable()
			b.Change(1) // what came before the answer does not count
			b.ChangeAll()
			lease := leaseOn(b, tt.on...)
			lease.EndBy(mono.Now().Add(time.Second))
			lease.EndBy(mono.Now().Add(time.Hour))
			table.Store("before", "a", lease)
			tt.event(b)
			table.Store("after", "a", lease)
			for _, stored := range []string{"before", "after"} {
				if got, ok := table.Load(stored); ok != tt.holds || ok && got != "a" {
					t.Errorf("%s: an answer stored %s it loads as %q, %t; want %t", name, stored, got, ok, tt.holds)
				}
			}
		})
	}
}

func TestChangeBeforeTheKeyIsNamed(t *testing.T) {
	b := NewVersions()
	lease := leaseOn(b)
	b.Change(1)
	lease.DependOn(1)
	if lease.Holds() {
		t.Error("the lease holds, though the answer may have read its key before the change")
	}
}

func TestAnAnswerThatMustNotBeStored(t *testing.T) {
	table, lease := NewTable(), NewLease()
	lease.NoStore()
	table.Store("q", "a", lease)
	if _, ok := table.Load("q"); ok {
		t.Error("it was stored")
	}
}

func TestLoadsCountAsHits(t *testing.T) {
	b, table := NewVersions(), NewTable()
	lease := leaseOn(b)
	lease.CountHit(Level1)
	for range 300 {
		lease.CountHit(Level2)
	}
	table.Store("q", "a", lease)
	table.Load("q")
	table.Load("q")
	b.ChangeAll()
	table.Load("q")
	if b.Hits(Level1) != 2 || b.Hits(Level2) != 2*255 {
		t.Errorf("hits are %d and %d, want 2 and 510", b.Hits(Level1), b.Hits(Level2))
	}
}

func TestSweepDropsOnlyEndedAnswers(t *testing.T) {
	b, table := NewVersions(), NewTable()
	for i := range 10000 {
		lease := leaseOn(b, Key(min(i, 1)))
		table.Store(strconv.Itoa(i), "a", lease)
		b.Change(1)
	}
	if _, ok := table.Load("0"); !ok || table.answers.Size() > 2000 {
		t.Errorf("%d answers are left; the good one among them: %t", table.answers.Size(), ok)
	}
}

func TestNoReaderSeesAnAnswerOlderThanAPostedChange(t *testing.T) {
	b, table := NewVersions(), NewTable()
	var source, posted atomic.Int64
	var poster sync.Mutex
	var readers sync.WaitGroup
	for range 4 {
		readers.Go(func() {
			for i := range 5000 {
				atLeast := fmt.Sprintf("%09d", posted.Load())
				if got, ok := table.Load("q"); !ok {
					lease := leaseOn(b, 1)
					table.Store("q", fmt.Sprintf("%09d", source.Load()), lease)
				} else if got < atLeast {
					t.Errorf("loaded version %s after %s was posted", got, atLeast)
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
