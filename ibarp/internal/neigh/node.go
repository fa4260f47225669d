package neigh

import (
	"net/netip"
	"slices"
	"unique"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// A Node is an entry of level 2.
//
// Its listed endpoints are those of its record, and siblings of each other. Any
// others are legacy endpoints on the port whose GUID this is, each on its own.
type Node struct {
	GUID      hw.GUID
	Name      string
	Endpoints []*Endpoint
	// usualEndpoints backs Endpoints while they fit, which saves an object.
	usualEndpoints [2]*Endpoint

	incarnation wire.Incarnation
	// retired is the incarnation before, whose late packets are ignored for a while.
	retired      wire.Incarnation
	retiredUntil mono.Time
	records      []heldRecord
	// lingersUntil is when the record of an engine that has fallen silent stops being served.
	lingersUntil mono.Time

	older, newer *Node
	// counted is the stamp of the last census that counted it.
	counted uint16
	// used is set for good by the first lookup, and recent until eviction next passes by.
	used, recent bool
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

func (n *Node) record(partition hw.PKey) *heldRecord {
	if i := slices.IndexFunc(n.records, func(r heldRecord) bool { return r.partition == partition }); i >= 0 {
		return &n.records[i]
	}
	return nil
}

func (n *Node) rereadRecord(partition hw.PKey) {
	if held := n.record(partition); held != nil {
		held.whole = false
	}
}

// MarkUsed notes that someone has looked the node up.
func (n *Node) MarkUsed() { n.used, n.recent = true, true }

// UnicastOnly reports whether the node is aware, but has not been heard on the extended group.
func (n *Node) UnicastOnly() bool { return n.unicastOnly && len(n.records) > 0 }

// Listed yields the node's listed endpoints in a partition.
func (n *Node) Listed(partition hw.PKey) func(yield func(*Endpoint) bool) {
	return func(yield func(*Endpoint) bool) {
		for _, ep := range n.Endpoints {
			if ep.Listed && ep.In(partition) && !yield(ep) {
				return
			}
		}
	}
}

// Find returns the first listed endpoint in a partition that matches, or nil.
func (n *Node) Find(partition hw.PKey, match func(*Endpoint) bool) *Endpoint {
	for ep := range n.Listed(partition) {
		if match(ep) {
			return ep
		}
	}
	return nil
}

// OnPort returns a listed endpoint on a port, or nil.
func (n *Node) OnPort(port hw.GUID, partition hw.PKey) *Endpoint {
	return n.Find(partition, func(ep *Endpoint) bool { return ep.Port() == port })
}

// HasListed reports whether a record has listed any of the node's endpoints.
func (n *Node) HasListed() bool {
	return slices.ContainsFunc(n.Endpoints, func(ep *Endpoint) bool { return ep.Listed })
}

// Askable reports whether a link that is up should reach the node's engine in a partition.
func (n *Node) Askable(partition hw.PKey, links self.Links) bool {
	return n.Find(partition, func(ep *Endpoint) bool { return ep.LinkTo(links) != nil }) != nil
}

// A Kind says how an endpoint is known.
type Kind uint8

// The kinds are those that ibarp.Kind explains.
const (
	Legacy Kind = iota
	Aware
	Unidentified
	Static
)

func (k Kind) String() string { return [...]string{"legacy", "aware", "unidentified", "static"}[k] }

// An Endpoint is one IPoIB interface of a node, whether it was heard or read from a file.
type Endpoint struct {
	// Node is nil outside the cache.
	Node                    *Node
	nextOnPort, nextWithLID *Endpoint
	// Answers share IPs and services, so elements are never overwritten.
	IPs      []netip.Addr
	services *[]wire.Service // nil on most endpoints, which are smaller for it
	contacts contacts
	traits   unique.Handle[Traits]
	// firstIP backs IPs while there is one.
	firstIP [1]netip.Addr

	// Heard is when its state was last established, by an answer or by silence.
	Heard, HeldUntil mono.Time
	// Invited is when a legacy endpoint last had the chance to show that it is aware.
	Invited mono.Time

	GID       hw.GID
	QPN       hw.QPN
	Partition hw.PKey
	// LID is the one that its engine advertises. LastLID outlasts that, and may be from the SA.
	LID, LastLID hw.LID
	recorded     uint16 // how many of IPs, from the first, are its record's
	Kind         Kind
	Listed       bool
	lingers      bool
	state        State
}

// Traits are what a record says of a port that is the same on many hosts, and so is shared.
type Traits struct {
	Device  hw.PortID
	Rate    hw.Rate
	MTU     hw.MTU
	LMC     uint8
	Virtual bool
	// Guest is set if the port, its GUID and its LID are another node's.
	Guest   bool
	standIn bool
	bare    bool
}

// Filed returns an endpoint that a file gives.
func Filed(addr hw.Addr, lid hw.LID, pkey hw.PKey, ips []netip.Addr, traits Traits) *Endpoint {
	return &Endpoint{GID: addr.GID, QPN: addr.QPN, LID: lid, Partition: pkey, IPs: ips, Kind: Static, traits: unique.Make(traits)}
}

// Traits returns zeros for those that are unknown.
func (ep *Endpoint) Traits() Traits {
	if ep.traits == (unique.Handle[Traits]{}) {
		return Traits{}
	}
	return ep.traits.Value()
}

// IsBare reports whether the endpoint is Down, but its engine says that its port is active.
func (ep *Endpoint) IsBare() bool { return ep.state == Down && ep.Kind == Aware && ep.Traits().bare }

// Port returns the GUID of the endpoint's port.
func (ep *Endpoint) Port() hw.GUID { return ep.GID.GUID() }

// Addr returns the endpoint's hardware address.
func (ep *Endpoint) Addr() hw.Addr { return hw.Addr{GID: ep.GID, QPN: ep.QPN} }

// In reports whether the endpoint is in a partition, which may be self.AnyPartition.
func (ep *Endpoint) In(partition hw.PKey) bool {
	return partition == self.AnyPartition || partition == ep.Partition
}

// ServedAs returns the endpoint's Kind, which is still Aware while a recent record lingers.
func (ep *Endpoint) ServedAs() Kind {
	if ep.lingers && ep.LID != 0 {
		return Aware
	}
	return ep.Kind
}

// Services returns what the endpoint's node publishes on it.
func (ep *Endpoint) Services() []wire.Service {
	if ep.services == nil {
		return nil
	}
	return *ep.services
}

// describe takes over what a record says of the endpoint, but for its LID, IPs, services and state.
func (ep *Endpoint) describe(advertised *wire.Endpoint) {
	ep.Kind, ep.Listed, ep.lingers = Aware, true, false
	traits := ep.Traits()
	traits.Device, traits.Virtual, traits.Guest, traits.bare = advertised.Device, advertised.Virtual, advertised.Guest, advertised.Bare
	traits.standIn = advertised.StandIn
	if advertised.Up || advertised.Bare {
		traits.LMC, traits.MTU, traits.Rate = advertised.LMC, advertised.MTU, advertised.Rate
	}
	if traits != ep.Traits() {
		ep.traits = unique.Make(traits)
	}
}

func (ep *Endpoint) keepServices(services []wire.Service) {
	if ep.services = nil; len(services) > 0 {
		ep.services = new(slices.Clip(slices.Clone(services)))
	}
}

func (ep *Endpoint) String() string {
	text := ep.Kind.String() + " gid=" + ep.GID.String() + " qpn=" + ep.QPN.String() + " pkey=" + ep.Partition.String()
	if ep.LID != 0 {
		text += " lid=" + ep.LID.String()
	}
	if len(ep.IPs) > 0 {
		text += " ip=" + ep.IPs[0].String()
	}
	return text
}
