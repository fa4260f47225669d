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
	prober    *Prober
	waiting   fairQueue
	scheduled bool
	sentAt    mono.Time
	// last is one of the last request's inquiries.
	last *Inquiry
	// crowdedGap is jittered anew after each request, so that askers fall out of step.
	crowdedGap time.Duration
	// askers counts the other nodes that have lately sent a request to the group, and speakers those that have sent anything.
	askers, speakers nodeCounter
}

// nextAt returns the earliest time for the next request.
func (r *requests) nextAt() mono.Time {
	switch {
	case r.groupIsCrowded():
		return r.sentAt.Add(r.crowdedGap)
	case r.last == nil || r.last.Finished:
		return r.sentAt.Add(timers.AnsweredGap)
	case r.prober.Len() >= busyInquiries:
		return r.sentAt.Add(timers.BacklogGap)
	}
	return r.sentAt.Add(timers.QuietGap)
}

// enqueue puts an inquiry's question in the next extended request. Unless pause is
// zero, the inquiry's next step follows that long after the request.
func (r *requests) enqueue(q *Inquiry, pause time.Duration) {
	q.pauseAfterRequest = pause
	if q.askedByAnother {
		r.markAsked(q)
		return
	}
	if !q.queued {
		q.queued = true
		r.waiting.push(q, q.groupWasAsked)
	}
	r.schedule()
}

func (r *requests) schedule() {
	if !r.waiting.isEmpty() && !r.scheduled {
		r.scheduled = true
		r.prober.agenda.At(r.nextAt(), r.sendIfDue)
	}
}

// markAsked notes that the extended group has heard an inquiry's question, from us or from another node.
func (r *requests) markAsked(q *Inquiry) {
	q.queued = false
	q.groupWasAsked = true
	if q.pauseAfterRequest != 0 {
		r.prober.stepAfter(q, q.pauseAfterRequest)
	}
}

// sendIfDue looks at the time again, as the group may have become crowded since the request was scheduled.
func (r *requests) sendIfDue() {
	r.scheduled = false
	if r.prober.now >= r.nextAt() {
		r.send()
	}
	r.schedule()
}

// send asks as many waiting questions as fit one message, on every subnet.
func (r *requests) send() {
	p := r.prober
	batch := r.takeBatch()
	if len(batch) == 0 {
		return
	}
	p.serial++
	r.sentAt = p.now
	r.last = batch[0]
	r.crowdedGap = mono.Jitter(p.random, timers.CrowdedGap)

	// A last try goes out on every link, in case the link that speaks for the others has gone mute.
	hasLastTry := slices.ContainsFunc(batch, func(q *Inquiry) bool { return q.pauseAfterRequest != 0 && !q.hasTriesLeft() })
	hasEarlyRetry := slices.ContainsFunc(batch, func(q *Inquiry) bool { return q.isEarlyRetry })
	for l := range p.self.Links.Working(self.AnyPartition) {
		questions := r.questionsOn(l, batch)
		if len(questions) > 0 && (hasLastTry || !p.isSpokenFor(l)) {
			p.multicast(l, wire.Message{Kind: wire.Request, Questions: questions, EarlyRetry: hasEarlyRetry})
		}
	}
}

// takeBatch takes inquiries from the queue while their questions fit beside each of our records.
func (r *requests) takeBatch() []*Inquiry {
	room := r.prober.room()
	var batch []*Inquiry
	for !r.waiting.isEmpty() {
		q := r.waiting.next()
		isOver := r.prober.endIfLate(q)
		if q.queued && !isOver {
			room -= wire.QuestionSize(q.Target)
			if room < 0 {
				break
			}
			batch = append(batch, q)
			r.markAsked(q)
		}
		r.waiting.pop()
	}
	return batch
}

// questionsOn returns the questions of a request that belong on a link, and notes the polls among them.
func (r *requests) questionsOn(l *self.Link, batch []*Inquiry) []query.Target {
	questions := make([]query.Target, 0, len(batch))
	for _, q := range batch {
		if l.In(q.Partition) {
			questions = append(questions, q.Target)
		}
		if q.isPoll() {
			r.prober.notePoll(q.Target.Pool, l)
		}
	}
	return questions
}
