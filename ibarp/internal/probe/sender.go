package probe

import (
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// A Packet is something to send.
type Packet struct {
	From    hw.InterfaceID
	To      hw.Addr
	Message wire.Message
	// Solicit, if it is set, makes the packet a neighbour solicitation for this IPv6 address.
	Solicit netip.Addr
}

// A Sender makes this node's packets, and times its replies and announcements.
type Sender struct {
	// Mark flags standard requests as coming from an aware node.
	Mark bool
	// Peers is about how many nodes there are.
	Peers int

	now    mono.Time
	self   *self.Node
	random *rand.Rand
	agenda mono.Agenda
	work   Work
	// serial numbers the last extended request.
	serial uint16
	links  map[*self.Link]*linkState
	rank   rank
}

// A linkState is what one link has sent to the extended group, and what it has yet to send.
type linkState struct {
	// spokeAt is when the link last sent anything to the group.
	spokeAt mono.Time
	replies replyState
	series  announcementSeries
	// echoes has the links of our own that have heard this one.
	echoes map[*self.Link]echo
}

func (s *Sender) stateOf(l *self.Link) *linkState {
	if s.links[l] == nil {
		s.links[l] = &linkState{replies: newReplyState(), echoes: map[*self.Link]echo{}}
	}
	return s.links[l]
}

// ForgetLink lets go of a link that is gone.
func (s *Sender) ForgetLink(l *self.Link) {
	delete(s.links, l)
	for _, state := range s.links {
		delete(state.echoes, l)
	}
}

// Goodbye tells peers that this incarnation ends. It says so twice, as there will be no later chance.
func (s *Sender) Goodbye() {
	for range 2 {
		for l := range s.self.Links.Working(self.AnyPartition) {
			m := s.extended(l, wire.Message{Kind: wire.Goodbye})
			m.Record = wire.Record{Incarnation: s.self.Incarnation, Sequence: s.self.Sequence}
			m.Parts = 1
			s.send(l, hw.ExtendedGroup(l.Broadcast), m)
		}
	}
}

// askEngine asks one endpoint's engine for its record.
func (s *Sender) askEngine(u neigh.Unicast) {
	m := wire.Message{Kind: wire.Request, Questions: []query.Target{{GUID: u.To.GID.GUID()}}, Unprompted: true}
	s.sendWithRecord(u.From, u.To, m)
}

// askKernel sends a standard request for an IPv4 address.
func (s *Sender) askKernel(u neigh.Unicast, ip netip.Addr) {
	m := wire.Message{Kind: wire.Request, SenderIP: u.From.SenderIP(ip), Questions: []query.Target{{IP: ip}}}
	s.sendStandard(u.From, u.To, m)
}

// askAllKernels asks for an IP as a kernel would, on each link that covers it.
func (s *Sender) askAllKernels(ip netip.Addr, partition hw.PKey) {
	for l := range s.self.Links.Working(partition) {
		if !l.Covers(ip) {
			continue
		}
		if ip.Is6() {
			s.work.Packets = append(s.work.Packets, Packet{From: l.ID, Solicit: ip})
		} else {
			s.askKernel(neigh.Unicast{From: l, To: l.Broadcast}, ip)
		}
	}
}

func (s *Sender) sendStandard(l *self.Link, to hw.Addr, m wire.Message) {
	m.Sender = l.Addr
	if s.Mark {
		m.Sender.Flags |= hw.FlagAware
	}
	s.send(l, to, m)
}

// multicast sends our record to the extended group. That also does for any reply that the link owes.
func (s *Sender) multicast(l *self.Link, m wire.Message) {
	state := s.stateOf(l)
	// A link that has only just heard the group receives as surely as one that was asked.
	hasJustHeard := l.HeardAt != 0 && s.now.Sub(l.HeardAt) < timers.ReplyGap

	m.Unprompted = !state.replies.owed && !hasJustHeard
	s.sendWithRecord(l, hw.ExtendedGroup(l.Broadcast), m)

	state.spokeAt = s.now
	state.replies.owed = false
	state.awaitEchoes(s.now)
	if s.isJunior() {
		s.awaitDefence()
	}
}

// sendWithRecord sends a message once with each part of our record. Only the first copy carries its questions or reports.
func (s *Sender) sendWithRecord(l *self.Link, to hw.Addr, m wire.Message) {
	if !l.Up() {
		return
	}
	m = s.extended(l, m)
	parts := s.self.Adverts[l.Partition].Parts
	m.Parts = uint8(len(parts))
	for i, part := range parts {
		m.Part = uint8(i)
		m.Record = part
		s.send(l, to, m)
		m.Reports = nil
		if m.Kind == wire.Request {
			m.Kind = wire.Reply
			m.Questions = nil
			m.EarlyRetry = false
		}
	}
}

// room returns how many bytes of questions or reports fit beside each of our records.
func (s *Sender) room() int {
	room := wire.MaxSent
	for _, advert := range s.self.Adverts {
		room = min(room, advert.Room)
	}
	return room
}

// extended fills in what every extended message says of its sender.
func (s *Sender) extended(l *self.Link, m wire.Message) wire.Message {
	m.Extended = true
	m.Sender = l.Addr
	m.SenderIP = l.FirstIPv4()
	m.GUID = s.self.GUID
	m.Serial = s.serial
	m.ClaimAge = max(time.Millisecond, s.now.Sub(s.self.ClaimedAt))
	m.Junior = s.isJunior()
	return m
}

func (s *Sender) send(from *self.Link, to hw.Addr, m wire.Message) {
	s.work.Packets = append(s.work.Packets, Packet{From: from.ID, To: to, Message: m})
}
