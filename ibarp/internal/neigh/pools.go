package neigh

import (
	"slices"

	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
)

// Serves reports whether the endpoint has a service.
func (ep *Endpoint) Serves(service string) bool {
	return slices.ContainsFunc(ep.Services(), func(s wire.Service) bool { return s.Name == service })
}

// setServices keeps the pools in step with what an endpoint publishes.
func (x *Index) setServices(ep *Endpoint, services []wire.Service) {
	if slices.Equal(ep.Services(), services) {
		return
	}
	for _, s := range ep.Services() {
		if delete(x.pools[s.Name], ep); len(x.pools[s.Name]) == 0 {
			delete(x.pools, s.Name)
		}
	}
	ep.keepServices(services)
	for _, s := range services {
		if x.pools[s.Name] == nil {
			x.pools[s.Name] = map[*Endpoint]struct{}{}
		}
		x.pools[s.Name][ep] = struct{}{}
		x.changes.Joined = append(x.changes.Joined, s.Name)
	}
}

// Members returns the nodes, this one too, that publish a service, whether they live or not.
func (c *Cache) Members(service string) (nodes []*Node) {
	first := func(n *Node) *Endpoint {
		return n.Find(self.AnyPartition, func(ep *Endpoint) bool { return ep.Serves(service) })
	}
	for ep := range c.Index.pools[service] {
		if first(ep.Node) == ep {
			ep.Node.MarkUsed()
			nodes = append(nodes, ep.Node)
		}
	}
	if first(c.Local) != nil {
		nodes = append(nodes, c.Local)
	}
	return nodes
}
