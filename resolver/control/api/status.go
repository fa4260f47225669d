package api

import (
	"net/netip"
	"strings"

	"github.com/ibarp/coredns-ibarp/hw"
)

// Status describes a server.
type Status struct {
	Version string `json:"version"`
	// Zone is the zone that the server serves, and DNS is the address at which it listens.
	Zone        string  `json:"zone"`
	DNS         string  `json:"dns"`
	Uptime      Seconds `json:"uptime_seconds"`
	Simulated   bool    `json:"simulated"`
	KernelPaths bool    `json:"kernel_paths"`
	// Engine is nil under "interfaces none".
	Engine *Engine `json:"engine,omitempty"`
	// Takeover is nil without real interfaces.
	Takeover *Takeover `json:"takeover,omitempty"`
	// KernelARP and Traps are nil without their options.
	KernelARP *KernelARP  `json:"kernel_arp,omitempty"`
	Traps     *Traps      `json:"traps,omitempty"`
	Unmatched []Unmatched `json:"unmatched,omitempty"`
}

// An Unmatched is an `interfaces` or `via` line of the Corefile that matches no interface.
type Unmatched struct {
	Option   string   `json:"option"`
	Patterns []string `json:"patterns"`
	// Existing has the interfaces that the line could match.
	Existing []string `json:"existing,omitempty"`
}

func (u Unmatched) String() string {
	problem := "`" + u.Option + " " + strings.Join(u.Patterns, " ") + "` matches no interface"
	if len(u.Existing) == 0 {
		return problem + ": this host has no IPoIB interface"
	}
	return problem + ": choose among " + strings.Join(u.Existing, ", ")
}

// KernelARP describes the server's answers to the kernel's requests for addresses.
type KernelARP struct {
	Answered uint64 `json:"answered"`
	Declined uint64 `json:"declined"`
	// Entries is the number that the server has in the kernel's neighbour table.
	Entries int `json:"entries"`
	// Problem says why the kernel's settings could not be changed.
	Problem string `json:"problem,omitempty"`
}

// Traps describes the server's subscriptions to the SM's reports.
type Traps struct {
	// Ports has one active port on each subnet.
	Ports []TrapPort `json:"ports"`
}

// A TrapPort is a port that is meant to be subscribed.
type TrapPort struct {
	Device     string `json:"dev"`
	Port       uint8  `json:"port"`
	Subscribed bool   `json:"subscribed"`
	Problem    string `json:"problem,omitempty"`
}

// PortID names the port.
func (p *TrapPort) PortID() hw.PortID { return hw.PortID{Device: p.Device, Number: p.Port} }

// Engine describes a server's side of the fabric.
type Engine struct {
	Name string  `json:"name"`
	GUID hw.GUID `json:"guid,omitzero"`
	// NotReady says why the engine cannot answer. It is empty if the engine is ready.
	NotReady     string      `json:"not_ready,omitempty"`
	Paths        string      `json:"paths"`
	Refresh      Seconds     `json:"refresh_seconds"`
	Capacity     int         `json:"capacity"`
	Mark         bool        `json:"mark"`
	AwareWindow  Seconds     `json:"aware_window_seconds"`
	LegacyWindow Seconds     `json:"legacy_window_seconds"`
	Interfaces   []Interface `json:"interfaces"`
	// Published has this host's services.
	Published []Service `json:"published,omitempty"`
	Counters  Counters  `json:"counters"`
}

// An Interface is a local IPoIB interface, with its port.
type Interface struct {
	Name     string         `json:"name"`
	Device   string         `json:"dev"`
	Port     uint8          `json:"port"`
	State    string         `json:"state"`
	Carrier  bool           `json:"carrier"`
	Up       bool           `json:"up"`
	GID      hw.GID         `json:"gid"`
	LID      hw.LID         `json:"lid,omitzero"`
	SMLID    hw.LID         `json:"sm_lid,omitzero"`
	QPN      hw.QPN         `json:"qpn"`
	PKey     hw.PKey        `json:"pkey"`
	MTU      hw.MTU         `json:"mtu,omitzero"`
	Rate     hw.Rate        `json:"rate_mbps,omitzero"`
	Prefixes []netip.Prefix `json:"ips,omitempty"`
	// AnswersForSiblings is set where arp_ignore is 0.
	AnswersForSiblings bool    `json:"answers_for_siblings"`
	StandardGroup      hw.GID  `json:"standard_group"`
	ExtendedGroup      hw.GID  `json:"extended_group"`
	HeardExtended      uint64  `json:"heard_extended"`
	Deriving           bool    `json:"deriving"`
	Rejoining          bool    `json:"rejoining"`
	SARoundTrip        Seconds `json:"sa_round_trip_seconds,omitzero"`
}

// InterfaceOf fills in all that a host knows of an interface without an engine.
func InterfaceOf(i *hw.Interface) Interface {
	return Interface{
		Name:               i.Name,
		Device:             i.Port.ID.Device,
		Port:               i.Port.ID.Number,
		State:              i.Port.State.String(),
		Carrier:            i.Carrier,
		Up:                 i.Up(),
		GID:                i.Addr.GID,
		LID:                i.Port.LID,
		SMLID:              i.Port.SMLID,
		QPN:                i.Addr.QPN,
		PKey:               i.PKey,
		MTU:                i.Port.MTU,
		Rate:               i.Port.Rate,
		Prefixes:           i.Prefixes,
		AnswersForSiblings: i.AnswersForSiblings,
		StandardGroup:      i.Broadcast.GID,
		ExtendedGroup:      hw.ExtendedGroup(i.Broadcast).GID,
	}
}

// PortID names the interface's port.
func (i *Interface) PortID() hw.PortID { return hw.PortID{Device: i.Device, Number: i.Port} }

// Counters are an engine's totals since it started.
type Counters struct {
	Level1         Level             `json:"level1"`
	Level2         Level             `json:"level2"`
	Endpoints      int               `json:"endpoints"`
	EndpointStates map[string]uint64 `json:"endpoint_states"`
	Evictions      uint64            `json:"evictions"`
	Pending        int               `json:"pending"`
	Services       int               `json:"services"`
	// Withheld counts those of the Services that are not offered, because nothing listens on their port.
	Withheld int `json:"withheld_services"`
	// Messages is keyed by group and direction, such as "extended in", and then by kind.
	Messages    map[string]map[string]uint64 `json:"messages"`
	Drops       map[string]uint64            `json:"drops"`
	Conflicts   map[string]uint64            `json:"conflicts"`
	PathQueries map[string]uint64            `json:"sa_queries"`
	// Reports counts the SM's reports of ports, from the SA or from peers.
	Reports uint64 `json:"sm_reports"`
	// PathLatency is the mean time that the SA took.
	PathLatency Seconds `json:"sa_latency_seconds"`
}

// A Level has the counters of one level of the cache.
type Level struct {
	Entries int    `json:"entries"`
	Hits    uint64 `json:"hits"`
	Misses  uint64 `json:"misses"`
}
