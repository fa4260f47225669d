package neigh

import (
	"cmp"
	"maps"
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

// Pools lists every pool that has a member in the cache or on this node, and the members, both in the order of their names.
func (c *Cache) Pools() []query.Pool {
	endpoints := map[string][]*Endpoint{}
	for name, members := range c.Index.pools {
		endpoints[name] = slices.Collect(maps.Keys(members))
	}
	for _, ep := range c.Local.Endpoints {
		for _, service := range ep.Services() {
			endpoints[service.Name] = append(endpoints[service.Name], ep)
		}
	}
	var pools []query.Pool
	for _, name := range slices.Sorted(maps.Keys(endpoints)) {
		pools = append(pools, query.Pool{Name: name, Members: membersAmong(endpoints[name], name)})
	}
	return pools
}

func membersAmong(endpoints []*Endpoint, pool string) []query.Member {
	members := map[*Node]query.Member{}
	for _, ep := range endpoints {
		services := ep.lastServices()
		at := slices.IndexFunc(services, func(s query.Service) bool { return s.Name == pool })
		isLive := members[ep.Node].IsLive || ep.Live() && ep.IsAware()
		members[ep.Node] = query.Member{Node: ep.Node.GUID, Name: ep.Node.Name, Port: services[at].Port, IsLive: isLive}
	}
	return slices.SortedFunc(maps.Values(members), func(a, b query.Member) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Node, b.Node))
	})
}
