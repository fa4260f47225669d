package neigh

import (
	"net/netip"
	"slices"
	"unique"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// An Endpoint is one IPoIB interface of a node.
type Endpoint struct {
	// Node is nil once the endpoint has left the cache.
	Node *Node
	// These link the endpoint into the Index's lists.
	nextOnPort, nextWithLID *Endpoint
	// IPs has the recorded ones first. Answers share it and services, so no element is ever overwritten.
	IPs []netip.Addr
	// services is what its last record published. It is a pointer because most endpoints have none, and are smaller that way.
	services *[]query.Service
	contacts contacts
	traits   unique.Handle[Traits]
	// inlineIP backs IPs while there is only one, which saves an allocation.
	inlineIP [1]netip.Addr

	// Heard is when the endpoint's state was last settled, by an answer or by silence.
	Heard mono.Time
	// HeldUntil is how long it is ranked last, after it has come back.
	HeldUntil mono.Time
	// EngineAskedAt is when a legacy endpoint last had the chance to show that it is aware.
	EngineAskedAt mono.Time

	GID       hw.GID
	QPN       hw.QPN
	Partition hw.PKey
	// LID is the one that its engine advertises. LastLID outlasts that, and may come from the SA.
	LID, LastLID hw.LID
	// recorded is how many of IPs its node's record lists.
	recorded uint16
	Kind     query.Kind
	// Listed is set if a record lists it, or did before its engine went away.
	Listed bool
	// lingers is set while the record of its silent engine is still served.
	lingers   bool
	isSuspect bool
	state     State
}

// Traits are what a record says of a port that is the same on many hosts. Endpoints share them.
type Traits struct {
	Device hw.PortID
	Rate   hw.Rate
	MTU    hw.MTU
	LMC    uint8
	// Flags are those of the hardware address, as its kernel has them. A legacy endpoint has no other trait.
	Flags   hw.Flags
	Virtual bool
	// Guest is set if the port, its GUID and its LID are another node's.
	Guest   bool
	standIn bool
	bare    bool
}

// Traits returns zeros for those that are unknown.
func (ep *Endpoint) Traits() Traits {
	if ep.traits == (unique.Handle[Traits]{}) {
		return Traits{}
	}
	return ep.traits.Value()
}

// IsAware reports whether an engine speaks for the endpoint.
func (ep *Endpoint) IsAware() bool { return ep.Kind == query.Aware }

// IsBare reports whether the endpoint is Down, but its engine says that its port is active.
func (ep *Endpoint) IsBare() bool { return ep.state == Down && ep.IsAware() && ep.Traits().bare }

// Port returns the GUID of the endpoint's port.
func (ep *Endpoint) Port() hw.GUID { return ep.GID.GUID() }

// Addr returns the endpoint's hardware address.
func (ep *Endpoint) Addr() hw.Addr { return hw.Addr{GID: ep.GID, QPN: ep.QPN} }

// In reports whether the endpoint is in a partition, which may be self.AnyPartition.
func (ep *Endpoint) In(partition hw.PKey) bool {
	return partition == self.AnyPartition || partition == ep.Partition
}

// ServedAs returns the endpoint's Kind, which is still Aware while a recent record lingers.
func (ep *Endpoint) ServedAs() query.Kind {
	if ep.lingers && ep.LID != 0 {
		return query.Aware
	}
	return ep.Kind
}

// Holds reports whether an IP is one of the endpoint's.
func (ep *Endpoint) Holds(ip netip.Addr) bool { return slices.Contains(ep.IPs, ip) }

// Recorded returns the IPs that a record has given the endpoint, in the record's order.
func (ep *Endpoint) Recorded() []netip.Addr { return slices.Clip(ep.IPs[:ep.recorded]) }

// Unrecorded reports whether an aware endpoint has an IP by its kernel's word alone.
//
// A kernel answers ARP for more than its node's record lists: for the hosts that it is a proxy
// for, and for the IPs of other interfaces. Such an IP is checked on its own, as a legacy one is.
func (ep *Endpoint) Unrecorded(ip netip.Addr) bool {
	return ep.IsAware() && slices.Contains(ep.IPs[ep.recorded:], ip)
}

// engineVouchesFor reports whether one of the endpoint's IPs stands or falls with its record.
func (ep *Endpoint) engineVouchesFor(ip netip.Addr) bool { return ep.IsAware() && !ep.Unrecorded(ip) }

// hasKernelIPs reports whether the endpoint has IPs that no engine vouches for, or may get some.
func (ep *Endpoint) hasKernelIPs() bool { return !ep.IsAware() || len(ep.IPs) > int(ep.recorded) }

// Services returns what the endpoint's node publishes on it. Only an engine can vouch for that.
func (ep *Endpoint) Services() []query.Service {
	if !ep.IsAware() && !ep.lingers {
		return nil
	}
	return ep.lastServices()
}

// lastServices returns what the last record published, even if the engine has fallen silent since.
func (ep *Endpoint) lastServices() []query.Service {
	if ep.services == nil {
		return nil
	}
	return *ep.services
}

// Serves reports whether the endpoint has a service.
func (ep *Endpoint) Serves(service string) bool { return hasService(ep.Services(), service) }

// HasServed reports whether the endpoint has a service, or had it when its engine fell silent.
func (ep *Endpoint) HasServed(service string) bool { return hasService(ep.lastServices(), service) }

func hasService(services []query.Service, name string) bool {
	return slices.ContainsFunc(services, func(s query.Service) bool { return s.Name == name })
}

// keepServices makes a copy, because the message that they came in is reused.
func (ep *Endpoint) keepServices(services []query.Service) {
	ep.services = nil
	if len(services) > 0 {
		kept := slices.Clip(slices.Clone(services))
		ep.services = &kept
	}
}

// describe makes the endpoint aware, with the traits that a record gives it.
func (ep *Endpoint) describe(advertised *wire.Endpoint) {
	ep.Kind = query.Aware
	ep.Listed = true
	ep.lingers = false

	traits := ep.Traits()
	traits.Flags = advertised.Addr.Flags &^ hw.FlagAware
	traits.Device = advertised.Device
	traits.Virtual = advertised.Virtual
	traits.Guest = advertised.Guest
	traits.bare = advertised.Bare
	traits.standIn = advertised.StandIn
	if advertised.IsActive() { // A dead port keeps its last values.
		traits.LMC = advertised.LMC
		traits.MTU = advertised.MTU
		traits.Rate = advertised.Rate
	}
	ep.setTraits(traits)
}

// noteFlags takes the flags of a standard packet's sender.
func (ep *Endpoint) noteFlags(flags hw.Flags) {
	traits := ep.Traits()
	traits.Flags = flags &^ hw.FlagAware
	ep.setTraits(traits)
}

func (ep *Endpoint) setTraits(traits Traits) {
	if traits != ep.Traits() {
		ep.traits = unique.Make(traits)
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
