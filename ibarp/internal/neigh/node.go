package neigh

import (
	"iter"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// A Node is an entry of level 2.
//
// Its listed endpoints are those of its record, and are siblings of each other. Any others
// are legacy endpoints on the port whose GUID this is. Those may be containers, so each stands alone.
type Node struct {
	GUID      hw.GUID
	Name      string
	Endpoints []*Endpoint
	// inlineEndpoints backs Endpoints while they fit, which saves an allocation.
	inlineEndpoints [2]*Endpoint
	// records says which record of each partition the cache holds. inlineRecord backs it while there is only one.
	records      []heldRecord
	inlineRecord [1]heldRecord
	// older and newer link the node into an eviction queue.
	older, newer *Node

	incarnation wire.Incarnation
	// aftermath is nil until an engine of the node has ended or fallen silent, which few ever do.
	aftermath *aftermath

	// SpokeAt is when the node's engine last spoke or, if it has had none, its kernel.
	SpokeAt mono.Time
	// claimedAt is when its engine took its name and its GUID, or zero if the engine does not say.
	claimedAt mono.Time

	// usedAt is the last lookup that Windows has counted.
	usedAt    mono.Time
	countedIn countedIn
	// periodsInUse counts the windows in which this host has used the node with no long pause, up to steadyPeriods.
	periodsInUse uint8
	// used is set for good by the first lookup.
	used bool
	// usedLately is set by each lookup, and cleared when eviction passes by.
	usedLately bool
	// unicastOnly is set while the node's extended messages have come by unicast alone.
	unicastOnly bool
}

// An aftermath has the times that follow the end, or the silence, of a node's engine.
type aftermath struct {
	// retired is the incarnation before. Its late packets are ignored until retiredUntil.
	retired      wire.Incarnation
	retiredUntil mono.Time
	// lingersUntil is when the record of an engine that has fallen silent stops being served.
	lingersUntil mono.Time
}

func (n *Node) ensureAftermath() *aftermath {
	if n.aftermath == nil {
		n.aftermath = new(aftermath)
	}
	return n.aftermath
}

func (n *Node) hasRetired(incarnation wire.Incarnation, now mono.Time) bool {
	return n.aftermath != nil && n.aftermath.retired == incarnation && now < n.aftermath.retiredUntil
}

// A heldRecord notes which record of a partition the cache holds.
type heldRecord struct {
	sequence  wire.Sequence
	partition hw.PKey
	// whole is false if the record claims something that another node holds. Its next copy is then read again.
	whole bool
}

// record returns nil if the cache holds no record of the partition.
func (n *Node) record(partition hw.PKey) *heldRecord {
	for i := range n.records {
		if n.records[i].partition == partition {
			return &n.records[i]
		}
	}
	return nil
}

// dropRecords takes AnyPartition too.
func (n *Node) dropRecords(partition hw.PKey) {
	n.records = slices.DeleteFunc(n.records, func(r heldRecord) bool { return r.isIn(partition) })
}

// rereadRecord has the next copy of a record read again. It takes AnyPartition too.
func (n *Node) rereadRecord(partition hw.PKey) {
	for i := range n.records {
		if n.records[i].isIn(partition) {
			n.records[i].whole = false
		}
	}
}

func (r heldRecord) isIn(partition hw.PKey) bool {
	return partition == self.AnyPartition || partition == r.partition
}

// MarkUsed notes that someone has looked the node up.
func (n *Node) MarkUsed() {
	n.used = true
	n.usedLately = true
}

// UnicastOnly reports whether the node is aware, but has not been heard on the extended group.
func (n *Node) UnicastOnly() bool { return n.unicastOnly && len(n.records) > 0 }

// Listed yields the node's listed endpoints in a partition.
func (n *Node) Listed(partition hw.PKey) iter.Seq[*Endpoint] {
	return func(yield func(*Endpoint) bool) {
		for _, ep := range n.Endpoints {
			if !ep.Listed || !ep.In(partition) {
				continue
			}
			if !yield(ep) {
				return
			}
		}
	}
}

// Find returns the first listed endpoint in a partition that matches, or nil.
func (n *Node) Find(partition hw.PKey, match func(*Endpoint) bool) *Endpoint {
	for ep := range n.Listed(partition) {
		if match(ep) {
			return ep
		}
	}
	return nil
}

// Any reports whether a listed endpoint in a partition matches.
func (n *Node) Any(partition hw.PKey, match func(*Endpoint) bool) bool {
	return n.Find(partition, match) != nil
}

// OnPort returns a listed endpoint on a port, or nil.
func (n *Node) OnPort(port hw.GUID, partition hw.PKey) *Endpoint {
	return n.Find(partition, func(ep *Endpoint) bool { return ep.Port() == port })
}

// IsListedIn reports whether a record has listed any of the node's endpoints in a partition.
func (n *Node) IsListedIn(partition hw.PKey) bool {
	return n.Any(partition, func(*Endpoint) bool { return true })
}

// Askable reports whether one of our links that are up should reach the node's engine in a partition.
func (n *Node) Askable(partition hw.PKey, links self.Links) bool {
	return n.Any(partition, func(ep *Endpoint) bool { return ep.LinkTo(links) != nil })
}
