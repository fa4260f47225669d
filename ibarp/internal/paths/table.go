// Package paths keeps the SA's answers for one local port, and says which to
// use, which to ask for and which to wait for. It knows nothing of other ports.
package paths

import (
	"cmp"
	"iter"
	"maps"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

const (
	// Patience is how long a lookup waits for a path that it can do without.
	Patience      = 500 * time.Millisecond
	refusalMemory = time.Second
	staleLimit    = 2 * time.Minute
)

// A Table holds the paths from one local port.
type Table struct {
	Port hw.PortID
	SGID hw.GID
	// Peers, if set, yields Derivable peers in no order.
	Peers iter.Seq[Peer]
	// Doubted is the last sign of an SM restart. Older paths are rechecked before use.
	Doubted mono.Time
	// lidMoved does the same for the ports that would not announce a LID of their
	// own, since one LID seldom moves alone.
	lidMoved mono.Time

	paths   store
	fetches map[Dest]*Fetch
	// trial is a query by which to see how the SA stands.
	trial *Fetch
	work  *Work
	// declined has the paths that are not asked for again until declinedUntil.
	declined      map[Dest]error
	declinedUntil mono.Time
	// failure is the last query's error, and failingSince the start of the first such query.
	failure               error
	failingSince, retryAt mono.Time
	answeredAt            mono.Time
	lastTook              time.Duration
	// RoundTrip is the time that queries have lately taken, their wait for a turn included.
	RoundTrip time.Duration
	derivation
}

// A Dest is a port in a partition.
type Dest struct {
	GID       hw.GID
	Partition hw.PKey
}

// A Peer is a Dest as it is asked for.
type Peer struct {
	Dest
	// PKey is the local interface's, membership bit and all.
	PKey hw.PKey
	// These are what its node advertises. LID is zero if there is no such node.
	LID     hw.LID
	MTU     hw.MTU
	Rate    hw.Rate
	Virtual bool
	LMC     uint8
	// Derivable is set if its LID is recent and its own, and it is known to be on this port's subnet.
	Derivable bool
}

// Has reports whether a LID is one of those that the peer advertises.
func (p Peer) Has(lid hw.LID) bool { return p.LID != 0 && lid >= p.LID && (lid-p.LID)>>p.LMC == 0 }

// isSame reports whether two LIDs lead to the peer equally.
func (p Peer) isSame(a, b hw.LID) bool { return a>>p.LMC == b>>p.LMC }

// New returns an empty Table, which lists in work the queries that it wants.
func New(port hw.PortID, sgid hw.GID, mode Mode, work *Work) *Table {
	t := &Table{Port: port, SGID: sgid, fetches: map[Dest]*Fetch{}, work: work}
	t.templates = map[likeness]*template{}
	t.Reset(mode)
	return t
}

// Reset deletes every path, and sets when to derive them.
func (t *Table) Reset(mode Mode) {
	t.cancelAll()
	t.paths, t.failure, t.failingSince, t.retryAt = store{}, nil, 0, 0
	t.reset(mode)
}

// Leave deletes the paths of a partition.
func (t *Table) Leave(partition hw.PKey) {
	maps.DeleteFunc(t.paths, func(in subnet, _ map[hw.GUID]path) bool { return in.partition == partition })
	maps.DeleteFunc(t.templates, func(like likeness, _ *template) bool { return like.partition == partition })
}

// Forget deletes one path. A query for it goes on, or its lookups would only ask again.
func (t *Table) Forget(to Dest) {
	t.paths.delete(to)
	delete(t.users, to)
}

// Awaits reports whether the SA is being asked for a path.
func (t *Table) Awaits(to Dest) bool { return t.fetches[to] != nil }

// Doubt notes that the SM may have restarted, and so lost the queries in flight.
func (t *Table) Doubt(now mono.Time) {
	t.cancelAll()
	for _, like := range t.templates { // a new SM may have a new policy
		like.agreed, like.since, like.samples = 0, now, nil
	}
	t.Doubted, t.retryAt = max(t.Doubted, now), 0
}

// Learn takes the LID that a port's node advertises, deletes a path that leads
// elsewhere, and reports whether the LID has moved. The caller may know that it has.
func (t *Table) Learn(now mono.Time, to Peer, moved, wasDead bool) bool {
	if p := t.paths.get(to.Dest); p.confirmed != 0 && !to.Has(p.dlid) && (p.dlid != 0 || moved || wasDead) {
		moved = moved || p.dlid != 0
		t.paths.delete(to.Dest)
	}
	if moved {
		t.lidMoved = now
		t.Cancel(to.Dest)
	}
	return moved
}

// A Route is a path, and how far it can be trusted.
type Route struct {
	hw.Path
	Confirmed mono.Time
	// Stale is set if the SA has not confirmed the path lately.
	Stale bool
	// Derived is set if the SA gave it for another peer.
	Derived bool
}

// Cached returns the SA's last path to a peer, if there is one, and asks nothing.
func (t *Table) Cached(now mono.Time, to Peer, maxAge time.Duration) (Route, bool) {
	p := t.paths.get(to.Dest)
	return Route{Path: t.expand(p, to.Dest), Confirmed: p.confirmed, Stale: now.Sub(p.confirmed) >= maxAge || t.doubts(p, to)}, p.dlid != 0
}

func (t *Table) doubts(p path, to Peer) bool {
	return p.confirmed < t.Doubted || to.LID == 0 && p.confirmed < t.lidMoved
}

// A Demand is what a lookup requires of a path.
type Demand struct {
	// Began is the lookup's start. Whatever has been asked since is good enough.
	Began mono.Time
	// Refresh is the age at which it is rechecked, and MaxAge that at which the lookup waits for this.
	Refresh, MaxAge time.Duration
	// Patience bounds the wait if there is no stale path to fall back on.
	Patience time.Duration
	Recheck  bool
	// Spent is set if the lookup may start no more queries for this path.
	Spent bool
}

// A Verdict is a Route or an error, for a lookup that cannot wait for a better one.
type Verdict struct {
	Route
	Err error
	// GoodUntil is how long the same lookup would get the same verdict, and ask nothing.
	GoodUntil mono.Time
	// Wait is the query that is worth waiting for until WaitUntil, if any is.
	Wait      *Fetch
	WaitUntil mono.Time
}

// Route judges the path to a peer, and asks the SA if that is due.
func (t *Table) Route(now mono.Time, to Peer, d Demand) (v Verdict) {
	known, template := t.known(now, to, now.Sub(d.Began) < d.Patience)
	exists := known.dlid != 0
	trusted := exists && !t.doubts(known, to) && !d.Recheck
	v.Route = Route{Path: t.expand(known, to.Dest), Confirmed: known.confirmed, Derived: known != t.paths.get(to.Dest)}
	switch {
	case trusted:
		v.GoodUntil = known.confirmed.Add(d.Refresh)
	case !exists:
		v.GoodUntil, v.Err = known.confirmed.Add(refusalMemory), hw.ErrNoPath
	}
	if known.confirmed >= d.Began || now < v.GoodUntil {
		return v
	}

	fetch := t.fetches[to.Dest]
	if !d.Spent {
		fetch = t.renew(now, to, template)
	}
	if trusted && now.Sub(known.confirmed) < d.MaxAge && t.failure == nil {
		return v
	}
	if staleSince := min(known.confirmed.Add(d.Refresh), cmp.Or(t.failingSince, now)); exists && now.Sub(staleSince) < staleLimit {
		v.Stale, d.Patience = true, min(d.Patience, Patience)
	} else {
		v.Err = cmp.Or(t.failure, t.declinedWith(now, to.Dest), hw.ErrSASilent)
	}
	if fetch != nil {
		v.Wait, v.WaitUntil = fetch, fetch.started.Add(d.Patience)
		if d.Patience > Patience && t.failure == nil { // the SA may only be slow, and there is no other answer
			v.WaitUntil = d.Began.Add(d.Patience)
		}
	}
	return v
}
