package query

import (
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// An Answer describes one node. A known node with no live endpoint has no Endpoints.
type Answer struct {
	// GUID is zero for an unidentified node.
	GUID hw.GUID
	// Name is the name that the node advertises or last advertised, unless the resolver knows a better one.
	Name string
	// Listed is set if the GUID and the name come from the node's own record.
	Listed bool
	// Endpoints has the live endpoints that the query's scope allows, best first.
	Endpoints []Endpoint
	// Unreached has those that may be alive, but that no interface of the scope is known to reach.
	Unreached []Endpoint
	// Dead has those that are down, or have ignored a check. In a survey (see Query.Survey), a port that has never been heard is here with only its IP.
	Dead []Endpoint

	// Holders says who has each on-link IP of the query, as far as that has been heard.
	Holders []IPHolder
	// Floats is set if the target is a further IP of an interface, such as a service's, and not the
	// interface's first. Such an IP may move to another host, so the answer has only the port that has it.
	Floats bool
	// Proxied is set if an aware node's kernel answers ARP for the target, but the node's engine does not list it.
	// Under proxy ARP the target is then another machine, so the answer has no name and no services.
	Proxied bool
	// Began is when the lookup began. See Query.Began.
	Began mono.Time
}

// Routes returns the route of each endpoint that has one, in the endpoints' order.
func (a *Answer) Routes() []Route {
	var routes []Route
	for i := range a.Endpoints {
		if route := a.Endpoints[i].Route; route != nil {
			routes = append(routes, *route)
		}
	}
	return routes
}

// A Kind says how an endpoint is known.
type Kind uint8

const (
	// Legacy endpoints answer only standard ARP.
	Legacy Kind = iota
	// Aware endpoints are listed by their node's own engine.
	Aware
	// Unidentified endpoints are flagged as aware, but have not yet given their GUID.
	Unidentified
	// Static endpoints come from an inventory file, and have not been heard on the fabric.
	Static
)

func (k Kind) String() string {
	return [...]string{"legacy", "aware", "unidentified", "static"}[k]
}

// An Endpoint is one IPoIB interface of a node. Unknown values are zero. Its
// slices are shared with the cache and must not be changed.
type Endpoint struct {
	GID  hw.GID
	QPN  hw.QPN
	LID  hw.LID
	PKey hw.PKey
	Rate hw.Rate
	Kind Kind
	// Bare is set for an active port whose interfaces are down.
	Bare bool
	// Device is what its own host calls the port.
	Device hw.PortID
	// Via is the best local interface that reaches it, if any does.
	Via string
	// Source is the local IP to bind, so as to leave by Via.
	Source netip.Addr
	// IPs starts with the IP that was asked for. The other on-link IPs follow, led by those of
	// Query.Host, or else by the interface's first. None is IPv6 link-local.
	IPs []netip.Addr
	// Floating has those of the IPs that its engine lists after the primary one. They may move to another host.
	Floating []netip.Addr
	Services []Service
	// Route is set if the query asked for routes, and the SA has given one.
	Route *Route
}

// Port returns the GUID of the endpoint's port.
func (e *Endpoint) Port() hw.GUID { return e.GID.GUID() }

// A Route is the path to one endpoint.
type Route struct {
	Path hw.Path
	// Port and Via are the local port and interface that the path starts from.
	Port hw.PortID
	Via  string
	// Stale is set if the SA has not confirmed the path lately.
	Stale bool
	// Derived is set if the path is the SA's answer for a like peer, with this peer's LID.
	Derived bool
}

// A PortRoute is the route to a Port, or the reason why there is none.
type PortRoute struct {
	Route
	// Source is the local IP to bind, so as to leave by Via.
	Source netip.Addr
	Err    error
}

// An IPHolder is the node that answers for an IP.
type IPHolder struct {
	IP   netip.Addr
	GUID hw.GUID
	// Name is the name that the node advertises.
	Name string
	// Ports has all the node's ports that have been heard.
	Ports []hw.GUID
	// Aware is set if the node's engine has listed its ports.
	Aware bool
	// Live is set if the endpoint that has the IP is alive.
	Live bool
}

// A LIDAnswer says whose a LID is. Separate subnets repeat LIDs, so it can name several ports.
type LIDAnswer struct {
	// Holders has the ports that have the LID, and then those that had it last on a subnet where none has it now.
	Holders []LIDHolder
	// Vacant is set if, on some subnet, no port is known to have the LID now.
	Vacant bool
	// Partial is set if an SA was silent, so that another port may have the LID on its subnet.
	Partial bool
}

// Has reports whether a port is among the holders.
func (a *LIDAnswer) Has(port hw.GUID) bool {
	return slices.ContainsFunc(a.Holders, func(h LIDHolder) bool { return h.Endpoint.Port() == port })
}

// A LIDHolder is a port that has a LID, or had it last.
type LIDHolder struct {
	// GUID and Name are those of the port's node.
	GUID hw.GUID
	Name string
	// Endpoint is Static if the port has never been heard.
	Endpoint Endpoint
	// Active is set if the node's engine or the SA says that the port has the LID now.
	Active bool
	// Type and Description are known if the SA was asked. The description may be any bytes.
	Type        hw.NodeType
	Description string
}

// IsHost reports whether the port is a host's, as far as is known, and not a switch's or a router's.
func (h *LIDHolder) IsHost() bool { return h.Type != hw.NodeSwitch && h.Type != hw.NodeRouter }
