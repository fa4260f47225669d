package ibarp

import (
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
)

// A node is an entry of level 2.
//
// Its listed endpoints are those of its record, and siblings of each other. Any
// others are legacy endpoints on the port whose GUID this is, each on its own.
type node struct {
	guid      hw.GUID
	name      string
	endpoints []*endpoint
	// usualEndpoints backs endpoints while they fit. In a large cache, each object
	// that a lookup need not visit is a miss of the CPU's cache saved.
	usualEndpoints [2]*endpoint

	incarnation wire.Incarnation
	// retired is the incarnation before, whose late packets are ignored for a while.
	retired      wire.Incarnation
	retiredUntil instant
	records      []heldRecord

	older, newer *node
	// asked is set for good by the first lookup, and recent until eviction next passes by.
	asked, recent bool
	// unicastOnly is set while its extended messages have come by unicast alone.
	unicastOnly bool
}

// A heldRecord notes which record of a partition the cache holds.
type heldRecord struct {
	sequence  wire.Sequence
	partition hw.PKey
	// whole is false if it claims something that another node holds, so that the
	// next copy has to be read again.
	whole bool
}

func (n *node) record(partition hw.PKey) *heldRecord {
	for i := range n.records {
		if n.records[i].partition == partition {
			return &n.records[i]
		}
	}
	return nil
}

func (n *node) rereadRecord(partition hw.PKey) {
	if held := n.record(partition); held != nil {
		held.whole = false
	}
}

func (n *node) markAsked() { n.asked, n.recent = true, true }

// listed yields the node's listed endpoints in a partition.
func (n *node) listed(partition hw.PKey) func(yield func(*endpoint) bool) {
	return func(yield func(*endpoint) bool) {
		for _, ep := range n.endpoints {
			if ep.listed && ep.in(partition) && !yield(ep) {
				return
			}
		}
	}
}

// endpointOn returns a listed endpoint on a port, or nil.
func (n *node) endpointOn(port hw.GUID, partition hw.PKey) *endpoint {
	for ep := range n.listed(partition) {
		if ep.port() == port {
			return ep
		}
	}
	return nil
}

func (n *node) hasListed() bool {
	return slices.ContainsFunc(n.endpoints, func(ep *endpoint) bool { return ep.listed })
}

// liveSince reports whether a listed endpoint lives, and has been heard since t.
func (n *node) liveSince(t instant) bool {
	return slices.ContainsFunc(n.endpoints, func(ep *endpoint) bool { return ep.listed && ep.liveSince(t) })
}

// An endpoint is one IPoIB interface of a node.
type endpoint struct {
	// node is nil once the endpoint has left the cache.
	node       *node
	nextOnPort *endpoint
	// Lookups share ips and services, so elements are never overwritten.
	ips      []netip.Addr
	services *[]Service // nil on most endpoints, which are smaller for it
	pairs    []pair
	// These back ips and pairs while there is one of each, as usualEndpoints does.
	firstIP   [1]netip.Addr
	firstPair [1]pair

	// heard is when its state was last established, by an answer or by silence.
	heard     instant
	heldUntil instant
	// probed is when a legacy endpoint last had the chance to show that it is aware.
	probed instant

	gid       hw.GID
	qpn       hw.QPN
	rate      hw.Rate
	partition hw.PKey
	lid       hw.LID
	mtu       hw.MTU
	kind      Kind
	state     liveness
	listed    bool
	// doubted makes the next lookup of an aware endpoint wait for a check.
	doubted bool
}

// A liveness changes like this:
//
//	             record says down            check unanswered
//	reportedDown <---------------- alive --------------------> silent
//	             ---------------->       <--------------------
//	              record says up             heard from it
type liveness uint8

const (
	alive liveness = iota
	reportedDown
	silent
)

func (ep *endpoint) port() hw.GUID { return ep.gid.GUID() }
func (ep *endpoint) addr() hw.Addr { return hw.Addr{GID: ep.gid, QPN: ep.qpn} }
func (ep *endpoint) isLive() bool  { return ep.state == alive }

func (ep *endpoint) liveSince(t instant) bool { return ep.node != nil && ep.isLive() && ep.heard >= t }

func (ep *endpoint) in(partition hw.PKey) bool {
	return partition == anyPartition || partition == ep.partition
}

// describe takes over what a record says of the endpoint, but for its IPs and state.
func (ep *endpoint) describe(advertised *wire.Endpoint) {
	ep.kind, ep.listed = Aware, true
	if advertised.Up {
		ep.lid, ep.mtu, ep.rate = advertised.LID, advertised.MTU, advertised.Rate
	}
	if ep.services = nil; len(advertised.Services) > 0 {
		services := slices.Clone(advertised.Services)
		ep.services = &services
	}
}

func (ep *endpoint) String() string {
	text := ep.kind.String() + " gid=" + ep.gid.String() + " qpn=" + ep.qpn.String() + " pkey=" + ep.partition.String()
	if ep.lid != 0 {
		text += " lid=" + ep.lid.String()
	}
	if len(ep.ips) > 0 {
		text += " ip=" + ep.ips[0].String()
	}
	return text
}
