package ibarp

import (
	"net/netip"
	"slices"
)

// A pair is a local link and the remote endpoint that holds the pair.
type pair struct {
	link *link
	path *path
	// covers is set if the link's prefix covers an IP of the endpoint, and heard if
	// the link has heard it send. With neither, the pair only holds a path.
	covers, heard bool
	// refused is set from the SA's "no records" until the link next hears the endpoint.
	refused bool
	// derived is set once the pair has been counted among a template's users.
	derived bool
}

func (p *pair) reaches() bool { return (p.covers || p.heard) && !p.refused }

// pairWith returns the endpoint's pair with a link, which it adds if need be.
func (ep *endpoint) pairWith(l *link) *pair {
	for i := range ep.pairs {
		if ep.pairs[i].link == l {
			return &ep.pairs[i]
		}
	}
	ep.pairs = append(ep.pairs, pair{link: l})
	return &ep.pairs[len(ep.pairs)-1]
}

func (ep *endpoint) heardOn(l *link) {
	p := ep.pairWith(l)
	p.heard, p.refused = true, false
}

// inEarshot returns a link that is up and should hear the endpoint, whatever the SA says.
func (ep *endpoint) inEarshot() (found *link) {
	for _, p := range ep.pairs {
		if p.link.up && (p.heard || p.covers && found == nil) {
			found = p.link
		}
	}
	return found
}

// cutOff reports whether it is only our own links that keep us from the endpoint.
func (ep *endpoint) cutOff() bool {
	return ep.inEarshot() == nil && slices.ContainsFunc(ep.pairs, func(p pair) bool { return p.covers || p.heard })
}

func (n *node) inEarshot(ep *endpoint) bool {
	for sibling := range n.listed(ep.partition) {
		if sibling.inEarshot() != nil {
			return true
		}
	}
	return false
}

// pairUp brings an endpoint's pairs in line with its IPs and the local links.
func (e *Engine) pairUp(ep *endpoint) {
	ep.pairs = slices.DeleteFunc(ep.pairs, func(p pair) bool { return !slices.Contains(e.local.links, p.link) })
	for i := range ep.pairs {
		ep.pairs[i].covers = false
	}
	for _, l := range e.local.links {
		if l.partition == ep.partition && slices.ContainsFunc(ep.ips, l.covers) {
			ep.pairWith(l).covers = true
		}
	}
	ep.ips = e.local.onLinkFirst(ep.ips)
}

// uncover brings an endpoint's pairs in line after it has lost an IP.
func (ep *endpoint) uncover() {
	for i := range ep.pairs {
		p := &ep.pairs[i]
		p.covers = p.covers && slices.ContainsFunc(ep.ips, p.link.covers)
	}
}

// onLinkFirst returns ips, or a reordered copy.
func (h *local) onLinkFirst(ips []netip.Addr) []netip.Addr {
	offLink := func(ip netip.Addr) int {
		if h.linkFor(ip) == nil {
			return 1
		}
		return 0
	}
	order := func(a, b netip.Addr) int { return offLink(a) - offLink(b) }
	if !slices.IsSortedFunc(ips, order) {
		ips = slices.Clone(ips)
		slices.SortStableFunc(ips, order)
	}
	return ips
}
