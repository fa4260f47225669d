package neigh

import (
	"slices"

	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// A node leaves the cache an hour after its own last word, whether or not anyone has asked for it.
// Where a record lists the node, only its engine's word counts. Its name, GUID and services
// are the engine's, and the kernel that answers there may be another system's by now.

// lapseBatch is how many nodes one piece of work forgets, so that the engine's lock is soon free again.
const lapseBatch = 16

// hearKernel takes a kernel's packet as its node's word, unless an engine has spoken for the node.
func (c *Cache) hearKernel(n *Node) {
	if !n.IsListedIn(self.AnyPartition) {
		n.SpokeAt = c.now
	}
}

// lapsesAt is early by the time between two sweeps, so that no node outlasts its hour.
func (n *Node) lapsesAt() mono.Time { return n.SpokeAt.Add(timers.Forget - timers.ForgetSweep) }

// A sweeper forgets the nodes that have lapsed.
type sweeper struct {
	cache       *Cache
	isScheduled bool
}

// schedule makes sure that a cache which has nodes has a sweep to come.
func (s *sweeper) schedule(at mono.Time) {
	if !s.isScheduled && len(s.cache.Index.level2) > 0 {
		s.isScheduled = true
		s.cache.agenda.At(at, s.sweep)
	}
}

// sweep finds the nodes that have lapsed. One timer for all spares each node a timer of its own.
func (s *sweeper) sweep() {
	var lapsed []*Node
	next := s.cache.now.Add(timers.Forget - timers.ForgetSweep)
	for n := range s.cache.Index.Nodes() {
		if n.lapsesAt() <= s.cache.now {
			lapsed = append(lapsed, n)
		} else {
			next = min(next, n.lapsesAt())
		}
	}
	for batch := range slices.Chunk(lapsed, lapseBatch) {
		s.cache.agenda.At(s.cache.now, func() { s.forgetIfLapsed(batch) })
	}
	s.isScheduled = false
	s.schedule(max(next, s.cache.now.Add(timers.ForgetSweep)))
}

func (s *sweeper) forgetIfLapsed(nodes []*Node) {
	for _, n := range nodes {
		isCached := len(n.Endpoints) > 0
		if isCached && n.lapsesAt() <= s.cache.now {
			s.cache.Forget(n, "not heard for an hour")
		}
	}
}
