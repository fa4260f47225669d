package resolver

import (
	"context"
	"errors"
	"hash/fnv"
	"os"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/resolver/inventory"
)

// A Config gives a Resolver its sources. Any of them may be nil.
type Config struct {
	// Engine asks the fabric. Without one, every endpoint is static.
	Engine    *ibarp.Engine
	Inventory *inventory.Source
	Upstream  Upstream
}

// Options says how much a lookup finds out. The zero value is enough to choose an IP.
type Options struct {
	// Full asks for whole address records: LIDs from the SA, and the static
	// endpoints that have no IP.
	Full bool
	// Name sets the node's Name to the one with most authority, or to "" if it
	// has none. Without it, that field means nothing.
	Name bool
}

// A Resolver answers from its sources in their order of authority. It is safe
// for concurrent use, and needs no closing.
type Resolver struct {
	engine    *ibarp.Engine
	inventory *inventory.Source
	upstream  *upstreamCache
	// silent holds the hosts, by GUID, whose ports were asked for in vain.
	silent expiring[hw.GUID, struct{}]
	// standIn takes the place of this node's GUID where there is no engine, so
	// that askers still spread over a peer's ports.
	standIn hw.GUID
}

// New returns a Resolver.
func New(cfg Config) *Resolver {
	r := &Resolver{engine: cfg.Engine, inventory: cfg.Inventory}
	if cfg.Upstream != nil {
		r.upstream = &upstreamCache{ask: cfg.Upstream}
	}
	hostname, _ := os.Hostname() // without one, the order is still a valid one
	hash := fnv.New64a()
	hash.Write([]byte(hostname))
	r.standIn = hw.GUID(hash.Sum64())
	return r
}

// Lookup finds a target's node. It reuses into.Endpoints, and allocates nothing
// when live endpoints are all that it serves and they are cached.
//
// A known host with no live endpoint is a success with no Endpoints. Any field of
// a static endpoint may be unknown. [ibarp.ErrNotFound] and [ibarp.ErrOffLink]
// mean that there is no such target; other errors are this host's own trouble.
func (r *Resolver) Lookup(ctx context.Context, t ibarp.Target, o Options, into *ibarp.Node) error {
	s := search{Resolver: r, target: t, options: o, node: into}
	return s.run(ctx)
}

// Routes is Lookup, and also returns the path to each endpoint that this host
// reaches, in the endpoints' order. Without an engine it fails with [ibarp.ErrPathsOff].
func (r *Resolver) Routes(ctx context.Context, t ibarp.Target, o Options, into *ibarp.Node) ([]ibarp.Route, error) {
	o.Full = true
	s := search{Resolver: r, target: t, options: o, node: into, forRoutes: true}
	if err := s.run(ctx); err != nil {
		return nil, err
	}
	if r.engine == nil {
		return nil, ibarp.ErrPathsOff
	}

	var live []ibarp.Route
	var trouble error
	if slices.ContainsFunc(into.Endpoints, isLive) {
		live, trouble = r.engine.Routes(ctx, &s.query, new(ibarp.Node))
	}
	var routes []ibarp.Route
	for i, static := range r.staticRoutes(ctx, into.Endpoints) {
		e := &into.Endpoints[i]
		switch {
		case isLive(*e):
			if i := slices.IndexFunc(live, func(route ibarp.Route) bool { return leadsTo(route, e) }); i >= 0 {
				routes = append(routes, live[i])
			}
		case static.err == nil:
			routes = append(routes, static.Route)
		case !errors.Is(static.err, hw.ErrNoPath) && !isAbsent(static.err):
			trouble = static.err
		}
	}
	if len(routes) == 0 {
		return nil, trouble
	}
	return routes, nil
}

func leadsTo(route ibarp.Route, e *ibarp.Endpoint) bool {
	return route.Path.DGID == e.GID && route.Path.PKey.Partition() == e.PKey.Partition()
}

func isLive(e ibarp.Endpoint) bool { return e.Kind != ibarp.Static }

func isAbsent(err error) bool {
	return errors.Is(err, ibarp.ErrNotFound) || errors.Is(err, ibarp.ErrOffLink)
}
