package neigh

import (
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// An observer lists what the cache learns, for the history.
type observer struct{ cache *Cache }

func (o observer) node(what query.Observed, n *Node, detail string) {
	if o.cache.IsObserved {
		o.cache.changes.Observed = append(o.cache.changes.Observed, query.Observation{What: what, Node: n.GUID, Name: n.Name, Detail: detail})
	}
}

// endpoint lists news of an endpoint that does not come from a record.
func (o observer) endpoint(what query.Observed, ep *Endpoint, cause query.Cause) {
	if !o.cache.IsObserved {
		return
	}
	port := query.ObservedPort{GUID: ep.Port(), LID: ep.LastLID, PKey: ep.Partition, IsGuests: ep.Traits().Guest}
	if what == query.PortsSeen && !ep.IsAware() {
		port.IPs = ep.IPs
	}
	observation := query.Observation{What: what, Node: ep.Node.GUID, Name: ep.Node.Name, Ports: []query.ObservedPort{port}, Cause: cause}
	o.cache.changes.Observed = append(o.cache.changes.Observed, observation)
}

// loss lists a port as down, unless another endpoint on it lives, as when only a container has ended.
func (o observer) loss(ep *Endpoint, cause query.Cause) {
	for other := range o.cache.Index.OnPort(ep.Port()) {
		isAlive := other.Live() || other.IsBare()
		if other != ep && other.Kind != query.Static && isAlive {
			return
		}
	}
	o.endpoint(query.PortsDown, ep, cause)
}

func (o observer) record(n *Node, record *wire.Record, a Arrival) {
	if !o.cache.IsObserved {
		return
	}
	observation := Describe(n, record.Incarnation)
	observation.IsAnnounced = a.Kind == wire.Announcement
	for i := range record.Endpoints {
		port := ObservedPort(&record.Endpoints[i], a.Link.Partition)
		// A record may list an IP that a rival keeps.
		port.IPs = slices.DeleteFunc(port.IPs, func(ip netip.Addr) bool {
			holder := o.cache.Index.Holder(ip, port.PKey)
			return holder == nil || holder.Node != n
		})
		observation.Ports = append(observation.Ports, port)
	}
	o.cache.changes.Observed = append(o.cache.changes.Observed, observation)
}

// Describe returns a node's own word, as yet without its ports.
func Describe(n *Node, run wire.Incarnation) query.Observation {
	var pools []string
	for _, ep := range n.Endpoints {
		for _, service := range ep.Services() {
			pools = append(pools, service.Name)
		}
	}
	slices.Sort(pools)
	return query.Observation{What: query.Described, Node: n.GUID, Name: n.Name, Run: uint64(run), Pools: slices.Compact(pools)}
}

// ObservedPort copies what a record says of an endpoint.
func ObservedPort(e *wire.Endpoint, partition hw.PKey) query.ObservedPort {
	return query.ObservedPort{
		GUID:     e.Addr.GID.GUID(),
		Device:   e.Device,
		LID:      e.LID,
		Rate:     e.Rate,
		PKey:     partition,
		IPs:      slices.Clone(e.IPs),
		IsGuests: e.Guest,
		HasLink:  e.HasLink(),
		IsActive: e.IsActive(),
		Downs:    e.Link.Downs,
	}
}
