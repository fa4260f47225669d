package probe

import (
	"golang.org/x/time/rate"

	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

const (
	// maxInquiries is the most questions that one budget has open.
	maxInquiries = 8192
	// broadcastRate is the standard requests that one budget sends in a second, after a burst of broadcastBurst.
	broadcastRate  = 250
	broadcastBurst = 256
	// unicastRate is the checks by unicast in a second.
	unicastRate = 500
)

// A budget is a share of the capacity to ask.
type budget struct {
	open    int
	limiter *rate.Limiter
	// queue holds the inquiries that wait for the next extended request.
	queue []*Inquiry
}

func newBudget() budget { return budget{limiter: rate.NewLimiter(broadcastRate, broadcastBurst)} }

func (p *Prober) budgetFor(need *neigh.Need) *budget {
	if need.Reason == neigh.Find {
		return &p.searches
	}
	return &p.checks
}

// takeToken reports whether the rate limit allows a try now. If it does not, the inquiry
// steps again when its turn has come, or fails if that would be too late.
func (p *Prober) takeToken(q *Inquiry) bool {
	if q.hasToken {
		q.hasToken = false
		return true
	}
	limiter := q.budget.limiter
	if p.asksHolder(q) {
		limiter = p.unicasts
	}
	now := p.now.Std()
	turn := limiter.ReserveN(now, 1)
	wait := turn.DelayFrom(now)
	if wait == 0 {
		return true
	}
	if p.now.Add(wait).Sub(q.Since) >= timers.Lookup {
		turn.CancelAt(now)
		p.finish(q, query.ErrBusy)
		return false
	}
	q.hasToken = true
	p.stepAfter(q, wait)
	return false
}
