package probe

import (
	"slices"

	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// A payer is whom an inquiry is charged to. Each asker pays for its own searches. Checks have
// a payer of their own, so that a flood of absent names cannot keep cached ones from being checked.
type payer struct {
	asker    query.Asker
	isChecks bool
}

func payerOf(need *neigh.Need) payer {
	if need.Reason == neigh.Find {
		return payer{asker: need.Asker}
	}
	return payer{isChecks: true}
}

// A fairQueue holds the inquiries that wait for a turn. Payers take turns, and each one's first tries go before its retries.
type fairQueue struct {
	prober *Prober
	// turns has the payers that have inquiries waiting, next first.
	turns []*backlog
	of    map[payer]*backlog
}

// A backlog has one payer's inquiries, oldest first.
type backlog struct {
	payer           payer
	firsts, retries []*Inquiry
}

func newFairQueue(p *Prober) fairQueue { return fairQueue{prober: p, of: map[payer]*backlog{}} }

func (f *fairQueue) isEmpty() bool { return len(f.turns) == 0 }

func (f *fairQueue) push(q *Inquiry, isRetry bool) {
	b := f.backlogOf(payerOf(&q.Need))
	if !isRetry {
		b.firsts = append(b.firsts, q)
		return
	}
	// Retries may never get a turn, so those that have run out of time are dropped here.
	for len(b.retries) > 0 {
		if isOver := f.prober.endIfLate(b.retries[0]); !isOver {
			break
		}
		dropFirst(&b.retries)
	}
	b.retries = append(b.retries, q)
}

func (f *fairQueue) backlogOf(p payer) *backlog {
	if f.of[p] == nil {
		f.of[p] = &backlog{payer: p}
		f.turns = append(f.turns, f.of[p])
	}
	return f.of[p]
}

// next returns the inquiry whose turn it is. The queue must not be empty.
func (f *fairQueue) next() *Inquiry { return (*f.turns[0].list())[0] }

// pop removes the inquiry whose turn it is, and gives the next payer its turn.
func (f *fairQueue) pop() {
	b := f.turns[0]
	dropFirst(b.list())
	f.turns = slices.Delete(f.turns, 0, 1)
	if len(*b.list()) > 0 {
		f.turns = append(f.turns, b)
	} else {
		delete(f.of, b.payer)
	}
}

// list returns the list that is served next.
func (b *backlog) list() *[]*Inquiry {
	if len(b.firsts) > 0 {
		return &b.firsts
	}
	return &b.retries
}

func dropFirst(list *[]*Inquiry) {
	(*list)[0] = nil
	*list = (*list)[1:]
}
