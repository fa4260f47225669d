package neigh

import (
	"net/netip"

	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// This file says what a standard ARP packet teaches. The general rule is that a first
// claim is believed, only an answer confirms, and a contradiction starts a check.
//
// A packet is classified once, by who holds its sender's IP so far, and by whether an engine's
// record lists the sender. An aware host's kernel outlives its engine, so its packets
// never show that the record is current.

// An ipStanding says who holds the IP that a packet's sender claims.
type ipStanding uint8

const (
	heldByLiveSender ipStanding = iota
	heldByDeadSender
	heldByNobody
	heldByAnother
)

// standardRules has the rule for each standing: for a legacy sender, and for one that a record lists.
var standardRules = [...]struct{ legacy, aware func(standardPacket) }{
	heldByLiveSender: {standardPacket.confirmLegacy, standardPacket.confirmAware},
	heldByDeadSender: {standardPacket.reviveLegacy, standardPacket.reviveAware},
	heldByNobody:     {standardPacket.claimForLegacy, standardPacket.bindUnrecorded},
	heldByAnother:    {standardPacket.claimForLegacy, standardPacket.contradict},
}

// A standardPacket is one that has no node record.
type standardPacket struct {
	Arrival
	cache *Cache
	// sender is the endpoint that sent it.
	sender *Endpoint
	// holder has had the sender's IP so far. It may be the sender, or nil.
	holder *Endpoint
	// open is our own open question for that IP, or nil.
	open *Need
}

// receiveStandard takes steps 4 to 6 of docs/maintainers/protocol.md for a packet that has no GUID.
func (c *Cache) receiveStandard(a Arrival) Drop {
	partition := a.Link.Partition
	// 4. Level 1 says who holds the sender's IP so far.
	p := standardPacket{
		Arrival: a,
		cache:   c,
		sender:  c.Index.Endpoint(a.Sender, partition),
		holder:  c.Index.Holder(a.SenderIP, partition),
		open:    c.pending.Open(WhoHas(a.SenderIP, partition)),
	}

	// 5. A sender that level 2 lacks is filed under the GUID of its port.
	isNew := p.sender == nil
	if isNew {
		n := c.Index.ensureNode(a.Sender.GID.GUID())
		if hasRoom := c.makeRoom(n, p.holder); !hasRoom {
			return DropLimit
		}
		p.sender = c.newEndpoint(n, a.Sender, partition)
	}

	// 6. The sender is bound to the link that heard it and, by the rules, to its IP.
	c.noteHeard(p.sender, a.Link)
	c.hearKernel(p.sender.Node)
	if p.answersInPlaceOfEngine() {
		c.demote(p.sender.Node, partition, mayBeStalled)
	}
	if p.sender.IsAware() {
		p.receiveFromAware()
	} else {
		p.receiveFromLegacy(isNew)
	}
	return NotDropped
}

// answersInPlaceOfEngine reports whether a kernel answers for a live endpoint whose engine has ignored a check.
// That silence proved nothing, as after an SM restart. But the kernel's answer shows that the port hears us.
func (p standardPacket) answersInPlaceOfEngine() bool {
	if p.open == nil || p.open.Reason != CheckIP || !p.isAnswer() {
		return false
	}
	ep := p.sender
	return p.standing() == heldByLiveSender && ep.engineVouchesFor(p.SenderIP) && ep.Node.SpokeAt < p.open.Since
}

func (p standardPacket) standing() ipStanding {
	switch {
	case p.holder == nil:
		return heldByNobody
	case p.holder != p.sender:
		return heldByAnother
	case p.sender.Live():
		return heldByLiveSender
	}
	return heldByDeadSender
}

func (p standardPacket) receiveFromLegacy(isNew bool) {
	c := p.cache
	p.sender.noteFlags(p.Sender.Flags)
	if p.isFlagged() {
		p.askToIdentify()
	}
	// An endpoint that has no IP cannot be checked, so any packet has to do for an answer.
	if len(p.sender.IPs) == 0 {
		c.transition(p.sender, confirmed)
	}
	heldIPs := len(p.sender.IPs)
	standardRules[p.standing()].legacy(p)
	if isNew || len(p.sender.IPs) != heldIPs {
		c.observe.endpoint(query.PortsSeen, p.sender, query.ByAnswer)
	}
	c.Checks.answered(WhoIs(query.Target{GUID: p.sender.Port()}), p.sender.Node)
}

func (p standardPacket) receiveFromAware() {
	// A node that cannot use the extended group has only this way to say that its record has changed.
	announcesChange := p.isFlagged() && p.Kind == wire.Announcement && p.sender.Node.unicastOnly
	if announcesChange {
		p.cache.transition(p.sender, doubted)
		p.cache.Checks.start(p.sender)
		return
	}
	standardRules[p.standing()].aware(p)
}

// askToIdentify asks a sender that is flagged as aware for its record.
func (p standardPacket) askToIdentify() {
	c := p.cache
	if !p.sender.Listed {
		p.sender.Kind = query.Unidentified
		p.sender.EngineAskedAt = c.now
		c.Index.alter(p.sender)
	}
	c.changes.need(c.Checks.Identify(p.sender))
}

// confirmLegacy lets an answer confirm the IP.
func (p standardPacket) confirmLegacy() {
	if p.showsHold() {
		p.confirmLegacyIP()
	}
}

// reviveLegacy lets an answer revive the sender. A request only makes its check due.
func (p standardPacket) reviveLegacy() {
	if p.showsHold() {
		p.confirmLegacyIP()
	} else {
		p.cache.makeDue(p.sender)
	}
}

// showsHold reports whether the packet confirms an IP that its sender holds.
// While a rival claims the IP, any packet from the holder shows that the holder is still there.
func (p standardPacket) showsHold() bool {
	return p.isAnswer() || p.cache.claims.isContested(p.SenderIP, p.sender.Partition)
}

// claimForLegacy binds the IP if it is free, or if claims.ip takes it from its holder.
func (p standardPacket) claimForLegacy() {
	granted := p.claim()
	switch {
	case granted:
		p.cache.unlistIfStranger(p.sender)
		p.confirmLegacyIP()
	case p.SenderIP.IsValid() && len(p.sender.IPs) == 0:
		p.cache.transition(p.sender, doubted) // Without its IP it could not be checked, and would be served long after its death.
	}
}

// confirmAware lets an answer confirm the endpoint if we have asked its kernel, and an IP that the record lacks.
func (p standardPacket) confirmAware() {
	if p.answersKernelCheck() {
		p.cache.transition(p.sender, confirmed)
		p.cache.changes.Answered = append(p.cache.changes.Answered, p.open.Question)
	}
	if p.isAnswer() && p.sender.Unrecorded(p.SenderIP) {
		p.cache.confirmIP(p.sender, p.SenderIP)
	}
}

func (p standardPacket) answersKernelCheck() bool {
	return p.isAnswer() && p.open != nil && p.open.Reason == CheckKernel
}

// reviveAware has the node checked, since what we know of it is out of date.
func (p standardPacket) reviveAware() {
	if p.sender.state == Unreachable && !p.isAnswer() {
		// A check at once could set two deaf hosts checking each other for ever.
		p.cache.makeDue(p.sender)
		return
	}
	if !p.answersKernelCheck() {
		p.doubtRecord()
	}
	p.confirmAware()
}

// bindUnrecorded lets an answer or an announcement bind an IP that the record lacks.
// If we have asked for that IP, the node is checked too.
func (p standardPacket) bindUnrecorded() {
	if p.open != nil {
		p.doubtRecord()
	}
	if p.Kind == wire.Announcement {
		p.claim() // It confirms nothing, so a lookup will ask for the IP first.
	}
	p.claimUnrecorded()
}

// doubtRecord checks the sender's node now if anyone wants it, and otherwise at its next lookup.
func (p standardPacket) doubtRecord() {
	p.cache.transition(p.sender, doubted)
	if p.sender.Node.used || p.open != nil {
		p.cache.Checks.start(p.sender)
	}
}

// contradict takes an answer for another endpoint's IP. From a sibling that is ARP flux. Otherwise claims.ip decides.
func (p standardPacket) contradict() {
	if !p.isAnswer() {
		return
	}
	c := p.cache
	isSibling := p.holder.Node == p.sender.Node
	switch {
	case isSibling && p.holder.IsAware():
		p.reportFlux()
	case p.open != nil:
		// The sender's new record may list the IP. Our question stays open until that has come.
		c.Checks.start(p.sender)
		c.changes.Prolonged = append(c.changes.Prolonged, p.open.Question)
	}
	siblingKeepsIt := isSibling && (p.holder.Live() || p.holder.engineVouchesFor(p.SenderIP))
	if !siblingKeepsIt {
		p.claimUnrecorded()
	}
}

// reportFlux is silent around a takeover, when two ports answer for one IP by design.
func (p standardPacket) reportFlux() {
	isTakeover := p.holder.state == Down || p.holder.Traits().standIn || p.sender.Traits().standIn
	if !isTakeover {
		p.cache.claims.report(claimToIP(p.SenderIP, p.sender.Partition), p.holder, p.sender.Addr())
	}
}

func (p standardPacket) claimUnrecorded() {
	if !p.isAnswer() {
		return
	}
	if granted := p.claim(); granted {
		p.cache.confirmIP(p.sender, p.SenderIP)
	}
}

// claim reports whether the sender has been given its IP.
func (p standardPacket) claim() bool {
	if !p.SenderIP.IsValid() {
		return false
	}
	return p.cache.claims.ip(p.SenderIP, p.holder, p.sender, p.Arrival)
}

// confirmLegacyIP notes that a legacy sender is alive, and holds its IP.
func (p standardPacket) confirmLegacyIP() {
	c, ep := p.cache, p.sender
	c.transition(ep, confirmed)
	c.unlistIfStranger(ep)
	if p.open != nil && p.open.Reason.asksEngines() {
		// A first packet to a group is often lost, so a kernel's first answer does not show that it has no engine.
		if ep.EngineAskedAt == 0 {
			c.askEngineAgain(ep, p.open.Question)
		}
		ep.EngineAskedAt = c.now
	}
	c.confirmIP(ep, p.SenderIP)
}

// askEngineAgain repeats a question on the extended group, unless an engine has answered by then.
func (c *Cache) askEngineAgain(ep *Endpoint, q Question) {
	c.agenda.At(c.now.Add(timers.AskEngineAgain), func() {
		if ep.Node != nil && !ep.IsAware() {
			c.changes.need(Need{Question: q, Reason: AskEngine})
		}
	})
}

// confirmIP notes that an endpoint's kernel has just answered for an IP.
func (c *Cache) confirmIP(ep *Endpoint, ip netip.Addr) {
	question := WhoHas(ip, ep.Partition)
	c.Index.bind(ep, ip, c.now)
	c.claims.noteAnswer(ep, ip)
	c.changes.clearMiss(question)
	c.Checks.answered(question, ep.Node)
}
