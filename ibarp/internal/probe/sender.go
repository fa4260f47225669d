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

const replyGap = 100 * time.Millisecond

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
	// Peers is about how many nodes there are.
	Peers int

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
	reply, polled                   bool
	// lastRequest tells the copies of one request, sent from several ports, from a new one.
	lastRequest requestID
	// series counts series of announcements. A new one ends the one before.
	series int
	// startedAt is when the last series began, and changedAt when the last did that had news.
	startedAt, changedAt mono.Time
	// echoes has the links of our own that have heard this one.
	echoes map[*self.Link]echo
}

type requestID struct {
	incarnation wire.Incarnation
	serial      uint16
}

func (s *sender) debtOf(l *self.Link) *debt {
	if s.debts[l] == nil {
		s.debts[l] = &debt{echoes: map[*self.Link]echo{}}
	}
	return s.debts[l]
}

// Release lets go of a link that is gone.
func (s *sender) Release(l *self.Link) {
	delete(s.debts, l)
	for _, d := range s.debts {
		delete(d.echoes, l)
	}
}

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

// TellUneven warns a link's subnet against deriving paths.
func (s *sender) TellUneven(now mono.Time, l *self.Link) {
	first := len(s.work.Packets)
	s.now = now
	s.multicast(l, wire.Reply, nil)
	for i := first; i < len(s.work.Packets); i++ {
		s.work.Packets[i].Message.Uneven = true
	}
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
		s.sendRecord(u.From, u.To, wire.Request, []wire.Question{{GUID: u.To.GID.GUID()}}, false)
	}
	if q.asksHolder() {
		q.unicasts++
		s.sendStandard(q.Holder.From, q.Holder.To, whoHas(q.Holder.From, q.Target.IP))
		return
	}
	for l := range s.self.Links.Working(q.Partition) {
		switch ip := q.Target.IP; {
		case !l.Covers(ip):
		case ip.Is6():
			s.work.Packets = append(s.work.Packets, Packet{From: l.ID, Solicit: ip})
		default:
			s.sendStandard(l, l.Broadcast, whoHas(l, ip))
		}
	}
}

func whoHas(from *self.Link, ip netip.Addr) wire.Message {
	return wire.Message{Kind: wire.Request, SenderIP: from.SourceIPv4(ip), Questions: []wire.Question{{IP: ip}}}
}

func (s *sender) sendStandard(l *self.Link, to hw.Addr, m wire.Message) {
	m.Sender = l.Addr
	if s.Mark {
		m.Sender.Flags |= hw.FlagAware
	}
	s.send(l, to, m)
}

// multicast sends our record to the extended group, which settles any reply that we owe.
// A link that has only just heard the group receives as surely as one that was asked.
func (s *sender) multicast(l *self.Link, kind wire.Kind, questions []wire.Question) {
	d := s.debtOf(l)
	s.sendRecord(l, hw.ExtendedGroup(l.Broadcast), kind, questions, d.reply || l.HeardAt != 0 && s.now.Sub(l.HeardAt) < replyGap)
	d.spokeAt, d.reply = s.now, false
	d.awaitEchoes(s.now)
}

// sendRecord sends each part of our record. The first carries the questions.
func (s *sender) sendRecord(l *self.Link, to hw.Addr, kind wire.Kind, questions []wire.Question, answers bool) {
	if !l.Up() || s.self.Usable() != nil {
		return
	}
	parts, m := s.self.Adverts[l.Partition].Parts, s.extended(l, kind)
	m.Parts, m.Questions, m.Unprompted = uint8(len(parts)), questions, !answers
	for i, part := range parts {
		m.Part, m.Record = uint8(i), part
		s.send(l, to, m)
		if kind == wire.Request {
			m.Kind, m.Questions = wire.Reply, nil
		}
	}
}

func (s *sender) extended(l *self.Link, kind wire.Kind) wire.Message {
	return wire.Message{
		Kind: kind, Sender: l.Addr, SenderIP: l.SourceIPv4(netip.Addr{}),
		Extended: true, GUID: s.self.GUID, Serial: s.serial,
	}
}

func (s *sender) send(from *self.Link, to hw.Addr, m wire.Message) {
	s.work.Packets = append(s.work.Packets, Packet{From: from.ID, To: to, Message: m})
}
