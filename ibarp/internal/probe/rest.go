package probe

import (
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
)

// A question that has gone unanswered rests before it is asked again, and ever longer. That is only
// to spare the other hosts. So while few questions are being repeated on the subnet, the rest is cut short.

const (
	// earlyRetryRate is how many rests all the nodes of a subnet together cut short in a second.
	earlyRetryRate = 6
	// maxEarlyRetryDebt bounds how long we wait after other nodes have gone over that rate.
	maxEarlyRetryDebt = 60 * earlyRetryRate
)

// applyRest fits a new inquiry to its question's last miss. It reports whether the
// question is resting. The miss then stands, and so does its error.
func (p *Prober) applyRest(q *Inquiry) (isResting bool, err error) {
	last := p.Misses.last(q.Question)
	if last.at == 0 {
		return false, nil
	}
	isInSteadyUse := p.now.Sub(last.wantedAt) < timers.CachedMiss
	p.Misses.want(p.now, q.Question)
	if q.Insist {
		last.rest = timers.FirstRest
	}
	if p.now < last.restsUntil() && p.mayRetryEarly(last) {
		p.earlyRetries.ReserveN(p.now.Std(), 1)
		last.rest = timers.ShortRest
		q.isEarlyRetry = true
		q.pauses = timers.SinglePause
	}
	if p.now < last.restsUntil() {
		return true, last.err
	}
	if isInSteadyUse {
		p.useLastMiss(q, last)
	}
	return false, nil
}

func (p *Prober) mayRetryEarly(last miss) bool {
	hasHadShortRest := p.now.Sub(last.at) >= timers.ShortRest
	return hasHadShortRest && p.earlyRetries.TokensAt(p.now.Std()) >= 1
}

// noteEarlyRetry charges another node's early retry to the budget that all share.
func (p *Prober) noteEarlyRetry() {
	if p.earlyRetries.TokensAt(p.now.Std()) > -maxEarlyRetryDebt {
		p.earlyRetries.ReserveN(p.now.Std(), 1)
	}
}

// useLastMiss spares a lookup the wait for a question that keeps going unanswered.
func (p *Prober) useLastMiss(q *Inquiry, last miss) {
	hasMissedRepeatedly := last.rest > timers.FirstRest
	if hasMissedRepeatedly {
		q.CachedMiss = true
		q.pauses = timers.SinglePause
		// An early retry always goes to the extended group, so that other nodes can count it.
		wasOverheard := last.overheardAt != 0 && p.now.Sub(last.overheardAt) < last.rest/2
		q.askedByAnother = wasOverheard && !q.isEarlyRetry
		return
	}
	isCheck := q.Reason != neigh.Find
	if isCheck && last.err != nil && p.whyInconclusive(q) != nil {
		q.CachedMiss = true
		q.Err = last.err
		q.pauses = plans[q.Reason].pauses
	}
}
