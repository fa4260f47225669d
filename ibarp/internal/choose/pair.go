package choose

import (
	"cmp"
	"slices"

	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
)

// Via returns the best link that reaches an endpoint, whatever its siblings use, or nil.
func Via(ep *neigh.Endpoint, s Scope) *self.Link {
	if links := bestLinks(ep, s.Links, s); len(links) > 0 {
		return InTurn(links, ep, nil, s)[0]
	}
	return nil
}

// bestLinks returns those links that reach an endpoint, and as well as any does.
func bestLinks(ep *neigh.Endpoint, among self.Links, s Scope) (best self.Links) {
	var bestMerit merit
	for l := range among.Working(self.AnyPartition) {
		c := ep.Contact(l)
		// Two rails can share an IP prefix, so to be heard counts too.
		switch m := weigh(c.Covers, 4) + weigh(c.Heard, 2) + weigh(s.Now >= l.HeldUntil, 1); {
		case !s.Reaches(l, ep):
		case m > bestMerit:
			best, bestMerit = append(best[:0], l), m
		case m == bestMerit:
			best = append(best, l)
		}
	}
	return best
}

// Reaches is stricter with Through, where the best link may not be there to outweigh a wrong one:
// a prefix proves nothing once another rail with the same has heard the endpoint.
func (s Scope) Reaches(l *self.Link, ep *neigh.Endpoint) bool {
	c := ep.Contact(l)
	return c.Reaches() && (c.Heard || s.Through == nil || !slices.ContainsFunc(s.Links, func(other *self.Link) bool {
		theirs := ep.Contact(other)
		return theirs.Heard && theirs.Covers && !s.Together(l, other)
	}))
}

// A merit is a sum of weights, each of which outweighs all lesser ones together.
type merit uint8

func weigh(holds bool, weight merit) merit {
	if holds {
		return weight
	}
	return 0
}

// SameRail reports whether two ports have one name. In a cluster of like hosts, those hang on one switch.
func SameRail(ep *neigh.Endpoint, l *self.Link) bool {
	return ep.Traits().Device == l.Port.ID && l.Port.ID.Device != ""
}

// InTurn sorts links for an endpoint: that of its own rail, and then those that its siblings use least.
func InTurn(links self.Links, ep *neigh.Endpoint, used self.Links, s Scope) self.Links {
	load := func(l *self.Link) (n int) {
		for _, other := range used {
			if other != nil && other.Addr.GID == l.Addr.GID {
				n++
			}
		}
		return n
	}
	score := func(l *self.Link) float64 { return Affinity(ep.Port(), s.Asker, l.Addr.GID.GUID(), l.Port.Rate) }
	slices.SortFunc(links, func(a, b *self.Link) int {
		return cmp.Or(first(SameRail(ep, a), SameRail(ep, b)), cmp.Compare(load(a), load(b)), cmp.Compare(score(b), score(a)))
	})
	return links
}

// first sorts those for which something holds before the rest.
func first(a, b bool) int { return cmp.Compare(weigh(b, 1), weigh(a, 1)) }

// pair returns the link for each endpoint, or nil. Those that have least choice go first, so that no link stays idle.
func pair(endpoints []*neigh.Endpoint, among self.Links, s Scope) self.Links {
	type want struct {
		at    int
		links self.Links
	}
	paired := make(self.Links, len(endpoints))
	var open []want
	for i, ep := range endpoints {
		links := bestLinks(ep, among, s)
		switch rail := slices.IndexFunc(links, func(l *self.Link) bool { return SameRail(ep, l) }); {
		case len(links) == 0 || ep.IsBare():
		case len(links) == 1 || rail >= 0:
			paired[i] = links[max(rail, 0)]
		default:
			open = append(open, want{i, links})
		}
	}
	slices.SortStableFunc(open, func(a, b want) int {
		return cmp.Or(cmp.Compare(len(a.links), len(b.links)), cmp.Compare(endpoints[a.at].Port(), endpoints[b.at].Port()))
	})
	for _, w := range open {
		paired[w.at] = InTurn(w.links, endpoints[w.at], paired, s)[0]
	}
	return paired
}
