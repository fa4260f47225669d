package paths

import (
	"cmp"
	"errors"
	"slices"
	"time"
	"unique"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// This file keeps the SA's table of all the paths from the port.
//
// Most of a table's ports may never be looked up. So the table is kept whole for a while, in a small
// form, and a lookup adopts from it the path that it needs. Its arrival then costs the engine's lock little.

// An SATable is the SA's answer to a query for all the paths from a port, in 16 bytes for each.
type SATable struct {
	// rows are in the order of their ports.
	rows   []row
	traits []unique.Handle[hw.Path]

	confirmed, keptUntil mono.Time
}

type row struct {
	port hw.GUID
	// traits is an index into the table's traits.
	traits uint32
	// dlid is zero once the row has been struck out.
	dlid hw.LID
}

// NewSATable packs the SA's records. That takes milliseconds on a large subnet, so call it without the engine's lock.
func NewSATable(records []hw.Path) *SATable {
	table := &SATable{rows: make([]row, len(records))}
	indexes := map[unique.Handle[hw.Path]]uint32{}
	for i, record := range records {
		traits := traitsOf(record)
		if _, isListed := indexes[traits]; !isListed {
			indexes[traits] = uint32(len(table.traits))
			table.traits = append(table.traits, traits)
		}
		table.rows[i] = row{port: record.DGID.GUID(), traits: indexes[traits], dlid: record.DLID}
	}
	// If an SA gives several paths to a port, the search finds the first, which is the one that the SA prefers.
	slices.SortStableFunc(table.rows, func(a, b row) int { return cmp.Compare(a.port, b.port) })
	return table
}

// find returns a port's row, or nil.
func (s *SATable) find(port hw.GUID) *row {
	i, found := slices.BinarySearchFunc(s.rows, port, func(r row, port hw.GUID) int { return cmp.Compare(r.port, port) })
	if !found {
		return nil
	}
	return &s.rows[i]
}

func (s *SATable) strike(port hw.GUID) {
	if r := s.find(port); r != nil {
		r.dlid = 0
	}
}

// isOnSubnetOf reports whether a table could list a port. A port with another prefix is beyond a router.
func (d Dest) isOnSubnetOf(gid hw.GID) bool { return d.GID.Prefix() == gid.Prefix() }

// inSATable returns the path that the SA's last table gives, or the zero path.
//
// A port that is missing from the table is not taken to have no path. Some SAs cut a table short, and say nothing.
func (t *Table) inSATable(to Dest) path {
	p := t.Partitions.find(to.Partition)
	if p == nil || p.table == nil || !to.isOnSubnetOf(t.SGID) {
		return path{}
	}
	r := p.table.find(to.GID.GUID())
	if r == nil || r.dlid == 0 {
		return path{}
	}
	return path{confirmed: p.table.confirmed, dlid: r.dlid, traits: p.table.traits[r.traits]}
}

// awaitsSATable reports whether a table that could list a port is on its way, from an SA that has not failed to give one.
func (t *Table) awaitsSATable(to Dest) bool {
	p := t.Partitions.find(to.Partition)
	if p == nil || p.fetch == nil || !to.isOnSubnetOf(t.SGID) {
		return false
	}
	return p.fetch.Kind == AllPaths && p.pause == 0
}

// strikeFromSATable takes a port that has changed out of the SA's last table, and out of one that is on its way.
func (t *Table) strikeFromSATable(to Dest) {
	p := t.Partitions.find(to.Partition)
	if p == nil {
		return
	}
	if p.table != nil {
		p.table.strike(to.GID.GUID())
	}
	if p.fetch == nil || p.fetch.Kind != AllPaths {
		return
	}
	p.changed = append(p.changed, to.GID.GUID())
	if len(p.changed) > hw.MaxTablePaths {
		t.cancel(p.fetch)
	}
}

// SATableAnswered takes the outcome of a query for the SA's table, which is then kept for a time.
// It gives up the single queries that the table answers, and so wakes their lookups.
func (t *Table) SATableAnswered(now mono.Time, f *Fetch, table *SATable, keep time.Duration, err error) News {
	if !t.isOpen(f) {
		return News{}
	}
	p := t.Partitions.find(f.Dest.Partition)
	changed := p.changed
	t.close(f)
	if err != nil {
		return p.noteFailure(now, err)
	}

	table.confirmed = f.started
	table.keptUntil = now.Add(keep)
	for _, port := range changed {
		table.strike(port)
	}
	p.noteTable(table)
	for _, single := range t.openFetches() {
		// No lookup would adopt the port's path to itself, which tells its MTU.
		isAnswered := single.Dest.Partition == p.pkey && single.Dest.GID != t.SGID && t.inSATable(single.Dest).exists()
		if isAnswered {
			t.cancel(single)
		}
	}
	return News{News: t.SA.Record(now, f.started, nil)}
}

// noteFailure leaves the SA's tables alone for a while. The failure says nothing of the SA's health,
// since a hardened SA drops or refuses tables while it serves single paths.
func (p *partition) noteFailure(now mono.Time, err error) News {
	var news News
	if p.pause == 0 && !errors.Is(err, hw.ErrNoSAAccess) {
		news.NoTable = err
	}
	p.pause = min(max(4*p.pause, timers.FirstTablePause), timers.LongestTablePause)
	if errors.Is(err, hw.ErrSADeclined) {
		p.pause = timers.LongestTablePause
	}
	p.pausedUntil = now.Add(p.pause)
	return news
}

// Adopt takes a peer's path from the SA's last table, if that is newer than the path that is known.
// It reports whether it did. A lookup calls it before Route.
func (t *Table) Adopt(now mono.Time, to Peer, need Requirement) (News, bool) {
	known := t.paths.get(to.Dest)
	listed := t.inSATable(to.Dest)
	if listed.confirmed <= known.confirmed {
		return News{}, false
	}
	if to.disputes(listed) {
		// Either the table or the peer's record is out of date. Only a new query can tell which.
		t.Forget(to.Dest)
		t.fetch(now, to)
		return News{}, false
	}
	// An old path would only tempt the lookup to serve it as stale, in place of waiting for the SA.
	isOld := now.Sub(listed.confirmed) >= need.MaxAge || t.doubts(listed, to)
	if isOld && !known.exists() {
		return News{}, false
	}
	return t.accept(to, listed), true
}

// Partitions has what a Table knows of the SA's tables, for each partition in which a path has been asked for.
type Partitions struct{ all []*partition }

// find returns nil for a partition in which no path has been asked for.
func (ps *Partitions) find(pkey hw.PKey) *partition {
	i := slices.IndexFunc(ps.all, func(p *partition) bool { return p.pkey == pkey })
	if i < 0 {
		return nil
	}
	return ps.all[i]
}

func (ps *Partitions) ensure(pkey hw.PKey) *partition {
	p := ps.find(pkey)
	if p == nil {
		p = &partition{pkey: pkey}
		ps.all = append(ps.all, p)
	}
	return p
}

// Due returns when Tick next has work.
func (ps *Partitions) Due() mono.Time {
	due := mono.Never
	for _, p := range ps.all {
		if p.table != nil {
			due = min(due, p.table.keptUntil)
		}
	}
	return due
}

// Tick frees the SA's tables that are too old to be of use. It asks nothing.
func (ps *Partitions) Tick(now mono.Time) {
	for _, p := range ps.all {
		if p.table != nil && now >= p.table.keptUntil {
			p.table = nil
		}
	}
}
