package view

import (
	"context"
	"sync/atomic"

	"github.com/puzpuzpuz/xsync/v4"

	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// maxAnswers bounds a Table. Any more are worked out each time.
const maxAnswers = 1 << 21

// A Table holds answers by question. They are shared, and must never change. Its
// methods may be called from many goroutines.
type Table[Q comparable, A any] struct {
	answers *xsync.Map[Q, leased[A]]
	// stored counts answers since the last sweep, which left kept of them.
	stored, kept atomic.Int64
}

type leased[A any] struct {
	answer A
	lease  Lease
}

// NewTable returns an empty Table.
func NewTable[Q comparable, A any]() *Table[Q, A] {
	return &Table[Q, A]{answers: xsync.NewMap[Q, leased[A]]()}
}

// Load returns the answer to a question, if one is still good. It has none for
// an answer that is being made under ctx, whose own lease must learn what it rests on.
func (t *Table[Q, A]) Load(ctx context.Context, question Q) (answer A, ok bool) {
	held, ok := t.answers.Load(question)
	if !ok || !held.lease.Holds() || wanted(ctx) != nil {
		return answer, false
	}
	for level, hits := range held.lease.hits {
		if hits > 0 {
			held.lease.board.hits[level].Add(int64(hits))
		}
	}
	return held.answer, true
}

// Begin returns the context under which to make an answer, and its lease. That
// is nil if the answer is part of another, so that only the outermost is kept.
func Begin(ctx context.Context) (context.Context, *Lease) {
	if wanted(ctx) != nil {
		return ctx, nil
	}
	lease := &Lease{begun: serial.Load(), until: mono.Never}
	return context.WithValue(ctx, leaseKey{}, lease), lease
}

// Store keeps an answer if its lease, which may be nil, is still good.
func (t *Table[Q, A]) Store(question Q, answer A, lease *Lease) {
	if !lease.Holds() {
		return
	}
	if t.answers.Size() < maxAnswers {
		t.answers.Store(question, leased[A]{answer, *lease})
	}

	// Sweeping as the table doubles keeps it small, at a constant cost for each answer and with no timer.
	const fewest = 1024
	if n := t.stored.Add(1); n > max(fewest, t.kept.Load()) && t.stored.CompareAndSwap(n, 0) {
		t.answers.DeleteMatching(func(_ Q, held leased[A]) (drop, stop bool) { return !held.lease.Holds(), false })
		t.kept.Store(int64(t.answers.Size()))
	}
}

// An Edition is a Table of answers that hold for one version of a source, such as
// one reading of the files. Its zero value is ready.
type Edition[V, Q comparable, A any] struct {
	current atomic.Pointer[edition[V, Q, A]]
}

type edition[V, Q comparable, A any] struct {
	version V
	table   *Table[Q, A]
}

// For returns the Table of a version, and drops that of any other.
func (e *Edition[V, Q, A]) For(version V) *Table[Q, A] {
	current := e.current.Load()
	if current == nil || current.version != version {
		current = &edition[V, Q, A]{version, NewTable[Q, A]()}
		e.current.Store(current)
	}
	return current.table
}
