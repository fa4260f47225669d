package probe

import (
	"net/netip"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/internal/mono"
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

// A Packet is a message to send, or else a neighbour solicitation.
type Packet struct {
	From    hw.InterfaceID
	To      hw.Addr
	Message wire.Message
	Solicit netip.Addr
}

// A sender makes this node's packets, and times its replies and announcements.
type sender struct {
	// Mark flags standard requests as coming from an aware node.
	Mark bool

	now    mono.Time
	self   *self.Node
	agenda mono.Agenda
	work   Work
	// serial is that of the last extended request.
	serial uint16
	debts  map[*self.Link]*debt
}

// A debt is what a link owes the extended group. Each link answers for itself,
// which shows the asker that it can both hear and send.
type debt struct {
	spokeAt, repliedAt, announcedAt mono.Time
	reply                           bool
	// lastRequest tells the copies of one request, sent from several ports, from a new one.
	lastRequest requestID
	// series counts series of announcements. A new one ends the one before.
	series int
}

type requestID struct {
	incarnation wire.Incarnation
	serial      uint16
}

func (s *sender) debtOf(l *self.Link) *debt {
	if s.debts[l] == nil {
		s.debts[l] = new(debt)
	}
	return s.debts[l]
}

// Release lets go of a link that is gone.
func (s *sender) Release(l *self.Link) { delete(s.debts, l) }

// reply multicasts our record, now or as soon as its turn comes.
func (s *sender) reply(to neigh.Arrival, crowded bool) {
	l, d, id := to.Link, s.debtOf(to.Link), requestID{to.Record.Incarnation, to.Serial}
	repeated := id == d.lastRequest
	d.lastRequest = id
	if repeated || d.reply {
		return
	}
	last, owedSince := d.repliedAt, s.now
	d.reply = true
	if crowded {
		last = d.spokeAt // the asker has probably yet to read the record in our own last request
	}
	s.agenda.At(last.Add(replyGap), func() {
		if d.spokeAt < owedSince && s.debts[l] == d {
			d.repliedAt = s.now
			s.multicast(l, wire.Reply, nil)
		}
	})
}

// Announce starts a series of announcements on each link of a partition.
func (s *sender) Announce(now mono.Time, partition hw.PKey) {
	s.now = now
	for l := range s.self.Links.Working(partition) {
		d := s.debtOf(l)
		d.series++
		s.announceAt(max(now, d.announcedAt.Add(announcementGap)), l, d.series, 0)
	}
}

func (s *sender) announceAt(due mono.Time, l *self.Link, series, round int) {
	s.agenda.At(due, func() {
		if !l.Up() || s.debtOf(l).series != series {
			return
		}
		s.debtOf(l).announcedAt = s.now
		s.multicast(l, wire.Announcement, nil)
		if ip := l.SourceIPv4(netip.Addr{}); s.Mark && round == markedRound && ip.IsValid() {
			s.broadcast(l, wire.Message{Kind: wire.Announcement, SenderIP: ip})
		}
		if round < len(announcementPauses) {
			s.announceAt(s.now.Add(announcementPauses[round]), l, series, round+1)
		}
	})
}

// Goodbye says it twice, as there will be no chance to repeat it later.
func (s *sender) Goodbye() {
	for round := 0; round < 2 && s.self.Usable() == nil; round++ {
		for l := range s.self.Links.Working(self.AnyPartition) {
			m := s.extended(l, wire.Goodbye)
			m.Record, m.Parts = wire.Record{Incarnation: s.self.Incarnation, Sequence: s.self.Sequence}, 1
			s.send(l, hw.ExtendedGroup(l.Broadcast), m)
		}
	}
}

// askDirectly makes a try that does not wait for an extended request: by unicast,
// or as a kernel would, on each link that covers the IP.
func (s *sender) askDirectly(q *Inquiry) {
	for _, u := range q.Only {
		s.sendRecord(u.From, u.To, wire.Request, []wire.Question{{GUID: u.To.GID.GUID()}})
	}
	for l := range s.self.Links.Working(q.Partition) {
		switch ip := q.Target.IP; {
		case !l.Covers(ip):
		case ip.Is6():
			s.work.Packets = append(s.work.Packets, Packet{From: l.ID, Solicit: ip})
		default:
			s.broadcast(l, wire.Message{Kind: wire.Request, SenderIP: l.SourceIPv4(ip), Questions: []wire.Question{{IP: ip}}})
		}
	}
}

func (s *sender) broadcast(l *self.Link, m wire.Message) {
	m.Sender = l.Addr
	if s.Mark {
		m.Sender.Flags |= hw.FlagAware
	}
	s.send(l, l.Broadcast, m)
}

// multicast sends our record to the extended group, which settles any reply that we owe.
func (s *sender) multicast(l *self.Link, kind wire.Kind, questions []wire.Question) {
	d := s.debtOf(l)
	d.spokeAt, d.reply = s.now, false
	s.sendRecord(l, hw.ExtendedGroup(l.Broadcast), kind, questions)
}

// sendRecord sends each part of our record. The first carries the questions.
func (s *sender) sendRecord(l *self.Link, to hw.Addr, kind wire.Kind, questions []wire.Question) {
	if !l.Up() || s.self.Usable() != nil {
		return
	}
	parts, m := s.self.Adverts[l.Partition].Parts, s.extended(l, kind)
	m.Parts, m.Questions = uint8(len(parts)), questions
	for i, part := range parts {
		m.Part, m.Record = uint8(i), part
		s.send(l, to, m)
		if kind == wire.Request {
			m.Kind, m.Questions = wire.Reply, nil
		}
	}
}

func (s *sender) extended(l *self.Link, kind wire.Kind) wire.Message {
	return wire.Message{Kind: kind, Sender: l.Addr, SenderIP: l.SourceIPv4(netip.Addr{}), Extended: true, GUID: s.self.GUID, Serial: s.serial}
}

func (s *sender) send(from *self.Link, to hw.Addr, m wire.Message) {
	s.work.Packets = append(s.work.Packets, Packet{From: from.ID, To: to, Message: m})
}
