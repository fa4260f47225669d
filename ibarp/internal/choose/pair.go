package choose

import (
	"cmp"
	"slices"

	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// Via returns the best link that reaches an endpoint, whichever links its siblings use, or nil.
func (c *Criteria) Via(ep *neigh.Endpoint) *self.Link {
	links := c.bestLinks(ep, c.Links)
	if len(links) == 0 {
		return nil
	}
	c.SortLinks(links, ep, nil)
	return links[0]
}

// Reaches reports whether a connection from a link should get to an endpoint.
func (c *Criteria) Reaches(l *self.Link, ep *neigh.Endpoint) bool {
	contact := ep.Contact(l)
	if !contact.Reaches() {
		return false
	}
	if contact.Heard || c.Through == nil {
		return true
	}
	// Only a prefix speaks for the link, and Through may leave out a better link that would outrank it.
	// The prefix proves nothing once another rail with the same prefix has heard the endpoint.
	isOnAnotherRail := c.Links.Any(func(other *self.Link) bool {
		theirs := ep.Contact(other)
		return theirs.Heard && theirs.Covers && !c.Subnets.Same(l, other)
	})
	return !isOnAnotherRail
}

// bestLinks returns those of some links that reach an endpoint as well as any of them does.
func (c *Criteria) bestLinks(ep *neigh.Endpoint, among self.Links) self.Links {
	var best self.Links
	for l := range among.Working(self.AnyPartition) {
		if !c.Reaches(l, ep) {
			continue
		}
		if len(best) > 0 && c.compareReach(ep, l, best[0]) < 0 {
			best = best[:0]
		}
		if len(best) == 0 || c.compareReach(ep, l, best[0]) == 0 {
			best = append(best, l)
		}
	}
	return best
}

// compareReach sorts the link that reaches an endpoint better first. Two rails can
// share an IP prefix, so having heard the endpoint counts too.
func (c *Criteria) compareReach(ep *neigh.Endpoint, a, b *self.Link) int {
	fromA := ep.Contact(a)
	fromB := ep.Contact(b)
	return cmp.Or(
		trueFirst(fromA.Covers, fromB.Covers),
		trueFirst(fromA.Heard, fromB.Heard),
		trueFirst(c.Now >= a.HeldUntil, c.Now >= b.HeldUntil),
	)
}

// SameRail reports whether an endpoint's port and a link's have the same device name and
// number. In a cluster of like hosts, such ports hang on one switch.
func SameRail(ep *neigh.Endpoint, l *self.Link) bool {
	return l.Port.ID.Device != "" && l.Port.ID == ep.Traits().Device
}

// SortLinks orders links for an endpoint. The link on its own rail leads, and then come the
// links whose ports are least used. The used links are those of its siblings, and may include nil.
func (c *Criteria) SortLinks(links self.Links, ep *neigh.Endpoint, used self.Links) {
	load := func(l *self.Link) int {
		return len(used.Filter(func(other *self.Link) bool { return other != nil && other.Addr.GID == l.Addr.GID }))
	}
	affinity := func(l *self.Link) float64 { return query.Affinity(ep.Port(), c.Asker, l.PortGUID(), l.Port.Rate) }
	slices.SortFunc(links, func(a, b *self.Link) int {
		return cmp.Or(
			trueFirst(SameRail(ep, a), SameRail(ep, b)),
			cmp.Compare(load(a), load(b)),
			cmp.Compare(affinity(b), affinity(a)),
		)
	})
}

// pair returns the link for each endpoint, or nil. The endpoints that have the
// fewest links to choose from go first, so that no link stays idle.
func (c *Criteria) pair(endpoints []*neigh.Endpoint, among self.Links) self.Links {
	type undecided struct {
		index int
		links self.Links
	}
	var later []undecided
	paired := make(self.Links, len(endpoints))
	for i, ep := range endpoints {
		links := c.bestLinks(ep, among)
		if len(links) == 0 || ep.IsBare() {
			continue
		}
		onRail := links.Find(func(l *self.Link) bool { return SameRail(ep, l) })
		switch {
		case onRail != nil:
			paired[i] = onRail
		case len(links) == 1:
			paired[i] = links[0]
		default:
			later = append(later, undecided{i, links})
		}
	}
	slices.SortStableFunc(later, func(a, b undecided) int {
		return cmp.Or(
			cmp.Compare(len(a.links), len(b.links)),
			cmp.Compare(endpoints[a.index].Port(), endpoints[b.index].Port()),
		)
	})
	for _, u := range later {
		c.SortLinks(u.links, endpoints[u.index], paired)
		paired[u.index] = u.links[0]
	}
	return paired
}
