package api

import (
	"net/netip"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/resolver/record"
)

// A Reply is one line from the server, with one field set.
type Reply struct {
	Status  *Status  `json:"status,omitempty"`
	Node    *Node    `json:"node,omitempty"`
	Flushed *int     `json:"flushed,omitempty"`
	Verdict *Verdict `json:"verdict,omitempty"`
	Probe   *Probe   `json:"probe,omitempty"`
	Event   *Event   `json:"event,omitempty"`
	Port    *Port    `json:"port,omitempty"`
	Cable   *Cable   `json:"cable,omitempty"`
	Pool    *Pool    `json:"pool,omitempty"`
	// Host is the name of a host that the server knows.
	Host string `json:"host,omitempty"`
	// Contradiction describes a host in the files that the fabric shows to be several machines.
	Contradiction string `json:"contradiction,omitempty"`
	// Holding says that a watch or a service is in place.
	Holding bool   `json:"holding,omitempty"`
	Done    bool   `json:"done,omitempty"`
	Error   *Error `json:"error,omitempty"`
}

// Seconds is a duration in the form that JSON gives it.
type Seconds float64

// SecondsOf rounds a duration to microseconds.
func SecondsOf(d time.Duration) Seconds { return Seconds(d.Microseconds()) / 1e6 }

// Duration is the inverse of [SecondsOf].
func (s Seconds) Duration() time.Duration { return time.Duration(float64(s) * float64(time.Second)) }

// A Node is an entry of the cache's second level. The first level is the
// partition and IPs of each endpoint.
type Node struct {
	GUID      hw.GUID    `json:"guid,omitzero"`
	Name      string     `json:"name,omitempty"`
	Endpoints []Endpoint `json:"endpoints"`
}

// An Endpoint is one cached interface of a node.
type Endpoint struct {
	GID  hw.GID       `json:"gid"`
	LID  hw.LID       `json:"lid,omitzero"`
	QPN  hw.QPN       `json:"qpn,omitzero"`
	PKey hw.PKey      `json:"pkey"`
	Kind record.Kind  `json:"kind"`
	IPs  []netip.Addr `json:"ips,omitempty"`
	Live bool         `json:"live"`
	// Age is the time since the endpoint was last heard.
	Age Seconds `json:"age_seconds"`
	// Reached names the local interfaces that reach the endpoint.
	Reached  []string     `json:"reached,omitempty"`
	Paths    []CachedPath `json:"paths,omitempty"`
	Services []Service    `json:"services,omitempty"`
}

// A CachedPath is a path, with the time since the SA last confirmed it.
type CachedPath struct {
	Path
	Via string  `json:"via"`
	Age Seconds `json:"age_seconds"`
}

// A Path is a path record, under the keys that it has in DNS.
type Path struct {
	SGID         hw.GID  `json:"sgid"`
	DGID         hw.GID  `json:"dgid"`
	SLID         hw.LID  `json:"slid"`
	DLID         hw.LID  `json:"dlid"`
	PKey         hw.PKey `json:"pkey"`
	SL           uint8   `json:"sl"`
	MTU          hw.MTU  `json:"mtu"`
	Rate         hw.Rate `json:"rate_mbps"`
	Lifetime     uint8   `json:"life"`
	TrafficClass uint8   `json:"tclass"`
	FlowLabel    uint32  `json:"flow"`
	HopLimit     uint8   `json:"hop"`
	Device       string  `json:"dev"`
	Port         uint8   `json:"port"`
	Stale        bool    `json:"stale"`
	Derived      bool    `json:"derived,omitzero"`
}

// PathOf flattens a path record.
func PathOf(p record.Path) Path {
	return Path{
		SGID:         p.SGID,
		DGID:         p.DGID,
		SLID:         p.SLID,
		DLID:         p.DLID,
		PKey:         p.PKey,
		SL:           p.SL,
		MTU:          p.MTU,
		Rate:         p.Rate,
		Lifetime:     p.Lifetime,
		TrafficClass: p.TrafficClass,
		FlowLabel:    p.FlowLabel,
		HopLimit:     p.HopLimit,
		Device:       p.Port.Device,
		Port:         p.Port.Number,
		Stale:        p.Stale,
		Derived:      p.Derived,
	}
}

// A Verdict is what the SA says of one cached endpoint, as seen from one local interface.
type Verdict struct {
	Subject
	// Unchecked says why the SA gave no verdict.
	Unchecked   string       `json:"unchecked,omitempty"`
	Differences []Difference `json:"differences,omitempty"`
}

// A Subject is the endpoint and local interface that a verdict is about.
type Subject struct {
	Node hw.GUID `json:"node,omitzero"`
	Name string  `json:"name,omitempty"`
	GID  hw.GID  `json:"gid"`
	Via  string  `json:"via"`
}

// A Difference is a field on which the cache and the SA disagree.
type Difference struct {
	Field  string `json:"field"`
	Cached string `json:"cached"`
	Actual string `json:"actual"`
}

// A Probe is what the server found when it tried one interface.
type Probe struct {
	Interface string `json:"interface"`
	// SAError is why the SA did not give the path from the port to itself.
	SAError string `json:"sa_error,omitempty"`
	// NoSAAccess is set if the server has no access to the device through which it asks the SA.
	NoSAAccess bool `json:"no_sa_access,omitempty"`
	// Asked names the aware peer that was asked on the extended group, if one is known.
	Asked string `json:"asked,omitempty"`
	// Answered is set if that peer answered in any way.
	Answered bool `json:"answered,omitempty"`
	// Delivered is set if a packet then arrived on the extended group.
	Delivered bool `json:"delivered,omitempty"`
	// UnicastOnly counts the aware peers that have never been heard on the group.
	UnicastOnly int `json:"unicast_only,omitempty"`
	// Table is nil if the SA does not answer, or if paths are off.
	Table *PathTable `json:"table,omitempty"`
}

// A PathTable sums up the SA's table of all the paths from one port.
type PathTable struct {
	// Error is why the SA did not give the table.
	Error string `json:"error,omitempty"`
	Paths int    `json:"paths"`
	// Kinds has the different paths to other hosts, the most common first.
	Kinds []PathKind `json:"kinds,omitempty"`
}

// A PathKind is all that a path has besides its ends, and one port to which the path is so.
type PathKind struct {
	Example      hw.GID  `json:"example"`
	SL           uint8   `json:"sl"`
	MTU          hw.MTU  `json:"mtu"`
	Rate         hw.Rate `json:"rate_mbps"`
	Lifetime     uint8   `json:"life"`
	TrafficClass uint8   `json:"tclass"`
	FlowLabel    uint32  `json:"flow"`
	HopLimit     uint8   `json:"hop"`
}

// A Port is one of the server's own, as it is now and as it has been at its best.
type Port struct {
	Device string  `json:"dev"`
	Port   uint8   `json:"port"`
	GUID   hw.GUID `json:"guid"`
	// State is zero for a port that is gone, or cannot be read.
	State hw.PortState `json:"state"`
	LID   hw.LID       `json:"lid,omitzero"`
	Rate  hw.Rate      `json:"rate_mbps,omitzero"`
	// BestRate is zero for a port that has never been active.
	BestRate hw.Rate `json:"best_rate_mbps,omitzero"`
	// These count from the server's start.
	Downs      uint64 `json:"downs"`
	LIDChanges uint64 `json:"lid_changes"`
	SMChanges  uint64 `json:"sm_changes"`
}

// PortID names the port.
func (p *Port) PortID() hw.PortID { return hw.PortID{Device: p.Device, Number: p.Port} }

// A Cable is the far end of an adapter port's cable, as the inventory has it.
type Cable struct {
	Port       hw.GUID `json:"port"`
	Switch     string  `json:"switch,omitempty"`
	SwitchGUID hw.GUID `json:"switch_guid"`
	SwitchPort uint8   `json:"switch_port"`
}

// A Pool is a service, with the nodes that are known to publish it.
type Pool struct {
	Name    string   `json:"name"`
	Members []Member `json:"members"`
}

// A Member is a node in a Pool.
type Member struct {
	Node hw.GUID `json:"node"`
	Name string  `json:"name,omitempty"`
	Port uint16  `json:"port,omitzero"`
	Live bool    `json:"live"`
}
