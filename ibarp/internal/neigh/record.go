package neigh

import (
	"net/netip"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
)

// retirement is how long an incarnation's packets are ignored after its end. It
// is shorter than a series of announcements, so that a live incarnation comes back
// if a late packet of its predecessor has displaced it.
const retirement = 2500 * time.Millisecond

// records takes nodes at their own word, once it has vetted that.
type records struct {
	cache *Cache
	parts assembler
}

// A verdict says whether an extended message goes on to be learned from.
type verdict struct {
	proceed bool
	// news is its whole record, unless the cache holds that already.
	news *wire.Record
	drop Drop
}

// vet decides whether to believe an extended message.
func (r *records) vet(a Arrival) verdict {
	c := r.cache
	n, incarnation := c.Index.Node(a.GUID), a.Record.Incarnation
	sameLife := n != nil && n.incarnation == incarnation
	switch {
	case a.GUID == c.self.GUID:
		if incarnation != c.self.Incarnation {
			c.claims.report(claimTo(GUID, wire.Question{GUID: a.GUID}), c.Local.Endpoints[0], a.Sender)
		}
		return verdict{drop: DropContested}
	case n != nil && n.retired == incarnation && c.now < n.retiredUntil:
		return verdict{drop: DropOutdated}
	case a.Kind == wire.Goodbye:
		if sameLife {
			c.retire(n)
			c.narrate(goodbye, n, "")
		}
		return verdict{}
	case n != nil && !sameLife && !c.claims.guid(n, a):
		return verdict{drop: DropContested}
	}

	if sameLife {
		switch held := n.record(a.Link.Partition); {
		case held != nil && a.Record.Sequence < held.sequence:
			return verdict{drop: DropOutdated}
		case held != nil && a.Record.Sequence == held.sequence && held.whole:
			if sender := c.Index.Endpoint(a.Sender, a.Link.Partition); sender != nil && sender.Node == n && sender.Listed {
				return verdict{proceed: true}
			}
		}
	}
	record, drop := r.parts.assemble(a)
	if record != nil && !slices.ContainsFunc(record.Endpoints, func(ep wire.Endpoint) bool { return ep.Up && ep.Addr.Same(a.Sender) }) {
		return verdict{drop: DropMalformed}
	}
	return verdict{record != nil, record, drop}
}

// apply replaces what a node lists in one partition.
func (r *records) apply(n *Node, record *wire.Record, sender *Endpoint, a Arrival) {
	c := r.cache
	partition, event := a.Link.Partition, learned
	if n.HasListed() {
		event = changed
	}
	newLife := n.incarnation != record.Incarnation
	if newLife {
		if n.incarnation != 0 {
			c.retire(n)
		}
		n.incarnation = record.Incarnation
	}
	held := n.record(partition)
	isNews := held == nil || held.sequence != record.Sequence
	n.unicastOnly = n.unicastOnly || held == nil

	endpoints, whole := r.adoptEndpoints(n, record, sender, newLife, a)
	for _, ep := range slices.Collect(n.Listed(partition)) {
		if !slices.Contains(endpoints, ep) {
			c.narrateEndpoint(withdrawn, ep)
			c.Index.remove(ep)
		}
	}
	whole = r.adoptIPs(endpoints, record, a) && whole
	whole = c.claims.name(n, record.Name, a) && whole
	r.applyDownPorts(n, record, partition)

	n.records = append(slices.DeleteFunc(n.records, func(r heldRecord) bool { return r.partition == partition }),
		heldRecord{record.Sequence, partition, whole})
	for ep := range n.Listed(partition) {
		if isNews && ep.Live() {
			c.narrateEndpoint(event, ep)
			c.changes.worthAsking(ep)
		}
	}
	c.changes.WorthAsking = append(c.changes.WorthAsking, Question{Target: wire.Question{Name: n.Name}}, Question{Target: wire.Question{GUID: n.GUID}})
}

// applyDownPorts takes a record's word on the ports that cannot speak in their own partitions.
func (r *records) applyDownPorts(n *Node, record *wire.Record, heardIn hw.PKey) {
	c := r.cache
	for ep := range n.Listed(self.AnyPartition) {
		held := n.record(ep.Partition)
		if ep.Partition != heardIn && slices.Contains(record.DownPorts, ep.Port()) && (held == nil || held.sequence < record.Sequence) {
			c.transition(ep, reportedDown)
		}
	}
}

// adoptEndpoints returns the node's endpoint for each in the record, or nil where
// it cannot have it.
func (r *records) adoptEndpoints(n *Node, record *wire.Record, sender *Endpoint, newLife bool, a Arrival) (endpoints []*Endpoint, whole bool) {
	c := r.cache
	var formerSelf *Node // the same host, under the GUID that it had before
	if sender != nil {
		formerSelf = sender.Node
	}
	endpoints, whole = make([]*Endpoint, len(record.Endpoints)), true
	for i := range record.Endpoints {
		advertised := &record.Endpoints[i]
		ep := c.Index.Endpoint(advertised.Addr, a.Link.Partition)
		switch {
		case c.self.Links.Own(advertised.Addr), ep != nil && slices.Contains(endpoints, ep):
			continue
		case ep == nil:
			ep = c.newEndpoint(n, advertised.Addr, a.Link.Partition)
		case ep.Node != n && ep.Node != formerSelf && !c.claims.endpoint(ep, a):
			whole = false
			continue
		case ep.Node != n:
			ep.Node.rereadRecord(ep.Partition)
			c.Index.move(ep, n)
		}
		r.updateEndpoint(ep, advertised, newLife)
		endpoints[i] = ep
	}
	return endpoints, whole
}

func (r *records) updateEndpoint(ep *Endpoint, advertised *wire.Endpoint, newLife bool) {
	c := r.cache
	isNew, news := newLife || !ep.Listed, Advertisement{ep, ep.LID != 0 && ep.LID != advertised.LID, !ep.Live() && !ep.IsBare()}
	if ep.IsBare() && !advertised.Bare && !advertised.Up {
		c.changes.Gone = append(c.changes.Gone, ep)
	}
	ep.describe(advertised)
	c.Index.setServices(ep, advertised.Services)
	c.Index.alter(ep)
	if advertised.Up || advertised.Bare {
		c.Index.lids.set(ep, advertised.LID)
		c.changes.Advertised = append(c.changes.Advertised, news)
	}
	if !advertised.Up {
		c.transition(ep, reportedDown)
		return
	}
	for known := range ep.contacts.all {
		known.refused = known.refused && !news.Moved && !news.WasDead
	}
	// An endpoint that has just appeared is taken at its word, once. From then on it has to answer.
	if isNew || ep.state == Down {
		c.transition(ep, confirmed)
	} else if ep.state == Unreachable {
		c.makeDue(ep)
	}
}

// adoptIPs gives the endpoints the IPs that the record lists for them. Level 1 is
// left alone for those whose IPs are unchanged.
func (r *records) adoptIPs(endpoints []*Endpoint, record *wire.Record, a Arrival) (whole bool) {
	c := r.cache
	whole = true
	wanted := make([][]netip.Addr, len(endpoints))
	for i, ep := range endpoints {
		if ips := record.Endpoints[i].IPs; ep != nil && !slices.Equal(ips, ep.Recorded()) {
			c.Index.releaseAll(ep)
			ep.IPs, wanted[i] = slices.Grow(ep.IPs, len(ips)), ips
		}
	}
	for i, ep := range endpoints {
		for _, ip := range wanted[i] {
			if holder := c.Index.Holder(ip, ep.Partition); holder != ep && !c.claims.ip(ip, holder, ep, a) {
				whole = false
			}
			ep.recorded = uint16(len(ep.IPs))
		}
	}
	return whole
}
