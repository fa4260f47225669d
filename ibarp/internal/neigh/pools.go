package neigh

import (
	"slices"

	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// setServices keeps the pools in step with what an endpoint publishes.
func (x *Index) setServices(ep *Endpoint, services []query.Service) {
	if slices.Equal(ep.lastServices(), services) {
		return
	}
	for _, s := range ep.lastServices() {
		delete(x.pools[s.Name], ep)
		if len(x.pools[s.Name]) == 0 {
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

// Members returns the nodes that publish a service, or did until they fell silent, in no order. This host may be among them.
func (c *Cache) Members(service string) []*Node {
	serves := func(ep *Endpoint) bool { return ep.HasServed(service) }
	var members []*Node
	for ep := range c.Index.pools[service] {
		// A node is listed for its first endpoint alone.
		if ep.Node.Find(self.AnyPartition, serves) == ep {
			ep.Node.MarkUsed()
			members = append(members, ep.Node)
		}
	}
	if c.Local.Any(self.AnyPartition, serves) {
		members = append(members, c.Local)
	}
	return members
}
