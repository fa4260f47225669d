// Package paths keeps the SA's answers for one local port, and says which to
// use, which to ask for and which to wait for. It knows nothing of other ports.
package paths

import (
	"cmp"
	"errors"
	"maps"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

const (
	// Patience is how long a lookup waits for a path that it can do without.
	Patience = 500 * time.Millisecond
	// backoff is about how long the SA is left alone after a failure.
	backoff       = time.Second
	refusalMemory = time.Second
	staleLimit    = 2 * time.Minute
	maxFetches    = 16384
)

// A Table holds the paths from one local port.
type Table struct {
	Port hw.PortID
	SGID hw.GID
	// Doubted is the last sign of an SM restart. Older paths are rechecked before use.
	Doubted mono.Time
	// lidMoved does the same for the ports that would not announce a LID of their
	// own, since one LID seldom moves alone.
	lidMoved mono.Time

	paths   map[Dest]path
	fetches map[Dest]*Fetch
	work    *Work
	// failure is the last query's error, and failingSince the start of the first such query.
	failure               error
	failingSince, retryAt mono.Time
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
	// LID, MTU and Rate are what its node advertises. LID is zero if there is no such node.
	LID  hw.LID
	MTU  hw.MTU
	Rate hw.Rate
	// Derivable is set if its LID is recent, and it is known to be on this port's subnet.
	Derivable bool
}

// A path is an answer of the SA, less the GIDs.
type path struct {
	// confirmed is when the question was put: the answer is no older than that.
	confirmed mono.Time
	// dlid is zero for "no records".
	dlid hw.LID
	traits
}

// traits is what the paths to alike peers have in common.
type traits struct {
	slid                                 hw.LID
	pkey                                 hw.PKey
	mtu                                  hw.MTU
	rate                                 hw.Rate
	flowLabel                            uint32
	sl, lifetime, trafficClass, hopLimit uint8
}

func (t *Table) expand(p path, to Dest) hw.Path {
	return hw.Path{
		SGID: t.SGID, DGID: to.GID, SLID: p.slid, DLID: p.dlid, PKey: p.pkey, MTU: p.mtu, Rate: p.rate,
		FlowLabel: p.flowLabel, SL: p.sl, Lifetime: p.lifetime, TrafficClass: p.trafficClass, HopLimit: p.hopLimit,
	}
}

// New returns an empty Table, which lists in work the queries that it wants.
func New(port hw.PortID, sgid hw.GID, derive bool, work *Work) *Table {
	t := &Table{Port: port, SGID: sgid, fetches: map[Dest]*Fetch{}, work: work}
	t.Reset(derive)
	return t
}

// Reset deletes every path, and sets whether to derive them.
func (t *Table) Reset(derive bool) {
	for dest := range t.fetches {
		t.Cancel(dest)
	}
	t.paths, t.failure, t.failingSince, t.retryAt = map[Dest]path{}, nil, 0, 0
	t.derivation = derivation{wanted: derive, mismatched: t.mismatched, users: map[Dest]struct{}{}}
}

// Leave deletes the paths of a partition.
func (t *Table) Leave(partition hw.PKey) {
	maps.DeleteFunc(t.paths, func(to Dest, _ path) bool { return to.Partition == partition })
	maps.DeleteFunc(t.templates, func(like likeness, _ *template) bool { return like.partition == partition })
}

// Forget deletes one path. A query for it goes on, or its lookups would only ask again.
func (t *Table) Forget(to Dest) {
	delete(t.paths, to)
	delete(t.users, to)
}

// Doubt notes a sign that the SM has restarted.
func (t *Table) Doubt(since mono.Time) { t.Doubted = max(t.Doubted, since) }

// Learn takes the LID that a port's node advertises, deletes a path that leads
// elsewhere, and reports whether the LID has moved. The caller may know that it has.
func (t *Table) Learn(now mono.Time, to Dest, lid hw.LID, moved, wasDead bool) bool {
	if p, ok := t.paths[to]; ok && p.dlid != lid && (p.dlid != 0 || moved || wasDead) {
		moved = moved || p.dlid != 0
		delete(t.paths, to)
	}
	if moved {
		t.lidMoved = now
		t.Cancel(to)
	}
	return moved
}

// A Route is a path, and how far it can be trusted.
type Route struct {
	hw.Path
	Confirmed mono.Time
	// Stale is set if the SA has not confirmed the path lately.
	Stale bool
}

// Cached returns the SA's last path to a peer, if there is one, and asks nothing.
func (t *Table) Cached(now mono.Time, to Peer, maxAge time.Duration) (Route, bool) {
	p := t.paths[to.Dest]
	return Route{t.expand(p, to.Dest), p.confirmed, now.Sub(p.confirmed) >= maxAge || t.doubts(p, to)}, p.dlid != 0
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
	known, template := t.known(now, to)
	exists := known.dlid != 0
	trusted := exists && !t.doubts(known, to) && !d.Recheck
	v.Route = Route{Path: t.expand(known, to.Dest), Confirmed: known.confirmed}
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
		v.Err = cmp.Or(t.failure, hw.ErrSASilent)
	}
	if fetch != nil {
		v.Wait, v.WaitUntil = fetch, fetch.started.Add(d.Patience)
	}
	return v
}

// A Fetch is a query in flight.
type Fetch struct {
	Table   *Table
	Query   hw.PathQuery
	Dest    Dest
	started mono.Time
}

// Work lists the queries to put to the SA, and those whose answer is no longer wanted.
type Work struct{ Start, Cancel []*Fetch }

// fetch returns the query for a path, starting it if need be, or nil while the SA
// is being left alone.
func (t *Table) fetch(now mono.Time, to Peer) *Fetch {
	if t.fetches[to.Dest] == nil && now >= t.retryAt && len(t.fetches) < maxFetches {
		t.fetches[to.Dest] = &Fetch{t, hw.PathQuery{Port: t.Port, SGID: t.SGID, DGID: to.GID, PKey: to.PKey}, to.Dest, now}
		t.work.Start = append(t.work.Start, t.fetches[to.Dest])
	}
	return t.fetches[to.Dest]
}

// Cancel gives up the query for a path, if there is one.
func (t *Table) Cancel(to Dest) {
	if f := t.fetches[to]; f != nil {
		delete(t.fetches, to)
		t.work.Cancel = append(t.work.Cancel, f)
	}
}

// News is what an answer of the SA has shown.
type News struct {
	// Stored is false if the query failed, or a change has overtaken it.
	Stored, Refused bool
	// Moved is set if the LID is not the one that we knew.
	Moved bool
	// Mismatch is set if the answer has put an end to deriving.
	Mismatch               bool
	FellSilent, SpokeAgain bool
}

// Answered takes the outcome of a Fetch. peer is its Dest as that is known by now.
func (t *Table) Answered(now mono.Time, f *Fetch, peer Peer, p hw.Path, err error) (news News) {
	if t.fetches[f.Dest] != f {
		return news
	}
	delete(t.fetches, f.Dest)
	news.Refused = errors.Is(err, hw.ErrNoPath)
	if err != nil && !news.Refused {
		if t.failure == nil {
			t.failingSince, news.FellSilent = f.started, errors.Is(err, hw.ErrSASilent)
		}
		t.failure, t.retryAt = err, now.Add(mono.Jitter(backoff))
		return news
	}
	news.SpokeAgain = errors.Is(t.failure, hw.ErrSASilent)
	if news.SpokeAgain {
		t.Doubt(t.failingSince) // an SA that was away may be a new one
	}
	t.failure, t.failingSince, t.retryAt = nil, 0, 0

	answer := path{confirmed: f.started}
	if !news.Refused {
		answer.dlid, answer.traits = p.DLID, traits{p.SLID, p.PKey, p.MTU, p.Rate, p.FlowLabel, p.SL, p.Lifetime, p.TrafficClass, p.HopLimit}
		expected := cmp.Or(peer.LID, t.paths[f.Dest].dlid, p.DLID)
		news.Moved = expected != p.DLID
		if news.Moved {
			t.Doubt(f.started) // nobody told us, so we may have missed more
		} else if peer.Derivable {
			news.Mismatch = !t.verify(peer, answer)
		}
	}
	t.paths[f.Dest], news.Stored = answer, true
	return news
}
