package sim

import (
	"maps"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/internal/mad"
)

const (
	// packetLifetime is what OpenSM gives a path by default.
	packetLifetime = 18
	// virtualHopLimit is the hop limit of a path with a virtual function at either end.
	virtualHopLimit = 2
	// maxBacklog is how far behind OpenSM's SA can be before it drops queries.
	maxBacklog = 10 * time.Second
	// tablePathTime is how long the SA works on each path of a table. OpenSM takes half of
	// this to find the path. The other half is an estimate for sending it.
	tablePathTime = 3 * time.Microsecond
)

// A TablePolicy says what an SA does with a query for a table of paths.
type TablePolicy uint8

const (
	// ServeTables is what OpenSM does, and is the default.
	ServeTables TablePolicy = iota
	// DropTables ignores the query, as a hardened SA may.
	DropTables
	// RefuseTables answers it with an error.
	RefuseTables
)

// saState is the state of a rail's subnet administrator.
type saState struct {
	silent        bool
	hardened      bool
	delay         time.Duration
	queries       int
	tablePolicy   TablePolicy
	tableQueries  int
	kernelQueries int
	// serviceTime is how long the SA works on one query. Zero means that it has no queue.
	serviceTime time.Duration
	// idleAt is when the SA will have served every query so far.
	idleAt time.Time
}

// SilenceSA makes the SA ignore queries, or answer them again. No host is told.
func (r *Rail) SilenceSA(silent bool) {
	r.fabric.mu.Lock()
	defer r.fabric.mu.Unlock()
	r.sa.silent = silent
}

// HardenSA makes the SA drop queries for NodeRecords, or answer them again. It still answers
// queries for paths. NVIDIA's SM does this under sa_enhanced_trust_model.
func (r *Rail) HardenSA(hardened bool) {
	r.fabric.mu.Lock()
	defer r.fabric.mu.Unlock()
	r.sa.hardened = hardened
}

// SetTablePolicy sets what the SA does with a query for a table of paths.
func (r *Rail) SetTablePolicy(policy TablePolicy) {
	r.fabric.mu.Lock()
	defer r.fabric.mu.Unlock()
	r.sa.tablePolicy = policy
}

// DelaySA makes the SA's answers take this much longer. An answer still describes
// the fabric as it was when the query was sent.
func (r *Rail) DelaySA(d time.Duration) {
	r.fabric.mu.Lock()
	defer r.fabric.mu.Unlock()
	r.sa.delay = d
}

// LimitSA makes the SA serve so many queries a second, in order, and drop those that
// find it 10 s behind, as OpenSM does. Zero means no limit. Either way, each path of a table takes 3 µs.
func (r *Rail) LimitSA(perSecond int) {
	r.fabric.mu.Lock()
	defer r.fabric.mu.Unlock()
	r.sa.serviceTime = 0
	if perSecond > 0 {
		r.sa.serviceTime = time.Second / time.Duration(perSecond)
	}
}

// KernelQueries returns how many paths the kernels have asked for themselves, for IPoIB and for connections.
func (r *Rail) KernelQueries() int {
	r.fabric.mu.Lock()
	defer r.fabric.mu.Unlock()
	return r.sa.kernelQueries
}

// Queries returns the number of datagrams from programs that have reached the SA, answered or not.
func (r *Rail) Queries() int {
	r.fabric.mu.Lock()
	defer r.fabric.mu.Unlock()
	return r.sa.queries
}

// TableQueries returns how many of those datagrams have asked for a table.
func (r *Rail) TableQueries() int {
	r.fabric.mu.Lock()
	defer r.fabric.mu.Unlock()
	return r.sa.tableQueries
}

// serve returns the SA's response to a port's request, and the time at which it arrives.
// It returns false if no response arrives.
func (r *Rail) serve(asker *Port, request mad.Request) (response mad.Response, due time.Time, ok bool) {
	r.fabric.mu.Lock()
	defer r.fabric.mu.Unlock()
	if !asker.carries() {
		return mad.Response{}, time.Time{}, false
	}
	r.sa.queries++
	if request.Kind == mad.PathTable {
		r.sa.tableQueries++
	}
	if r.drops(request.Kind) {
		return mad.Response{}, time.Time{}, false
	}
	response = r.respond(request)
	due, ok = r.askSAForTable(time.Now(), len(response.Table))
	return response, due, ok && !asker.deaf
}

func (r *Rail) drops(kind mad.Kind) bool {
	if kind == mad.PathTable {
		return r.sa.tablePolicy == DropTables
	}
	return kind == mad.NodeAtLID && r.sa.hardened
}

// respond looks up the record that a request asks for.
func (r *Rail) respond(request mad.Request) mad.Response {
	response := mad.Response{TID: request.TID}
	found := false
	switch request.Kind {
	case mad.PathTable:
		return r.respondWithTable(request)
	case mad.PathToGID:
		response.Path, found = pathBetween(r.portAt(request.SGID), r.portAt(request.DGID), request.PKey)
	case mad.PathToLID:
		response.Path, found = r.pathToLID(r.portAt(request.SGID), request.LID)
	case mad.NodeAtLID:
		response.Node, found = r.nodeAt(request.LID)
	}
	if !found {
		response.Status = mad.StatusNoRecords
	}
	return response
}

// respondWithTable lists the paths in the order of their ports' GUIDs. As OpenSM's
// table does, it has the asker itself, the switches and the virtual functions.
func (r *Rail) respondWithTable(request mad.Request) mad.Response {
	response := mad.Response{TID: request.TID, IsTable: true}
	if r.sa.tablePolicy == RefuseTables {
		response.Status = mad.StatusInvalid
		return response
	}
	from := r.portAt(request.SGID)
	for _, guid := range slices.Sorted(maps.Keys(r.ports)) {
		if path, ok := pathBetween(from, r.ports[guid], request.PKey); ok {
			response.Table = append(response.Table, path)
		}
	}
	return response
}

// askSA returns when the answer arrives to a query for one record that leaves at a given time.
// It returns false if the query or the answer is lost.
func (r *Rail) askSA(leaves time.Time) (due time.Time, ok bool) { return r.askSAForTable(leaves, 0) }

// askSAForTable is askSA for an answer that has a table of so many paths. A table is lost if any of
// its datagrams is. That is harsher than RMPP, which repeats a lost datagram.
func (r *Rail) askSAForTable(leaves time.Time, paths int) (due time.Time, ok bool) {
	arrivedAt, ok := r.fabric.firstArrival(leaves)
	if !ok {
		return time.Time{}, false
	}
	servedAt := arrivedAt.Add(time.Duration(paths) * tablePathTime)
	if r.sa.serviceTime > 0 {
		backlog := max(0, r.sa.idleAt.Sub(arrivedAt))
		if backlog >= maxBacklog || r.sa.silent {
			return time.Time{}, false
		}
		servedAt = servedAt.Add(backlog + r.sa.serviceTime)
		r.sa.idleAt = servedAt
	}
	for range mad.Datagrams(paths) {
		arrival, ok := r.fabric.firstArrival(servedAt)
		if !ok {
			return time.Time{}, false
		}
		due = later(due, arrival)
	}
	return due.Add(r.sa.delay), !r.sa.silent
}

func (r *Rail) nodeAt(lid hw.LID) (hw.NodeRecord, bool) {
	p := r.portWithLID(lid)
	if p == nil {
		return hw.NodeRecord{}, false
	}
	if p.ofSwitch != nil {
		return hw.NodeRecord{GUID: p.guid, LID: p.lid, Type: hw.NodeSwitch, Description: p.ofSwitch.description}, true
	}
	return hw.NodeRecord{GUID: p.guid, LID: p.lid, Number: p.id().Number, Type: hw.NodeAdapter, Description: p.description()}, true
}

// pathToLID returns a path in the first partition that the two ports share.
func (r *Rail) pathToLID(from *Port, lid hw.LID) (hw.Path, bool) {
	if from == nil {
		return hw.Path{}, false
	}
	to := r.portWithLID(lid)
	for _, pkey := range from.pkeys {
		if path, ok := pathBetween(from, to, pkey); ok {
			path.DLID = lid
			return path, true
		}
	}
	return hw.Path{}, false
}

// PathTo returns the path that the SA would give now, without counting as a query.
func (p *Port) PathTo(to *Port, pkey hw.PKey) (hw.Path, bool) {
	p.rail.fabric.mu.Lock()
	defer p.rail.fabric.mu.Unlock()
	return pathBetween(p, to, pkey)
}

// pathBetween takes nil for a port that does not exist.
func pathBetween(from, to *Port, pkey hw.PKey) (hw.Path, bool) {
	if from == nil || to == nil {
		return hw.Path{}, false
	}
	if !from.active() || !to.active() || !from.shares(to, pkey) {
		return hw.Path{}, false
	}
	path := hw.Path{
		SGID:     from.gid(),
		DGID:     to.gid(),
		SLID:     from.lid,
		DLID:     to.lid,
		PKey:     pkey.Partition(),
		MTU:      min(from.mtu, to.mtu),
		Rate:     min(from.rate, to.rate),
		SL:       to.sl,
		Lifetime: packetLifetime,
	}
	if from.virtual || to.virtual {
		path.HopLimit = virtualHopLimit
	}
	return path, true
}
