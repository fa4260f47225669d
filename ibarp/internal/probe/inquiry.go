package probe

import (
	"time"

	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// maxInquiries is the most searches that are open, and the most checks.
const maxInquiries = 8192

// An Inquiry asks one question until it is answered or its tries run out.
// Everyone who wants the answer shares it.
type Inquiry struct {
	neigh.Need
	// Err says why the inquiry has found nothing out.
	Err      error
	Finished bool
	// CachedMiss is set if the question's last miss, with its Err, stands while it is asked again.
	CachedMiss bool

	plan
	prolonged    bool
	isEarlyRetry bool
	// These count the tries so far: to the peer alone, and by broadcast.
	unicastsSent, broadcastsSent uint8
	// groupWasAsked is set once the extended group has heard the question.
	groupWasAsked bool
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
	q := &Inquiry{Need: need, plan: p.planFor(&need)}
	if need.Reason == neigh.AskEngine {
		p.requests.enqueue(q, 0)
		return nil
	}

	isResting, err := p.applyRest(q)
	switch {
	case isResting && err == nil:
		return nil
	case isResting:
		return &Inquiry{Finished: true, Err: err}
	case need.MayNotStart || p.openLike(q) >= maxInquiries:
		return &Inquiry{Finished: true, Err: query.ErrBusy}
	}
	p.start(q)
	return q
}

// openLike returns the number of open searches for a search, and of open checks for a check.
func (p *Prober) openLike(q *Inquiry) int {
	if q.Reason == neigh.Find {
		return p.searches
	}
	return len(p.inquiries) - p.searches
}

func (p *Prober) start(q *Inquiry) {
	if q.Reason == neigh.Find {
		p.searches++
	}
	p.inquiries[q.Question] = q
	if q.headStart {
		p.requests.enqueue(q, timers.QuietHeadStart)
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
		p.requests.enqueue(q, timers.Retry)
	case !q.hasTriesLeft():
		p.giveUp(q)
	case len(q.engines()) > 0 && q.Reason == neigh.Identify:
		p.strangers.enter(q, q.unicastsSent > 0)
	case len(q.engines()) > 0 || p.asksHolder(q):
		p.unicasts.enter(q, q.unicastsSent > 0)
	case q.standard:
		p.broadcasts.enter(q, q.broadcastsSent > 0)
	case q.extended:
		p.requests.enqueue(q, q.takePause())
	default:
		p.stepAfter(q, q.takePause()) // No link reaches the endpoints that are to be asked.
	}
}

// needsLongerHeadStart reports whether a broadcast should wait, because an engine may not have had its turn to answer.
func (p *Prober) needsLongerHeadStart(q *Inquiry) bool {
	nextTryIsFirstBroadcast := q.headStart && q.Holder == nil && !q.CachedMiss
	return nextTryIsFirstBroadcast && p.requests.groupIsBusy() && p.now.Sub(q.Since) < timers.BusyHeadStart
}

// engines returns the endpoints whose engines the next try asks by unicast. The
// last try is for all to hear, unless they cannot hear the extended group.
func (q *Inquiry) engines() []neigh.Unicast {
	if q.Only != nil || len(q.pauses) <= 1 {
		return q.Only
	}
	return q.First
}

// tryDirectly makes a try that a gate has let through.
func (p *Prober) tryDirectly(q *Inquiry) {
	switch {
	case len(q.engines()) > 0:
		q.unicastsSent++
		for _, to := range q.engines() {
			p.askEngine(to)
		}
	case p.asksHolder(q):
		q.unicastsSent++
		p.askKernel(*q.Holder, q.Target.IP)
	default:
		q.broadcastsSent++
		p.askAllKernels(q.Target.IP, q.Partition)
	}
	// After a head start, the extended group has just been asked.
	if q.standard && q.extended && !q.headStart {
		p.requests.enqueue(q, 0)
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

// endIfLate ends an inquiry that has waited for a turn until its lookups ran out of time. It reports whether the inquiry is over.
func (p *Prober) endIfLate(q *Inquiry) bool {
	isOpen := p.inquiries[q.Question] == q
	if isOpen && p.now.Sub(q.Since) >= timers.Lookup {
		p.finish(q, query.ErrBusy)
	}
	return q.Finished
}

func (p *Prober) finish(q *Inquiry, err error) {
	q.Finished = true
	q.Err = err
	if q.Reason == neigh.Find {
		p.searches--
	}
	delete(p.inquiries, q.Question)
	p.work.Advanced = append(p.work.Advanced, q)
}
