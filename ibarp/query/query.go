package query

import (
	"net/netip"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// A Query says which node to find, and how much to find out about it.
// A Query with only a Target is enough to choose an IP.
type Query struct {
	// Target may be zero if Host has addresses, or in a Survey of this host.
	Target Target
	// Scope leaves out the endpoints that its interfaces do not reach, and the IPs that they do not cover.
	Scope Scope
	// Host adds what the resolver knows of the target's host.
	Host Host
	// Asker says on whose behalf the query is made.
	Asker Asker

	// LIDs asks the SA for the LIDs that no node advertises.
	LIDs bool
	// Routes asks for the path to each endpoint that this host reaches.
	Routes bool
	// AllPorts adds, last, the bare ports: those that are active while their interfaces are down.
	// A bare port has no QPN, IP or service. It has a Via only if the SA is asked, which
	// is for Routes, for a Survey, or for LIDs through Scope.Via.
	AllPorts bool
	// Survey finds out which local interface reaches each of the node's ports, from the SA if need be.
	// With no Target and no Host, it gives the Scope's own interfaces, each as its Via.
	Survey bool
	// Named has the resolver give the answer the name with the most authority, or
	// none. Without it, the answer's name means nothing. The engine ignores it.
	Named bool
	// Recheck asks the fabric, and waits, even if the cache is fresh.
	Recheck bool
	// PrimaryOnly lets only an interface's primary IP bring its host's other ports
	// into the answer. It is for a name that may be a service's, whose IP floats.
	PrimaryOnly bool

	// Began makes this lookup go on from an earlier one, whose Answer gives the value.
	// What the fabric has settled since then is not asked again.
	Began mono.Time
	// Deadline, if set, ends the waiting early. Unlike a context's deadline, it leaves
	// what is known by then to be served.
	Deadline mono.Time
}

// WantsLIDs reports whether the query needs more of an endpoint than its IPs.
func (q *Query) WantsLIDs() bool { return q.LIDs || q.Routes || q.Survey }

// A Host gathers addresses into one machine, which ARP cannot do for legacy nodes.
type Host struct {
	// IPs are asked for where they are on-link, and otherwise skipped.
	IPs []netip.Addr
	// Ports bring in the endpoints that have been heard on them. They are asked for only if no IP is on-link.
	Ports []hw.GUID
	// Name is the host's own name. A node that advertises it is the host, whichever of its IPs led to it.
	Name string
	// GUID is the answer's GUID if the host is legacy. Zero takes its lowest port GUID.
	GUID hw.GUID
}

// HasAddresses reports whether the host has any IP or port.
func (h *Host) HasAddresses() bool { return len(h.IPs) > 0 || len(h.Ports) > 0 }

// A Port names a peer's port in a partition. A zero PKey allows any partition.
type Port struct {
	GUID hw.GUID
	PKey hw.PKey
}

// An Asker tells apart those who share this host's engine, such as users or containers. They
// take turns at the fabric, and each has its own share of the limits. Any number will do, zero too.
type Asker uint64
