package resolver

import (
	"context"

	"github.com/ibarp/coredns-ibarp/ibarp"
)

// Members returns every live node of the pool that the options name, best first. See [ibarp.Engine.Members].
func (r *Resolver) Members(ctx context.Context, o Options) ([]ibarp.Node, error) {
	if r.engine == nil {
		return nil, ibarp.ErrNotFound
	}
	members, err := r.engine.Members(ctx, &ibarp.Query{Pool: o.Pool, Scope: o.Scope, LIDs: o.Full, AllPorts: o.AllPorts})
	for i := 0; o.Name && i < len(members); i++ {
		members[i].Name = r.NameOf(&members[i])
	}
	return members, err
}
