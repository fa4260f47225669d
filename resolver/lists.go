package resolver

import (
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp"
)

// None of these changes a list, since the files and the cache share theirs.

// keep returns the items that are wanted.
func keep[T netip.Addr | hw.GUID | machine | holder | ibarp.Endpoint](items []T, wanted func(T) bool) (kept []T) {
	for _, item := range items {
		if wanted(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// common returns the items of a that b has too.
func common[T netip.Addr | hw.GUID](a, b []T) []T {
	return keep(a, func(item T) bool { return slices.Contains(b, item) })
}

// union returns a, and then what b adds to it.
func union[T netip.Addr | hw.GUID](a, b []T) []T {
	a = slices.Clip(a)
	for _, item := range b {
		if !slices.Contains(a, item) {
			a = append(a, item)
		}
	}
	return a
}
