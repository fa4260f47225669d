package resolver

import (
	"net/netip"

	lru "github.com/hashicorp/golang-lru/v2"
)

// maxRemembered bounds each of the resolver's caches.
const maxRemembered = 65536

// A Memory holds what cannot be found out again at will, and so must outlast a reload.
// Any number of resolvers may share one.
type Memory struct {
	// upstreamHosts has upstream's last answers that had addresses, and upstreamOthers the
	// rest. They are kept apart so that a flood of absent names evicts no host.
	upstreamHosts, upstreamOthers *lru.Cache[upstreamName, upstreamAnswer]
	// provedApart has the last holder of each IP of a machine that has turned out to be several.
	provedApart *lru.Cache[netip.Addr, holder]
}

// NewMemory returns an empty Memory.
func NewMemory() *Memory {
	return &Memory{
		upstreamHosts:  newLRU[upstreamName, upstreamAnswer](),
		upstreamOthers: newLRU[upstreamName, upstreamAnswer](),
		provedApart:    newLRU[netip.Addr, holder](),
	}
}

func newLRU[K comparable, V upstreamAnswer | holder | struct{}]() *lru.Cache[K, V] {
	cache, _ := lru.New[K, V](maxRemembered) // Only a size below one fails.
	return cache
}
