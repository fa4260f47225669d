package ibarp

import (
	"net/netip"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
)

const (
	replyGap = 100 * time.Millisecond
	// announcementGap merges a burst of changes.
	announcementGap = 20 * time.Millisecond
	// markedRound is the announcement that is also broadcast under Mark: a late one,
	// so that only the peers that cannot hear the extended group have to act on it.
	markedRound = 2
)

// announcementPauses outlast the time that a port takes to rejoin its groups.
var announcementPauses = []time.Duration{150 * time.Millisecond, 450 * time.Millisecond, 900 * time.Millisecond, 1500 * time.Millisecond}

// A voice is what a link owes the extended group. Each link answers for itself,
// which shows the asker that it can both hear and send.
type voice struct {
	spokeAt, repliedAt, announcedAt instant
	replyOwed                       bool
	// lastRequest tells the copies of one request, sent from several ports, from a new one.
	lastRequest requestID
	// announcing counts series of announcements. A new one ends the one before.
	announcing int
}

type requestID struct {
	incarnation wire.Incarnation
	serial      uint16
}

// hearQuestions answers an extended request for this node, and notes those for others.
func (e *Engine) hearQuestions(a arrival) {
	if a.delivery != hw.Unicast {
		e.speaker.messages.add(e.now)
		if a.Kind == wire.Request {
			e.speaker.requests.add(e.now)
		}
	}
	waiting := len(e.asking.checks.queue)+len(e.asking.searches.queue) > 0
	forUs := false
	for _, q := range a.Questions {
		forUs = forUs || e.local.isAskedFor(q, a.link.partition)
		if waiting && a.delivery != hw.Unicast {
			e.overhear(q, a.link.partition)
		}
	}
	switch id := (requestID{a.Record.Incarnation, a.Serial}); {
	case !forUs:
	case a.delivery == hw.Unicast:
		if e.asking.checks.limiter.AllowN(e.time(), 1) {
			e.sendRecord(a.link, hw.Addr{GID: a.Sender.GID, QPN: a.Sender.QPN}, wire.Reply, nil)
		}
	case id != a.link.lastRequest:
		a.link.lastRequest = id
		e.reply(a.link)
	}
}

// reply multicasts our record, now or as soon as its turn comes.
func (e *Engine) reply(l *link) {
	if l.replyOwed {
		return
	}
	l.replyOwed = true
	last := l.repliedAt
	if e.groupIsCrowded() {
		// The asker has probably yet to read the record in our own last request.
		last = l.spokeAt
	}
	owedSince := e.now
	e.at(last.add(replyGap), func() {
		if l.spokeAt < owedSince {
			l.repliedAt = e.now
			e.multicast(l, wire.Reply, nil)
		}
	})
}

// announce starts a series of announcements on each link of a partition.
func (e *Engine) announce(partition hw.PKey) {
	// As a task, it sees the links as they are once the change is complete.
	e.at(e.now, func() {
		for l := range e.local.speakers(partition) {
			l.announcing++
			e.announceAt(l.announcedAt.add(announcementGap), l, l.announcing, 0)
		}
	})
}

func (e *Engine) announceAt(due instant, l *link, series, round int) {
	e.at(max(due, e.now+1), func() {
		if l.announcing != series || !l.up {
			return
		}
		l.announcedAt = e.now
		e.multicast(l, wire.Announcement, nil)
		if ip := l.sourceIPv4(netip.Addr{}); e.cfg.Mark && round == markedRound && ip.IsValid() {
			e.broadcast(l, &wire.Message{Kind: wire.Announcement, SenderIP: ip})
		}
		if round < len(announcementPauses) {
			e.announceAt(e.now.add(announcementPauses[round]), l, series, round+1)
		}
	})
}

// sayGoodbye says it twice, as there will be no chance to repeat it later.
func (e *Engine) sayGoodbye() {
	if e.usable() != nil {
		return
	}
	for range 2 {
		for l := range e.local.speakers(anyPartition) {
			m := e.extendedMessage(l, wire.Goodbye)
			m.Record, m.Parts = wire.Record{Incarnation: e.local.node.incarnation, Sequence: e.local.sequence}, 1
			e.send(l, hw.ExtendedGroup(l.Broadcast), &m)
		}
	}
}

// multicast sends our record to the extended group, which settles any reply that we owe.
func (e *Engine) multicast(l *link, kind wire.Kind, questions []wire.Question) {
	l.spokeAt, l.replyOwed = e.now, false
	e.sendRecord(l, hw.ExtendedGroup(l.Broadcast), kind, questions)
}

// sendRecord sends each part of our record. The first carries the questions.
func (e *Engine) sendRecord(l *link, to hw.Addr, kind wire.Kind, questions []wire.Question) {
	if !l.up || e.usable() != nil {
		return
	}
	parts := e.local.adverts[l.partition].parts
	m := e.extendedMessage(l, kind)
	m.Parts, m.Questions = uint8(len(parts)), questions
	for i, part := range parts {
		m.Part, m.Record = uint8(i), part
		e.send(l, to, &m)
		if kind == wire.Request {
			m.Kind, m.Questions = wire.Reply, nil
		}
	}
}

func (e *Engine) extendedMessage(l *link, kind wire.Kind) wire.Message {
	return wire.Message{
		Kind: kind, Sender: l.Addr, SenderIP: l.sourceIPv4(netip.Addr{}),
		Extended: true, GUID: e.local.node.guid, Serial: e.speaker.serial,
	}
}
