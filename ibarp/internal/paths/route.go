package paths

import (
	"cmp"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// A Requirement is what a lookup needs of a path.
type Requirement struct {
	// Began is the lookup's start. Whatever the SA has been asked since then is good enough.
	Began mono.Time
	// Refresh is the age at which the path is asked for again.
	Refresh time.Duration
	// MaxAge is the age at which the lookup waits for that.
	MaxAge time.Duration
	// Patience bounds the wait if there is no stale path to fall back on.
	Patience time.Duration
	Recheck  bool
	// MayNotAsk is set if the lookup has used up its queries for this path.
	MayNotAsk bool
}

// A Result is a route or an error, for a lookup that cannot wait for a better one.
type Result struct {
	// Route has no Via, which is the caller's to set.
	query.Route
	Err error
	// Confirmed is when the SA was asked for the path.
	Confirmed mono.Time
	// GoodUntil is how long the same lookup would get the same result, and ask nothing.
	GoodUntil mono.Time
	// Wait is the query that is worth waiting for until WaitUntil, or nil.
	Wait      *Fetch
	WaitUntil mono.Time
}

// Route judges the path to a peer, and asks the SA if that is due.
func (t *Table) Route(now mono.Time, to Peer, need Requirement) Result {
	own := t.paths.get(to.Dest)
	like := t.templateFor(to, own)
	known, result := t.newerOf(own, like, to)
	if result.Derived {
		t.sample(now, to, like)
	}
	if t.mayDerive(to) {
		t.askOutliers(now)
	}

	isTrusted := known.exists() && !t.doubts(known, to) && !need.Recheck
	switch {
	case isTrusted:
		result.GoodUntil = known.confirmed.Add(need.Refresh)
	case !known.exists():
		result.GoodUntil = known.confirmed.Add(timers.Refusal)
		result.Err = query.ErrNoPath
	}
	if known.confirmed >= need.Began || now < result.GoodUntil {
		return result
	}

	_, failure := t.SA.Failure()
	isServedMeanwhile := isTrusted && failure == nil && now.Sub(known.confirmed) < need.MaxAge
	if isServedMeanwhile && t.awaitsSATable(to.Dest) {
		return result // The table will renew it.
	}
	fetch := t.fetches[to.Dest]
	if !need.MayNotAsk {
		fetch = t.renew(now, to, like)
	}
	if isServedMeanwhile {
		return result
	}
	result.Wait = fetch
	return t.fallBack(now, to, known, need, result)
}

// fallBack completes the result of a lookup that must wait for the SA. It says how long to wait,
// and what the lookup gets after that: the old path as stale, or else an error.
func (t *Table) fallBack(now mono.Time, to Peer, known path, need Requirement, result Result) Result {
	failingSince, failure := t.SA.Failure()
	patience := need.Patience
	staleSince := min(known.confirmed.Add(need.Refresh), cmp.Or(failingSince, now))
	if known.exists() && now.Sub(staleSince) < timers.StalePath {
		result.Stale = true
		patience = min(patience, timers.OptionalPath)
	} else {
		result.Err = cmp.Or(failure, t.refusals.of(now, to.Dest), hw.ErrSASilent)
	}
	if result.Wait == nil {
		return result
	}
	result.WaitUntil = result.Wait.started.Add(patience)
	// An SA that has not failed may only be slow. A lookup that needs the path gives it all its own time.
	// If checks have used that time up, a new query still gets the wait of any other.
	if patience > timers.OptionalPath && failure == nil {
		result.WaitUntil = max(need.Began.Add(patience), result.Wait.started.Add(timers.OptionalPath))
	}
	return result
}

// renew asks for a path. All the users of a template, which may be nil, share one query.
func (t *Table) renew(now mono.Time, to Peer, like *template) *Fetch {
	if like == nil {
		return t.fetch(now, to)
	}
	if !t.isOpen(like.fetch) {
		like.fetch = t.fetch(now, to)
	}
	return like.fetch
}

// Peek returns the path to a peer that a lookup would start from, and asks nothing. The path is Stale from maxAge on.
func (t *Table) Peek(now mono.Time, to Peer, maxAge time.Duration) (Result, bool) {
	own := t.paths.get(to.Dest)
	if listed := t.inSATable(to.Dest); listed.confirmed > own.confirmed && !to.disputes(listed) {
		own = listed
	}
	known, result := t.newerOf(own, t.templateFor(to, own), to)
	result.Stale = now.Sub(known.confirmed) >= maxAge || t.doubts(known, to)
	return result, known.exists()
}

// Has reports whether the SA has given a path to a port, however long ago.
func (t *Table) Has(to Dest) bool { return t.paths.get(to).exists() || t.inSATable(to).exists() }

// newerOf returns a peer's own path or the one from its template, which may be nil.
func (t *Table) newerOf(own path, like *template, to Peer) (path, Result) {
	known := own
	isDerived := like != nil && like.answer.confirmed > own.confirmed
	if isDerived {
		known = like.pathTo(to)
	}
	route := query.Route{Path: known.expand(t.SGID, to.GID), Port: t.Port, Derived: isDerived}
	return known, Result{Route: route, Confirmed: known.confirmed}
}

// doubts reports whether something has happened since a path was confirmed that may have changed it.
func (t *Table) doubts(p path, to Peer) bool {
	wouldNotAnnounceMove := to.LID == 0
	return p.confirmed < t.SA.SMRestartedAt || wouldNotAnnounceMove && p.confirmed < t.lidMovedAt
}
