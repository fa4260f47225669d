// Package choose puts a node's endpoints and their IPs in order, and picks the link to each.
// It is a pure function of its arguments.
package choose

import (
	"cmp"
	"math"
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// A Scope is who asks, when, and for what.
type Scope struct {
	Asker, Node hw.GUID
	Links       self.Links
	// Through, if set, has the only ones of them to use.
	Through self.Links
	// Together reports whether two links are known to share a subnet. It is needed with Through.
	Together func(a, b *self.Link) bool
	Now      mono.Time
	// IP or Port is set if the node was asked for by it.
	IP   netip.Addr
	Port hw.GUID
	// Own has the IPs that the files give the name.
	Own []netip.Addr
}

// A Choice is an endpoint, and the best link that reaches it, or nil.
type Choice struct {
	*neigh.Endpoint
	Via *self.Link
	// Offered is what IPs returns for it.
	Offered []netip.Addr
	tier    tier
	// usual is set if it is reached as it would be without Through.
	usual bool
	score float64
}

// A tier orders endpoints before their scores do. Lower is better.
type tier uint8

const (
	askedFor tier = iota
	// routed has an IP that the kernel will send to over the same link.
	routed
	routedHeld
	// heard is reached on the fabric, but not by any of its IPs.
	heard
	heardHeld
	unreached
	// The rest are known from files alone: with a path, without, and with not even a port.
	filedReached
	filedAskedFor
	filed
	filedIP
	// bare is a port with no interface up.
	bare
)

// Rank returns endpoints, whether heard or from files, best first. The same
// arguments give the same order until a hold-down ends.
func Rank(endpoints []*neigh.Endpoint, s Scope) (ranked []Choice, until mono.Time) {
	ranked, until = make([]Choice, len(endpoints)), mono.Never
	anyRouted := false
	usual := pair(endpoints, s.Links, s)
	vias := usual
	if s.Through != nil {
		vias = pair(endpoints, s.Through, s)
	}
	for i, ep := range endpoints {
		ranked[i] = Choice{
			Endpoint: ep, Via: vias[i], Offered: offered(ep, s), tier: tierOf(ep, vias[i], s.Now),
			usual: s.Through == nil || slices.Contains(s.Through, usual[i]), score: Affinity(s.Asker, s.Node, ep.Port(), ep.Traits().Rate),
		}
		anyRouted = anyRouted || ranked[i].tier <= routedHeld
		if ep.HeldUntil > s.Now {
			until = min(until, ep.HeldUntil)
		}
	}
	for _, l := range s.Links {
		if l.HeldUntil > s.Now {
			until = min(until, l.HeldUntil)
		}
	}
	for i := range ranked {
		ranked[i].promote(s, anyRouted)
	}
	slices.SortStableFunc(ranked, func(a, b Choice) int {
		return cmp.Or(cmp.Compare(a.tier, b.tier), first(a.usual, b.usual), cmp.Compare(b.score, a.score), cmp.Compare(b.Partition, a.Partition), cmp.Compare(a.QPN, b.QPN))
	})
	return ranked, until
}

func tierOf(ep *neigh.Endpoint, via *self.Link, now mono.Time) tier {
	switch {
	case ep.IsBare():
		return bare
	case ep.Kind == neigh.Static && via != nil:
		return filedReached
	case ep.Kind == neigh.Static && ep.Port() != 0:
		return filed
	case ep.Kind == neigh.Static:
		return filedIP
	case via == nil:
		return unreached
	}
	held := now < max(ep.HeldUntil, via.HeldUntil)
	switch covers := ep.Contact(via).Covers; {
	case covers && held:
		return routedHeld
	case covers:
		return routed
	case held:
		return heardHeld
	}
	return heard
}

// promote lets the endpoint that was asked for lead, unless our own link to it is
// down and another will do.
func (c *Choice) promote(s Scope, anyRouted bool) {
	byIP := slices.Contains(c.IPs, s.IP) && (s.Through == nil || slices.Contains(c.Offered, s.IP))
	switch {
	case c.tier == bare, !byIP && (s.Port == 0 || c.Port() != s.Port):
	case c.Kind != neigh.Static && (c.Via == nil && c.CutOff(s.Links) || byIP && anyRouted && c.tier > routedHeld):
	case c.tier == filed && !byIP && slices.ContainsFunc(s.Links, func(l *self.Link) bool { return !l.Up() && len(l.Prefixes) > 0 }):
		c.tier = filedAskedFor // nothing says which link is the one to it
	default:
		c.tier = askedFor
	}
}

// Affinity is a weighted rendezvous hash. Askers spread over a node's ports in
// proportion to their rates, and a port that fails moves only its own askers.
func Affinity(asker, node, port hw.GUID, rate hw.Rate) float64 {
	const assumedRate = 100 * hw.Gbps
	hash := mix(mix(mix(uint64(asker))^uint64(node)) ^ uint64(port))
	uniform := (float64(hash>>12) + 0.5) / (1 << 52)
	return -float64(cmp.Or(rate, assumedRate)) / math.Log(uniform)
}

// mix is the finalizer of SplitMix64. GUIDs differ in few bits, and it spreads those over all.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
