package neigh

import (
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// A recordUpdate replaces what a node lists in one partition.
type recordUpdate struct {
	cache   *Cache
	node    *Node
	record  *wire.Record
	arrival Arrival
	// isNewIncarnation is set if the node's engine has started since its last record.
	isNewIncarnation bool
	// endpoints has the node's endpoint for each of the record's, or nil where the node cannot have that.
	endpoints []*Endpoint
	// whole is cleared if the record claims anything that another node keeps.
	whole bool
}

// apply takes a node at its own word.
func (r *records) apply(n *Node, record *wire.Record, a Arrival) {
	c := r.cache
	partition := a.Link.Partition
	u := recordUpdate{cache: c, node: n, record: record, arrival: a, whole: true}
	u.adoptIncarnation()

	held := n.record(partition)
	isNews := held == nil || held.sequence != record.Sequence
	if held == nil && a.Delivery == hw.Unicast {
		u.doubtGroup()
	}
	if u.isNewIncarnation || record.Name != n.Name {
		n.claimedAt = 0
	}

	u.adoptEndpoints()
	u.dropUnlisted()
	u.adoptIPs()
	if granted := c.claims.name(n, record.Name, a); !granted {
		u.whole = false
	}
	u.applyDownPorts()

	n.dropRecords(partition)
	n.records = append(n.records, heldRecord{sequence: record.Sequence, partition: partition, whole: u.whole})
	for ep := range n.Listed(partition) {
		if isNews && ep.Live() {
			c.changes.clearMissesOf(ep)
		}
	}
	c.observe.record(n, record, a)
	c.changes.clearMiss(WhoIs(query.Target{Name: n.Name}))
	c.changes.clearMiss(WhoIs(query.Target{GUID: n.GUID}))
}

// doubtGroup takes a node whose record has come by unicast for one that cannot use the
// extended group. If it could before it fell silent, it gets the chance to show that it still can.
func (u *recordUpdate) doubtGroup() {
	n := u.node
	usedGroup := n.IsListedIn(self.AnyPartition) && !n.unicastOnly
	n.unicastOnly = true
	if usedGroup {
		u.cache.changes.need(Need{Question: WhoIs(query.Target{GUID: n.GUID}), Reason: AskEngine})
	}
}

func (u *recordUpdate) adoptIncarnation() {
	n := u.node
	u.isNewIncarnation = n.incarnation != u.record.Incarnation
	if u.isNewIncarnation && n.incarnation != 0 {
		u.cache.retire(n)
	}
	n.incarnation = u.record.Incarnation
}

func (u *recordUpdate) adoptEndpoints() {
	// If the cache has the sender under another GUID, that node is this same host as it was before.
	var formerSelf *Node
	if sender := u.cache.Index.Endpoint(u.arrival.Sender, u.arrival.Link.Partition); sender != nil {
		formerSelf = sender.Node
	}
	u.endpoints = make([]*Endpoint, len(u.record.Endpoints))
	for i := range u.record.Endpoints {
		advertised := &u.record.Endpoints[i]
		ep := u.adoptEndpoint(advertised, formerSelf)
		if ep != nil {
			u.updateEndpoint(ep, advertised)
			u.endpoints[i] = ep
		}
	}
}

// adoptEndpoint makes an advertised endpoint the node's. It returns nil if the node cannot have it.
func (u *recordUpdate) adoptEndpoint(advertised *wire.Endpoint, formerSelf *Node) *Endpoint {
	c := u.cache
	partition := u.arrival.Link.Partition
	ep := c.Index.Endpoint(advertised.Addr, partition)
	isOurs := c.self.Links.With(advertised.Addr) != nil
	isListedTwice := ep != nil && slices.Contains(u.endpoints, ep)
	switch {
	case isOurs || isListedTwice:
		return nil
	case ep == nil:
		return c.newEndpoint(u.node, advertised.Addr, partition)
	case ep.Node == u.node:
		return ep
	}
	if ep.Node != formerSelf {
		if granted := c.claims.endpoint(ep, u.arrival); !granted {
			u.whole = false
			return nil
		}
	}
	ep.Node.rereadRecord(ep.Partition)
	c.Index.move(ep, u.node)
	return ep
}

// updateEndpoint takes over all that the record says of an endpoint, but for its IPs.
func (u *recordUpdate) updateEndpoint(ep *Endpoint, advertised *wire.Endpoint) {
	c := u.cache
	hasAppeared := u.isNewIncarnation || !ep.Listed || ep.state == Down
	news := Advertisement{
		Endpoint: ep,
		Moved:    ep.LID != 0 && ep.LID != advertised.LID,
		WasDead:  !ep.Live() && !ep.IsBare(),
	}
	if ep.IsBare() && !advertised.IsActive() {
		c.changes.Gone = append(c.changes.Gone, ep) // It is Down already, so no transition will list it.
	}
	ep.describe(advertised)
	c.Index.setServices(ep, advertised.Services)
	c.Index.alter(ep)
	if advertised.IsActive() {
		c.Index.lids.set(ep, advertised.LID)
		c.changes.Advertised = append(c.changes.Advertised, news)
	} else if advertised.LID.IsUnicast() && ep.LastLID == 0 {
		c.Index.lids.remember(ep, advertised.LID) // That shows a port that has had a cable.
	}
	if !advertised.Up {
		c.transition(ep, reportedDown)
		return
	}
	if news.Moved || news.WasDead {
		// The SA's "no records" was about the port as it was then.
		for known := range ep.contacts.all {
			known.refused = false
		}
	}
	// An endpoint that has just appeared is taken at its word, once. From then on it has to answer.
	switch {
	case hasAppeared:
		c.transition(ep, confirmed)
	case ep.state == Unreachable:
		c.makeDue(ep)
	}
}

func (u *recordUpdate) dropUnlisted() {
	for _, ep := range slices.Collect(u.node.Listed(u.arrival.Link.Partition)) {
		if !slices.Contains(u.endpoints, ep) {
			u.cache.observe.loss(ep, query.ByRemoval)
			u.cache.Index.remove(ep)
		}
	}
}

// adoptIPs gives the endpoints the IPs that the record lists for them. All give up their old
// IPs first, so that an IP can move between siblings. Endpoints whose IPs are unchanged are left alone.
func (u *recordUpdate) adoptIPs() {
	c := u.cache
	var readdressed []int
	for i, ep := range u.endpoints {
		if ep != nil && !slices.Equal(u.record.Endpoints[i].IPs, ep.Recorded()) {
			c.Index.releaseAll(ep)
			readdressed = append(readdressed, i)
		}
	}
	for _, i := range readdressed {
		ep, ips := u.endpoints[i], u.record.Endpoints[i].IPs
		ep.IPs = slices.Grow(ep.IPs, len(ips))
		for _, ip := range ips {
			holder := c.Index.Holder(ip, ep.Partition)
			if holder == ep {
				continue
			}
			if granted := c.claims.ip(ip, holder, ep, u.arrival); !granted {
				u.whole = false
			}
			ep.recorded = uint16(len(ep.IPs))
		}
	}
}

// applyDownPorts takes the record's word on the ports that cannot speak in their own partitions.
func (u *recordUpdate) applyDownPorts() {
	for ep := range u.node.Listed(self.AnyPartition) {
		if ep.Partition == u.arrival.Link.Partition || !slices.Contains(u.record.DownPorts, ep.Port()) {
			continue
		}
		held := u.node.record(ep.Partition)
		if held == nil || held.sequence < u.record.Sequence {
			u.cache.transition(ep, reportedDown)
		}
	}
}
