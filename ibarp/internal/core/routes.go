package core

import (
	"errors"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/choose"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/paths"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/mono"
	"github.com/ibarp/coredns-ibarp/internal/view"
)

// This file says which paths a lookup or the kernel gets.

// maxQueriesForPath is how often one lookup may ask for one path. If the cache cannot
// keep the answers, as when it is too small, more queries would only flood the SA.
const maxQueriesForPath = 2

// maxPathAge is the age at which no path is served without waiting for the SA.
func (c *Core) maxPathAge() time.Duration { return 2 * c.config.Refresh }

// pathRequirement returns what the lookup needs of the path to a port that would announce a new LID.
func (l *Lookup) pathRequirement() paths.Requirement {
	need := paths.Requirement{
		Began:    l.Began,
		Refresh:  l.core.config.Refresh,
		MaxAge:   l.core.maxPathAge(),
		Patience: timers.OptionalPath,
		Recheck:  l.Recheck,
	}
	if l.Routes || l.Survey {
		need.Patience = timers.RequiredPath
	}
	return need
}

// announcesLID reports whether we can count on hearing of an endpoint's new LID. That takes an engine
// that has been heard lately. An engine gets no event from a bare port, and so learns of its LID seconds late.
func (l *Lookup) announcesLID(ep *neigh.Endpoint, via *self.Link) bool {
	if ep.Node == l.core.Cache.Local {
		return true
	}
	if !ep.IsAware() || ep.IsBare() {
		return false
	}
	heardAt := engineHeardAt(ep)
	until := heardAt.Add(max(l.core.Cache.Windows.For(query.Aware), timers.UnannouncedLID))
	if via != nil && heardAt < via.SA.SMRestartedAt {
		until = heardAt.Add(timers.UnannouncedLID) // A port that has yet to rejoin its groups cannot announce.
	}
	if l.core.Now >= until {
		return false
	}
	l.lease.EndBy(until)
	return true
}

// engineHeardAt returns when an endpoint's engine was last heard, from any port. Each record has all the LIDs of its partition.
func engineHeardAt(ep *neigh.Endpoint) mono.Time {
	var heardAt mono.Time
	for sibling := range ep.Node.Listed(ep.Partition) {
		if sibling.IsAware() && sibling.Live() {
			heardAt = max(heardAt, sibling.Heard)
		}
	}
	return heardAt
}

// unannouncedRoute is route for a port whose new LID we would not hear of. Only a recent answer of the SA will do.
func (l *Lookup) unannouncedRoute(from *self.Link, ep *neigh.Endpoint, need paths.Requirement) (query.Route, error) {
	peer := l.core.SA.peer(ep, from)
	peer.Derivable = false
	need.Refresh = min(need.Refresh, timers.UnannouncedRefresh)
	need.MaxAge = min(need.MaxAge, timers.UnannouncedLID)
	return l.route(from, peer, need)
}

// routeTo returns the route from a link to an endpoint.
func (l *Lookup) routeTo(from *self.Link, ep *neigh.Endpoint, need paths.Requirement) (query.Route, error) {
	if l.announcesLID(ep, from) {
		return l.route(from, l.core.SA.peer(ep, from), need)
	}
	return l.unannouncedRoute(from, ep, need)
}

// route returns the route from a link to a peer. While it makes the lookup wait, it returns ErrSASilent.
func (l *Lookup) route(from *self.Link, to paths.Peer, need paths.Requirement) (query.Route, error) {
	table := l.core.SA.Table(from)
	if news, adopted := table.Adopt(l.core.Now, to, need); adopted {
		l.core.SA.followPath(table, to, news)
	}
	need.MayNotAsk = l.queriesFor(table, to.Dest) >= maxQueriesForPath
	result := table.Route(l.core.Now, to, need)
	result.Via = from.Name

	l.lease.EndBy(result.GoodUntil)
	l.lease.DependOn(view.Key(to.GID.GUID()))
	if to.LID == 0 {
		l.lease.DependOn(movedLIDs)
	}
	if result.Wait == nil {
		return result.Route, result.Err
	}
	if !slices.Contains(l.fetches, result.Wait) {
		l.fetches = append(l.fetches, result.Wait)
	}
	l.waitFor(Awaited{Path: result.Wait}, result.WaitUntil)
	if l.canWait(result.WaitUntil) {
		return query.Route{}, query.ErrSASilent
	}
	return result.Route, result.Err
}

func (l *Lookup) queriesFor(table *paths.Table, to paths.Dest) int {
	queries := 0
	for _, f := range l.fetches {
		if f.Table == table && f.Dest == to {
			queries++
		}
	}
	return queries
}

// A routing is what the SA has said of one of a search's choices.
type routing struct {
	// route is nil if there is none, or if none was needed.
	route *query.Route
	// doubtsLID is set if the LID that the cache has must not be served on its own.
	doubtsLID bool
}

// addRoutes finds the routes that the query wants, for themselves or for their LIDs.
// It fails only if the query is for routes, and there is none. saErr is the SA's error so far.
func (s *nodeSearch) addRoutes(saErr error) error {
	if s.core.config.NoPaths && s.Routes {
		return query.ErrPathsOff
	}
	if s.core.config.NoPaths || !s.WantsLIDs() {
		return nil
	}
	awaitsCheck := s.Wait.On.Inquiry != nil
	s.routings = make([]routing, len(s.choices))
	hasRoute := false
	for i, choice := range s.choices {
		// An engine that is being checked will probably answer, and the SA need not be asked for its LID meanwhile.
		mayYetAnswer := awaitsCheck && choice.IsAware() && !choice.IsBare()
		announces := mayYetAnswer || s.announcesLID(choice.Endpoint, choice.Via)
		if announces && !s.Routes {
			continue
		}
		route, err := s.routeOf(choice, announces)
		// A survey shows what each port's own host says of it. Without the SA, that is all there is.
		s.routings[i].doubtsLID = !announces && !s.Survey && !errors.Is(err, hw.ErrNoSAAccess)
		switch {
		case err == nil:
			s.routings[i].route = &route
			hasRoute = true
		case !query.IsAbsent(err):
			saErr = err
		}
	}
	if s.Routes && !hasRoute {
		return saErr
	}
	return nil
}

func (s *nodeSearch) routeOf(choice choose.Choice, announces bool) (query.Route, error) {
	ep, from := choice.Endpoint, choice.Via
	// A query for addresses does not pair bare ports with links, but their LIDs need a path all the same.
	if from == nil && ep.IsBare() && !s.Routes && !s.Survey {
		links := s.possibleLinks(ep)
		s.criteria.SortLinks(links, ep, nil)
		var err error
		from, err = s.firstWithPath(ep, links)
		if err != nil {
			return query.Route{}, err
		}
	}
	switch {
	case from == nil:
		return query.Route{}, query.ErrOffLink
	case announces:
		return s.route(from, s.core.SA.peer(ep, from), s.pathRequirement())
	}
	return s.unannouncedRoute(from, ep, s.pathRequirement())
}

// KernelRoute makes a pass for a path query of the kernel, for which a stale path is worse than none.
func (l *Lookup) KernelRoute(q hw.PathQuery) (query.Route, error) {
	c := l.core
	if c.config.NoPaths {
		return query.Route{}, query.ErrPathsOff
	}
	from := c.Self.Links.Find(func(link *self.Link) bool {
		isSource := link.Port.ID == q.Port && link.Addr.GID == q.SGID
		return isSource && link.Up() && link.In(q.PKey.Partition())
	})
	isPort := q.DGID.GUID() != 0 && !hw.Addr{GID: q.DGID}.IsMulticast()
	if from == nil || !isPort {
		return query.Route{}, query.ErrOffLink
	}
	ep := c.Cache.Reserve(q.DGID, from.Partition)
	if ep.IsAware() && !ep.Live() {
		return query.Route{}, query.ErrNoPath
	}
	need := paths.Requirement{Began: l.Began, Refresh: c.config.Refresh, MaxAge: c.config.Refresh, Patience: timers.OptionalPath}
	if announces := l.confirmAnnouncer(ep, from); announces {
		return l.route(from, c.SA.peer(ep, from), need)
	}
	return l.unannouncedRoute(from, ep, need)
}

// confirmAnnouncer reports whether we can count on hearing of a port's new LID.
// If its engine has not been heard lately, it starts a check.
func (l *Lookup) confirmAnnouncer(ep *neigh.Endpoint, from *self.Link) bool {
	if !ep.IsAware() {
		return false
	}
	if ep.Node == l.core.Cache.Local {
		return true
	}
	f := l.endpointFact(ep, from)
	f.window = l.core.config.Refresh
	if l.gradeOf(f) == fresh {
		return true
	}
	l.check(f)
	return false
}
