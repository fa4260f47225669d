package probe

import (
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// The least time between extended requests. Questions that arise meanwhile share the next.
const (
	answeredGap = time.Millisecond
	quietGap    = 10 * time.Millisecond
	backlogGap  = 25 * time.Millisecond
	crowdedGap  = 100 * time.Millisecond
)

// What makes the extended group crowded with askers, or just busy.
const (
	crowdedAskers = 32
	busySpeakers  = 64
	busyInquiries = 64
)

// requests paces this node's extended requests.
type requests struct {
	scheduled bool
	sentAt    mono.Time
	// last is one of the last request's inquiries.
	last *Inquiry
	// crowdedGap is jittered anew after each request, so that askers fall out of step.
	crowdedGap time.Duration
	// The other nodes that have lately sent to the group. One that asks much is no crowd.
	askers, speakers meter
}

// A meter counts the nodes in this window or the last, up to busySpeakers.
type meter struct {
	current  []hw.GUID
	previous int
	since    mono.Time
}

func (m *meter) add(now mono.Time, node hw.GUID) {
	if m.recent(now); len(m.current) < busySpeakers && !slices.Contains(m.current, node) {
		m.current = append(m.current, node)
	}
}

func (m *meter) recent(now mono.Time) int {
	const window = 200 * time.Millisecond
	switch age := now.Sub(m.since); {
	case age >= 2*window:
		*m = meter{m.current[:0], 0, now}
	case age >= window:
		*m = meter{m.current[:0], len(m.current), m.since.Add(window)}
	}
	return max(len(m.current), m.previous)
}

func (p *Prober) groupIsCrowded() bool {
	return p.requests.askers.recent(p.now) >= crowdedAskers
}

func (p *Prober) groupIsBusy() bool {
	return p.groupIsCrowded() || p.requests.speakers.recent(p.now) >= busySpeakers || len(p.inquiries) >= busyInquiries
}

func (p *Prober) nextRequest() mono.Time {
	r, gap := &p.requests, quietGap
	switch {
	case p.groupIsCrowded():
		gap = r.crowdedGap
	case r.last == nil || r.last.Finished:
		gap = answeredGap
	case len(p.inquiries) >= busyInquiries:
		gap = backlogGap
	}
	return r.sentAt.Add(gap)
}

// enqueue puts an inquiry's question in the next extended request. If pause is
// not zero, its next step follows that long after.
func (p *Prober) enqueue(q *Inquiry, pause time.Duration) {
	if q.pause = pause; q.shared {
		p.asked(q)
		return
	}
	if !q.queued {
		q.queued, q.budget.queue = true, append(q.budget.queue, q)
	}
	p.scheduleRequest()
}

func (p *Prober) scheduleRequest() {
	if !p.requests.scheduled && len(p.checks.queue)+len(p.searches.queue) > 0 {
		p.requests.scheduled = true
		p.agenda.At(p.nextRequest(), p.sendRequest)
	}
}

func (p *Prober) asked(q *Inquiry) {
	q.queued = false
	if q.pause != 0 {
		p.stepAfter(q, q.pause)
	}
}

// sendRequest asks as many waiting questions as fit one message, on every subnet.
func (p *Prober) sendRequest() {
	r := &p.requests
	defer p.scheduleRequest()
	r.scheduled = false
	if p.now < p.nextRequest() {
		return
	}
	room := wire.MaxSent
	for _, a := range p.self.Adverts {
		room = min(room, a.Room)
	}
	batch, room := p.dequeue(&p.checks, nil, room)
	batch, _ = p.dequeue(&p.searches, batch, room)
	if len(batch) == 0 {
		return
	}
	p.serial++
	r.sentAt, r.last, r.crowdedGap = p.now, batch[0], mono.Jitter(crowdedGap)
	lastTry := slices.ContainsFunc(batch, func(q *Inquiry) bool { return q.pause != 0 && len(q.pauses) == 0 })
	for l := range p.self.Links.Working(self.AnyPartition) {
		questions := make([]wire.Question, 0, len(batch))
		for _, q := range batch {
			if l.In(q.Partition) {
				questions = append(questions, q.Target)
			}
			if q.Target.Service != "" {
				p.notePoll(q.Target.Service, l)
			}
		}
		if len(questions) > 0 && (lastTry || !p.isSpokenFor(l)) {
			p.multicast(l, wire.Request, questions)
		}
	}
}

// dequeue adds a budget's waiting inquiries to a batch while there is room.
func (p *Prober) dequeue(from *budget, batch []*Inquiry, room int) ([]*Inquiry, int) {
	for len(from.queue) > 0 {
		switch q := from.queue[0]; {
		case q.Finished || !q.queued:
		case q.pause != 0 && p.now.Sub(q.Since) >= Deadline:
			p.finish(q, ErrBusy)
		case q.Target.Size() > room:
			return batch, room
		default:
			batch, room = append(batch, q), room-q.Target.Size()
			p.asked(q)
		}
		from.queue[0], from.queue = nil, from.queue[1:]
	}
	return batch, room
}

// Hear answers an extended request for this node, and notes those for others.
func (p *Prober) Hear(now mono.Time, a neigh.Arrival) {
	p.now = now
	toGroup, forUs := a.Delivery != hw.Unicast, false
	if toGroup {
		p.requests.speakers.add(now, a.GUID)
		if a.Kind == wire.Request {
			p.requests.askers.add(now, a.GUID)
		}
	}
	for _, q := range a.Questions {
		if q.Service != "" && toGroup {
			if p.notePoll(q.Service, a.Link); p.self.IsAskedFor(q, a.Link.Partition) {
				p.answerPoll(a.Link)
			}
		} else {
			forUs = forUs || p.self.IsAskedFor(q, a.Link.Partition)
		}
		if toGroup {
			p.overhear(q, a.Link.Partition)
		}
	}
	switch {
	case forUs && toGroup:
		p.reply(a, p.groupIsCrowded())
	case forUs && p.checks.limiter.AllowN(now.Std(), 1):
		p.sendRecord(a.Link, hw.Addr{GID: a.Sender.GID, QPN: a.Sender.QPN}, wire.Reply, nil, true)
	}
}

// overhear counts another node's question as ours, unless ours is the last try:
// the other may be on fewer rails than we are.
func (p *Prober) overhear(heard wire.Question, partition hw.PKey) {
	question := neigh.Question{Target: heard}
	if heard.IP.IsValid() {
		question.Partition = partition
	}
	p.share(p.now, question)
	q := p.inquiries[question]
	if q == nil && heard.GUID != 0 {
		q = p.inquiries[neigh.IsAlive(heard.GUID, partition)]
	}
	if q != nil && q.queued && len(q.pauses) > 0 {
		p.asked(q)
	}
}
