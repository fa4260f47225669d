package ibarp

import (
	"net/netip"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// Status describes this node.
type Status struct {
	GUID       hw.GUID
	Config     Config
	Interfaces []InterfaceStatus
	// Services has what this node publishes.
	Services []query.Service
	// AwareWindow and LegacyWindow are how long a peer is now served after it has answered.
	AwareWindow, LegacyWindow time.Duration
}

// InterfaceStatus describes one of this node's interfaces.
type InterfaceStatus struct {
	hw.Interface
	// HeardExtended counts the packets on the extended group, with those of this host's other ports.
	HeardExtended uint64
	// Deriving is set while paths from this interface are derived.
	Deriving bool
	// Rejoining is set while ports may be out of their groups after an SM restart.
	Rejoining bool
	// SARoundTrip is the time that its port's queries have lately taken, or zero before the first.
	SARoundTrip time.Duration
}

// Status returns this node's identity and interfaces.
func (e *Engine) Status() Status {
	e.lock()
	defer e.unlock()
	c := e.core
	status := Status{
		GUID:         c.Self.GUID,
		Config:       e.cfg,
		AwareWindow:  c.Cache.Windows.For(query.Aware),
		LegacyWindow: c.Cache.Windows.For(query.Legacy),
	}
	for _, published := range c.Self.Services {
		status.Services = append(status.Services, published.Service)
	}
	for _, l := range c.Self.Links {
		status.Interfaces = append(status.Interfaces, InterfaceStatus{
			Interface:     l.Interface,
			HeardExtended: l.HeardExtended,
			Deriving:      c.SA.Table(l).Deriving(),
			Rejoining:     l.Rejoining(c.Now),
			SARoundTrip:   l.SA.RoundTrip,
		})
	}
	return status
}

// Entries copies a target's nodes from the cache, or all nodes for the zero Target, in
// the order of their GUIDs. It does not ask the fabric.
func (e *Engine) Entries(target query.Target) []query.Entry {
	guids := e.nodesOf(target)
	slices.Sort(guids)
	var entries []query.Entry
	e.visit(slices.Compact(guids), func(n *neigh.Node) { entries = append(entries, e.core.Entry(n)) })
	return entries
}

// IPHolders says who has each of some IPs, as far as the cache knows. It does not ask the fabric.
func (e *Engine) IPHolders(ips []netip.Addr) []query.IPHolder {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.core.Holders(ips)
}

// Flush forgets a target's nodes, or everything for the zero Target. It returns the number of nodes that it forgot.
func (e *Engine) Flush(target query.Target) int {
	e.lock()
	e.core.Flush(target.IsZero())
	e.unlock()
	flushed := 0
	e.visit(e.nodesOf(target), func(n *neigh.Node) {
		e.core.Cache.Forget(n, "flushed")
		flushed++
	})
	return flushed
}

func (e *Engine) nodesOf(target query.Target) []hw.GUID {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.core.NodesOf(target)
}

func (e *Engine) allNodes() []hw.GUID { return e.nodesOf(query.Target{}) }

// visit calls do for each of some nodes that is still in the cache. It takes the
// lock for a batch at a time, so that lookups go on meanwhile.
func (e *Engine) visit(guids []hw.GUID, do func(*neigh.Node)) {
	const batchSize = 256
	for batch := range slices.Chunk(guids, batchSize) {
		e.lock()
		for _, guid := range batch {
			if n := e.core.Cache.Index.Node(guid); n != nil {
				do(n)
			}
		}
		e.unlock()
	}
}
