package ibarp

import (
	"maps"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

// Status describes this node.
type Status struct {
	GUID       hw.GUID
	Config     Config
	Interfaces []InterfaceStatus
}

// InterfaceStatus describes one of this node's interfaces.
type InterfaceStatus struct {
	hw.Interface
	// HeardExtended counts packets on the extended group, those of this host's other ports included.
	HeardExtended uint64
	// Deriving is set while PathsDerive holds for this interface.
	Deriving bool
}

// Status returns this node's identity and interfaces.
func (e *Engine) Status() Status {
	e.mu.Lock()
	defer e.mu.Unlock()
	status := Status{GUID: e.local.node.guid, Config: e.cfg}
	for _, l := range e.local.links {
		status.Interfaces = append(status.Interfaces, InterfaceStatus{l.Interface, l.heardExtended, e.derives(l)})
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
	e.eachNode(t, func(n *node) {
		entry := Entry{GUID: n.guid, Name: n.name, UnicastOnly: n.unicastOnly && len(n.records) > 0}
		for _, ep := range n.endpoints {
			entry.Endpoints = append(entry.Endpoints, e.endpointEntry(ep))
		}
		entries = append(entries, entry)
	})
	return entries
}

func (e *Engine) endpointEntry(ep *endpoint) EndpointEntry {
	entry := EndpointEntry{Live: ep.isLive(), Age: e.now.since(ep.heard)}
	ep.copyTo(&entry.Endpoint)
	if via := e.bestPair(ep); via != nil {
		entry.Via = via.link.Name
	}
	for i := range ep.pairs {
		p := &ep.pairs[i]
		if p.reaches() {
			entry.Reached = append(entry.Reached, p.link.Name)
		}
		if cached := e.cachedPath(ep, p); cached != nil && cached.dlid != 0 {
			r := RouteEntry{cached.route(p.link, ep), e.now.since(cached.confirmed)}
			r.Stale = r.Age >= 2*e.cfg.Refresh || cached.confirmed < e.paths.doubted
			entry.Routes = append(entry.Routes, r)
			if ep.kind != Aware && !r.Stale {
				entry.LID = cached.dlid
			}
		}
	}
	return entry
}

// eachNode visits a target's nodes, or all for the zero Target, and counts them.
// It takes the lock for a batch at a time, so that lookups go on.
func (e *Engine) eachNode(t Target, visit func(*node)) (visited int) {
	const batch = 256
	guids := e.guidsOf(t)
	slices.Sort(guids)
	for some := range slices.Chunk(slices.Compact(guids), batch) {
		e.lock()
		for _, guid := range some {
			if n := e.cache.level2[guid]; n != nil {
				visit(n)
				visited++
			}
		}
		e.mu.Unlock()
	}
	return visited
}

func (e *Engine) guidsOf(t Target) (guids []hw.GUID) {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case t.IP.IsValid():
		for _, l := range e.local.links {
			if holder := e.cache.holder(t.IP, l.partition); holder != nil {
				guids = append(guids, holder.node.guid)
			}
		}
	case t.GUID != 0:
		guids = append(guids, t.GUID)
		for ep := range e.cache.onPort(t.GUID) {
			guids = append(guids, ep.node.guid)
		}
	case t.Name == "":
		guids = slices.AppendSeq(make([]hw.GUID, 0, len(e.cache.level2)), maps.Keys(e.cache.level2))
	case e.cache.names[t.Name] != nil:
		guids = append(guids, e.cache.names[t.Name].guid)
	}
	return guids
}
