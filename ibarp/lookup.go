package ibarp

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/core"
	"github.com/ibarp/coredns-ibarp/internal/mono"
	"github.com/ibarp/coredns-ibarp/internal/view"
)

// A viewKey finds a query's answer. It has no room for a whole Group, which is compared afterwards.
type viewKey struct {
	target            Target
	firstIP           netip.Addr
	firstPort         hw.GUID
	lids, primaryOnly bool
}

// A nodeView is a finished answer.
type nodeView struct {
	group     *Group // nil if it is empty, as most are
	guid      hw.GUID
	name      string
	endpoints []Endpoint
}

func (g *Group) same(other *Group) bool {
	if g == nil {
		g = &Group{}
	}
	return g.GUID == other.GUID && g.Name == other.Name && slices.Equal(g.IPs, other.IPs) && slices.Equal(g.Ports, other.Ports)
}

// Lookup finds a node and fills into, reusing its Endpoints. It takes two seconds
// at most. A cached answer does not wait. When it is asked for again it takes no
// lock and allocates nothing, unless the query has GroupOf, files' Endpoints, a Scope,
// a Pool, AllPorts or Survey.
//
// A known node with no live endpoint is no error. Asked by IP or port GUID, the
// holder comes first. An IP that only a kernel answers for, as a proxy, brings no siblings.
func (e *Engine) Lookup(ctx context.Context, q *Query, into *Node) error {
	if q.Recheck || q.GroupOf != nil || len(q.Group.Endpoints) > 0 || q.Scope != (Scope{}) || q.Pool != "" || q.AllPorts || q.Survey {
		_, err := e.find(ctx, q, false, into)
		return err
	}
	key := viewKey{target: q.Target, lids: q.LIDs, primaryOnly: q.PrimaryOnly}
	if len(q.Group.IPs) > 0 {
		key.firstIP = q.Group.IPs[0]
	} else if len(q.Group.Ports) > 0 {
		key.firstPort = q.Group.Ports[0]
	}
	if v, ok := e.views.Load(ctx, key); ok && v.group.same(&q.Group) {
		*into = Node{GUID: v.guid, Name: v.name, Endpoints: append(into.Endpoints[:0], v.endpoints...)}
		return nil
	}
	ctx, lease := view.Begin(ctx)
	_, err := e.find(ctx, q, false, into)
	if lease.Holds() {
		v := &nodeView{guid: into.GUID, name: into.Name, endpoints: slices.Clone(into.Endpoints)}
		if !v.group.same(&q.Group) {
			v.group = &Group{Name: q.Group.Name, GUID: q.Group.GUID, IPs: slices.Clone(q.Group.IPs), Ports: slices.Clone(q.Group.Ports)}
		}
		e.views.Store(key, v, lease)
	}
	return err
}

// Routes is Lookup, and then the route to each endpoint that this host
// reaches, best first. If the SA has given nothing for any of them, the error
// wraps hw.ErrSASilent or hw.ErrNoSAAccess.
func (e *Engine) Routes(ctx context.Context, q *Query, into *Node) ([]Route, error) {
	return e.find(ctx, q, true, into)
}

// Members is Lookup for every node of the query's Pool, best first. One question to the fabric
// finds them all. It fails with ErrNotFound if none lives, and gives none if none is reached.
func (e *Engine) Members(ctx context.Context, q *Query) (members []Node, err error) {
	l := &core.Lookup{Query: q.toCore(false)}
	err = e.repeat(ctx, l, q.Deadline, func() error {
		answers, err := l.Members(true)
		if !l.Waiting() {
			members = make([]Node, len(answers))
			for i := range answers {
				members[i].fill(&answers[i])
			}
		}
		return err
	})
	return members, err
}

func (e *Engine) find(ctx context.Context, q *Query, withRoutes bool, into *Node) (routes []Route, err error) {
	l := &core.Lookup{Query: q.toCore(withRoutes)}
	err = e.repeat(ctx, l, q.Deadline, func() error {
		answer, err := l.Find()
		if !l.Waiting() {
			into.fill(&answer)
			for i := 0; withRoutes && i < len(answer.Routes); i++ {
				routes = append(routes, routeOf(answer.Routes[i]))
			}
		}
		return err
	})
	return routes, err
}

// RouteTo finds the route to a port that ARP cannot ask for, from whichever local
// port has one. A zero pkey allows any partition. It waits 500 ms at most.
//
// It fails with hw.ErrNoPath if the SA says so to every local port, and with
// ErrOffLink if no interface is in that partition.
func (e *Engine) RouteTo(ctx context.Context, port hw.GUID, pkey hw.PKey) (Route, error) {
	return e.findRoute(ctx, func(l *core.Lookup) (core.Route, error) { return l.RouteTo(port, pkey) })
}

// ConfirmedPath answers a path query of the kernel, for which a stale answer is
// worse than none. If the cache has no fresh path it asks the SA, until ctx ends.
func (e *Engine) ConfirmedPath(ctx context.Context, q hw.PathQuery) (hw.Path, bool) {
	route, err := e.findRoute(ctx, func(l *core.Lookup) (core.Route, error) { return l.KernelRoute(q) })
	return route.Path, err == nil && !route.Stale
}

func (e *Engine) findRoute(ctx context.Context, pass func(*core.Lookup) (core.Route, error)) (route Route, err error) {
	l := new(core.Lookup)
	err = e.repeat(ctx, l, time.Time{}, func() error {
		found, err := pass(l)
		if err == nil {
			route = routeOf(found)
		}
		return err
	})
	return route, err
}

// repeat makes a lookup's passes under the lock, and waits between them without it.
func (e *Engine) repeat(ctx context.Context, l *core.Lookup, deadline time.Time, pass func() error) error {
	l.Core, l.Lease, l.Deadline = e.core, view.LeaseIn(ctx), mono.Never
	if !deadline.IsZero() {
		l.Deadline = mono.Now().Add(min(time.Until(deadline), time.Hour))
	}
	for e.lock(); ; e.lockAfterWaiting() {
		err := l.Begin()
		if e.stopped {
			err = ErrStopped
		} else if err == nil {
			err = pass()
		}
		if !l.Waiting() {
			e.unlock()
			if err != nil {
				l.Lease.Void()
			}
			return err
		}
		if e.waiters[l.Wait.On] == nil {
			e.waiters[l.Wait.On] = make(chan struct{})
		}
		advanced, timeout := e.waiters[l.Wait.On], l.Wait.Until.Sub(e.core.Now)
		e.unlock()
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-e.life.Done():
		case <-time.After(timeout):
		case <-advanced:
		}
	}
}

// lockAfterWaiting lets one woken lookup at a time compete for the lock. Hundreds
// can wake together, and a new lookup would otherwise queue behind them all.
func (e *Engine) lockAfterWaiting() {
	e.turnstile.Lock()
	defer e.turnstile.Unlock()
	e.lock()
}

// release lets the lookups that wait for something look again.
func (e *Engine) release(on core.Awaited) {
	if advanced := e.waiters[on]; advanced != nil {
		close(advanced)
		delete(e.waiters, on)
	}
}
