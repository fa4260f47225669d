package ibarp

import (
	"context"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/core"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/view"
)

// Each of these lookups takes two seconds at most, and does not wait if the cache can answer.
// Each narrows its lease to the time for which it would give the same answer. The lease may be nil.

// Lookup finds a node. For a pool it finds the best member, with the endpoints that have the service and are reached.
//
// A known node with no live endpoint is no error. If the query is for routes and the SA has
// given none, the error is the SA's. Beside an error, the answer has what is known of the node.
func (e *Engine) Lookup(ctx context.Context, q query.Query, lease *view.Lease) (query.Answer, error) {
	var answer query.Answer
	err := e.repeat(ctx, q, lease, func(l *core.Lookup) (err error) {
		answer, err = l.Node()
		return err
	})
	e.Neighbours().reportServed(answer)
	return answer, err
}

// Members is Lookup for every live member of a pool, best first. One question to the fabric finds
// them all. It fails with query.ErrNotFound if none lives, and gives none if none is reached.
func (e *Engine) Members(ctx context.Context, q query.Query, lease *view.Lease) ([]query.Answer, error) {
	var members []query.Answer
	err := e.repeat(ctx, q, lease, func(l *core.Lookup) (err error) {
		members, err = l.Members()
		return err
	})
	e.Neighbours().reportServed(members...)
	return members, err
}

// LIDHolders finds the ports that have the query's LID on the subnets of its scope. Only virtual
// functions share a LID on one subnet. It asks the SA of each subnet for which the cache does not know.
// If it finds no holder, the error is query.ErrNotFound or this host's trouble.
func (e *Engine) LIDHolders(ctx context.Context, q query.Query, lease *view.Lease) (query.LIDAnswer, error) {
	var answer query.LIDAnswer
	err := e.repeat(ctx, q, lease, func(l *core.Lookup) (err error) {
		answer, err = l.LIDHolders()
		return err
	})
	return answer, err
}

// FormerHolders describes some ports that are said to have had the query's LID.
// It leaves out those that the SA shows to be alive with another LID.
func (e *Engine) FormerHolders(ctx context.Context, q query.Query, lease *view.Lease, ports []hw.GUID) ([]query.LIDHolder, error) {
	var holders []query.LIDHolder
	err := e.repeat(ctx, q, lease, func(l *core.Lookup) error {
		holders = l.FormerHolders(ports)
		return nil
	})
	return holders, err
}

// RoutesTo finds the route to each of some ports that ARP cannot ask for, from whichever interface of
// the query's scope has one. It waits 500 ms at most. A port's error is query.ErrNoPath if the SA says
// so to every interface, and query.ErrOffLink if no interface is in its partition.
func (e *Engine) RoutesTo(ctx context.Context, q query.Query, lease *view.Lease, ports []query.Port) ([]query.PortRoute, error) {
	var routes []query.PortRoute
	err := e.repeat(ctx, q, lease, func(l *core.Lookup) error {
		routes = l.RoutesTo(ports)
		return nil
	})
	return routes, err
}

// ConfirmedPath answers a path query of the kernel, for which a stale path is
// worse than none. If the cache has no fresh path, it asks the SA.
func (e *Engine) ConfirmedPath(ctx context.Context, q hw.PathQuery) (hw.Path, bool) {
	var route query.Route
	err := e.repeat(ctx, query.Query{}, nil, func(l *core.Lookup) (err error) {
		route, err = l.KernelRoute(q)
		return err
	})
	return route.Path, err == nil && !route.Stale
}

// repeat makes a lookup's passes under the lock, and waits between them without it.
func (e *Engine) repeat(ctx context.Context, q query.Query, lease *view.Lease, pass func(*core.Lookup) error) error {
	if lease == nil {
		lease = view.NewLease()
	}
	e.lock()
	lookup := e.core.NewLookup(q, lease)
	for {
		err := e.makePass(lookup, pass)
		if !lookup.Waiting() {
			lookup.End()
			e.unlock()
			if err != nil && !query.IsAbsent(err) {
				lease.NoStore()
			}
			return err
		}
		advanced := e.waiters.channelFor(lookup.Wait.On)
		timeout := lookup.Wait.Until.Sub(e.core.Now)
		e.unlock()

		select {
		case <-ctx.Done():
			e.lockAfterWaiting()
			lookup.End()
			e.unlock()
			return ctx.Err()
		case <-e.life.Done():
		case <-time.After(timeout):
		case <-advanced:
		}
		e.lockAfterWaiting()
	}
}

func (e *Engine) makePass(lookup *core.Lookup, pass func(*core.Lookup) error) error {
	err := lookup.Begin()
	if e.stopped {
		return query.ErrStopped
	}
	if err != nil {
		return err
	}
	return pass(lookup)
}

// lockAfterWaiting lets one woken lookup at a time compete for the lock. Hundreds
// can wake together, and a new lookup would otherwise queue behind them all.
func (e *Engine) lockAfterWaiting() {
	e.wokenMu.Lock()
	defer e.wokenMu.Unlock()
	e.lock()
}

// waiters has a channel for each thing that lookups wait for. It is closed when that advances.
type waiters map[core.Awaited]chan struct{}

func (w waiters) channelFor(on core.Awaited) <-chan struct{} {
	if w[on] == nil {
		w[on] = make(chan struct{})
	}
	return w[on]
}

// wake lets the lookups that wait for something look again.
func (w waiters) wake(on core.Awaited) {
	if advanced := w[on]; advanced != nil {
		close(advanced)
		delete(w, on)
	}
}
