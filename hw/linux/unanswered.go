package linux

import (
	"net/netip"
	"slices"
)

// answersForSiblings reports whether arp_ignore lets an interface answer for the IPs of others.
func (t tree) answersForSiblings(name string) bool {
	mode := t.ipv4Setting(name, "arp_ignore")
	return mode != answerOwnAddresses && mode != answerOwnSubnets && mode != answerNever
}

// markUnanswered finds, for each interface, the IPv4 addresses for which the kernel ignores ARP.
// Where it cannot tell, it assumes that the kernel answers.
func (t tree) markUnanswered(devs []netdev, routeOf router) {
	var allPrefixes []netip.Prefix
	for _, dev := range devs {
		allPrefixes = append(allPrefixes, dev.prefixes...)
	}
	local := localIPs(devs)

	for i := range devs {
		dev := &devs[i]
		if !dev.carrier || len(dev.prefixes) == 0 {
			continue
		}
		mode := t.ipv4Setting(dev.name, "arp_ignore")
		// Under either filter, the kernel answers only hosts that it would reach by the same interface.
		filters := t.ipv4Setting(dev.name, rpFilter) == strictFilter || t.ipv4Setting(dev.name, "arp_filter") != 0
		ownPrefixesFirst := slices.Concat(dev.prefixes, allPrefixes)

		ignores := func(ip netip.Addr) bool {
			if dev.noARP || mode == answerNever {
				return true
			}
			if mode == answerOwnSubnets && !subnetOf(ip, dev.prefixes).IsValid() {
				return true
			}
			return filters && routeOf.leavesByAnother(dev, ip, subnetOf(ip, ownPrefixesFirst), local)
		}
		for _, prefix := range dev.prefixes {
			if ip := prefix.Addr(); ip.Is4() && ignores(ip) {
				dev.unanswered = append(dev.unanswered, ip)
			}
		}
	}
}

// subnetOf returns the first of the subnets that has room for ip and another host. It is invalid if there is none.
func subnetOf(ip netip.Addr, prefixes []netip.Prefix) netip.Prefix {
	for _, prefix := range prefixes {
		if !prefix.IsSingleIP() && prefix.Contains(ip) {
			return prefix.Masked()
		}
	}
	return netip.Prefix{}
}
