package ibarp

import (
	"errors"
	"net/netip"
	"sync"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
)

var messagePool = sync.Pool{New: func() any { return new(wire.Message) }}

// An arrival is a message, and how it came.
type arrival struct {
	*wire.Message
	link     *link
	delivery hw.Delivery
}

// Received implements hw.Observer.
func (o observer) Received(p hw.Packet) {
	m := messagePool.Get().(*wire.Message)
	defer messagePool.Put(m)
	err := m.Decode(p.ARP)

	o.lock()
	defer o.mu.Unlock()
	switch {
	case errors.Is(err, wire.ErrVersion):
		o.counters.drops[dropVersion]++
	case err != nil:
		o.counters.drops[dropMalformed]++
	default:
		o.counters.message(m, inbound)
		o.take(arrival{m, o.local.link(p.Interface), p.Delivery})
	}
}

// NeighbourAnswered implements hw.Observer. The answer counts as an ARP reply.
func (o observer) NeighbourAnswered(n hw.Neighbour) {
	o.lock()
	defer o.mu.Unlock()
	if !wire.UsableIP(n.IP) || !wire.UsableAddr(n.Addr) {
		o.counters.drops[dropMalformed]++
		return
	}
	o.take(arrival{&wire.Message{Kind: wire.Reply, Sender: n.Addr, SenderIP: n.IP}, o.local.link(n.Interface), hw.Unicast})
}

func (e *Engine) take(a arrival) {
	if a.link == nil || e.usable() != nil {
		e.counters.drops[dropNotReady]++
		return
	}
	if a.delivery == hw.Multicast {
		a.link.heardExtended++
	}
	if e.local.ownsAddr(a.Sender) {
		e.counters.drops[dropOwn]++
		return
	}
	if drop := e.receive(a); drop != "" {
		e.counters.drops[drop]++
	}
	e.trim()
}

// receive takes a packet through the six steps of docs/protocol.md.
func (e *Engine) receive(a arrival) dropReason {
	var (
		guid hw.GUID
		// news is a record that the cache does not hold yet.
		news *wire.Record
		kind Kind
	)
	switch {
	// 1. A sender whose address is not flagged as aware brings no GUID.
	case a.Sender.Flags&hw.FlagAware == 0:
		kind = Legacy

	// 2. An aware sender's address may include its GUID.
	case a.GUID != 0:
		kind, guid = Aware, a.GUID
		e.hearQuestions(a)
		var verdict recordVerdict
		if news, verdict = e.vetRecord(a); !verdict.proceed {
			return verdict.drop
		}

	// 3. If it does not, the sender is unidentified until it answers a unicast request.
	case a.delivery == hw.Multicast:
		return dropUnidentified
	default:
		kind = Unidentified
	}

	// 4. Level 1 says who holds the sender's IP so far. A packet with no GUID takes
	// that of the node that lists its endpoint, or else its port's.
	holder, sender := e.identify(a, kind)
	if guid == 0 {
		guid = a.Sender.GID.GUID()
		if sender != nil {
			guid = sender.node.guid
		}
	}

	// 5. Level 2 has the node, or gets it.
	n := e.cache.node(guid)

	// 6. Bind the node to the sender's address and IP, and to the link that heard it.
	if kind == Aware {
		e.bindAware(n, sender, news, a)
		return ""
	}
	return e.bindStandard(n, sender, holder, kind, a)
}

// identify returns the endpoints that have the sender's IP and its hardware address.
func (e *Engine) identify(a arrival, kind Kind) (holder, sender *endpoint) {
	// An aware sender's IPs are for its record to decide.
	if kind != Aware && a.SenderIP.IsValid() {
		holder = e.cache.holder(a.SenderIP, a.link.partition)
	}
	return holder, e.cache.endpoint(a.Sender, a.link.partition)
}

// bindStandard learns from a packet that has no node record.
func (e *Engine) bindStandard(n *node, sender, holder *endpoint, kind Kind, a arrival) dropReason {
	isNew := sender == nil
	if isNew {
		if len(n.endpoints) >= wire.MaxEndpoints && !e.makeRoomOnPort(n, holder) {
			return dropLimit
		}
		sender = e.newEndpoint(n, a.Sender, a.link.partition)
	}
	sender.heardOn(a.link)
	if sender.kind == Aware {
		e.hearAwareKernel(sender, holder, kind, a)
		return ""
	}

	if kind == Unidentified {
		if !sender.listed {
			sender.kind, sender.probed = Unidentified, e.now
		}
		e.askIdentity(sender)
	}
	if len(sender.ips) == 0 {
		e.revive(sender)
	}
	if a.SenderIP.IsValid() && (holder == sender || e.claimIP(a.SenderIP, holder, sender, a)) {
		if holder != sender {
			e.pairUp(sender)
		}
		e.confirmIP(sender, a.SenderIP)
	}
	if isNew {
		e.emitEndpoint(eventLearned, sender)
	}
	e.foundGUID(sender.port(), sender.node)
	return ""
}

// hearAwareKernel takes standard ARP from an endpoint that a record lists. It
// teaches nothing, and does not show that the record is current: the kernel goes
// on sending after the engine has died.
func (e *Engine) hearAwareKernel(sender, holder *endpoint, kind Kind, a arrival) {
	awaited := e.asking.inquiries[ipQuestion(a.SenderIP, sender.partition)]
	switch {
	case kind == Unidentified && a.Kind == wire.Announcement && sender.node.unicastOnly:
		// This is the only way in which such a node can say that it has changed.
		e.doubt(sender)
		e.checkNode(sender)
	case holder == sender && awaited != nil && awaited.endpointOnly:
		e.revive(sender)
		e.finish(awaited, nil)
	case !sender.isLive() && holder == sender, holder == nil && awaited != nil:
		// The record is out of date.
		e.doubt(sender)
		if sender.node.asked || awaited != nil {
			e.checkNode(sender)
		}
	case holder != nil && holder.kind == Aware && holder.node == sender.node && holder != sender && a.Kind == wire.Reply:
		e.reportConflict(claim{claimedIP, Target{IP: a.SenderIP}, sender.partition}, holder, sender.addr())
	case holder != nil && holder != sender && a.Kind == wire.Reply && awaited != nil:
		// It has an IP that its record, as we hold it, does not give it.
		e.checkNode(sender)
		awaited.prolong()
	}
}

// newEndpoint adds an endpoint that has been heard of, in place of any that only held paths.
func (e *Engine) newEndpoint(n *node, addr hw.Addr, partition hw.PKey) *endpoint {
	placeholder := e.cache.endpoint(hw.Addr{GID: addr.GID}, partition)
	ep := e.cache.addEndpoint(n, addr, partition)
	if placeholder != nil && placeholder.kind == Static {
		ep.pairs = append(ep.pairs, placeholder.pairs...)
		e.cache.removeEndpoint(placeholder)
	}
	return ep
}

// confirmIP notes that a legacy endpoint has just shown that it holds an IP.
func (e *Engine) confirmIP(ep *endpoint, ip netip.Addr) {
	e.revive(ep)
	e.cache.setConfirmed(ep, ip, e.now)
	asked := ipQuestion(ip, ep.partition)
	e.asking.forgetMiss(asked)
	q := e.asking.inquiries[asked]
	if q == nil {
		return
	}
	ep.node.markAsked()
	if q.extended {
		e.probeAgain(ep, asked)
		ep.probed = e.now
	}
	e.finish(q, nil)
}
