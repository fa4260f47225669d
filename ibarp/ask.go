package ibarp

import (
	"net/netip"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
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

// The speaker paces this node's extended requests.
type speaker struct {
	scheduled bool
	serial    uint16
	askedAt   instant
	// lastAsked is one of the last request's inquiries.
	lastAsked *inquiry
	// crowdedGap is jittered anew after each request, so that askers fall out of step.
	crowdedGap time.Duration
	// What other nodes have lately sent to the group.
	requests, messages meter
}

func (e *Engine) groupIsCrowded() bool { return e.speaker.requests.recent(e.now) >= crowdedRequests }

func (e *Engine) groupIsBusy() bool {
	return e.groupIsCrowded() || e.speaker.messages.recent(e.now) >= busyMessages || len(e.asking.inquiries) >= busyInquiries
}

func (e *Engine) nextRequest() instant {
	s := &e.speaker
	switch {
	case e.groupIsCrowded():
		return s.askedAt.add(s.crowdedGap)
	case s.lastAsked == nil || s.lastAsked.finished:
		return s.askedAt.add(answeredGap)
	case len(e.asking.inquiries) >= busyInquiries:
		return s.askedAt.add(backlogGap)
	}
	return s.askedAt.add(quietGap)
}

// askExtended puts an inquiry's question in the next extended request. If pause
// is not zero, its next step follows that long after.
func (e *Engine) askExtended(q *inquiry, pause time.Duration) {
	q.pause = pause
	if !q.queued {
		q.queued = true
		q.lane.queue = append(q.lane.queue, q)
	}
	e.scheduleRequest()
}

func (e *Engine) scheduleRequest() {
	if !e.speaker.scheduled {
		e.speaker.scheduled = true
		e.at(e.nextRequest(), e.sendRequest)
	}
}

func (e *Engine) asked(q *inquiry) {
	q.queued = false
	if q.pause != 0 {
		e.stepAfter(q, q.pause)
	}
}

// sendRequest asks as many waiting questions as fit one message, on every link.
func (e *Engine) sendRequest() {
	s := &e.speaker
	s.scheduled = false
	if e.now < e.nextRequest() {
		e.scheduleRequest()
		return
	}
	room := hw.MaxARPLen
	for _, a := range e.local.adverts {
		room = min(room, a.room)
	}
	batch, room := e.dequeue(&e.asking.checks, nil, room)
	batch, _ = e.dequeue(&e.asking.searches, batch, room)
	if len(batch) == 0 {
		return
	}
	s.serial++
	s.askedAt, s.lastAsked, s.crowdedGap = e.now, batch[0], jitter(crowdedGap)
	for l := range e.local.speakers(anyPartition) {
		var questions []wire.Question
		for _, q := range batch {
			if l.in(q.partition) {
				questions = append(questions, wire.Question(q.Target))
			}
		}
		if len(questions) > 0 {
			e.multicast(l, wire.Request, questions)
		}
	}
	if len(e.asking.checks.queue)+len(e.asking.searches.queue) > 0 {
		e.scheduleRequest()
	}
}

// dequeue adds a lane's waiting inquiries to a batch while there is room.
func (e *Engine) dequeue(from *lane, batch []*inquiry, room int) ([]*inquiry, int) {
	for ; len(from.queue) > 0; from.queue[0], from.queue = nil, from.queue[1:] {
		q := from.queue[0]
		size := wire.Question(q.Target).Size()
		switch {
		case q.finished || !q.queued:
		case q.pause != 0 && e.now.since(q.opened) >= lookupDeadline:
			e.finish(q, ErrBusy)
		case size > room:
			return batch, room
		default:
			room -= size
			batch = append(batch, q)
			e.asked(q)
		}
	}
	return batch, room
}

// overhear counts another node's question as ours, unless ours is the last try:
// the other may be on fewer rails than we are.
func (e *Engine) overhear(heard wire.Question, partition hw.PKey) {
	asked := question{Target: Target(heard)}
	if heard.IP.IsValid() {
		asked.partition = partition
	}
	q := e.asking.inquiries[asked]
	if q == nil && heard.GUID != 0 {
		q = e.asking.inquiries[question{asked.Target, partition, toCheck}]
	}
	if q != nil && q.queued && len(q.pauses) > 0 {
		e.asked(q)
	}
}

// askStandard asks for an IP as a kernel would, on each link that covers it.
func (e *Engine) askStandard(ip netip.Addr, partition hw.PKey) {
	for l := range e.local.speakers(partition) {
		switch {
		case !l.covers(ip):
		case ip.Is6():
			e.post(outgoing{from: l.ID, solicit: ip})
		default:
			e.broadcast(l, &wire.Message{Kind: wire.Request, SenderIP: l.sourceIPv4(ip), Questions: []wire.Question{{IP: ip}}})
		}
	}
}

func (e *Engine) broadcast(l *link, m *wire.Message) {
	if m.Sender = l.Addr; e.cfg.Mark {
		m.Sender.Flags |= hw.FlagAware
	}
	e.send(l, l.Broadcast, m)
}

func (e *Engine) askByUnicast(ep *endpoint) {
	if l := ep.inEarshot(); l != nil {
		e.sendRecord(l, ep.addr(), wire.Request, []wire.Question{{GUID: ep.port()}})
	}
}
