// Package choose puts a node's endpoints and their IPs in order, and picks the link to each.
// Its results depend on its arguments alone.
package choose

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// Criteria say who asks, when, and for what.
type Criteria struct {
	// Asker is our GUID, and Node that of the node whose endpoints are ranked.
	Asker, Node hw.GUID
	Now         mono.Time
	Links       self.Links
	// Through, if it is set, has the only ones of the links that may be used.
	Through self.Links
	// Subnets is needed with Through.
	Subnets *self.Subnets
	// Target is what was asked for. If it is an IP or a port, its endpoint leads.
	Target query.Target
	// HostIPs has the IPs that the query gives the host.
	HostIPs []netip.Addr
}

// A Choice is an endpoint as it is served.
type Choice struct {
	*neigh.Endpoint
	// Via is the best link that reaches the endpoint, or nil.
	Via *self.Link
	// Offered has its IPs, best first.
	Offered []netip.Addr

	tier tier
	// isUsual is set if the endpoint would have the same link without Through.
	isUsual  bool
	affinity float64
}

// A tier orders endpoints before their affinities do. Lower is better.
type tier uint8

const (
	askedFor tier = iota
	// routed has an IP that the kernel will send to over the same link.
	routed
	routedButHeldDown
	// heard is reached on the fabric, but not by any of its IPs.
	heard
	heardButHeldDown
	// suspect is on a port that the SM has reported as gone.
	suspect
	unreached
	// bare is a port with no interface up.
	bare
)

func (t tier) isRouted() bool { return t <= routedButHeldDown }

// Rank returns endpoints best first, and until when the same arguments give the same order.
func Rank(endpoints []*neigh.Endpoint, c Criteria) (ranked []Choice, until mono.Time) {
	usualLinks := c.pair(endpoints, c.Links)
	links := usualLinks
	if c.Through != nil {
		links = c.pair(endpoints, c.Through)
	}
	ranked = make([]Choice, len(endpoints))
	for i, ep := range endpoints {
		ranked[i] = Choice{
			Endpoint: ep,
			Via:      links[i],
			Offered:  c.offeredIPs(ep),
			tier:     tierOf(ep, links[i], c.Now),
			isUsual:  c.Through == nil || slices.Contains(c.Through, usualLinks[i]),
			affinity: query.Affinity(c.Asker, c.Node, ep.Port(), ep.Traits().Rate),
		}
	}
	anyIsRouted := slices.ContainsFunc(ranked, func(choice Choice) bool { return choice.tier.isRouted() })
	for i := range ranked {
		if c.leads(&ranked[i], anyIsRouted) {
			ranked[i].tier = askedFor
		}
	}
	slices.SortStableFunc(ranked, compareChoices)
	return ranked, c.nextHoldDownEnd(endpoints)
}

func compareChoices(a, b Choice) int {
	return cmp.Or(
		cmp.Compare(a.tier, b.tier),
		trueFirst(a.isUsual, b.isUsual),
		cmp.Compare(b.affinity, a.affinity),
		// The rest orders the endpoints of one port.
		cmp.Compare(b.Partition, a.Partition),
		cmp.Compare(a.QPN, b.QPN),
	)
}

// trueFirst compares so that true sorts before false.
func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

func tierOf(ep *neigh.Endpoint, via *self.Link, now mono.Time) tier {
	if ep.IsBare() {
		return bare
	}
	if via == nil {
		return unreached
	}
	isRouted := ep.Contact(via).Covers
	isHeldDown := now < ep.HeldUntil || now < via.HeldUntil
	switch {
	case ep.IsSuspect():
		return suspect
	case isRouted && isHeldDown:
		return routedButHeldDown
	case isRouted:
		return routed
	case isHeldDown:
		return heardButHeldDown
	}
	return heard
}

// leads reports whether a choice is what was asked for. It does not lead if a connection to it would fail.
func (c *Criteria) leads(choice *Choice, anyIsRouted bool) bool {
	ip := c.Target.IP
	byIP := choice.Holds(ip) && (c.Through == nil || slices.Contains(choice.Offered, ip))
	byPort := c.Target.GUID != 0 && c.Target.GUID == choice.Port()
	isAskedFor := byIP || byPort
	if !isAskedFor || choice.tier == bare {
		return false
	}
	ourLinkIsDown := choice.Via == nil && choice.CutOff(c.Links)
	onlyAnotherIsRouted := byIP && anyIsRouted && !choice.tier.isRouted()
	return !ourLinkIsDown && !onlyAnotherIsRouted
}

func (c *Criteria) nextHoldDownEnd(endpoints []*neigh.Endpoint) mono.Time {
	next := mono.Never
	for _, ep := range endpoints {
		if ep.HeldUntil > c.Now {
			next = min(next, ep.HeldUntil)
		}
	}
	for _, l := range c.Links {
		if l.HeldUntil > c.Now {
			next = min(next, l.HeldUntil)
		}
	}
	return next
}
