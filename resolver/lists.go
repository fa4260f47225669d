package resolver

import (
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// None of these functions changes a list, since the files and the cache share theirs.

// An address is an IP or a port GUID.
type address interface{ netip.Addr | hw.GUID }

// filter returns the items that are wanted.
func filter[T address | machine | holder | query.Endpoint](items []T, wanted func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if wanted(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// common returns the items of a that b has too.
func common[T address](a, b []T) []T {
	return filter(a, func(item T) bool { return slices.Contains(b, item) })
}

// overlap reports whether two lists have an item in common.
func overlap[T address](a, b []T) bool {
	return slices.ContainsFunc(a, func(item T) bool { return slices.Contains(b, item) })
}

// without returns the items of a that b lacks.
func without[T address](a, b []T) []T {
	return filter(a, func(item T) bool { return !slices.Contains(b, item) })
}

// union returns a, and then what b adds to it.
func union[T address](a, b []T) []T {
	all := slices.Clip(a)
	for _, item := range b {
		if !slices.Contains(all, item) {
			all = append(all, item)
		}
	}
	return all
}

func portsOf(endpoints []query.Endpoint) []hw.GUID {
	ports := make([]hw.GUID, len(endpoints))
	for i := range endpoints {
		ports[i] = endpoints[i].Port()
	}
	return ports
}

func ipsOf(endpoints []query.Endpoint) []netip.Addr {
	var ips []netip.Addr
	for i := range endpoints {
		ips = append(ips, endpoints[i].IPs...)
	}
	return ips
}
