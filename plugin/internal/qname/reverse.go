package qname

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// parseReverse reads a name under in-addr.arpa or ip6.arpa. A name that has only the start of an address is a Branch.
func parseReverse(name string) (netip.Addr, Kind) {
	if labels, ok := strings.CutSuffix(name, reverse4); ok {
		return parseOctets(splitReversed(labels))
	}
	if labels, ok := strings.CutSuffix(name, reverse6); ok {
		return parseNibbles(splitReversed(labels))
	}
	return netip.Addr{}, Invalid
}

// splitReversed takes labels that each end in a dot, and returns them last first.
func splitReversed(labels string) []string {
	split := strings.Split(labels, ".")
	slices.Reverse(split)
	return split[1:]
}

func parseOctets(labels []string) (netip.Addr, Kind) {
	var octets [4]byte
	if len(labels) > len(octets) {
		return netip.Addr{}, Invalid
	}
	for i, label := range labels {
		n, err := strconv.ParseUint(label, 10, 8)
		isPadded := len(label) > 1 && label[0] == '0'
		if err != nil || isPadded {
			return netip.Addr{}, Invalid
		}
		octets[i] = byte(n)
	}
	if len(labels) < len(octets) {
		return netip.Addr{}, Branch
	}
	return netip.AddrFrom4(octets), Node
}

func parseNibbles(labels []string) (netip.Addr, Kind) {
	var octets [16]byte
	const nibbles = 2 * len(octets)
	if len(labels) > nibbles {
		return netip.Addr{}, Invalid
	}
	for i, label := range labels {
		n, err := strconv.ParseUint(label, 16, 4)
		if err != nil || len(label) > 1 {
			return netip.Addr{}, Invalid
		}
		octets[i/2] = octets[i/2]<<4 | byte(n)
	}
	if len(labels) < nibbles {
		return netip.Addr{}, Branch
	}
	ip := netip.AddrFrom16(octets)
	if ip.Is4In6() {
		return netip.Addr{}, Invalid
	}
	return ip, Node
}
