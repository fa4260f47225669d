package choose

import (
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
)

// IPs returns the addresses to give for an endpoint: the one that was asked for, and
// then the rest, those that are on-link first, and of those the name's own.
func IPs(ep *neigh.Endpoint, s Scope) []netip.Addr {
	ips := toFront(bySeniority(ep, s), s.isOwn)
	return toFront(toFront(ips, s.isOnLink), func(ip netip.Addr) bool { return ip == s.IP })
}

// offered is IPs, without those that a connection could not get to from Through.
func offered(ep *neigh.Endpoint, s Scope) []netip.Addr {
	switch {
	case ep.IsBare():
		return nil
	case s.Through == nil:
		return IPs(ep, s)
	}
	return slices.DeleteFunc(slices.Clone(IPs(ep, s)), func(ip netip.Addr) bool { return !s.Through.CanAsk(ip, self.AnyPartition) })
}

// IsPrimary reports whether an IP is the senior one of its family on an endpoint, as far
// as this host has links to them. Only that stands for its host: any other may float.
func IsPrimary(ep *neigh.Endpoint, ip netip.Addr, s Scope) bool {
	ips := ep.Recorded()
	if len(ips) == 0 && ep.Kind != neigh.Aware {
		ips = bySeniority(ep, s)
	}
	senior := slices.IndexFunc(ips, func(other netip.Addr) bool { return other.Is4() == ip.Is4() && s.isOnLink(other) })
	return senior >= 0 && ips[senior] == ip
}

// bySeniority goes by the endpoint's record, then by the files, and then by number: never
// by what was heard first. What an aware endpoint's record lacks is given only on request.
func bySeniority(ep *neigh.Endpoint, s Scope) []netip.Addr {
	recorded := ep.Recorded()
	rest := ep.IPs[len(recorded):]
	if len(rest) == 0 || ep.Kind == neigh.Static {
		return slices.Clip(ep.IPs)
	}
	ips := recorded
	for _, ip := range s.Own {
		if slices.Contains(rest, ip) && !slices.Contains(ips[len(recorded):], ip) {
			ips = append(ips, ip)
		}
	}
	filed := len(ips)
	for _, ip := range rest {
		if !s.isOwn(ip) && (ep.Kind != neigh.Aware || ip == s.IP) {
			ips = append(ips, ip)
		}
	}
	slices.SortFunc(ips[filed:], netip.Addr.Compare)
	return ips
}

func (s Scope) isOwn(ip netip.Addr) bool    { return slices.Contains(s.Own, ip) }
func (s Scope) isOnLink(ip netip.Addr) bool { return s.Links.For(ip) != nil }

// toFront keeps the order otherwise. It never changes ips, which may be the cache's.
func toFront(ips []netip.Addr, leads func(netip.Addr) bool) []netip.Addr {
	follows := func(ip netip.Addr) bool { return !leads(ip) }
	if i := slices.IndexFunc(ips, follows); i < 0 || !slices.ContainsFunc(ips[i:], leads) {
		return ips
	}
	return slices.Concat(slices.DeleteFunc(slices.Clone(ips), follows), slices.DeleteFunc(slices.Clone(ips), leads))
}
