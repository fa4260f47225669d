package neigh

import (
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
)

// lingering is how long a silent engine's record is still served, since it may only be stalled.
const lingering = 10 * time.Second

// retire ends a node's incarnation. Its ports may well go on working.
func (c *Cache) retire(n *Node) {
	n.retired, n.retiredUntil = n.incarnation, c.now.Add(retirement)
	c.demote(n, self.AnyPartition, false)
}

// demote makes a node's endpoints legacy ones that have yet to answer. They stay
// siblings under its name and GUID. If it may be stalled, its record lingers.
func (c *Cache) demote(n *Node, partition hw.PKey, mayBeStalled bool) {
	n.records = slices.DeleteFunc(n.records, func(r heldRecord) bool { return partition == self.AnyPartition || r.partition == partition })
	for ep := range n.Listed(partition) {
		c.transition(ep, doubted)
		hasRecord := ep.Kind == Aware || ep.lingers
		ep.Kind, ep.Invited = Legacy, 0
		if mayBeStalled && ep.Live() && hasRecord {
			n.lingersUntil, ep.lingers = c.now.Add(lingering), true
		} else {
			c.dropRecord(ep)
		}
		if !ep.liveSince(c.now.Add(-2 * c.Refresh)) {
			c.Index.lids.set(ep, 0) // it may long have moved, so only the services linger
		}
		c.Index.unconfirm(ep)
	}
}

// dropRecord takes from a demoted endpoint what only its engine could vouch for.
func (c *Cache) dropRecord(ep *Endpoint) {
	ep.lingers = false
	c.Index.setServices(ep, nil)
	c.Index.lids.set(ep, 0)
	c.Index.alter(ep)
}
