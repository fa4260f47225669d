package core

import (
	"errors"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/paths"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/internal/view"
)

// unannouncedPathAge is how long the kernel is given the path to a port whose
// node would not tell us of a new LID.
const unannouncedPathAge = 5 * time.Second

// routePatience leaves a lookup the time to check what has grown old while it waited.
const routePatience = 1700 * time.Millisecond

// A Route is a path, and the link that it starts from.
type Route struct {
	paths.Route
	From *self.Link
}

func (l *Lookup) demand() paths.Demand {
	refresh, patience := l.Core.config.Refresh, paths.Patience
	if l.Routes || l.Survey {
		patience = routePatience
	}
	return paths.Demand{Began: l.began, Refresh: refresh, MaxAge: 2 * refresh, Patience: patience, Recheck: l.Recheck}
}

// route returns the path from a link to a peer. It fails also if it has made the lookup wait.
func (l *Lookup) route(from *self.Link, to paths.Peer, d paths.Demand) (Route, error) {
	table := l.Core.Table(from)
	d.Spent = l.hasSpent(table, to.Dest)
	v := table.Route(l.Core.Now, to, d)
	l.Lease.EndBy(v.GoodUntil)
	l.Lease.DependOn(view.Subject(to.GID.GUID()))
	if to.LID == 0 {
		l.Lease.DependOn(movedLIDs)
	}
	if v.Wait != nil && !slices.Contains(l.fetches, v.Wait) {
		l.fetches = append(l.fetches, v.Wait)
	}
	if v.Wait != nil && l.waitFor(Awaited{Fetch: v.Wait}, v.WaitUntil) {
		v.Err = hw.ErrSASilent
	}
	return Route{v.Route, from}, v.Err
}

// hasSpent allows a lookup two queries for one path. If the cache cannot hold on to
// their answers, as when it is too small, more would only flood the SA.
func (l *Lookup) hasSpent(t *paths.Table, to paths.Dest) bool {
	queries := 0
	for _, f := range l.fetches {
		if f.Table == t && f.Dest == to {
			queries++
		}
	}
	return queries >= 2
}

// addPaths completes an answer that has no error with the routes, or just the LIDs, that the query wants.
// failure is the SA's so far.
func (l *Lookup) addPaths(a *Answer, err, failure error) error {
	wanted := err == nil && !l.Core.config.NoPaths
	for _, c := range a.Endpoints {
		route, failed := Route{}, ErrOffLink
		switch {
		case wanted && l.Routes && c.Kind == neigh.Static:
			route, failed = l.RouteTo(c.Port(), c.Partition)
		case wanted && c.Via != nil && c.Kind != neigh.Static && (l.Routes || l.whole() && c.Kind != neigh.Aware):
			route, failed = l.route(c.Via, l.Core.Peer(c.Endpoint, c.Via), l.demand())
		}
		a.LIDs = append(a.LIDs, c.LID)
		if failed == nil {
			a.Routes = append(a.Routes, route)
			if c.Kind != neigh.Aware && !route.Stale {
				a.LIDs[len(a.LIDs)-1] = route.DLID
			}
		} else if !isAbsence(failed) {
			failure = failed
		}
	}
	switch {
	case err != nil || !l.Routes || len(a.Routes) > 0:
		return err
	case l.Core.config.NoPaths:
		return ErrPathsOff
	}
	return failure
}

// isAbsence reports whether an error leaves no room for there to be a path.
func isAbsence(err error) bool { return errors.Is(err, ErrOffLink) || errors.Is(err, hw.ErrNoPath) }

// RouteTo makes a pass for the route to a port that ARP cannot ask for, from whichever link has one.
func (l *Lookup) RouteTo(port hw.GUID, pkey hw.PKey) (Route, error) {
	c, waitedFor, failure := l.Core, l.Wait, ErrOffLink
	switch {
	case c.config.NoPaths:
		return Route{}, ErrPathsOff
	case port == 0:
		return Route{}, hw.ErrNoPath
	}
	gidFrom := func(from *self.Link) hw.GID { return hw.NewGID(from.Addr.GID.Prefix(), port) }
	proven := func(from *self.Link) bool {
		_, ok := c.Table(from).Cached(c.Now, paths.Peer{Dest: paths.Dest{GID: gidFrom(from), Partition: from.Partition}}, 0)
		return ok
	}
	var known, usual, others self.Links
	for _, from := range l.through {
		switch {
		case !from.In(partitionOf(pkey)):
		case proven(from):
			known = append(known, from)
		case from.Partition == hw.DefaultPKey:
			usual = append(usual, from)
		default:
			others = append(others, from)
		}
	}
	for _, from := range slices.Concat(known, usual, others) {
		route, err := Route{}, self.ErrLinkDown
		if from.Up() {
			d := l.demand()
			d.Patience = paths.Patience
			route, err = l.route(from, c.Peer(c.Cache.Reserve(c.Now, gidFrom(from), from.Partition), from), d)
		}
		if err == nil {
			l.Wait = waitedFor
			return route, nil
		}
		if isAbsence(failure) {
			failure = err
		}
		if l.Waiting() && from.Up() && proven(from) {
			break // it was on this rail before, so the others need not be asked yet
		}
	}
	return Route{}, failure
}

// KernelRoute makes a pass for a path query of the kernel, for which a stale answer is worse than none.
func (l *Lookup) KernelRoute(q hw.PathQuery) (Route, error) {
	c := l.Core
	if c.config.NoPaths {
		return Route{}, ErrPathsOff
	}
	for from := range c.Self.Links.Working(q.PKey.Partition()) {
		if from.Port.ID != q.Port || from.Addr.GID != q.SGID || q.DGID.GUID() == 0 || (hw.Addr{GID: q.DGID}).IsMulticast() {
			continue
		}
		ep := c.Cache.Reserve(c.Now, q.DGID, from.Partition)
		age, announced := min(c.config.Refresh, unannouncedPathAge), false
		switch {
		case ep.Kind != neigh.Aware:
		case !ep.Live():
			return Route{}, hw.ErrNoPath
		case ep.Node == c.Cache.Local, !ep.InDoubt() && l.freshnessIn(c.config.Refresh, ep, from, ep.Heard) == fresh:
			age, announced = c.config.Refresh, true
		case ep.Node.Askable(ep.Partition, c.Self.Links):
			l.ask(c.Cache.CheckNode(ep))
		}
		peer := c.Peer(ep, from)
		peer.Derivable = peer.Derivable && announced
		return l.route(from, peer, paths.Demand{Began: l.began, Refresh: age, MaxAge: age, Patience: paths.Patience})
	}
	return Route{}, ErrOffLink
}
