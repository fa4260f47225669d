package paths

import (
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// This file says when to ask for the SA's whole table.
//
// A port cannot know how many paths it will want. So it asks singly until those queries have cost the SA
// about as much as the table would. It then costs the SA about twice the least that it could have, at worst.

const (
	// pathsPerQuery is how many paths of a table cost the SA as much as one single query: 3 µs each against 39.
	pathsPerQuery = 13
	// fewQueries never call for a table, however small the subnet is.
	fewQueries = 16
	// expectedNewPaths is how many more paths a port is expected to want once it has asked for fewQueries
	// new ones, as at a job's start. A wrong bet costs the SA 2.5 ms, on a subnet of any size.
	expectedNewPaths = 64
	// smallSubnet is a number of ports whose table is so cheap that it need not be told from a smaller one.
	smallSubnet = 1024
)

// A partition is what a Table knows of the SA's table for one P_Key.
type partition struct {
	pkey hw.PKey
	// table is the SA's last table, until that is too old to be of use.
	table *SATable
	// fetch is the open query for the table or for the subnet's size, or nil.
	fetch *Fetch
	// changed has the ports that have changed since the table on its way was asked for.
	changed []hw.GUID

	demand demand
	// ports is the size of the last table. Before the first, it is the least that the subnet is known to have.
	ports int
	// sizeHoldsUntil is how long the subnet is taken to be no larger than that.
	sizeHoldsUntil mono.Time

	// pause grows with each failure to get the table, and is zero after a success.
	pause       time.Duration
	pausedUntil mono.Time
}

// A demand counts the single queries that a table would have saved.
type demand struct {
	since   mono.Time
	queries int
	// newPaths counts those of them that are for a path which has not been in use.
	newPaths int
}

// noteDemand counts a single query that has just been opened.
func (t *Table) noteDemand(now mono.Time, to Peer) {
	if t.mode == Singly || !to.isOnSubnetOf(t.SGID) {
		return
	}
	p := t.Partitions.ensure(to.Partition)
	if p.table != nil && p.table.find(to.GID.GUID()) == nil {
		return // The next table would probably lack this port too.
	}
	// A slow SA slows the lookups down. So the count goes on while earlier queries are still open.
	othersAreOpen := len(t.fetches) > 1
	if now.Sub(p.demand.since) >= timers.Demand && !othersAreOpen {
		p.demand = demand{since: now}
	}
	p.demand.queries++
	if now.Sub(t.paths.get(to.Dest).confirmed) >= timers.StalePath {
		p.demand.newPaths++
	}
	t.considerSATable(now, p, to.PKey)
}

// considerSATable asks for the table if the demand calls for it, and before that for the subnet's size.
func (t *Table) considerSATable(now mono.Time, p *partition, pkey hw.PKey) {
	_, failure := t.SA.Failure()
	if p.fetch != nil || now < p.pausedUntil || failure != nil {
		return
	}
	ports := p.subnetSize(t.LID, t.LMC)
	wholePartition := Dest{Partition: p.pkey}
	if now < p.sizeHoldsUntil {
		if p.demand.outweighs(ports) {
			p.fetch = t.start(now, AllPaths, wholePartition, pkey)
		}
		return
	}
	// The size is asked for halfway, so that the answer is there when the table is wanted.
	if p.demand.doubled().outweighs(ports) {
		p.fetch = t.start(now, SubnetSize, wholePartition, pkey)
		p.fetch.LIDs = lidsBeyond(ports, t.LMC)
	}
}

// outweighs reports whether a table of so many ports would be cheaper than asking singly.
func (d demand) outweighs(ports int) bool {
	expected := d.queries
	if d.newPaths >= fewQueries {
		expected += expectedNewPaths
	}
	return d.queries >= fewQueries && expected >= ports/pathsPerQuery
}

func (d demand) doubled() demand {
	return demand{since: d.since, queries: 2 * d.queries, newPaths: 2 * d.newPaths}
}

// subnetSize estimates how many paths the table has. An SM gives out LIDs
// from 1 upwards, so a subnet has about as many ports as its highest LID says.
func (p *partition) subnetSize(own hw.LID, lmc uint8) int {
	if hasHadTable := p.sizeHoldsUntil == mono.Never; hasHadTable {
		return p.ports
	}
	return max(p.ports, int(own>>lmc), smallSubnet)
}

// lidsBeyond returns some LIDs that are in use only if the subnet has more than so many ports.
// The first tells a subnet that is somewhat larger. The others look past a gap, and climb quickly.
func lidsBeyond(ports int, lmc uint8) []hw.LID {
	var lids []hw.LID
	for _, more := range []int{ports + ports/4, 2 * ports, 8 * ports} {
		if lid := more << lmc; lid <= int(hw.MaxLID) {
			lids = append(lids, hw.LID(lid))
		}
	}
	return lids
}

// SizeAnswered takes the outcome of a query for the subnet's size. The LID is the highest
// of those asked for that is in use, or zero. If one is, the subnet may be larger still.
func (t *Table) SizeAnswered(now mono.Time, f *Fetch, highest hw.LID, err error) {
	if !t.isOpen(f) {
		return
	}
	t.close(f)
	p := t.Partitions.find(f.Dest.Partition)
	switch {
	case err != nil:
		p.pausedUntil = now.Add(timers.FirstTablePause)
	case highest != 0:
		p.ports = int(highest >> t.LMC)
	default:
		p.sizeHoldsUntil = now.Add(timers.SubnetSize)
	}
	t.considerSATable(now, p, f.Query.PKey)
}

func (p *partition) noteTable(table *SATable) {
	p.table = table
	p.ports = len(table.rows)
	p.sizeHoldsUntil = mono.Never
	p.demand = demand{}
	p.pause = 0
}
