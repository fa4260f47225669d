package ibarp

import (
	"net/netip"
	"slices"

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

func (s Scope) toCore() self.Scope { return self.Scope{Among: s.Among, Via: s.Via, PKey: s.PKey} }

func (q *Query) toCore(withRoutes bool) core.Query {
	inside := core.Query{
		Target: q.Target.toCore(), Group: q.Group.toCore(), Scope: q.Scope.toCore(), Pool: q.Pool,
		LIDs: q.LIDs, Routes: withRoutes, Recheck: q.Recheck, PrimaryOnly: q.PrimaryOnly, Survey: q.Survey, AllPorts: q.AllPorts || q.Survey,
	}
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
		inside = append(inside, neigh.Filed(hw.Addr{GID: e.GID, QPN: e.QPN}, e.LID, e.PKey, e.IPs, neigh.Traits{Rate: e.Rate, Device: e.Device}))
	}
	return inside
}

func (n *Node) fill(a *core.Answer) {
	*n = Node{GUID: a.GUID, Name: a.Name, Endpoints: n.Endpoints[:0]}
	for i, c := range a.Endpoints {
		e := endpointOf(c.Endpoint, c.Via, c.Offered)
		if e.LID = a.LIDs[i]; c.IsBare() {
			e.QPN, e.IPs = 0, nil
		}
		if a.Proxied || c.IsBare() {
			e.Services = nil
		}
		n.Endpoints = append(n.Endpoints, e)
	}
	for _, r := range a.Routes { // a legacy port shows its rate only in a path, which has that of the slower end
		i := slices.IndexFunc(n.Endpoints, func(e Endpoint) bool { return e.GID == r.DGID && e.Rate == 0 })
		if i >= 0 && a.Surveyed {
			n.Endpoints[i].Rate = r.Rate
		}
	}
	n.Dead, n.Unreached = lastKnown(a.Dead), lastKnown(a.Unreached)
}

func lastKnown(choices []choose.Choice) (endpoints []Endpoint) {
	for i, c := range choices {
		endpoints = append(endpoints, endpointOf(c.Endpoint, c.Via, c.Offered))
		endpoints[i].LID = c.LastLID
	}
	return endpoints
}

func endpointOf(ep *neigh.Endpoint, via *self.Link, ips []netip.Addr) Endpoint {
	e := Endpoint{
		GID: ep.GID, QPN: ep.QPN, LID: ep.LID, PKey: ep.Partition, Rate: ep.Traits().Rate, Kind: kinds[ep.ServedAs()],
		Device: ep.Traits().Device, IPs: ips, Services: ep.Services(),
	}
	if via != nil {
		e.Via, e.Source = via.Name, via.Source(ips)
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
