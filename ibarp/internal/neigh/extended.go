package neigh

import (
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// records learns from extended messages, each of which carries its sender's record.
type records struct {
	cache *Cache
	parts assembler
}

// receive takes steps 5 and 6 of docs/maintainers/protocol.md for a message that has a GUID.
func (r *records) receive(a Arrival) Drop {
	c := r.cache
	n := c.Index.Node(a.GUID)
	if drop := r.admit(n, a); drop != NotDropped {
		return drop
	}
	if a.Kind == wire.Goodbye {
		r.receiveGoodbye(n, a)
		return NotDropped
	}
	if !r.isHeld(n, a) {
		record, drop := r.parts.assemble(a)
		if record == nil {
			return drop
		}
		if !listsAsUp(record, a.Sender) {
			return DropMalformed
		}
		n = c.Index.ensureNode(a.GUID)
		r.apply(n, record, a)
	}
	r.hearNode(n, a)
	return NotDropped
}

// admit decides whether to believe a message. Its node is nil if the cache lacks it.
func (r *records) admit(n *Node, a Arrival) Drop {
	c := r.cache
	incarnation := a.Record.Incarnation
	switch {
	case a.GUID == c.self.GUID:
		if incarnation != c.self.Incarnation {
			c.claims.defend(claimTo(GUID, query.Target{GUID: a.GUID}), a)
		}
		return DropContested
	case n == nil:
		return NotDropped
	case n.hasRetired(incarnation, c.now):
		return DropOutdated
	case a.Kind == wire.Goodbye:
		return NotDropped
	case incarnation != n.incarnation:
		if granted := c.claims.guid(n, a); !granted {
			return DropContested
		}
		return NotDropped
	}
	held := n.record(a.Link.Partition)
	if held != nil && a.Record.Sequence < held.sequence {
		return DropOutdated
	}
	return NotDropped
}

func (r *records) receiveGoodbye(n *Node, a Arrival) {
	if n != nil && n.incarnation == a.Record.Incarnation {
		r.cache.retire(n)
		r.cache.observe.node(query.Stopped, n, "")
	}
}

// isHeld reports whether the cache already holds all that a message's record says.
func (r *records) isHeld(n *Node, a Arrival) bool {
	if n == nil || n.incarnation != a.Record.Incarnation {
		return false
	}
	held := n.record(a.Link.Partition)
	if held == nil || held.sequence != a.Record.Sequence || !held.whole {
		return false
	}
	sender := r.cache.Index.Endpoint(a.Sender, a.Link.Partition)
	return sender != nil && sender.Node == n && sender.Listed
}

func listsAsUp(record *wire.Record, sender hw.Addr) bool {
	return slices.ContainsFunc(record.Endpoints, func(e wire.Endpoint) bool { return e.Up && e.Addr.Same(sender) })
}

// hearNode takes a message as a sign of its node's life. The cache holds the message's record by now.
func (r *records) hearNode(n *Node, a Arrival) {
	c := r.cache
	partition := a.Link.Partition
	sender := c.Index.Endpoint(a.Sender, partition)
	n.SpokeAt = c.now
	n.noteClaimAge(a.seniority(c.now).since)
	c.noteHeard(sender, a.Link)
	if a.Delivery != hw.Unicast {
		n.unicastOnly = false
	}
	for ep := range n.Listed(partition) {
		switch {
		case ep.state == Down:
			c.transition(ep, reportedDown) // The node has just said so again.
		case ep == sender && a.isAnswer():
			c.transition(ep, confirmed)
		case ep == sender && ep.state == Unreachable:
			c.makeDue(ep)
		case ep.LinkTo(c.self.Links) == nil:
			// We take the node's word for the endpoints that we could not hear ourselves.
			c.transition(ep, confirmed)
		}
	}
	c.Checks.nodeAnswered(n, partition)
	c.Windows.hear(n, a)
	r.overhearQuestions(a)
}

// overhearQuestions counts another node's question for a legacy IP as our own. If an
// engine had that IP, it would answer on the group, and we would hear it.
func (r *records) overhearQuestions(a Arrival) {
	if a.Delivery != hw.Multicast {
		return
	}
	for _, question := range a.Questions {
		ep := r.cache.Index.Holder(question.IP, a.Link.Partition)
		if ep == nil || ep.Kind != query.Legacy {
			continue
		}
		if ep.EngineAskedAt != 0 && ep.Contact(a.Link).Heard {
			ep.EngineAskedAt = r.cache.now
		}
	}
}
