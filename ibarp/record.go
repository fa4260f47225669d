package ibarp

import (
	"net/netip"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
)

// retirement is how long an incarnation's packets are ignored after its end. It
// is shorter than a series of announcements, so that a live incarnation comes back
// if a late packet of its predecessor has displaced it.
const retirement = 2500 * time.Millisecond

// A recordVerdict says whether an extended message goes on to be learned from.
type recordVerdict struct {
	proceed bool
	drop    dropReason
}

// vetRecord decides whether to believe an extended message. It returns the whole
// record, unless the cache holds it already.
func (e *Engine) vetRecord(a arrival) (*wire.Record, recordVerdict) {
	n, incarnation := e.cache.level2[a.GUID], a.Record.Incarnation
	sameLife := n != nil && n.incarnation == incarnation
	switch {
	case a.GUID == e.local.node.guid:
		if incarnation != e.local.node.incarnation {
			e.reportConflict(claim{claimedGUID, Target{GUID: a.GUID}, anyPartition}, e.local.node.endpoints[0], a.Sender)
		}
		return nil, recordVerdict{drop: dropContested}
	case n != nil && n.retired == incarnation && e.now < n.retiredUntil:
		return nil, recordVerdict{drop: dropOutdated}
	case a.Kind == wire.Goodbye:
		if sameLife {
			e.retire(n)
			e.emit(eventGoodbye, n, "")
		}
		return nil, recordVerdict{}
	case n != nil && !sameLife && !e.claimGUID(n, a):
		return nil, recordVerdict{drop: dropContested}
	}

	if sameLife {
		switch held := n.record(a.link.partition); {
		case held != nil && a.Record.Sequence < held.sequence:
			return nil, recordVerdict{drop: dropOutdated}
		case held != nil && a.Record.Sequence == held.sequence && held.whole:
			if sender := e.cache.endpoint(a.Sender, a.link.partition); sender != nil && sender.node == n && sender.listed {
				return nil, recordVerdict{proceed: true}
			}
		}
	}
	record, drop := e.assemble(a)
	if record != nil && !slices.ContainsFunc(record.Endpoints, func(ep wire.Endpoint) bool { return ep.Up && ep.Addr.Same(a.Sender) }) {
		return nil, recordVerdict{drop: dropMalformed}
	}
	return record, recordVerdict{proceed: record != nil, drop: drop}
}

// retire ends a node's incarnation. Its ports may well go on working.
func (e *Engine) retire(n *node) {
	n.retired, n.retiredUntil = n.incarnation, e.now.add(retirement)
	e.demote(n, anyPartition)
}

// demote makes a node's endpoints legacy ones that have yet to answer. They stay
// siblings under its name and GUID.
func (e *Engine) demote(n *node, partition hw.PKey) {
	n.records = slices.DeleteFunc(n.records, func(r heldRecord) bool { return partition == anyPartition || r.partition == partition })
	for ep := range n.listed(partition) {
		ep.kind, ep.lid, ep.services, ep.probed, ep.doubted = Legacy, 0, nil, 0, false
		e.doubt(ep)
	}
}

// bindAware learns from an extended message.
func (e *Engine) bindAware(n *node, sender *endpoint, news *wire.Record, a arrival) {
	if news != nil {
		e.applyRecord(n, news, sender, a)
		sender = e.cache.endpoint(a.Sender, a.link.partition)
	}
	n.unicastOnly = n.unicastOnly && a.delivery == hw.Unicast
	sender.heardOn(a.link)
	for ep := range n.listed(a.link.partition) {
		switch {
		case ep.state == reportedDown:
			ep.heard, ep.doubted = e.now, false
		case ep == sender, ep.inEarshot() == nil:
			// We take the node's word for the endpoints that we could not hear ourselves.
			e.revive(ep)
		}
	}
	e.foundNode(n, a.link.partition)
}

// applyRecord replaces what a node lists in one partition.
func (e *Engine) applyRecord(n *node, record *wire.Record, sender *endpoint, a arrival) {
	partition := a.link.partition
	wasKnown := n.hasListed()
	if n.incarnation != record.Incarnation {
		if n.incarnation != 0 {
			e.retire(n)
		}
		n.incarnation, n.unicastOnly = record.Incarnation, true
	}
	held := n.record(partition)
	isNews := held == nil || held.sequence != record.Sequence
	n.unicastOnly = n.unicastOnly || held == nil

	endpoints, whole := e.adoptEndpoints(n, record, sender, a)
	for _, ep := range slices.Collect(n.listed(partition)) {
		if !slices.Contains(endpoints, ep) {
			e.emitEndpoint(eventWithdrawn, ep)
			e.cache.removeEndpoint(ep)
		}
	}
	whole = e.adoptIPs(endpoints, record, a) && whole
	whole = e.claimName(n, record.Name, a) && whole

	if held = n.record(partition); held == nil {
		n.records = append(n.records, heldRecord{partition: partition})
		held = &n.records[len(n.records)-1]
	}
	held.sequence, held.whole = record.Sequence, whole
	if isNews {
		e.emitRecord(n, partition, wasKnown)
	}
}

// adoptEndpoints returns the node's endpoint for each in the record, or nil where
// it cannot have it.
func (e *Engine) adoptEndpoints(n *node, record *wire.Record, sender *endpoint, a arrival) (endpoints []*endpoint, whole bool) {
	var formerSelf *node // the same host, under the GUID that it had before
	if sender != nil {
		formerSelf = sender.node
	}
	endpoints, whole = make([]*endpoint, len(record.Endpoints)), true
	for i := range record.Endpoints {
		advertised := &record.Endpoints[i]
		ep := e.cache.endpoint(advertised.Addr, a.link.partition)
		switch {
		case e.local.ownsAddr(advertised.Addr), ep != nil && slices.Contains(endpoints, ep):
			continue
		case ep == nil:
			ep = e.newEndpoint(n, advertised.Addr, a.link.partition)
		case ep.node != n && ep.node != formerSelf && !e.claimEndpoint(ep, a):
			whole = false
			continue
		case ep.node != n:
			ep.node.rereadRecord(ep.partition)
			e.cache.moveEndpoint(ep, n)
		}
		e.updateEndpoint(ep, advertised)
		endpoints[i] = ep
	}
	return endpoints, whole
}

func (e *Engine) updateEndpoint(ep *endpoint, advertised *wire.Endpoint) {
	wasAware := ep.kind == Aware
	if advertised.Up {
		e.learnLID(ep, advertised.LID)
	}
	ep.describe(advertised)
	switch {
	case !advertised.Up:
		e.withdraw(ep, reportedDown)
	case !wasAware || ep.state == reportedDown:
		// One that ignored our own check stays silent until we hear it.
		e.revive(ep)
	}
}

// adoptIPs gives the endpoints the IPs that the record lists for them. Level 1 is
// left alone for those whose IPs are unchanged.
func (e *Engine) adoptIPs(endpoints []*endpoint, record *wire.Record, a arrival) (whole bool) {
	whole = true
	wanted := make([][]netip.Addr, len(endpoints))
	for i, ep := range endpoints {
		if ips := e.local.onLinkFirst(record.Endpoints[i].IPs); ep != nil && !slices.Equal(ips, ep.ips) {
			e.cache.releaseAll(ep)
			ep.ips, wanted[i] = slices.Grow(ep.ips, len(ips)), ips
		}
	}
	for i, ep := range endpoints {
		for _, ip := range wanted[i] {
			if holder := e.cache.holder(ip, ep.partition); holder != ep && !e.claimIP(ip, holder, ep, a) {
				whole = false
			}
		}
		if ep != nil {
			e.pairUp(ep)
		}
	}
	return whole
}
