package neigh

import (
	"net/netip"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// Changes is what has happened to the cache, and what the cache needs to have asked.
type Changes struct {
	// Altered has the GUID of each node and port that lookups would now see differently.
	Altered []hw.GUID
	// Bound has each IP that has found a holder.
	Bound []netip.Addr
	// Unbound has each IP that has lost its holder, or whose holder is dead or suspect.
	Unbound []netip.Addr
	// Joined has each service that an endpoint has begun to publish.
	Joined []string

	// Needs has the questions to ask.
	Needs []Need
	// Answered has the questions that are over, and Advanced those of which a part is answered.
	Answered, Advanced []Question
	// Prolonged has the questions that must outlast a node's check.
	Prolonged []Question
	// ClearMisses has the questions that may be asked again at once, even if they have just gone unanswered.
	ClearMisses []Question
	// Recalls has the silent endpoints to ask by unicast.
	Recalls []Recall

	// Defend has the links on which a rival has claimed our name or GUID, and has no older claim to it.
	Defend []*self.Link
	// Outranked is set if a rival has an older claim.
	Outranked bool

	// Advertised has the endpoints whose LID a record has given.
	Advertised []Advertisement
	// Gone has the endpoints that have died, and those that were removed as the last on their port.
	Gone []*Endpoint

	Conflicts []Conflict
	Observed  []query.Observation
	Evictions int
}

// An Advertisement is an endpoint that a new record lists as active.
type Advertisement struct {
	*Endpoint
	// Moved is set if it had another LID before.
	Moved   bool
	WasDead bool
}

// Changes brings the cache within its capacity, and returns all that has happened since the last call.
func (c *Cache) Changes() Changes {
	for c.Index.exceeds(c.Capacity) {
		c.Forget(c.Index.victim(), "evicted")
		c.changes.Evictions++
	}
	c.sweeper.schedule(c.now.Add(timers.Forget - timers.ForgetSweep))
	changes := c.changes
	c.changes = Changes{}
	return changes
}

func (c *Changes) need(n Need) { c.Needs = append(c.Needs, n) }

func (c *Changes) clearMiss(q Question) { c.ClearMisses = append(c.ClearMisses, q) }

// clearMissesOf ends the memory that an endpoint's IPs went unanswered.
func (c *Changes) clearMissesOf(ep *Endpoint) {
	for _, ip := range ep.IPs {
		c.clearMiss(WhoHas(ip, ep.Partition))
	}
}
