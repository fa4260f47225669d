package probe

import (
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
	crowdedRequests = 24
	busyMessages    = 64
	busyInquiries   = 64
)

// requests paces this node's extended requests.
type requests struct {
	scheduled bool
	sentAt    mono.Time
	// last is one of the last request's inquiries.
	last *Inquiry
	// crowdedGap is jittered anew after each request, so that askers fall out of step.
	crowdedGap time.Duration
	// What other nodes have lately sent to the group.
	othersRequests, othersMessages meter
}

// A meter counts recent events, over one to two windows.
type meter struct {
	current, previous int
	since             mono.Time
}

func (m *meter) add(now mono.Time) {
	m.recent(now)
	m.current++
}

func (m *meter) recent(now mono.Time) int {
	const window = 200 * time.Millisecond
	switch age := now.Sub(m.since); {
	case age >= 2*window:
		*m = meter{since: now}
	case age >= window:
		*m = meter{previous: m.current, since: m.since.Add(window)}
	}
	return m.current + m.previous
}

func (p *Prober) groupIsCrowded() bool {
	return p.requests.othersRequests.recent(p.now) >= crowdedRequests
}

func (p *Prober) groupIsBusy() bool {
	return p.groupIsCrowded() || p.requests.othersMessages.recent(p.now) >= busyMessages || len(p.inquiries) >= busyInquiries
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
	q.pause = pause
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

// sendRequest asks as many waiting questions as fit one message, on every link.
func (p *Prober) sendRequest() {
	r := &p.requests
	defer p.scheduleRequest()
	r.scheduled = false
	if p.now < p.nextRequest() {
		return
	}
	room := hw.MaxARPLen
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
	for l := range p.self.Links.Working(self.AnyPartition) {
		questions := make([]wire.Question, 0, len(batch))
		for _, q := range batch {
			if l.In(q.Partition) {
				questions = append(questions, q.Target)
			}
		}
		if len(questions) > 0 {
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
		p.requests.othersMessages.add(now)
		if a.Kind == wire.Request {
			p.requests.othersRequests.add(now)
		}
	}
	for _, q := range a.Questions {
		forUs = forUs || p.self.IsAskedFor(q, a.Link.Partition)
		if toGroup && p.requests.scheduled {
			p.overhear(q, a.Link.Partition)
		}
	}
	switch {
	case forUs && toGroup:
		p.reply(a, p.groupIsCrowded())
	case forUs && p.checks.limiter.AllowN(now.Std(), 1):
		p.sendRecord(a.Link, hw.Addr{GID: a.Sender.GID, QPN: a.Sender.QPN}, wire.Reply, nil)
	}
}

// overhear counts another node's question as ours, unless ours is the last try:
// the other may be on fewer rails than we are.
func (p *Prober) overhear(heard wire.Question, partition hw.PKey) {
	question := neigh.Question{Target: heard}
	if heard.IP.IsValid() {
		question.Partition = partition
	}
	q := p.inquiries[question]
	if q == nil && heard.GUID != 0 {
		q = p.inquiries[neigh.IsAlive(heard.GUID, partition)]
	}
	if q != nil && q.queued && len(q.pauses) > 0 {
		p.asked(q)
	}
}
