package resolver

import (
	"cmp"
	"context"
	"hash/fnv"
	"log/slog"
	"os"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/view"
	"github.com/ibarp/coredns-ibarp/resolver/inventory"
)

// A Config gives a Resolver its sources. Any of them may be left out.
type Config struct {
	// Engine asks the fabric. Without one, every endpoint is static.
	Engine    *ibarp.Engine
	Inventory *inventory.Source
	Upstream  Upstream
	// Memory is what the resolvers before this one have found out.
	Memory *Memory
	// Log is told where the fabric contradicts the files or upstream.
	Log *slog.Logger
}

// A Resolver answers from its sources in their order of authority. It is safe
// for concurrent use, and needs no closing.
type Resolver struct {
	engine    *ibarp.Engine
	inventory *inventory.Source
	upstream  *upstreamCache
	memory    *Memory
	// askerID stands for this host when askers are spread over a name's machines.
	// Without an engine it also spreads them over a peer's ports.
	askerID hw.GUID

	log *slog.Logger
	// warned has what has been logged, so that each lookup does not repeat it.
	warned *lru.Cache[string, struct{}]
}

// New returns a Resolver.
func New(cfg Config) *Resolver {
	r := &Resolver{
		engine:    cfg.Engine,
		inventory: cfg.Inventory,
		memory:    cfg.Memory,
		askerID:   hashOfHostName(),
		log:       cmp.Or(cfg.Log, slog.New(slog.DiscardHandler)),
		warned:    newLRU[string, struct{}](),
	}
	if r.memory == nil {
		r.memory = NewMemory()
	}
	if cfg.Upstream.Ask != nil {
		r.upstream = newUpstreamCache(cfg.Upstream, r.memory)
	}
	return r
}

func hashOfHostName() hw.GUID {
	hostname, _ := os.Hostname() // Without one, the order is still a valid one.
	hash := fnv.New64a()
	hash.Write([]byte(hostname))
	return hw.GUID(hash.Sum64())
}

// Lookup finds a target's node, within two seconds. It narrows the lease, which may be nil, to
// the time for which it would give the same answer from the same files.
//
// A known host with no live endpoint is a success with no Endpoints. So is a LID that
// several nodes have. Any field of a static endpoint may be unknown.
func (r *Resolver) Lookup(ctx context.Context, q query.Query, lease *view.Lease) (query.Answer, error) {
	answer, err := r.newSearch(q, lease).run(ctx)
	if err != nil {
		return query.Answer{}, err
	}
	if q.Routes && r.engine == nil {
		return query.Answer{}, query.ErrPathsOff
	}
	return answer, nil
}

// Members returns every live node of the query's pool, best first. See [ibarp.Engine.Members].
func (r *Resolver) Members(ctx context.Context, q query.Query, lease *view.Lease) ([]query.Answer, error) {
	if r.engine == nil {
		return nil, query.ErrNotFound
	}
	members, err := r.engine.Members(ctx, q, lease)
	if q.Named {
		for i := range members {
			members[i].Name = r.NameOf(members[i])
		}
	}
	return members, err
}

// CheckScope returns nil if a scope has a local interface. Without an engine, only the zero Scope does.
func (r *Resolver) CheckScope(scope query.Scope) error {
	switch {
	case scope.IsZero():
		return nil
	case r.engine == nil:
		return query.ErrOffLink
	}
	return r.engine.Links().CheckScope(scope)
}

var noFiles inventory.Inventory

// Files returns the inventory as it is now. It is empty if there are no files.
func (r *Resolver) Files() *inventory.Inventory {
	if r.inventory == nil {
		return &noFiles
	}
	return r.inventory.Current()
}

// warn logs a text once.
func (r *Resolver) warn(text string) {
	seen, _ := r.warned.ContainsOrAdd(text, struct{}{})
	if !seen {
		r.log.Warn(text)
	}
}
