package resolver

import (
	"cmp"
	"context"
	"hash/fnv"
	"log/slog"
	"net/netip"
	"os"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/internal/view"
	"github.com/ibarp/coredns-ibarp/resolver/inventory"
)

// A Config gives a Resolver its sources. Any of them may be nil.
type Config struct {
	// Engine asks the fabric. Without one, every endpoint is static.
	Engine    *ibarp.Engine
	Inventory *inventory.Source
	Upstream  Upstream
	// Log is told where the fabric contradicts the files or upstream.
	Log *slog.Logger
}

// Options says how much a lookup finds out. The zero value is enough to choose an IP.
type Options struct {
	// Full asks for whole address records: LIDs from the SA, and the static
	// endpoints that have no IP.
	Full bool
	// Name sets the node's Name to the one with most authority, or to "" if it
	// has none. Without it, that field means nothing.
	Name bool
	// Scope narrows the lookup to some local interfaces. With none, the error is [ibarp.ErrOffLink].
	Scope ibarp.Scope
	// AllPorts and Survey are those of [ibarp.Query].
	AllPorts, Survey bool
	// Pool or LID takes the place of the target: the best node that publishes a service, or the
	// one that has a LID. Where several have it, the answer has no endpoints.
	Pool string
	LID  hw.LID
}

// A Resolver answers from its sources in their order of authority. It is safe
// for concurrent use, and needs no closing.
type Resolver struct {
	engine    *ibarp.Engine
	inventory *inventory.Source
	upstream  *upstreamCache
	views     view.Edition[*inventory.Inventory, question, ibarp.Node]
	// standIn takes the place of this node's GUID in spreading askers over a
	// name's machines, and where there is no engine, over a peer's ports.
	standIn hw.GUID

	log *slog.Logger
	// warned has what has been logged, so that each lookup does not repeat it.
	warned *lru.Cache[string, struct{}]
	// provedApart has the last holder of each IP of a machine that has turned out to be several.
	provedApart *lru.Cache[netip.Addr, holder]
}

type question struct {
	ibarp.Target
	Options
}

// New returns a Resolver.
func New(cfg Config) *Resolver {
	r := &Resolver{engine: cfg.Engine, inventory: cfg.Inventory, log: cmp.Or(cfg.Log, slog.New(slog.DiscardHandler))}
	r.warned, _ = lru.New[string, struct{}](maxRemembered) // only a size below one fails
	r.provedApart, _ = lru.New[netip.Addr, holder](maxRemembered)
	if cfg.Upstream != nil {
		r.upstream = newUpstreamCache(cfg.Upstream)
	}
	hostname, _ := os.Hostname() // without one, the order is still a valid one
	hash := fnv.New64a()
	hash.Write([]byte(hostname))
	r.standIn = hw.GUID(hash.Sum64())
	return r
}

// Lookup finds a target's node, within two seconds. It reuses into.Endpoints, and
// allocates nothing when it repeats an answer that still holds.
//
// A known host with no live endpoint is a success with no Endpoints. Any field of
// a static endpoint may be unknown. [ibarp.ErrNotFound] and [ibarp.ErrOffLink]
// mean that there is no such target; other errors are this host's own trouble.
func (r *Resolver) Lookup(ctx context.Context, t ibarp.Target, o Options, into *ibarp.Node) error {
	views := r.views.For(r.currentFiles())
	if kept, ok := views.Load(ctx, question{t, o}); ok {
		*into = ibarp.Node{GUID: kept.GUID, Name: kept.Name, Endpoints: append(into.Endpoints[:0], kept.Endpoints...)}
		return nil
	}
	ctx, lease := view.Begin(ctx)
	s := r.newSearch(t, o, into)
	err := s.run(ctx)
	if err == nil && !o.Survey && lease.Holds() {
		views.Store(question{t, o}, ibarp.Node{GUID: into.GUID, Name: into.Name, Endpoints: slices.Clone(into.Endpoints)}, lease)
	}
	return err
}

// Routes is Lookup, and also returns the path to each endpoint that this host
// reaches, in the endpoints' order. Without an engine it fails with [ibarp.ErrPathsOff].
func (r *Resolver) Routes(ctx context.Context, t ibarp.Target, o Options, into *ibarp.Node) ([]ibarp.Route, error) {
	o.Full = true
	s := r.newSearch(t, o, into)
	s.wantsRoutes = true
	if err := s.run(ctx); err != nil {
		return nil, err
	}
	if r.engine == nil {
		return nil, ibarp.ErrPathsOff
	}
	return s.routes, nil
}
