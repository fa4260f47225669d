package neigh

import (
	"net/netip"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// An engineFate is what is known of an engine that no longer speaks for its node.
type engineFate uint8

const (
	// hasEnded is for an engine that has said goodbye, or has been replaced.
	hasEnded engineFate = iota
	// mayBeStalled is for one that has only ignored a check.
	mayBeStalled
)

// retire ends a node's incarnation. Its ports may well go on working.
func (c *Cache) retire(n *Node) {
	aftermath := n.ensureAftermath()
	aftermath.retired = n.incarnation
	aftermath.retiredUntil = c.now.Add(timers.Retirement)
	c.demote(n, self.AnyPartition, hasEnded)
}

// demote makes a node's endpoints legacy ones that have yet to answer. They stay siblings
// under the node's name and GUID. If the engine may be stalled, its record lingers.
func (c *Cache) demote(n *Node, partition hw.PKey, fate engineFate) {
	n.dropRecords(partition)
	for ep := range n.Listed(partition) {
		c.transition(ep, doubted)
		hasRecord := ep.IsAware() || ep.lingers
		ep.Kind = query.Legacy
		ep.EngineAskedAt = 0
		if fate == mayBeStalled && ep.Live() && hasRecord {
			ep.lingers = true
			n.ensureAftermath().lingersUntil = c.now.Add(timers.Lingering)
		} else {
			c.dropRecord(ep)
		}
		if fate == hasEnded {
			c.Index.setServices(ep, nil)
		}
		if !ep.liveSince(c.now.Add(-c.staleAge())) {
			c.Index.lids.set(ep, 0) // The LID may have moved long ago, so only the services linger.
		}
		c.Index.unconfirm(ep)
	}
}

// dropRecord stops serving, for a demoted endpoint, what only its engine could vouch for.
func (c *Cache) dropRecord(ep *Endpoint) {
	ep.lingers = false
	c.Index.lids.set(ep, 0)
	c.Index.alter(ep)
}

// releaseIP takes an IP from an endpoint.
func (c *Cache) releaseIP(ep *Endpoint, ip netip.Addr) {
	c.Index.release(ep, ip)
	if ep.Live() {
		c.unlistIfStranger(ep)
	}
}

// unlistIfStranger takes an endpoint whose kernel answers for some IP. Without its engine, only the IPs
// of its record tie an endpoint to its node. If it answers for none of those, it is another system's by now.
func (c *Cache) unlistIfStranger(ep *Endpoint) {
	answersForRecord := ep.Live() && ep.recorded > 0
	if ep.Listed && !ep.IsAware() && !answersForRecord && len(ep.IPs) > 0 {
		c.Index.unlist(ep)
		c.hearKernel(ep.Node)
	}
}
