package paths

import (
	"maps"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/sahealth"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// A Mode says how a Table gets its paths.
type Mode uint8

const (
	// Auto asks for each path singly, and for the SA's whole table once that is cheaper.
	Auto Mode = iota
	// Singly never asks for the SA's table.
	Singly
	// Derive copies one answer for peers that are alike, and is Auto for the rest.
	Derive
)

// A Table holds the paths from one local port.
type Table struct {
	Port hw.PortID
	SGID hw.GID
	SA   *sahealth.Health
	// LID and LMC are the port's own. They hint at the size of its subnet.
	LID        hw.LID
	LMC        uint8
	Partitions Partitions

	mode  Mode
	paths store
	// lidMovedAt is when a peer's LID last moved. One LID seldom moves alone, so older
	// paths are rechecked if their ports would not announce a new LID.
	lidMovedAt mono.Time
	deriver    deriver

	// fetches has the open queries for single paths.
	fetches    map[Dest]*Fetch
	lastSerial uint64
	work       *Work
	refusals   refusals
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

// disputes reports whether the peer advertises another LID than a path has.
func (p Peer) disputes(known path) bool { return known.exists() && p.LID != 0 && !p.Has(known.dlid) }

// New returns an empty Table, which lists in work the queries that it wants.
func New(port hw.PortID, sgid hw.GID, sa *sahealth.Health, mode Mode, work *Work) *Table {
	return &Table{Port: port, SGID: sgid, SA: sa, mode: mode, paths: store{}, fetches: map[Dest]*Fetch{}, work: work}
}

// Reset deletes every path, and sets the mode.
func (t *Table) Reset(mode Mode) {
	t.cancelAll()
	t.mode = mode
	t.paths = store{}
	t.Partitions.all = nil
	t.deriver.forgetAnswers()
	t.SA.ForgetFailure()
}

// Leave deletes the paths of a partition.
func (t *Table) Leave(pkey hw.PKey) {
	maps.DeleteFunc(t.paths, func(in subnet, _ map[hw.GUID]path) bool { return in.partition == pkey })
	t.deriver.leave(pkey)
	if p := t.Partitions.find(pkey); p != nil {
		t.cancel(p.fetch)
		t.Partitions.all = slices.DeleteFunc(t.Partitions.all, func(other *partition) bool { return other == p })
	}
}

// Forget deletes one path. A query for it goes on, since its lookups would only ask again.
func (t *Table) Forget(to Dest) {
	t.paths.delete(to)
	t.strikeFromSATable(to)
	t.deriver.forgetUser(to)
}

// SMRestarted takes a sign that the SM has restarted. Every path is then rechecked
// before its next use, and the queries in flight are given up as lost.
func (t *Table) SMRestarted(now mono.Time) {
	t.cancelAll()
	t.SA.SMRestarted(now)
	// The new SM may have another policy, both for tables and for paths.
	for _, p := range t.Partitions.all {
		p.table = nil
		p.pausedUntil = 0
	}
	t.deriver.restartAgreement(now)
}

// Learn takes a peer's LID from its record or its NodeRecord, and deletes a path that this proves wrong.
// It reports whether the LID has moved. The caller says so in moved if it knows already.
func (t *Table) Learn(now mono.Time, to Peer, moved, wasDead bool) bool {
	known := t.paths.get(to.Dest)
	leadsElsewhere := to.disputes(known)
	refusalIsOutdated := known.isRefusal() && (moved || wasDead)
	if leadsElsewhere || refusalIsOutdated {
		t.paths.delete(to.Dest)
	}
	hasMoved := moved || leadsElsewhere
	if hasMoved || to.disputes(t.inSATable(to.Dest)) {
		t.strikeFromSATable(to.Dest)
	}
	if hasMoved {
		t.lidMovedAt = now
		t.cancel(t.fetches[to.Dest])
	}
	return hasMoved
}

// Deriving reports whether paths are being derived.
func (t *Table) Deriving() bool { return t.mode == Derive && t.deriver.isTrusted() }
