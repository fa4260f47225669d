// Package paths keeps the SA's path records for one local port. It says which to
// use, which to ask for and which to wait for. It knows nothing of other local ports.
package paths

import (
	"iter"
	"maps"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/sahealth"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// A Table holds the paths from one local port.
type Table struct {
	Port hw.PortID
	SGID hw.GID
	SA   *sahealth.Health
	// Peers, if set, yields Derivable peers in no order.
	Peers iter.Seq[Peer]

	paths store
	// lidMovedAt is when a peer's LID last moved. One LID seldom moves alone, so older
	// paths are rechecked if their ports would not announce a new LID.
	lidMovedAt mono.Time

	fetches map[Dest]*Fetch
	work    *Work
	// declined has the SA's refusals of queries. Those paths are not asked for again until declinedUntil.
	declined      map[Dest]error
	declinedUntil mono.Time
	derivation
}

// A Dest is a port in a partition.
type Dest struct {
	GID       hw.GID
	Partition hw.PKey
}

// A Peer is a Dest, and what the cache knows of it.
type Peer struct {
	Dest
	// PKey is the local interface's, with its membership bit.
	PKey hw.PKey
	// LID, MTU, Rate and Virtual are what the peer's engine advertises. They are zero if it has none.
	LID     hw.LID
	MTU     hw.MTU
	Rate    hw.Rate
	Virtual bool
	LMC     uint8
	// Derivable is set if the LID is recent and the peer's alone, and the peer is known to be on this port's subnet.
	Derivable bool
}

// Has reports whether a LID is one of those that the peer advertises.
func (p Peer) Has(lid hw.LID) bool { return p.LID != 0 && p.LID.SamePort(lid, p.LMC) }

// New returns an empty Table, which lists in work the queries that it wants.
func New(port hw.PortID, sgid hw.GID, sa *sahealth.Health, mode Mode, work *Work) *Table {
	t := &Table{Port: port, SGID: sgid, SA: sa, paths: store{}, fetches: map[Dest]*Fetch{}, work: work}
	t.templates = map[peerClass]*template{}
	t.reset(mode)
	return t
}

// Reset deletes every path, and sets when to derive them.
func (t *Table) Reset(mode Mode) {
	t.cancelAll()
	t.paths = store{}
	t.SA.ForgetFailure()
	t.reset(mode)
}

// Leave deletes the paths of a partition.
func (t *Table) Leave(partition hw.PKey) {
	maps.DeleteFunc(t.paths, func(in subnet, _ map[hw.GUID]path) bool { return in.partition == partition })
	maps.DeleteFunc(t.templates, func(class peerClass, _ *template) bool { return class.partition == partition })
}

// Forget deletes one path. A query for it goes on, since its lookups would only ask again.
func (t *Table) Forget(to Dest) {
	t.paths.delete(to)
	delete(t.users, to)
}

// SMRestarted takes a sign that the SM has restarted. Every path is then rechecked
// before its next use, and the queries in flight are given up as lost.
func (t *Table) SMRestarted(now mono.Time) {
	t.cancelAll()
	for _, like := range t.templates { // a new SM may have a new policy
		like.agreed, like.since, like.samples = 0, now, nil
	}
	t.SA.SMRestarted(now)
}

// Learn takes a peer's LID from its record or its NodeRecord, and deletes a path that this proves wrong.
// It reports whether the LID has moved. The caller says so in moved if it knows already.
func (t *Table) Learn(now mono.Time, to Peer, moved, wasDead bool) bool {
	known := t.paths.get(to.Dest)
	leadsElsewhere := known.exists() && !to.Has(known.dlid)
	refusalIsOutdated := known.isRefusal() && (moved || wasDead)
	if leadsElsewhere || refusalIsOutdated {
		t.paths.delete(to.Dest)
	}
	if !moved && !leadsElsewhere {
		return false
	}
	t.lidMovedAt = now
	t.cancel(to.Dest)
	return true
}
