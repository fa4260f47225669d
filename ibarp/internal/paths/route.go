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
	isPatient := now.Sub(need.Began) < need.Patience
	known, template := t.known(now, to, isPatient)
	result := t.resultOf(known, to)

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

	fetch := t.fetches[to.Dest]
	if !need.MayNotAsk {
		fetch = t.renew(now, to, template)
	}
	failingSince, failure := t.SA.Failure()
	if isTrusted && failure == nil && now.Sub(known.confirmed) < need.MaxAge {
		return result // It is served while it is renewed.
	}

	// The lookup waits. If it can wait no longer, it gets the old path as stale, or else an error.
	patience := need.Patience
	staleSince := min(known.confirmed.Add(need.Refresh), cmp.Or(failingSince, now))
	if known.exists() && now.Sub(staleSince) < timers.StalePath {
		result.Stale = true
		patience = min(patience, timers.OptionalPath)
	} else {
		result.Err = cmp.Or(failure, t.declinedWith(now, to.Dest), hw.ErrSASilent)
	}
	if fetch == nil {
		return result
	}
	result.Wait = fetch
	result.WaitUntil = fetch.started.Add(patience)
	// An SA that has not failed may only be slow. A lookup that needs the path gives it all its own time.
	if patience > timers.OptionalPath && failure == nil {
		result.WaitUntil = need.Began.Add(patience)
	}
	return result
}

// Peek returns the path to a peer that a lookup would serve, and asks nothing. The path is Stale from maxAge on.
func (t *Table) Peek(now mono.Time, to Peer, maxAge time.Duration) (Result, bool) {
	known := t.paths.get(to.Dest)
	if like := t.templates[to.class()]; like != nil && to.Derivable && t.Deriving(now) {
		if !known.isRefusal() && like.confirmed > known.confirmed && (!known.exists() || known.traits == like.traits) {
			known = path{like.confirmed, to.LID, like.traits}
		}
	}
	result := t.resultOf(known, to)
	result.Stale = now.Sub(known.confirmed) >= maxAge || t.doubts(known, to)
	return result, known.exists()
}

// Has reports whether the SA has given a path to a port, however long ago.
func (t *Table) Has(to Dest) bool { return t.paths.get(to).exists() }

func (t *Table) resultOf(p path, to Peer) Result {
	route := query.Route{Path: p.expand(t.SGID, to.GID), Port: t.Port, Derived: p != t.paths.get(to.Dest)}
	return Result{Route: route, Confirmed: p.confirmed}
}

// doubts reports whether something has happened since a path was confirmed that may have changed it.
func (t *Table) doubts(p path, to Peer) bool {
	wouldNotAnnounceMove := to.LID == 0
	return p.confirmed < t.SA.SMRestartedAt || wouldNotAnnounceMove && p.confirmed < t.lidMovedAt
}
