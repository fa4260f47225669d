package probe

import (
	"fmt"

	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// A peer's silence is evidence only if we could have heard its answer.

var errSABehind = fmt.Errorf("%w in time for a peer's kernel to reply", query.ErrSASilent)

// listeners returns the links on which an inquiry's answer could come.
func (p *Prober) listeners(q *Inquiry) self.Links {
	return p.self.Links.Filter(func(l *self.Link) bool {
		isAsked := !q.standard || l.Covers(q.Target.IP)
		return l.Up() && l.In(q.Partition) && isAsked
	})
}

// dependsOnSA reports whether a kernel may be waiting for a path before the inquiry can be answered.
func (q *Inquiry) dependsOnSA() bool {
	peerMayLackPath := !q.PeerHasPath
	weMayLackPath := q.unicastsSent > 1 && q.Reason != neigh.CheckKernel
	return q.standard && (peerMayLackPath || weMayLackPath)
}

// suspectSA has the SA tried once an answer is overdue, if the SA may be the cause.
func (p *Prober) suspectSA(q *Inquiry) {
	if p.now.Sub(q.Since) < timers.Retry {
		return
	}
	for _, l := range p.listeners(q) {
		if q.dependsOnSA() || l.MayBeOutOfGroups() {
			p.work.TrySA = append(p.work.TrySA, l)
		}
	}
}

// whyInconclusive returns why an inquiry's silence says nothing about the peer, or nil if it does.
func (p *Prober) whyInconclusive(q *Inquiry) error {
	for _, l := range p.listeners(q) {
		if !l.CouldHear(q.Since) {
			return query.ErrRejoining
		}
		if q.dependsOnSA() && l.SA.DelaysKernels(p.now) {
			return errSABehind
		}
	}
	return nil
}

// giveUp ends an inquiry that has had all its tries.
func (p *Prober) giveUp(q *Inquiry) {
	err := p.whyInconclusive(q)
	p.finish(q, err)
	q.Inconclusive = err != nil
	p.Misses.note(p.now, q.Question, err)

	// The cache judges even an inconclusive silence, since it knows who else has answered meanwhile.
	if q.standard || q.Reason == neigh.CheckNode {
		p.work.Unanswered = append(p.work.Unanswered, &q.Need)
	}
}
