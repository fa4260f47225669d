package query

import (
	"net/netip"

	"github.com/ibarp/coredns-ibarp/hw"
)

// An Observation is something that the engine has just learned of a node, this one included. It may
// repeat what was known. The cache forgets, so it is for the history to say what has changed.
type Observation struct {
	What Observed
	// Node and Name are zero for a port whose node is unknown.
	Node  hw.GUID
	Name  string
	IsOwn bool
	// Run tells apart the runs of the node's engine. It is set with Described.
	Run uint64
	// IsAnnounced is set if the node has spoken because of a change, and not because it was asked.
	IsAnnounced bool
	Ports       []ObservedPort
	// Pools has the names of the node's services, in order. It is set with Described.
	Pools []string
	// Cause says how the engine knows of PortsDown or PortsUp.
	Cause Cause
	// Detail is for people to read.
	Detail string
}

// An Observed is a kind of Observation.
type Observed uint8

const (
	// Described is a node's own word on its ports and services.
	Described Observed = iota
	// PortsSeen gives the IPs or the LID of a port that no engine speaks for.
	PortsSeen
	// PortsDown is for ports that seem to be dead.
	PortsDown
	// PortsUp is for those that seem to be back.
	PortsUp
	// Stopped is for an engine that has said goodbye.
	Stopped
	// Silent is for one that has ignored a check.
	Silent
	// Forgotten is for a node that has left the cache.
	Forgotten
	// Conflict is for a second claimant of something that the node has.
	Conflict
	// Takeover is for a change in the copies of IPs that this node holds.
	Takeover
)

// A Cause says how it is known that a port is down or up.
type Cause string

// The causes.
const (
	// ByItsHost is the word of the port's own host.
	ByItsHost Cause = "host"
	// ByAnswer is the outcome of a check.
	ByAnswer Cause = "check"
	// BySM is a report of the subnet manager.
	BySM Cause = "sm"
	// ByRemoval is for a port that its host no longer has.
	ByRemoval Cause = "removed"
)

// An ObservedPort is one endpoint's part of an Observation. Unknown values are zero.
type ObservedPort struct {
	GUID   hw.GUID
	Device hw.PortID
	LID    hw.LID
	Rate   hw.Rate
	PKey   hw.PKey
	IPs    []netip.Addr
	// IsGuests is set if the endpoint is a container's, so that the port is not its node's.
	IsGuests bool

	// These are set with Described. A port can have a link, and still wait for the SM.
	HasLink, IsActive bool
	// Downs counts how often the link has gone down during the engine's run. It wraps round.
	Downs uint16
	// State, SMLID and SMRestarts are set for this node's own ports.
	State      hw.PortState
	SMLID      hw.LID
	SMRestarts uint32
}

// A Pool is a service, with the nodes that are known to publish it.
type Pool struct {
	Name    string
	Members []Member
}

// A Member is a node in a Pool.
type Member struct {
	Node hw.GUID
	Name string
	// Port is zero for a service that has a QPN.
	Port uint16
	// IsLive is false for a member that has fallen silent.
	IsLive bool
}
