package core

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/choose"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/internal/view"
)

// A gathering finds the endpoints that belong in an answer, if they live.
type gathering struct {
	lookup *Lookup
	cache  *neigh.Cache
	links  self.Links
	group  Group

	members []*neigh.Endpoint
	// owner is the node whose record lists the members, if there is one.
	owner *neigh.Node
	// partition is that of the IP that was asked for.
	partition hw.PKey
	// ips has the query's on-link IPs, and missing those of them that the cache lacks.
	ips, missing []netip.Addr
	// askable is set if the query has anything that the fabric can be asked for.
	askable bool
}

// start begins afresh with the target's own endpoints.
func (g *gathering) start(l *Lookup, group Group) {
	*g = gathering{lookup: l, cache: l.Core.Cache, links: l.links, group: group}
	switch t := l.Target; {
	case l.member != nil:
		g.askable = true
		g.addListed(l.member)
	case t.IP.IsValid():
		if link := g.links.For(t.IP); link != nil {
			g.partition = link.Partition
		}
		g.addIP(t.IP)
	case t.GUID != 0 && (!g.fromFiles() || !slices.Contains(group.Ports, t.GUID)):
		g.askable = true
		g.addGUID(t.GUID)
	case wire.ValidName(t.Name):
		n := g.cache.Local
		g.askable = true
		if t.Name != n.Name {
			n = g.cache.Index.Named(t.Name)
			g.count(2, n != nil)
		}
		g.addListed(n)
	}
}

// gather starts from the target, and adds what its group brings in.
func (g *gathering) gather(l *Lookup) {
	g.start(l, l.Group)
	found, joined := slices.Clone(g.members), false
	if l.GroupOf != nil && len(g.group.IPs)+len(g.group.Ports) == 0 {
		g.group, joined = g.findGroup()
	}
	for _, ip := range g.group.IPs {
		g.addIP(ip)
	}
	for _, port := range g.group.Ports {
		g.addPort(port)
	}
	if joined || g.fromFiles() {
		g.members = slices.DeleteFunc(slices.Clone(g.members), g.isStranger)
	}
	switch ip := l.Target.IP; {
	case ip.IsValid() && len(found) > 0 && !g.hasSiblings(found[0], ip):
		g.keepOnlyHolder(found[0], joined)
	case joined && !slices.ContainsFunc(found, func(ep *neigh.Endpoint) bool { return slices.Contains(g.members, ep) }):
		g.start(l, Group{}) // it only shares a port with that host
	}
}

// hasSiblings reports whether an IP stands for its holder's whole host.
func (g *gathering) hasSiblings(holder *neigh.Endpoint, ip netip.Addr) bool {
	vouched := slices.Contains(holder.Recorded(), ip) || holder.Kind != neigh.Aware && slices.Contains(g.group.IPs, ip)
	return vouched && !g.lookup.PrimaryOnly || choose.IsPrimary(holder, ip, g.scope(0))
}

// keepOnlyHolder is for a target that floats or is proxied: its holder's other ports do not lead to it.
func (g *gathering) keepOnlyHolder(holder *neigh.Endpoint, joined bool) {
	g.members, g.ips, g.missing = []*neigh.Endpoint{holder}, []netip.Addr{g.lookup.Target.IP}, nil
	g.group = Group{Name: g.group.Name, GUID: g.group.GUID}
	if !holder.Listed {
		g.owner = nil
	}
	if joined && !holder.Listed {
		g.group = Group{} // found by another of its IPs, which may float as well
	}
}

// isProxied reports whether only its kernel's answers tie an aware node to the query.
func (g *gathering) isProxied() bool {
	if len(g.members) != 1 || g.lookup.Target.Name != "" || g.lookup.Target.GUID != 0 || g.owner == g.cache.Local {
		return false
	}
	ep := g.members[0]
	isRecorded := func(ip netip.Addr) bool { return slices.Contains(ep.Recorded(), ip) }
	return slices.ContainsFunc(g.ips, ep.Unrecorded) && !slices.ContainsFunc(g.ips, isRecorded)
}

func (g *gathering) scope(node hw.GUID) choose.Scope {
	s := g.lookup.scope(node)
	s.Own = g.group.IPs
	return s
}

// count notes a hit or a miss, once for each lookup.
func (g *gathering) count(level int, hit bool) {
	switch c := g.lookup.Core; {
	case c.Now != g.lookup.began:
	case hit:
		c.Hits[level-1]++
		g.lookup.Lease.Hit(level)
	default:
		c.Misses[level-1]++
	}
}

func (g *gathering) addIP(ip netip.Addr) {
	link := g.links.For(ip)
	if link == nil || !link.In(g.partition) || slices.Contains(g.ips, ip) {
		return
	}
	g.askable, g.ips = true, append(g.ips, ip)
	holder := cmp.Or(g.cache.OwnHolder(ip, self.AnyPartition), g.cache.Index.Holder(ip, link.Partition))
	g.count(1, holder != nil)
	if holder == nil {
		g.missing = append(g.missing, ip)
		g.lookup.Lease.DependOn(view.IPSubject(ip))
		return
	}
	g.count(2, true)
	isHostsName := g.group.Name != "" && g.group.Name == holder.Node.Name
	if g.addAlone(holder); holder.Listed && (isHostsName || g.hasSiblings(holder, ip)) {
		g.add(holder)
	}
}

func (g *gathering) addGUID(guid hw.GUID) {
	n := g.cache.Index.Node(guid)
	if guid == g.cache.Local.GUID {
		n = g.cache.Local
	}
	first := g.firstOn(guid)
	switch {
	case n != nil && n.HasListed():
		g.addListed(n)
	case first != nil && first.Listed:
		g.addListed(first.Node)
	default:
		for ep := range g.cache.Index.OnPort(guid) {
			if !ep.Listed && ep.Kind != neigh.Static {
				g.add(ep)
			}
		}
	}
	g.count(2, len(g.members) > 0)
}

func (g *gathering) addPort(port hw.GUID) {
	ep := g.firstOn(port)
	if ep != nil && !g.isGuest(ep) && !slices.ContainsFunc(g.members, func(m *neigh.Endpoint) bool { return m.Port() == port }) {
		g.add(ep)
	}
}

// firstOn returns the endpoint that a port most likely belongs to, or nil: of the
// live ones the oldest, which has the lowest QPN.
func (g *gathering) firstOn(port hw.GUID) (first *neigh.Endpoint) {
	g.lookup.Lease.DependOn(view.Subject(port))
	if ep := g.cache.Local.OnPort(port, g.partition); ep != nil && !ep.Traits().Guest {
		return ep
	}
	for ep := range g.cache.Index.OnPort(port) {
		switch {
		case ep.Kind == neigh.Static || !ep.In(g.partition) || ep.Traits().Guest:
		case first == nil, ep.Live() && !first.Live(), ep.Live() == first.Live() && ep.QPN < first.QPN:
			first = ep
		}
	}
	return first
}

// add makes an endpoint a member, with its siblings.
func (g *gathering) add(ep *neigh.Endpoint) {
	if g.addAlone(ep); ep.Listed && g.owner == ep.Node {
		g.addListed(ep.Node)
	}
}

// addAlone makes an endpoint a member. The first node to list any members is the
// owner, and those of other nodes stay out.
func (g *gathering) addAlone(ep *neigh.Endpoint) {
	g.lookup.Lease.DependOn(view.Subject(ep.Node.GUID))
	if ep.Listed {
		g.owner = cmp.Or(g.owner, ep.Node)
	}
	if (!ep.Listed || g.owner == ep.Node) && !slices.Contains(g.members, ep) {
		ep.Node.MarkUsed()
		g.members = append(g.members, ep)
	}
}

func (g *gathering) addListed(n *neigh.Node) {
	g.owner = n
	if n != nil {
		for ep := range n.Listed(g.partition) {
			g.addAlone(ep)
		}
	}
}

// identity returns the answer's GUID and name.
func (g *gathering) identity(served []*neigh.Endpoint) (hw.GUID, string) {
	if g.owner != nil {
		return g.owner.GUID, cmp.Or(g.group.Name, g.owner.Name)
	}
	known := g.members
	switch {
	case slices.ContainsFunc(known, func(ep *neigh.Endpoint) bool { return ep.Kind == neigh.Unidentified }):
		return 0, g.group.Name
	case g.hasOutlivedFiles(served):
		known = served
	case g.group.GUID != 0 || len(known) == 0:
		return g.group.GUID, g.group.Name
	}
	return slices.MinFunc(known, func(a, b *neigh.Endpoint) int { return cmp.Compare(a.Port(), b.Port()) }).Port(), g.group.Name
}
