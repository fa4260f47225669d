package core

import (
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/choose"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/internal/view"
)

// A Subnet is what the cache knows of a LID on one of them. Each gives out its own.
type Subnet struct {
	// Link is one of ours on it.
	Link *self.Link
	// Holders have lately advertised the LID. Only virtual functions share one.
	Holders []*neigh.Endpoint
	// Former had it last, by older word.
	Former []*neigh.Endpoint
}

// Subnets makes a pass for a LID.
func (l *Lookup) Subnets(lid hw.LID) (subnets []Subnet) {
	c := l.Core
	l.Lease.DependOn(movedLIDs)
	for _, link := range l.through {
		own := c.Cache.Local.Endpoints[slices.Index(c.Self.Links, link)]
		i := slices.IndexFunc(subnets, func(s Subnet) bool { return l.shareSubnet(s.Link, link, own) })
		if i < 0 {
			i, subnets = len(subnets), append(subnets, Subnet{Link: link})
		} else if link.Up() {
			subnets[i].Link = link
		}
		s := &subnets[i]
		if port := link.Port; (link.Up() || link.IsBare()) && port.LID>>port.LMC == lid>>port.LMC && !own.Traits().Guest {
			s.Holders = append(s.Holders, own)
		}
		for ep := range c.Cache.Index.WithLID(lid, link.Port.LMC) {
			l.Lease.DependOn(view.Subject(ep.Port()))
			switch contact := ep.Contact(link); {
			case contact.Heard && ep.Kind == neigh.Aware && ep.Live() && ep.Heard >= c.Table(link).Doubted && c.Now.Sub(ep.Heard) < c.config.Refresh:
				l.Lease.EndBy(ep.Heard.Add(c.config.Refresh))
				s.Holders = append(s.Holders, ep)
			case contact.OnLink() || !slices.ContainsFunc(c.Self.Links, func(other *self.Link) bool { return ep.Contact(other).OnLink() }):
				s.Former = append(s.Former, ep)
			}
		}
	}
	return subnets
}

// shareSubnet goes by what two of our links have heard of each other. Where one is bare, it asks the SA.
func (l *Lookup) shareSubnet(a, b *self.Link, ofB *neigh.Endpoint) bool {
	c := l.Core
	if a.Addr.GID == b.Addr.GID || c.Prober.HasHeard(a, b) {
		return true
	}
	unheard := a.IsBare() && (b.Up() || b.IsBare()) || a.Up() && b.IsBare()
	if !unheard || c.config.NoPaths || a.Partition != b.Partition || a.Port.SMLID != b.Port.SMLID || a.Addr.GID.Prefix() != b.Addr.GID.Prefix() {
		return false
	}
	_, err := l.route(a, c.Peer(ofB, a), l.demand())
	return err == nil
}

// Describe returns a cached endpoint as an answer of its own, and asks nothing.
func (l *Lookup) Describe(ep *neigh.Endpoint) Answer {
	l.Lease.DependOn(view.Subject(ep.Node.GUID))
	scope := l.scope(0)
	c := choose.Choice{Endpoint: ep, Via: choose.Via(ep, scope), Offered: choose.IPs(ep, scope)}
	return Answer{GUID: ep.Node.GUID, Name: ep.Node.Name, Endpoints: []choose.Choice{c}, LIDs: []hw.LID{ep.LastLID}}
}

// Owner returns the endpoint that a port most likely belongs to, or nil if none has been heard.
func (l *Lookup) Owner(port hw.GUID) *neigh.Endpoint {
	g := gathering{lookup: l, cache: l.Core.Cache}
	return g.firstOn(port)
}
