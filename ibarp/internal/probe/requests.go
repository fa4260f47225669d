package probe

import (
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// requests paces this node's extended requests, each of which carries as many questions as fit.
type requests struct {
	scheduled bool
	sentAt    mono.Time
	// last is one of the last request's inquiries.
	last *Inquiry
	// crowdedGap is jittered anew after each request, so that askers fall out of step.
	crowdedGap time.Duration
	// askers counts the other nodes that have lately sent a request to the group, and speakers those that have sent anything.
	askers, speakers nodeCounter
}

// nextRequestAt returns the earliest time for the next request.
func (p *Prober) nextRequestAt() mono.Time {
	r := &p.requests
	switch {
	case p.groupIsCrowded():
		return r.sentAt.Add(r.crowdedGap)
	case r.last == nil || r.last.Finished:
		return r.sentAt.Add(timers.AnsweredGap)
	case len(p.inquiries) >= busyInquiries:
		return r.sentAt.Add(timers.BacklogGap)
	}
	return r.sentAt.Add(timers.QuietGap)
}

// enqueue puts an inquiry's question in the next extended request. Unless pause is
// zero, the inquiry's next step follows that long after the request.
func (p *Prober) enqueue(q *Inquiry, pause time.Duration) {
	q.pauseAfterRequest = pause
	if q.askedByAnother {
		p.markAsked(q)
		return
	}
	if !q.queued {
		q.queued = true
		q.budget.queue = append(q.budget.queue, q)
	}
	p.scheduleRequest()
}

func (p *Prober) scheduleRequest() {
	anyWaits := len(p.checks.queue) > 0 || len(p.searches.queue) > 0
	if anyWaits && !p.requests.scheduled {
		p.requests.scheduled = true
		p.agenda.At(p.nextRequestAt(), p.sendRequestIfDue)
	}
}

// markAsked notes that the extended group has heard an inquiry's question, from us or from another node.
func (p *Prober) markAsked(q *Inquiry) {
	q.queued = false
	if q.pauseAfterRequest != 0 {
		p.stepAfter(q, q.pauseAfterRequest)
	}
}

// sendRequestIfDue looks at the time again, as the group may have become crowded since it was scheduled.
func (p *Prober) sendRequestIfDue() {
	p.requests.scheduled = false
	if p.now >= p.nextRequestAt() {
		p.sendRequest()
	}
	p.scheduleRequest()
}

// A batch is the inquiries of one request, and the bytes that are still free in it.
type batch struct {
	inquiries []*Inquiry
	room      int
}

// sendRequest asks as many waiting questions as fit one message, on every subnet.
func (p *Prober) sendRequest() {
	b := batch{room: wire.MaxSent}
	for _, advert := range p.self.Adverts {
		b.room = min(b.room, advert.Room)
	}
	p.fill(&b, &p.checks)
	p.fill(&b, &p.searches)
	if len(b.inquiries) == 0 {
		return
	}
	p.serial++
	p.requests.sentAt = p.now
	p.requests.last = b.inquiries[0]
	p.requests.crowdedGap = mono.Jitter(p.random, timers.CrowdedGap)

	// A last try goes out on every link, in case the link that speaks for the others has gone mute.
	hasLastTry := slices.ContainsFunc(b.inquiries, func(q *Inquiry) bool { return q.pauseAfterRequest != 0 && !q.hasTriesLeft() })
	for l := range p.self.Links.Working(self.AnyPartition) {
		questions := p.questionsOn(l, b.inquiries)
		if len(questions) > 0 && (hasLastTry || !p.isSpokenFor(l)) {
			p.multicast(l, wire.Request, questions)
		}
	}
}

// questionsOn returns the questions of a request that belong on a link, and notes the polls among them.
func (p *Prober) questionsOn(l *self.Link, inquiries []*Inquiry) []query.Target {
	questions := make([]query.Target, 0, len(inquiries))
	for _, q := range inquiries {
		if l.In(q.Partition) {
			questions = append(questions, q.Target)
		}
		if q.isPoll() {
			p.notePoll(q.Target.Pool, l)
		}
	}
	return questions
}

// fill moves a budget's waiting inquiries into a batch while there is room.
func (p *Prober) fill(b *batch, from *budget) {
	for len(from.queue) > 0 {
		q := from.queue[0]
		isWanted := q.queued && !q.Finished
		isTooLate := q.pauseAfterRequest != 0 && p.now.Sub(q.Since) >= timers.Lookup
		switch {
		case isWanted && isTooLate:
			p.finish(q, query.ErrBusy)
		case isWanted:
			size := wire.QuestionSize(q.Target)
			if size > b.room {
				return
			}
			b.room -= size
			b.inquiries = append(b.inquiries, q)
			p.markAsked(q)
		}
		from.queue[0] = nil
		from.queue = from.queue[1:]
	}
}
