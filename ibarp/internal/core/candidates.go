package core

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/choose"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/view"
)

// candidates finds the endpoints that belong in an answer if they are alive.
type candidates struct {
	*Lookup
	cache    *neigh.Cache
	criteria choose.Criteria

	endpoints []*neigh.Endpoint
	// owner is the node whose record lists the endpoints, if there is one.
	owner *neigh.Node
	// partition is that of the IP that was asked for, or else AnyPartition.
	partition hw.PKey
	// ips has the query's on-link IPs, and missing those of them that the cache lacks.
	ips, missing []netip.Addr
	// isAskable is set if the query has a name, a GUID or an IP that the fabric can be asked for.
	isAskable bool
	// floats is set if the target is an IP that does not stand for its holder's host.
	floats bool
}

// gather starts from the target, and adds what the host's other addresses bring in.
func (c *candidates) gather() {
	c.criteria.HostIPs = c.Host.IPs
	target := c.Target
	switch {
	case target.IP.IsValid():
		c.addTargetIP(target.IP)
	case target.GUID != 0 && !slices.Contains(c.Host.Ports, target.GUID):
		c.addGUID(target.GUID)
	case query.ValidName(target.Name):
		c.addName(target.Name)
	}
	if c.floats {
		c.criteria.HostIPs = nil
		return
	}
	for _, ip := range c.Host.IPs {
		c.addIP(ip)
	}
	for _, port := range c.Host.Ports {
		c.addPort(port)
	}
}

// addMember gathers a pool's member.
func (c *candidates) addMember(n *neigh.Node) {
	c.isAskable = true
	c.addListed(n)
}

func (c *candidates) addTargetIP(ip netip.Addr) {
	link := c.links.For(ip)
	if link == nil {
		return
	}
	c.partition = link.Partition
	holder := c.noteIP(ip, link)
	if holder == nil {
		return
	}
	c.floats = !c.standsForHost(holder, ip)
	if c.floats {
		c.addAlone(holder)
	} else {
		c.addWithSiblings(holder)
	}
}

func (c *candidates) addIP(ip netip.Addr) {
	link := c.links.For(ip)
	if link == nil || !link.In(c.partition) || slices.Contains(c.ips, ip) {
		return
	}
	holder := c.noteIP(ip, link)
	if holder == nil {
		return
	}
	advertisesHostName := c.Host.Name != "" && c.Host.Name == holder.Node.Name
	if advertisesHostName || c.standsForHost(holder, ip) {
		c.addWithSiblings(holder)
	} else {
		c.addAlone(holder)
	}
}

// noteIP lists one of the query's on-link IPs, and returns its holder or nil.
func (c *candidates) noteIP(ip netip.Addr, link *self.Link) *neigh.Endpoint {
	c.isAskable = true
	c.ips = append(c.ips, ip)
	holder := c.core.holderOf(ip, link)
	c.count(view.Level1, holder != nil)
	if holder == nil {
		c.missing = append(c.missing, ip)
		c.lease.DependOn(view.IPKey(ip))
		return nil
	}
	c.count(view.Level2, true)
	return holder
}

// holderOf returns the endpoint, ours or a peer's, that has an IP which a link covers, or nil.
func (c *Core) holderOf(ip netip.Addr, link *self.Link) *neigh.Endpoint {
	if own := c.Cache.OwnHolder(ip, self.AnyPartition); own != nil {
		return own
	}
	return c.Cache.Index.Holder(ip, link.Partition)
}

// standsForHost reports whether an IP leads to its holder's other ports too.
func (c *candidates) standsForHost(holder *neigh.Endpoint, ip netip.Addr) bool {
	if c.criteria.IsPrimary(holder, ip) {
		return true
	}
	recordListsIt := slices.Contains(holder.Recorded(), ip)
	queryListsIt := !holder.IsAware() && slices.Contains(c.Host.IPs, ip)
	return !c.PrimaryOnly && (recordListsIt || queryListsIt)
}

func (c *candidates) addName(name string) {
	c.isAskable = true
	if name == c.cache.Local.Name {
		c.addListed(c.cache.Local)
		return
	}
	n := c.cache.Index.Named(name)
	c.count(view.Level2, n != nil)
	if n != nil {
		c.addListed(n)
	}
}

// addGUID takes a GUID for a node's if a record has given it, and otherwise for a port's.
func (c *candidates) addGUID(guid hw.GUID) {
	c.isAskable = true
	n := c.cache.Index.Node(guid)
	if guid == c.cache.Local.GUID {
		n = c.cache.Local
	}
	onPort := c.ownerOfPort(guid, c.partition)
	switch {
	case n != nil && n.IsListedIn(self.AnyPartition) && !hasLostAdapter(n, onPort):
		c.addListed(n)
	case onPort != nil && onPort.Listed:
		c.addListed(onPort.Node)
	default:
		for ep := range c.cache.Index.OnPort(guid) {
			if !ep.Listed && ep.Kind != query.Static {
				c.addAlone(ep)
			}
		}
	}
	c.count(view.Level2, len(c.endpoints) > 0)
}

// hasLostAdapter reports whether the adapter from which a node took its GUID has gone to another node.
// The endpoint is the one on that adapter's port, or nil.
func hasLostAdapter(n *neigh.Node, onPort *neigh.Endpoint) bool {
	if onPort == nil || !onPort.Live() {
		return false
	}
	nodeLives := n.Any(self.AnyPartition, (*neigh.Endpoint).Live)
	engineLives := n.Any(self.AnyPartition, func(ep *neigh.Endpoint) bool { return ep.IsAware() && ep.Live() })
	isInAnotherRecord := onPort.IsAware() && onPort.Node != n
	return !nodeLives || isInAnotherRecord && !engineLives
}

// addPort adds the endpoint on one of the host's ports, unless an IP has led to that port already.
func (c *candidates) addPort(port hw.GUID) {
	ep := c.ownerOfPort(port, c.partition)
	isKnown := slices.ContainsFunc(c.endpoints, func(known *neigh.Endpoint) bool { return known.Port() == port })
	if ep != nil && !isKnown {
		c.addWithSiblings(ep)
	}
}

// ownerOfPort returns the endpoint that a port most likely belongs to, or nil. Containers
// share a port, and the host's own interface is the oldest, which has the lowest QPN.
func (l *Lookup) ownerOfPort(port hw.GUID, partition hw.PKey) *neigh.Endpoint {
	l.lease.DependOn(view.Key(port))
	cache := l.core.Cache
	if own := cache.Local.OnPort(port, partition); own != nil && !own.Traits().Guest {
		return own
	}
	var best *neigh.Endpoint
	for ep := range cache.Index.OnPort(port) {
		if ep.Kind == query.Static || !ep.In(partition) || ep.Traits().Guest {
			continue
		}
		if best == nil || isLikelierOwner(ep, best) {
			best = ep
		}
	}
	return best
}

func isLikelierOwner(ep, other *neigh.Endpoint) bool {
	if ep.Live() != other.Live() {
		return ep.Live()
	}
	if ep.Listed && other.Listed && ep.Node != other.Node {
		return ep.Node.SpokeAt > other.Node.SpokeAt
	}
	return ep.QPN < other.QPN
}

func (c *candidates) addWithSiblings(ep *neigh.Endpoint) {
	c.addAlone(ep)
	if ep.Listed && ep.Node == c.owner {
		c.addListed(ep.Node)
	}
}

func (c *candidates) addListed(n *neigh.Node) {
	c.owner = n
	for ep := range n.Listed(c.partition) {
		c.addAlone(ep)
	}
}

// addAlone makes an endpoint a candidate. The first node whose record lists a
// candidate is the owner, and the endpoints that other records list stay out.
func (c *candidates) addAlone(ep *neigh.Endpoint) {
	c.lease.DependOn(view.Key(ep.Node.GUID))
	if ep.Listed && c.owner == nil {
		c.owner = ep.Node
	}
	isAnotherNodes := ep.Listed && ep.Node != c.owner
	if isAnotherNodes || slices.Contains(c.endpoints, ep) {
		return
	}
	ep.Node.MarkUsed()
	c.endpoints = append(c.endpoints, ep)
}

// count notes a hit or a miss, in the first pass alone.
func (c *candidates) count(level view.Level, hit bool) {
	if c.core.Now != c.Began {
		return
	}
	if hit {
		c.core.Hits[level]++
		c.lease.CountHit(level)
	} else {
		c.core.Misses[level]++
	}
}

func (c *candidates) isOwnNode() bool { return c.owner == c.cache.Local }

// guid returns the answer's GUID.
func (c *candidates) guid() hw.GUID {
	isUnidentified := func(ep *neigh.Endpoint) bool { return ep.Kind == query.Unidentified }
	switch {
	case c.owner != nil:
		return c.owner.GUID
	case slices.ContainsFunc(c.endpoints, isUnidentified):
		return 0
	case c.Host.GUID != 0 || len(c.endpoints) == 0:
		return c.Host.GUID
	}
	lowest := slices.MinFunc(c.endpoints, func(a, b *neigh.Endpoint) int { return cmp.Compare(a.Port(), b.Port()) })
	return lowest.Port()
}

// isProxied reports whether only its kernel's replies tie an aware node to the query.
func (c *candidates) isProxied() bool {
	isByIP := c.Target.Name == "" && c.Target.GUID == 0
	if !isByIP || len(c.endpoints) != 1 || c.isOwnNode() {
		return false
	}
	ep := c.endpoints[0]
	isRecorded := func(ip netip.Addr) bool { return slices.Contains(ep.Recorded(), ip) }
	return slices.ContainsFunc(c.ips, ep.Unrecorded) && !slices.ContainsFunc(c.ips, isRecorded)
}

// checkedIPs returns the IPs by which an endpoint is checked: the usual ones, and the query's own.
func (c *candidates) checkedIPs(ep *neigh.Endpoint) []netip.Addr {
	ips := ep.CheckedIPs(c.links)
	for _, ip := range c.ips {
		if ep.Holds(ip) && c.links.CanAsk(ip, ep.Partition) && !slices.Contains(ips, ip) {
			ips = append(ips, ip)
		}
	}
	return ips
}
