package view

import (
	"hash/maphash"
	"math"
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
// All its leases must follow the same Versions, or none.
type Table struct {
	// answers has each answer under a hash of its question. Of two questions with one hash, the later one stays.
	answers  *xsync.Map[uint64, leasedAnswer]
	seed     maphash.Seed
	versions atomic.Pointer[Versions]
	// stored counts the answers since the last sweep, and kept those that the sweep left.
	stored, kept atomic.Int64
}

// A leasedAnswer fills one cache line together with its key, and gives the garbage collector only one pointer to follow.
type leasedAnswer struct {
	// text has the length of the question in one byte, the question, and the answer.
	text string
	terms
}

// NewTable returns an empty Table.
func NewTable() *Table {
	return &Table{answers: xsync.NewMap[uint64, leasedAnswer](), seed: maphash.MakeSeed()}
}

// Load returns the answer to a question, if its lease still holds.
func (t *Table) Load(question string) (answer string, ok bool) {
	held, ok := t.answers.Load(maphash.String(t.seed, question))
	if !ok {
		return "", false
	}
	answerStart := 1 + int(held.text[0])
	versions := t.versions.Load()
	if held.text[1:answerStart] != question || !held.holdUnder(versions) {
		return "", false
	}
	for level, hits := range held.hits {
		if hits > 0 {
			versions.hits[level].Add(int64(hits))
		}
	}
	return held.text[answerStart:], true
}

// Store keeps an answer, if its lease still holds.
func (t *Table) Store(question, answer string, lease *Lease) {
	if !lease.Holds() || len(question) > math.MaxUint8 {
		return
	}
	t.versions.CompareAndSwap(nil, lease.versions)
	if t.answers.Size() < maxAnswers {
		text := string([]byte{byte(len(question))}) + question + answer
		t.answers.Store(maphash.String(t.seed, question), leasedAnswer{text, lease.terms})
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
	versions := t.versions.Load()
	t.answers.DeleteMatching(func(_ uint64, held leasedAnswer) (drop, stop bool) {
		return !held.holdUnder(versions), false
	})
	t.kept.Store(int64(t.answers.Size()))
}
