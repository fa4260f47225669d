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

// scheduleSweep makes sure that a cache which has nodes has a sweep to come.
func (c *Cache) scheduleSweep(at mono.Time) {
	if !c.sweepIsScheduled && len(c.Index.level2) > 0 {
		c.sweepIsScheduled = true
		c.agenda.At(at, c.sweep)
	}
}

// sweep finds the nodes that have lapsed. One timer for all spares each node a timer of its own.
func (c *Cache) sweep() {
	var lapsed []*Node
	next := c.now.Add(timers.Forget - timers.ForgetSweep)
	for n := range c.Index.Nodes() {
		if n.lapsesAt() <= c.now {
			lapsed = append(lapsed, n)
		} else {
			next = min(next, n.lapsesAt())
		}
	}
	for batch := range slices.Chunk(lapsed, lapseBatch) {
		c.agenda.At(c.now, func() { c.forgetIfLapsed(batch) })
	}
	c.sweepIsScheduled = false
	c.scheduleSweep(max(next, c.now.Add(timers.ForgetSweep)))
}

func (c *Cache) forgetIfLapsed(nodes []*Node) {
	for _, n := range nodes {
		isCached := len(n.Endpoints) > 0
		if isCached && n.lapsesAt() <= c.now {
			c.Forget(n, "not heard for an hour")
		}
	}
}
