package ibarp

import (
	"net/netip"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A member is an endpoint that belongs in a lookup's answer, if it lives.
type member struct {
	*endpoint
	// askedIP is the IP that led to it, if one did.
	askedIP netip.Addr
	// via is its best pair, or nil if no link that is up reaches it.
	via    *pair
	served bool
	rank
}

// A gathering is what one pass has found out about its target.
type gathering struct {
	// owner is the node whose record lists the members, if there is one.
	owner *node
	// holder and holderPort say which members were asked for by address.
	holder     *endpoint
	holderPort hw.GUID
	// partition is that of the IP that was asked for.
	partition hw.PKey
	// askable is set if the query has anything that the fabric can be asked for.
	askable bool
	// incomplete is set if it has an IP that the cache lacks.
	incomplete bool
}

// gather puts the endpoints of a query's node in s.members.
func (s *survey) gather(q *Query, g *gathering) {
	s.members, s.targetIP = s.members[:0], q.Target.IP
	switch t := &q.Target; {
	case t.IP.IsValid():
		if l := s.local.linkFor(t.IP); l != nil {
			g.partition = l.partition
		}
		g.holder = s.gatherIP(t.IP, g)
	case t.GUID != 0:
		g.askable, g.holderPort = true, t.GUID
		s.gatherGUID(t.GUID, g)
	case ValidName(t.Name):
		g.askable = true
		n := s.local.node
		if t.Name != n.name {
			n = s.cache.names[t.Name]
			s.count(&s.counters.level2, n != nil)
		}
		s.addListed(n, anyPartition, g)
	}
	for _, ip := range q.Group.IPs {
		if ip != q.Target.IP {
			s.gatherIP(ip, g)
		}
	}
	for _, port := range q.Group.Ports {
		if !s.hasMemberOn(port) {
			s.add(s.firstOn(port, g.partition), netip.Addr{}, g)
		}
	}
}

// count notes a hit or a miss, once for each lookup.
func (s *survey) count(level *LevelStats, hit bool) {
	switch {
	case s.now != s.began:
	case hit:
		level.Hits++
	default:
		level.Misses++
	}
}

func (s *survey) gatherIP(ip netip.Addr, g *gathering) *endpoint {
	l := s.local.linkFor(ip)
	if l == nil || !l.in(g.partition) {
		return nil
	}
	g.askable = true
	holder := s.holderOf(ip, l)
	s.count(&s.counters.level1, holder != nil)
	if holder == nil {
		g.incomplete = true
		return nil
	}
	s.count(&s.counters.level2, true)
	s.add(holder, ip, g)
	return holder
}

func (e *Engine) holderOf(ip netip.Addr, l *link) *endpoint {
	if ep := e.local.ips[ip]; ep != nil {
		return ep
	}
	return e.cache.holder(ip, l.partition)
}

func (s *survey) gatherGUID(guid hw.GUID, g *gathering) {
	n := s.cache.level2[guid]
	if guid == s.local.node.guid {
		n = s.local.node
	}
	if n == nil || !n.hasListed() {
		n = nil
		if first := s.firstOn(guid, anyPartition); first != nil && first.listed {
			n = first.node
		}
	}
	if s.addListed(n, anyPartition, g); n == nil {
		for ep := range s.cache.onPort(guid) {
			if !ep.listed && ep.kind != Static {
				s.add(ep, netip.Addr{}, g)
			}
		}
	}
	s.count(&s.counters.level2, len(s.members) > 0)
}

// firstOn returns the endpoint that a port most likely belongs to, or nil: of the
// live ones the oldest, which has the lowest QPN.
func (e *Engine) firstOn(port hw.GUID, partition hw.PKey) (first *endpoint) {
	if ep := e.local.node.endpointOn(port, partition); ep != nil {
		return ep
	}
	for ep := range e.cache.onPort(port) {
		switch {
		case ep.kind == Static || !ep.in(partition):
		case first == nil, ep.isLive() && !first.isLive(), ep.isLive() == first.isLive() && ep.qpn < first.qpn:
			first = ep
		}
	}
	return first
}

func (s *survey) hasMemberOn(port hw.GUID) bool {
	for i := range s.members {
		if s.members[i].port() == port {
			return true
		}
	}
	return false
}

// add makes an endpoint a member, with its siblings. The first node to list any
// members is the owner, and those of other nodes stay out.
func (s *survey) add(ep *endpoint, askedIP netip.Addr, g *gathering) {
	switch {
	case ep == nil, ep.listed && g.owner != nil && g.owner != ep.node:
	case ep.listed && g.owner == nil:
		s.addOne(ep, askedIP)
		s.addListed(ep.node, g.partition, g)
	default:
		s.addOne(ep, askedIP)
	}
}

func (s *survey) addListed(n *node, partition hw.PKey, g *gathering) {
	if n == nil {
		return
	}
	g.owner = n
	for ep := range n.listed(partition) {
		s.addOne(ep, netip.Addr{})
	}
}

func (s *survey) addOne(ep *endpoint, askedIP netip.Addr) {
	for i := range s.members {
		if s.members[i].endpoint == ep {
			return
		}
	}
	ep.node.markAsked()
	s.members = append(s.members, member{endpoint: ep, askedIP: askedIP})
}

// seek asks for what the cache lacks. If it already has something to serve, it
// waits only for an IP that has never been tried.
func (s *survey) seek(q *Query, g *gathering, serving bool) {
	if g.incomplete {
		s.seekIP(q.Target.IP, g, serving)
		for _, ip := range q.Group.IPs {
			s.seekIP(ip, g, serving)
		}
	}
	if serving {
		return
	}
	for i := range s.members {
		s.seekAgain(&s.members[i])
	}
	// A name may have gone to new hardware, so it is asked for even if it is known.
	unknownGUID := q.Target.GUID != 0 && len(s.members) == 0
	if s.wait.done == nil && g.owner != s.local.node && (unknownGUID || ValidName(q.Target.Name)) {
		s.seekNode(question{Target: q.Target})
	}
}

func (s *survey) seekNode(asked question) {
	switch {
	case !s.local.canSpeak(anyPartition):
		s.trouble = ErrLinkDown
	case len(s.members) == 0:
		s.need(s.find(asked))
	default:
		s.find(asked)
	}
}

func (s *survey) seekIP(ip netip.Addr, g *gathering, serving bool) {
	l := s.local.linkFor(ip)
	if l == nil || !l.in(g.partition) || s.holderOf(ip, l) != nil {
		return
	}
	if !l.up {
		// An aware holder can still answer over another rail.
		s.trouble = ErrLinkDown
	}
	asked := ipQuestion(ip, l.partition)
	switch missed := s.asking.missed(asked); {
	case !s.local.canSpeak(l.partition), missed >= s.began:
	case serving && (missed != 0 || !l.up):
		if s.now.since(missed) >= s.cfg.Refresh {
			s.find(asked)
		}
	default:
		s.need(s.find(asked))
	}
}
