package qname

import (
	"net/netip"
	"strconv"
	"strings"
)

// parseReverse reads a name under in-addr.arpa or ip6.arpa. The start of an
// address is a Branch.
func parseReverse(name string) (netip.Addr, Kind) {
	if labels, ok := strings.CutSuffix(name, reverse4); ok {
		return parseOctets(labels)
	}
	if labels, ok := strings.CutSuffix(name, reverse6); ok {
		return parseNibbles(labels)
	}
	return netip.Addr{}, Invalid
}

func parseOctets(labels string) (netip.Addr, Kind) {
	var octets [4]byte
	missing := len(octets)
	for labels != "" {
		var label string
		label, labels, _ = strings.Cut(labels, ".")
		n, err := strconv.ParseUint(label, 10, 8)
		if padded := len(label) > 1 && label[0] == '0'; err != nil || padded || missing == 0 {
			return netip.Addr{}, Invalid
		}
		missing--
		octets[missing] = byte(n)
	}
	if missing > 0 {
		return netip.Addr{}, Branch
	}
	return netip.AddrFrom4(octets), Node
}

func parseNibbles(labels string) (netip.Addr, Kind) {
	var octets [16]byte
	missing := 2 * len(octets)
	for labels != "" {
		var label string
		label, labels, _ = strings.Cut(labels, ".")
		n, err := strconv.ParseUint(label, 16, 4)
		if err != nil || len(label) > 1 || missing == 0 {
			return netip.Addr{}, Invalid
		}
		missing--
		if missing%2 == 0 {
			n <<= 4
		}
		octets[missing/2] |= byte(n)
	}
	ip := netip.AddrFrom16(octets)
	switch {
	case missing > 0:
		return netip.Addr{}, Branch
	case ip.Is4In6():
		return netip.Addr{}, Invalid
	}
	return ip, Node
}
