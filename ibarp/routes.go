package ibarp

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

const (
	// saPatience is how long a lookup waits for a path that it can do without.
	saPatience = 500 * time.Millisecond
	staleLimit = 2 * time.Minute
	// unannouncedPathAge is how long the kernel is given the path to a port whose
	// node would not tell us of a new LID.
	unannouncedPathAge = 5 * time.Second
)

// A demand is what a lookup requires of a path.
type demand struct {
	// refresh is the age at which it is rechecked, and maxAge that at which the lookup waits for this.
	refresh, maxAge time.Duration
	// patience bounds the wait if there is no stale path to fall back on.
	patience time.Duration
	// underived is set where the advertised LID is too old to derive a path from.
	underived bool
}

func (e *Engine) usualDemand(patience time.Duration) demand {
	return demand{refresh: e.cfg.Refresh, maxAge: 2 * e.cfg.Refresh, patience: patience}
}

// route returns a pair's path. It fails also if it has made the lookup wait.
func (s *survey) route(ep *endpoint, p *pair, d demand) (Route, error) {
	l := p.link
	known, t := s.knownPath(ep, p, d)
	age, exists := s.now.since(known.confirmed), known.dlid != 0
	trusted := exists && known.confirmed >= s.paths.doubted && !s.recheck
	switch {
	case exists && (known.confirmed >= s.began || trusted && age < d.refresh):
		return known.route(l, ep), nil
	case !exists && (known.confirmed >= s.began || age < missMemory):
		return Route{}, hw.ErrNoPath
	}

	var f *fetch
	if t != nil {
		f = s.renew(t, ep, p)
	} else {
		f = s.fetchPath(l, ep)
	}
	if trusted && age < d.maxAge && l.sa.failure == nil {
		return known.route(l, ep), nil
	}
	staleSince := min(known.confirmed.add(s.cfg.Refresh), cmp.Or(l.sa.failingSince, s.now))
	servable := exists && s.now.since(staleSince) < staleLimit
	if servable {
		d.patience = min(d.patience, saPatience)
	}
	if waiting := f != nil && s.waitFor(wait{done: f.done, until: f.started.add(d.patience)}); waiting || !servable {
		return Route{}, cmp.Or(l.sa.failure, hw.ErrSASilent)
	}
	stale := known.route(l, ep)
	stale.Stale = true
	return stale, nil
}

// knownPath returns a pair's own path or a derived one, whichever is newer, and
// the template that can renew it. The zero path is none.
func (s *survey) knownPath(ep *endpoint, p *pair, d demand) (known path, t *template) {
	if own := s.cachedPath(ep, p); own != nil {
		known = *own
	}
	if refused := known.dlid == 0 && known.confirmed != 0; refused || d.underived {
		return known, nil
	}
	if t = s.templateFor(ep, p); t != nil && t.path != nil && t.path.confirmed > known.confirmed {
		known = s.derive(t, ep, p)
	}
	return known, t
}

// fillLIDs completes an answer with the LIDs that only the SA knows.
func (s *survey) fillLIDs(into *Node) {
	for i := range s.members {
		if m := &s.members[i]; m.kind != Aware && m.via != nil && s.cfg.Paths != PathsOff {
			if r, err := s.route(m.endpoint, m.via, s.usualDemand(saPatience)); err == nil && !r.Stale {
				into.Endpoints[i].LID = r.Path.DLID
			}
		}
	}
}

// Routes is Lookup, and then the route to each live endpoint that this host
// reaches, best first. If the SA has given nothing for any of them, the error
// wraps hw.ErrSASilent or hw.ErrNoSAAccess.
func (e *Engine) Routes(ctx context.Context, q *Query, into *Node) ([]Route, error) {
	var routes []Route
	s := survey{Engine: e, recheck: q.Recheck}
	err := s.repeat(ctx, func() (err error) {
		if err := s.look(q, into); err != nil {
			return err
		}
		routes, err = s.routes(into)
		return err
	})
	return routes, err
}

func (s *survey) repeat(ctx context.Context, pass func() error) error {
	for {
		err := s.begin()
		if err == nil {
			err = pass()
		}
		if again, err := s.end(ctx, err); !again {
			return err
		}
	}
}

func (s *survey) routes(into *Node) (routes []Route, failure error) {
	if s.cfg.Paths == PathsOff {
		return nil, ErrPathsOff
	}
	for i := range s.members {
		m := &s.members[i]
		if m.via == nil {
			continue
		}
		switch r, err := s.route(m.endpoint, m.via, s.usualDemand(lookupDeadline)); {
		case err == nil:
			routes = append(routes, r)
			if m.kind != Aware && !r.Stale {
				into.Endpoints[i].LID = r.Path.DLID
			}
		case !errors.Is(err, hw.ErrNoPath):
			failure = err
		}
	}
	if len(routes) > 0 {
		return routes, nil
	}
	return nil, failure
}

// RouteTo finds the route to a port that ARP cannot ask for, from whichever local
// port has one. A zero pkey allows any partition. It waits 500 ms at most.
//
// It fails with hw.ErrNoPath if the SA says so to every local port, and with
// ErrOffLink if no interface is in that partition.
func (e *Engine) RouteTo(ctx context.Context, port hw.GUID, pkey hw.PKey) (Route, error) {
	partition := anyPartition
	if pkey != 0 {
		partition = pkey.Partition()
	}
	var route Route
	s := survey{Engine: e}
	err := s.repeat(ctx, func() (err error) {
		defer s.trim()
		route, err = s.routeTo(port, partition)
		return err
	})
	return route, err
}

func (s *survey) routeTo(port hw.GUID, partition hw.PKey) (Route, error) {
	switch {
	case s.cfg.Paths == PathsOff:
		return Route{}, ErrPathsOff
	case port == 0:
		return Route{}, hw.ErrNoPath
	}
	failure := ErrOffLink
	for _, l := range s.candidates(port, partition) {
		if !l.up {
			failure = worse(failure, ErrLinkDown)
			continue
		}
		ep := s.pathHolder(hw.NewGID(l.Addr.GID.Prefix(), port), l.partition)
		p := ep.pairWith(l)
		r, err := s.route(ep, p, s.usualDemand(saPatience))
		if err == nil {
			s.wait = wait{}
			return r, nil
		}
		if failure = worse(failure, err); s.wait.done != nil && p.path != nil && p.path.dlid != 0 {
			break // it was on this rail before, so the others need not be asked yet
		}
	}
	return Route{}, failure
}

// worse returns the error that leaves more room for the port to exist.
func worse(old, next error) error {
	if errors.Is(old, ErrOffLink) || errors.Is(old, hw.ErrNoPath) {
		return next
	}
	return old
}

// candidates returns a partition's links: first those with a path to the port,
// then those of the default partition.
func (e *Engine) candidates(port hw.GUID, partition hw.PKey) []*link {
	var proven, usual, others []*link
	for _, l := range e.local.links {
		switch {
		case !l.in(partition):
		case e.hasPath(l, hw.NewGID(l.Addr.GID.Prefix(), port)):
			proven = append(proven, l)
		case l.partition == hw.DefaultPKey:
			usual = append(usual, l)
		default:
			others = append(others, l)
		}
	}
	return append(append(proven, usual...), others...)
}

func (e *Engine) hasPath(l *link, dgid hw.GID) bool {
	for ep := range e.sharers(dgid, l.partition) {
		for _, p := range ep.pairs {
			if p.link == l && p.path != nil && p.path.dlid != 0 {
				return true
			}
		}
	}
	return false
}

// pathHolder returns an endpoint with this GID, an aware one if it can. For a port
// that has never been heard, it adds a static one.
func (e *Engine) pathHolder(gid hw.GID, partition hw.PKey) (holder *endpoint) {
	for ep := range e.sharers(gid, partition) {
		if holder == nil || ep.kind == Aware && holder.kind != Aware {
			holder = ep
		}
	}
	if holder == nil {
		holder = e.cache.addEndpoint(e.cache.node(gid.GUID()), hw.Addr{GID: gid}, partition)
		holder.kind, holder.heard = Static, e.now
	}
	holder.node.markAsked()
	return holder
}

// ConfirmedPath answers a path query of the kernel, for which a stale answer is
// worse than none. If the cache has no fresh path it asks the SA, until ctx ends.
func (e *Engine) ConfirmedPath(ctx context.Context, q hw.PathQuery) (hw.Path, bool) {
	var route Route
	s := survey{Engine: e}
	err := s.repeat(ctx, func() (err error) {
		defer s.trim()
		route, err = s.confirmedRoute(q)
		return err
	})
	return route.Path, err == nil && !route.Stale
}

func (s *survey) confirmedRoute(q hw.PathQuery) (Route, error) {
	if s.cfg.Paths == PathsOff {
		return Route{}, ErrPathsOff
	}
	for l := range s.local.speakers(q.PKey.Partition()) {
		if l.Port.ID != q.Port || l.Addr.GID != q.SGID || q.DGID.GUID() == 0 || (hw.Addr{GID: q.DGID}).IsMulticast() {
			continue
		}
		m := member{endpoint: s.pathHolder(q.DGID, l.partition)}
		m.via = m.pairWith(l)
		age, announced := min(s.cfg.Refresh, unannouncedPathAge), false
		switch {
		case m.kind != Aware:
		case !m.isLive():
			return Route{}, hw.ErrNoPath
		case m.node == s.local.node, !m.doubted && s.freshness(&m, m.heard) == fresh:
			age, announced = s.cfg.Refresh, true
		case m.node.inEarshot(m.endpoint):
			s.checkNode(m.endpoint)
		}
		return s.route(m.endpoint, m.via, demand{refresh: age, maxAge: age, patience: saPatience, underived: !announced})
	}
	return Route{}, ErrOffLink
}
