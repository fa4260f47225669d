package probe

import (
	"time"

	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// An Inquiry asks one question until it is answered or its tries run out.
// Everyone who wants the answer shares it.
type Inquiry struct {
	neigh.Need
	Finished bool
	// Err says why the inquiry has found nothing out.
	Err error
	// Inconclusive is set if it had all its tries, but we could not have heard an answer. Err says why.
	Inconclusive bool
	// CachedMiss is set if the question's last miss, with its Err, stands while it is asked again.
	CachedMiss bool

	plan
	budget *budget
	// hasToken is set while the inquiry waits for a turn that it has reserved.
	hasToken  bool
	prolonged bool
	// unicastsSent counts the tries that went to the holder alone.
	unicastsSent int
	// pollIsAnswered is set once a member has answered a poll. The poll goes on until all have had their turn.
	pollIsAnswered bool
	// askedByAnother is set if another node has asked the extended group since our last miss. We would have heard an answer.
	askedByAnother bool
	// queued is set while the question waits for the next extended request.
	queued bool
	// pauseAfterRequest, unless it is zero, is how long after that request the next step comes.
	pauseAfterRequest time.Duration
}

// WorthWaitingFor reports whether the inquiry may yet bring news. The inquiry may be nil.
func (q *Inquiry) WorthWaitingFor() bool { return q != nil && !q.Finished && !q.CachedMiss }

func (q *Inquiry) isPoll() bool { return q.Target.Pool != "" }

// Ask returns the inquiry that is asking a question, and starts one if there is none.
// It returns nil if the question has just gone unanswered, or if nobody can wait for it.
func (p *Prober) Ask(need neigh.Need) *Inquiry {
	if running := p.inquiries[need.Question]; running != nil {
		if need.Insist {
			running.CachedMiss = false
		}
		return running
	}
	need.Since = p.now
	q := &Inquiry{Need: need, plan: p.planFor(&need), budget: p.budgetFor(&need)}
	if need.Reason == neigh.AskEngine {
		p.enqueue(q, 0)
		return nil
	}

	last := p.Misses.last(need.Question)
	if need.Insist {
		last.rest = timers.FirstRest
	}
	isResting := last.at != 0 && p.now < last.restsUntil()
	switch {
	case isResting && last.err == nil:
		return nil
	case isResting:
		return &Inquiry{Finished: true, Err: last.err}
	case q.budget.open >= maxInquiries:
		return &Inquiry{Finished: true, Err: query.ErrBusy}
	}
	p.useLastMiss(q, last)
	p.start(q)
	return q
}

// useLastMiss spares a lookup the wait for a question that keeps going unanswered.
func (p *Prober) useLastMiss(q *Inquiry, last miss) {
	if p.now.Sub(last.restsUntil()) >= timers.CachedMiss {
		return
	}
	hasMissedRepeatedly := last.rest > timers.FirstRest
	if hasMissedRepeatedly {
		q.CachedMiss = true
		q.pauses = timers.SinglePause
		q.askedByAnother = last.overheardAt != 0 && p.now.Sub(last.overheardAt) < last.rest/2
		return
	}
	isCheck := q.Reason != neigh.Find
	if isCheck && last.err != nil && p.whyInconclusive(q) != nil {
		q.CachedMiss = true
		q.Err = last.err
		q.pauses = plans[q.Reason].pauses
	}
}

func (p *Prober) start(q *Inquiry) {
	q.budget.open++
	p.inquiries[q.Question] = q
	if q.headStart {
		p.enqueue(q, timers.QuietHeadStart)
	} else {
		p.step(q)
	}
}

// step makes an inquiry's next try, or ends it.
func (p *Prober) step(q *Inquiry) {
	if q.Finished {
		return
	}
	if q.hasTriesLeft() {
		p.suspectSA(q)
	}
	switch {
	case !p.self.Links.CanSend(q.Partition):
		p.finish(q, query.ErrLinkDown)
	case q.pollIsAnswered:
		p.finish(q, nil)
	case p.needsLongerHeadStart(q):
		q.pauses = timers.ShortPauses
		p.enqueue(q, timers.Retry)
	case !q.hasTriesLeft():
		p.giveUp(q)
	case q.extended && !q.standard:
		p.enqueue(q, q.takePause())
	default:
		p.tryDirectly(q)
	}
}

// needsLongerHeadStart reports whether a broadcast should wait, because an engine may not have had its turn to answer.
func (p *Prober) needsLongerHeadStart(q *Inquiry) bool {
	nextTryIsFirstBroadcast := q.headStart && q.Holder == nil && !q.CachedMiss
	return nextTryIsFirstBroadcast && p.groupIsBusy() && p.now.Sub(q.Since) < timers.BusyHeadStart
}

// tryDirectly makes a try that does not wait for the next extended request.
func (p *Prober) tryDirectly(q *Inquiry) {
	if allowed := p.takeToken(q); !allowed {
		return
	}
	for _, to := range q.Only {
		p.askEngine(to)
	}
	if p.asksHolder(q) {
		q.unicastsSent++
		p.askKernel(*q.Holder, q.Target.IP)
	} else {
		p.askAllKernels(q.Target.IP, q.Partition)
	}
	// After a head start, the extended group has just been asked.
	if q.extended && !q.headStart {
		p.enqueue(q, 0)
	}
	q.headStart = false
	p.stepAfter(q, q.takePause())
}

// asksHolder reports whether an inquiry's next try goes by unicast.
func (p *Prober) asksHolder(q *Inquiry) bool {
	if q.Holder == nil || !q.Holder.From.Up() || !q.Target.IP.Is4() {
		return false
	}
	// The last try is for all to hear, in case the IP has moved or its holder has a new address.
	isLastTry := len(q.pauses) <= 1
	// Our kernel needs a path for a unicast, and may not get one.
	mayLackPath := q.unicastsSent > 0 && q.Holder.From.SA.DelaysKernels(p.now)
	return !isLastTry && !mayLackPath
}

func (p *Prober) stepAfter(q *Inquiry, pause time.Duration) {
	p.agenda.At(p.now.Add(pause), func() { p.step(q) })
}

func (p *Prober) finish(q *Inquiry, err error) {
	q.Finished = true
	q.Err = err
	q.budget.open--
	delete(p.inquiries, q.Question)
	p.work.Advanced = append(p.work.Advanced, q)
}
