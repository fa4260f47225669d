package ibarp

import (
	"net/netip"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/choose"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/core"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/paths"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
)

// The released types are made here, field by field, so that those inside are free to change.

var kinds = [...]Kind{neigh.Legacy: Legacy, neigh.Aware: Aware, neigh.Unidentified: Unidentified, neigh.Static: Static}

var derivingModes = map[PathMode]paths.Mode{PathsDerive: paths.Always, PathsAuto: paths.WhenSlow}

func (t Target) toCore() wire.Question { return wire.Question{Name: t.Name, IP: t.IP, GUID: t.GUID} }

func (q *Query) toCore(withRoutes bool) core.Query {
	inside := core.Query{Target: q.Target.toCore(), Group: q.Group.toCore(), LIDs: q.LIDs, Routes: withRoutes, Recheck: q.Recheck, PrimaryOnly: q.PrimaryOnly}
	if groupOf := q.GroupOf; groupOf != nil {
		inside.GroupOf = func(t wire.Question) (core.Group, bool) {
			group, ok := groupOf(Target{IP: t.IP, GUID: t.GUID})
			return group.toCore(), ok
		}
	}
	return inside
}

func (g *Group) toCore() core.Group {
	return core.Group{Name: g.Name, GUID: g.GUID, IPs: g.IPs, Ports: g.Ports, Endpoints: staticEndpoints(g.Endpoints)}
}

func staticEndpoints(endpoints []Endpoint) (inside []*neigh.Endpoint) {
	for _, e := range endpoints {
		inside = append(inside, &neigh.Endpoint{GID: e.GID, QPN: e.QPN, LID: e.LID, Partition: e.PKey, Rate: e.Rate, IPs: e.IPs, Kind: neigh.Static})
	}
	return inside
}

func (n *Node) fill(a *core.Answer) {
	n.GUID, n.Name, n.Endpoints = a.GUID, a.Name, n.Endpoints[:0]
	for i, c := range a.Endpoints {
		n.Endpoints = append(n.Endpoints, endpointOf(c.Endpoint, c.Via, c.Offered))
		n.Endpoints[i].LID = a.LIDs[i]
		if a.Proxied {
			n.Endpoints[i].Services = nil
		}
	}
}

func endpointOf(ep *neigh.Endpoint, via *self.Link, ips []netip.Addr) Endpoint {
	e := Endpoint{
		GID: ep.GID, QPN: ep.QPN, LID: ep.LID, PKey: ep.Partition, Rate: ep.Rate, Kind: kinds[ep.ServedAs()],
		IPs: ips, Services: ep.Services(),
	}
	if via != nil {
		e.Via = via.Name
	}
	return e
}

func routeOf(r core.Route) Route {
	return Route{Path: r.Path, Port: r.From.Port.ID, Via: r.From.Name, Stale: r.Stale, Derived: r.Derived}
}

// Affinity is the score by which an asker ranks a node's ports: the highest wins.
//
// It is a weighted rendezvous hash. Askers spread over the ports in proportion to
// their rates, and a port that fails moves only its own askers.
func Affinity(asker, node, port hw.GUID, rate hw.Rate) float64 {
	return choose.Affinity(asker, node, port, rate)
}

// Offline is Lookup for an asker that has no engine: it fills into with the
// Endpoints of the query's Group, best first.
func Offline(asker hw.GUID, q *Query, into *Node) {
	ranked, _ := choose.Rank(staticEndpoints(q.Group.Endpoints), choose.Scope{Asker: asker, Node: q.Group.GUID, IP: q.Target.IP, Port: q.Target.GUID, Own: q.Group.IPs})
	into.GUID, into.Name, into.Endpoints = q.Group.GUID, q.Group.Name, into.Endpoints[:0]
	for _, c := range ranked {
		into.Endpoints = append(into.Endpoints, endpointOf(c.Endpoint, nil, c.Offered))
	}
}
