package view

import (
	"sync/atomic"

	"github.com/puzpuzpuz/xsync/v4"
)

const (
	// maxAnswers bounds a Table. Any further answers are worked out each time.
	maxAnswers = 1 << 21
	// minSweepGap is the fewest answers that are stored between two sweeps.
	minSweepGap = 1024
)

// A Table holds answers by question. Its methods may be called from many goroutines.
type Table struct {
	answers *xsync.Map[string, leasedAnswer]
	// stored counts the answers since the last sweep, and kept those that the sweep left.
	stored, kept atomic.Int64
}

type leasedAnswer struct {
	answer string
	lease  Lease
}

// NewTable returns an empty Table.
func NewTable() *Table {
	return &Table{answers: xsync.NewMap[string, leasedAnswer]()}
}

// Load returns the answer to a question, if its lease still holds.
func (t *Table) Load(question string) (answer string, ok bool) {
	held, ok := t.answers.Load(question)
	if !ok || !held.lease.Holds() {
		return "", false
	}
	for level, hits := range held.lease.hits {
		if hits > 0 {
			held.lease.versions.hits[level].Add(int64(hits))
		}
	}
	return held.answer, true
}

// Store keeps an answer, if its lease still holds.
func (t *Table) Store(question, answer string, lease *Lease) {
	if !lease.Holds() {
		return
	}
	if t.answers.Size() < maxAnswers {
		both := question + answer // Side by side, they cost each later query one cache miss less.
		t.answers.Store(both[:len(question)], leasedAnswer{both[len(question):], *lease})
	}
	t.sweepIfDue()
}

// sweepIfDue drops the answers that have ended, each time that the table may have
// doubled. That costs a constant amount for each answer, and needs no timer.
func (t *Table) sweepIfDue() {
	stored := t.stored.Add(1)
	if stored <= max(minSweepGap, t.kept.Load()) {
		return
	}
	isOurTurn := t.stored.CompareAndSwap(stored, 0)
	if !isOurTurn {
		return
	}
	t.answers.DeleteMatching(func(_ string, held leasedAnswer) (drop, stop bool) {
		return !held.lease.Holds(), false
	})
	t.kept.Store(int64(t.answers.Size()))
}
