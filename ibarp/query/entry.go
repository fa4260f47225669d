package query

import (
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

// An Entry is a node as level 2 of the cache has it. Level 1 is the partition and IPs of each endpoint.
type Entry struct {
	GUID hw.GUID
	Name string
	// UnicastOnly is set for an aware node that has not been heard on the extended group.
	UnicastOnly bool
	Endpoints   []EndpointEntry
}

// An EndpointEntry is a cached endpoint, alive or not.
type EndpointEntry struct {
	Endpoint
	// LMC is what its engine advertises, or zero.
	LMC  uint8
	Live bool
	// Age is the time since it was last heard or checked.
	Age time.Duration
	// Reached names the local interfaces that reach it.
	Reached []string
	// Routes has the paths that a lookup would serve.
	Routes []RouteEntry
}

// A RouteEntry is a cached route, and the time since the SA confirmed it.
type RouteEntry struct {
	Route
	Age time.Duration
}
