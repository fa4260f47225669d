package probe

import (
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
)

// Silence is evidence only when we could have heard an answer.

// listeners yields the links on which an inquiry's answer could come.
func (p *Prober) listeners(q *Inquiry) func(yield func(*self.Link) bool) {
	return func(yield func(*self.Link) bool) {
		for l := range p.self.Links.Working(q.Partition) {
			if (!q.standard || l.Covers(q.Target.IP)) && !yield(l) {
				return
			}
		}
	}
}

// needsSA reports whether a kernel may be waiting for a path: the peer's, for its first
// reply to us, or our own, for the tries that went by unicast.
func (q *Inquiry) needsSA() bool {
	return q.standard && (!q.SparesSA || q.unicasts > 1 && q.Reason != neigh.CheckKernel)
}

// doubtSilence has the SA tried once an answer is overdue, if that may be the cause.
func (p *Prober) doubtSilence(q *Inquiry) {
	if p.now.Sub(q.Since) < retryPause {
		return
	}
	for l := range p.listeners(q) {
		if q.needsSA() || !l.Joined && l.SA.Unheard {
			p.work.Doubtful = append(p.work.Doubtful, l)
		}
	}
}

// excuse returns why an inquiry's silence says nothing, if it does not.
func (p *Prober) excuse(q *Inquiry) error {
	for l := range p.listeners(q) {
		switch {
		case !l.CouldHear(q.Since):
			return ErrRejoining
		case q.needsSA() && l.SA.Behind:
			return errSABehind
		}
	}
	return nil
}

func (p *Prober) giveUp(q *Inquiry) {
	err := p.excuse(q)
	p.finish(q, err)
	q.Excused = err != nil
	q.SilentSince = p.note(p.now, q.Question, err).since
	// A node's endpoints are judged one by one, as their rails may be faring differently.
	if q.standard && err == nil || q.Reason == neigh.CheckNode {
		p.work.Unanswered = append(p.work.Unanswered, &q.Need)
	}
}
