package choose

import (
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
)

// IPs returns the addresses to give for an endpoint. The one that was asked for leads.
// Then come those that are on-link, and among those the host's own come first.
func (c *Criteria) IPs(ep *neigh.Endpoint) []netip.Addr {
	ips := c.bySeniority(ep)
	ips = toFront(ips, c.isHostIP)
	ips = toFront(ips, c.Links.OnLink)
	return toFront(ips, func(ip netip.Addr) bool { return ip == c.Target.IP })
}

// offeredIPs is IPs, without those that a connection could not reach from Through.
func (c *Criteria) offeredIPs(ep *neigh.Endpoint) []netip.Addr {
	if ep.IsBare() {
		return nil
	}
	ips := c.IPs(ep)
	if c.Through == nil {
		return ips
	}
	return slices.DeleteFunc(slices.Clone(ips), func(ip netip.Addr) bool { return !c.Through.CanAsk(ip, self.AnyPartition) })
}

// IsPrimary reports whether an IP is the senior on-link one of its family on an endpoint.
// Only a primary IP stands for its host. Any other may float from host to host.
func (c *Criteria) IsPrimary(ep *neigh.Endpoint, ip netip.Addr) bool {
	ips := ep.Recorded()
	if len(ips) == 0 && !ep.IsAware() {
		ips = c.bySeniority(ep)
	}
	for _, senior := range ips {
		if senior.Is4() == ip.Is4() && c.Links.OnLink(senior) {
			return senior == ip
		}
	}
	return false
}

// bySeniority orders an endpoint's IPs: those of its record, then those of the query's host, and then
// the rest by number. The order in which they were heard plays no part, so all askers agree.
func (c *Criteria) bySeniority(ep *neigh.Endpoint) []netip.Addr {
	recorded := ep.Recorded()
	unrecorded := ep.IPs[len(recorded):]
	if len(unrecorded) == 0 {
		return recorded
	}
	var ofHost, rest []netip.Addr
	for _, ip := range c.HostIPs {
		if slices.Contains(unrecorded, ip) && !slices.Contains(ofHost, ip) {
			ofHost = append(ofHost, ip)
		}
	}
	for _, ip := range unrecorded {
		// An IP that an engine does not list may be another machine's, so it is given only on request.
		isWanted := !ep.IsAware() || ip == c.Target.IP
		if isWanted && !c.isHostIP(ip) {
			rest = append(rest, ip)
		}
	}
	slices.SortFunc(rest, netip.Addr.Compare)
	return slices.Concat(recorded, ofHost, rest)
}

func (c *Criteria) isHostIP(ip netip.Addr) bool { return slices.Contains(c.HostIPs, ip) }

// toFront puts the IPs that lead first, and keeps the order otherwise. It never changes ips, which may be the cache's.
func toFront(ips []netip.Addr, leads func(netip.Addr) bool) []netip.Addr {
	leadersFirst := func(a, b netip.Addr) int { return trueFirst(leads(a), leads(b)) }
	if slices.IsSortedFunc(ips, leadersFirst) {
		return ips
	}
	sorted := slices.Clone(ips)
	slices.SortStableFunc(sorted, leadersFirst)
	return sorted
}
