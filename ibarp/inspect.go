package ibarp

import (
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/choose"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/core"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
)

// Status describes this node.
type Status struct {
	GUID       hw.GUID
	Config     Config
	Interfaces []InterfaceStatus
	// AwareWindow and LegacyWindow are how long a peer is now served after it has answered.
	AwareWindow, LegacyWindow time.Duration
}

// InterfaceStatus describes one of this node's interfaces.
type InterfaceStatus struct {
	hw.Interface
	// HeardExtended counts packets on the extended group, those of this host's other ports included.
	HeardExtended uint64
	// Deriving is set while paths from this interface are derived.
	Deriving bool
	// Rejoining is set while ports may be out of their groups after an SM restart.
	Rejoining bool
	// SARoundTrip is the time that its port's path queries have lately taken, or zero before the first.
	SARoundTrip time.Duration
}

// Status returns this node's identity and interfaces.
func (e *Engine) Status() Status {
	e.lock()
	defer e.unlock()
	now, cache := e.core.Now, e.core.Cache
	status := Status{GUID: e.core.Self.GUID, Config: e.cfg, AwareWindow: cache.Window(now, neigh.Aware), LegacyWindow: cache.Window(now, neigh.Legacy)}
	for _, l := range e.core.Self.Links {
		table := e.core.Table(l)
		status.Interfaces = append(status.Interfaces, InterfaceStatus{
			Interface: l.Interface, HeardExtended: l.HeardExtended, Rejoining: l.Rejoining(now),
			Deriving: table.Deriving(now), SARoundTrip: table.RoundTrip,
		})
	}
	return status
}

// An Entry is a node in level 2. Level 1 is the (PKey, IP) pairs of its endpoints.
type Entry struct {
	GUID hw.GUID
	Name string
	// UnicastOnly is set for an aware node that has not been heard on the extended group.
	UnicastOnly bool
	Endpoints   []EndpointEntry
}

// An EndpointEntry is a cached endpoint, live or not.
type EndpointEntry struct {
	Endpoint
	Live bool
	// Age is the time since it was last heard or checked.
	Age time.Duration
	// Reached names the local interfaces that reach it.
	Reached []string
	Routes  []RouteEntry
}

// A RouteEntry is a cached answer of the SA.
type RouteEntry struct {
	Route
	Age time.Duration
}

// Entries copies a target's nodes from the cache, or all for the zero Target, in
// GUID order. It does not ask the fabric.
func (e *Engine) Entries(t Target) []Entry {
	var entries []Entry
	e.eachNode(t, func(n *neigh.Node) {
		entry := Entry{GUID: n.GUID, Name: n.Name, UnicastOnly: n.UnicastOnly()}
		for _, ep := range n.Endpoints {
			entry.Endpoints = append(entry.Endpoints, entryOf(e.core, ep))
		}
		entries = append(entries, entry)
	})
	return entries
}

func entryOf(c *core.Core, ep *neigh.Endpoint) EndpointEntry {
	c.Cache.Age(c.Now, ep)
	scope := c.Scope(0, wire.Question{})
	via, ips := choose.Via(ep, scope), choose.IPs(ep, scope)
	ips = append(slices.Clip(ips), ep.IPs[len(ips):]...) // those that its record lacks
	entry := EndpointEntry{Endpoint: endpointOf(ep, via, ips), Live: ep.Live(), Age: c.Now.Sub(ep.Heard)}
	for _, l := range c.Self.Links {
		if ep.Contact(l).Reaches() {
			entry.Reached = append(entry.Reached, l.Name)
		}
		if cached, ok := c.Table(l).Cached(c.Now, c.Peer(ep, l), 2*c.Cache.Refresh); ok && l.Partition == ep.Partition {
			entry.Routes = append(entry.Routes, RouteEntry{routeOf(core.Route{Route: cached, From: l}), c.Now.Sub(cached.Confirmed)})
			if ep.Kind != neigh.Aware && !cached.Stale {
				entry.LID = cached.DLID
			}
		}
	}
	return entry
}

// Flush forgets a target's node, or everything for the zero Target. It returns
// the number of nodes that it forgot.
func (e *Engine) Flush(t Target) int {
	e.lock()
	e.core.Flush(t == Target{})
	e.unlock()
	return e.eachNode(t, func(n *neigh.Node) { e.core.Cache.Forget(n, "flushed") })
}

// eachNode visits a target's nodes, or all for the zero Target, and counts them.
// It takes the lock for a batch at a time, so that lookups go on.
func (e *Engine) eachNode(t Target, visit func(*neigh.Node)) (visited int) {
	const batch = 256
	e.mu.Lock()
	guids := e.core.NodesOf(t.toCore())
	e.mu.Unlock()
	slices.Sort(guids)
	for some := range slices.Chunk(slices.Compact(guids), batch) {
		e.lock()
		for _, guid := range some {
			if n := e.core.Cache.Index.Node(guid); n != nil {
				visit(n)
				visited++
			}
		}
		e.unlock()
	}
	return visited
}
