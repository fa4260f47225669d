package neigh

import (
	"net/netip"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// An Arrival is another host's message, and how it came.
type Arrival struct {
	*wire.Message
	Link     *self.Link
	Delivery hw.Delivery
}

// Identified reports whether the sender is aware and gives its GUID.
func (a Arrival) Identified() bool { return a.Sender.Flags&hw.FlagAware != 0 && a.GUID != 0 }

// isAnswer reports whether the sender has shown that it receives, which its own requests do not.
func (a Arrival) isAnswer() bool { return !a.Unprompted && (a.Extended || a.Kind == wire.Reply) }

// A Drop says why a packet was discarded, as the metrics do. Empty means that it was not.
type Drop string

// The cache's reasons.
const (
	DropMalformed    Drop = "malformed"
	DropUnidentified Drop = "unidentified"
	DropOutdated     Drop = "outdated"
	DropContested    Drop = "contested"
	DropLimit        Drop = "limit"
)

// Receive takes a packet through the six steps of docs/protocol.md.
func (c *Cache) Receive(now mono.Time, a Arrival) Drop {
	c.now = now
	var (
		guid hw.GUID
		kind Kind
		// news is a record that the cache does not hold yet.
		news *wire.Record
	)
	switch {
	// 1. A sender whose address is not flagged as aware brings no GUID.
	case a.Sender.Flags&hw.FlagAware == 0:
		kind = Legacy

	// 2. An aware sender's address may include its GUID.
	case a.Identified():
		v := c.records.vet(a)
		if !v.proceed {
			return v.drop
		}
		kind, guid, news = Aware, a.GUID, v.news

	// 3. If it does not, the sender is unidentified until it answers a unicast request.
	case a.Delivery == hw.Multicast:
		return DropUnidentified
	default:
		kind = Unidentified
	}

	// 4. Level 1 says who holds the sender's IP so far. A packet with no GUID takes
	// that of the node that lists its endpoint, or else its port's.
	var holder *Endpoint
	sender := c.Index.Endpoint(a.Sender, a.Link.Partition)
	if kind != Aware {
		guid = a.Sender.GID.GUID()
		if sender != nil {
			guid = sender.Node.GUID
		}
		holder = c.Index.Holder(a.SenderIP, a.Link.Partition)
	}

	// 5. Level 2 has the node, or gets it.
	n := c.Index.ensureNode(guid)

	// 6. Bind the node to the sender's address and IP, and to the link that heard it.
	if kind == Aware {
		c.bindAware(n, sender, news, a)
		return ""
	}
	return c.bindStandard(n, sender, holder, kind, a)
}

// bindAware learns from an extended message.
func (c *Cache) bindAware(n *Node, sender *Endpoint, news *wire.Record, a Arrival) {
	if news != nil {
		c.records.apply(n, news, sender, a)
		sender = c.Index.Endpoint(a.Sender, a.Link.Partition)
	}
	n.unicastOnly = n.unicastOnly && a.Delivery == hw.Unicast
	c.setContact(sender, contact{link: a.Link.Serial, heard: true})
	for ep := range n.Listed(a.Link.Partition) {
		switch {
		case ep.state == Down:
			c.transition(ep, reportedDown)
		case ep == sender && a.isAnswer():
			c.transition(ep, confirmed)
		case ep == sender && ep.state == Unreachable:
			c.makeDue(ep)
		case ep.LinkTo(c.self.Links) == nil:
			// We take the node's word for the endpoints that we could not hear ourselves.
			c.transition(ep, confirmed)
		}
	}
	c.foundNode(n, a.Link.Partition)
	c.Windows.hear(n, a)
	c.overhear(a)
}

// overhear counts another node's invitation as ours, since an engine would answer it to all.
func (c *Cache) overhear(a Arrival) {
	for _, q := range a.Questions {
		if a.Delivery != hw.Multicast || !q.IP.IsValid() {
			continue
		}
		if ep := c.Index.Holder(q.IP, a.Link.Partition); ep != nil && ep.Kind == Legacy && ep.Invited != 0 && ep.Contact(a.Link).Heard {
			ep.Invited = c.now
		}
	}
}

// makeDue has the next lookup check a dead endpoint that has given a sign of life.
func (c *Cache) makeDue(ep *Endpoint) {
	ep.Heard = min(ep.Heard, c.now.Add(-c.Refresh))
	c.Index.unconfirm(ep)
	c.changes.worthAsking(ep)
}

// bindStandard learns from a packet that has no node record.
func (c *Cache) bindStandard(n *Node, sender, holder *Endpoint, kind Kind, a Arrival) Drop {
	isNew := sender == nil
	if isNew {
		if !c.makeRoomOnPort(n, holder) {
			return DropLimit
		}
		sender = c.newEndpoint(n, a.Sender, a.Link.Partition)
	}
	c.setContact(sender, contact{link: a.Link.Serial, heard: true})
	if sender.Kind == Aware {
		c.hearAwareKernel(sender, holder, kind, a)
		if a.isAnswer() {
			c.hearUnrecorded(sender, holder, a)
		}
		return ""
	}

	if kind == Unidentified {
		if !sender.Listed {
			sender.Kind, sender.Invited = Unidentified, c.now
			c.Index.alter(sender)
		}
		c.changes.need(c.Identify(sender))
	}
	if len(sender.IPs) == 0 {
		c.transition(sender, confirmed)
	}
	switch {
	case holder == sender && !a.isAnswer() && c.claims.contests[claim{IP, WhoHas(a.SenderIP, sender.Partition)}] == nil:
		if !sender.Live() {
			c.makeDue(sender)
		}
	case a.SenderIP.IsValid() && (holder == sender || c.claims.ip(a.SenderIP, holder, sender, a)):
		c.confirmIP(sender, a.SenderIP)
	}
	if isNew {
		c.narrateEndpoint(learned, sender)
	}
	c.found(Question{Target: wire.Question{GUID: sender.Port()}}, sender.Node)
	return ""
}

// hearAwareKernel takes standard ARP from an endpoint that a record lists. It
// does not show that the record is current: the kernel goes
// on sending after the engine has died.
func (c *Cache) hearAwareKernel(sender, holder *Endpoint, kind Kind, a Arrival) {
	awaited := c.pending.Open(WhoHas(a.SenderIP, sender.Partition))
	contradicts := holder != nil && holder != sender && a.Kind == wire.Reply
	switch {
	case kind == Unidentified && a.Kind == wire.Announcement && sender.Node.unicastOnly:
		// This is the only way in which such a node can say that it has changed.
		c.transition(sender, doubted)
		c.check(sender)
	case holder == sender && awaited != nil && awaited.Reason == CheckKernel && a.isAnswer():
		c.transition(sender, confirmed)
		c.changes.Answered = append(c.changes.Answered, awaited.Question)
	case holder == sender && sender.state == Unreachable && !a.isAnswer():
		c.makeDue(sender) // a check now could set two deaf hosts checking each other for ever
	case holder == sender && !sender.Live(), holder == nil && awaited != nil:
		// The record is out of date.
		c.transition(sender, doubted)
		if sender.Node.used || awaited != nil {
			c.check(sender)
		}
	case contradicts && holder.Kind == Aware && holder.Node == sender.Node:
		// Around a takeover, two ports answer by design.
		if holder.state != Down && !holder.Traits().standIn && !sender.Traits().standIn {
			c.claims.report(claim{IP, WhoHas(a.SenderIP, sender.Partition)}, holder, sender.Addr())
		}
	case contradicts && awaited != nil:
		// It has an IP that its record, as we hold it, does not give it.
		c.check(sender)
		c.changes.Prolonged = append(c.changes.Prolonged, awaited.Question)
	}
}

// confirmIP notes that a legacy endpoint has just shown that it holds an IP.
func (c *Cache) confirmIP(ep *Endpoint, ip netip.Addr) {
	c.transition(ep, confirmed)
	c.Index.bind(ep, ip, c.now)
	q := WhoHas(ip, ep.Partition)
	c.changes.WorthAsking = append(c.changes.WorthAsking, q)
	if need := c.pending.Open(q); need != nil && need.Reason.invitesEngines() {
		if ep.Invited == 0 {
			c.agenda.At(c.now.Add(secondInvitation), func() {
				if ep.Node != nil && ep.Kind != Aware {
					c.changes.need(Need{Question: q, Reason: Invite})
				}
			})
		}
		ep.Invited = c.now
	}
	c.found(q, ep.Node)
}
