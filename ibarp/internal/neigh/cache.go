// Package neigh owns both levels of the cache, and is their only writer. It is
// told the time and what was heard or went unanswered, and lists the Changes that
// follow. It knows nothing of sending, paths or ranking.
package neigh

import (
	"net/netip"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// A Cache is the Index, and the rules by which it changes. Other packages read
// its nodes and endpoints, and never write them.
type Cache struct {
	Index   Index
	Windows Windows
	// Local is this host as lookups see it. It is never in the Index.
	Local *Node

	// Refresh is how long an endpoint is used without a check, and Capacity the most nodes.
	Refresh  time.Duration
	Capacity int
	// Narrate is set while someone wants Events.
	Narrate bool

	now     mono.Time
	self    *self.Node
	pending Pending
	claims  claims
	records records
	agenda  mono.Agenda
	changes Changes
}

// Pending tells which questions are being asked.
type Pending interface {
	// Open returns the Need that a question is being asked for, or nil.
	Open(Question) *Need
	Len() int
}

// New returns an empty Cache for a node.
func New(local *self.Node, pending Pending) *Cache {
	c := &Cache{Local: new(Node), self: local, pending: pending}
	c.Windows = newWindows(c)
	c.records = records{c, assembler{}}
	c.Index.init(&c.changes)
	c.claims = claims{cache: c, contests: map[claim]*contest{}}
	return c
}

// Changes is what has happened to the cache, and what it needs to have asked.
type Changes struct {
	// Altered has the GUID of each node and port that lookups would now see
	// differently, and Bound each IP that has found a holder.
	Altered []hw.GUID
	Bound   []netip.Addr
	// Joined has each service that an endpoint has begun to publish.
	Joined []string

	Needs []Need
	// Answered ends questions, and Advanced has those of which a part is answered.
	Answered, Advanced []Question
	// Prolonged questions must outlast a node's check. Those WorthAsking may be asked
	// again at once, even if they have just gone unanswered.
	Prolonged, WorthAsking []Question

	// Advertised has the endpoints whose LID a record has given, and Gone those
	// that have died, or were the last on their port.
	Advertised []Advertisement
	Gone       []*Endpoint

	Conflicts []Conflict
	Events    []Event
	Evictions int
}

// An Advertisement is an endpoint that a new record lists as up.
type Advertisement struct {
	*Endpoint
	Moved, WasDead bool
}

// An Event is a change in words, for people.
type Event struct {
	Kind   EventKind
	Node   hw.GUID
	Name   string
	Detail string
}

// An EventKind is one of those that ibarp.Event lists.
type EventKind string

const (
	learned    EventKind = "learned"
	changed    EventKind = "changed"
	withdrawn  EventKind = "withdrawn"
	restored   EventKind = "restored"
	forgotten  EventKind = "forgotten"
	goodbye    EventKind = "goodbye"
	conflicted EventKind = "conflict"
)

// Changes brings the cache within its capacity, and returns all that has happened since the last call.
func (c *Cache) Changes() (changes Changes) {
	for c.Index.exceeds(c.Capacity) {
		c.Forget(c.Index.victim(), "evicted")
		c.changes.Evictions++
	}
	changes, c.changes = c.changes, Changes{}
	return changes
}

func (c *Cache) narrate(kind EventKind, n *Node, detail string) {
	if c.Narrate {
		c.changes.Events = append(c.changes.Events, Event{kind, n.GUID, n.Name, detail})
	}
}

func (c *Cache) narrateEndpoint(kind EventKind, ep *Endpoint) {
	if c.Narrate {
		c.narrate(kind, ep.Node, ep.String())
	}
}

// Due returns when Tick next has work.
func (c *Cache) Due() mono.Time { return c.agenda.Next() }

// Tick does one piece of the work that is due.
func (c *Cache) Tick(now mono.Time) {
	c.now = now
	c.agenda.RunNext(now)
}

// Forget drops a node.
func (c *Cache) Forget(n *Node, why string) {
	c.narrate(forgotten, n, why)
	c.Index.removeNode(n)
}

// Prune drops a node's endpoints in the partitions that this host has left.
func (c *Cache) Prune(n *Node) {
	for i := len(n.Endpoints) - 1; i >= 0; i-- {
		if ep := n.Endpoints[i]; !c.self.Links.In(ep.Partition) {
			n.rereadRecord(ep.Partition)
			c.Index.remove(ep)
		}
	}
}

// DescribeSelf brings Local up to date, with an endpoint for each link in turn.
func (c *Cache) DescribeSelf() {
	c.Local = &Node{GUID: c.self.GUID, Name: c.self.Name}
	for _, l := range c.self.Links {
		ep := &Endpoint{Node: c.Local, GID: l.Addr.GID, QPN: l.Addr.QPN, Partition: l.Partition, LID: l.Advertised.LID, LastLID: l.Port.LID}
		ep.IPs, ep.recorded = slices.Concat(l.Advertised.IPs, l.Unanswered), uint16(len(l.Advertised.IPs))
		ep.describe(&l.Advertised)
		ep.keepServices(l.Advertised.Services)
		ep.contacts.first = contact{link: l.Serial, heard: true}
		if !l.Up() {
			c.transition(ep, reportedDown)
		}
		c.Local.Endpoints = append(c.Local.Endpoints, ep)
	}
}

// OwnHolder returns the endpoint of Local that has an IP in a partition, or nil.
func (c *Cache) OwnHolder(ip netip.Addr, partition hw.PKey) *Endpoint {
	holder := c.self.Holder(ip, partition)
	for i, l := range c.self.Links {
		if l == holder {
			return c.Local.Endpoints[i]
		}
	}
	return nil
}

// WithGID yields the endpoints, ours and then others', that share a port and partition, and so a path.
func (c *Cache) WithGID(gid hw.GID, partition hw.PKey) func(yield func(*Endpoint) bool) {
	return func(yield func(*Endpoint) bool) {
		for _, ep := range c.Local.Endpoints {
			if ep.GID == gid && ep.Partition == partition && !yield(ep) {
				return
			}
		}
		for ep := range c.Index.OnPort(gid.GUID()) {
			if ep.GID == gid && ep.Partition == partition && !yield(ep) {
				return
			}
		}
	}
}

// Holder returns an endpoint with this GID, an aware one if it can, or nil.
func (c *Cache) Holder(gid hw.GID, partition hw.PKey) (holder *Endpoint) {
	for ep := range c.WithGID(gid, partition) {
		if holder == nil || ep.Kind == Aware && holder.Kind != Aware {
			holder = ep
		}
	}
	return holder
}

// Reserve is Holder, but adds a Static endpoint for a port that has never been
// heard. Every path so has an endpoint, with which it is evicted.
func (c *Cache) Reserve(now mono.Time, gid hw.GID, partition hw.PKey) *Endpoint {
	holder := c.Holder(gid, partition)
	if holder == nil {
		holder = c.Index.add(c.Index.ensureNode(gid.GUID()), hw.Addr{GID: gid}, partition)
		holder.Kind, holder.Heard = Static, now
		c.transition(holder, doubted)
	}
	holder.Node.MarkUsed()
	return holder
}

// newEndpoint adds an endpoint that has been heard of, in place of any that Reserve added.
func (c *Cache) newEndpoint(n *Node, addr hw.Addr, partition hw.PKey) *Endpoint {
	reserved := c.Index.Endpoint(hw.Addr{GID: addr.GID}, partition)
	ep := c.Index.add(n, addr, partition)
	if reserved != nil {
		c.Index.remove(reserved)
	}
	return ep
}

// makeRoomOnPort drops the legacy endpoint that has been quiet the longest, since
// containers come and go without a word.
func (c *Cache) makeRoomOnPort(n *Node, keep *Endpoint) bool {
	if len(n.Endpoints) < wire.MaxEndpoints {
		return true
	}
	var quietest *Endpoint
	for _, ep := range n.Endpoints {
		if !ep.Listed && ep != keep && (quietest == nil || ep.Heard < quietest.Heard) {
			quietest = ep
		}
	}
	if quietest != nil {
		c.narrateEndpoint(forgotten, quietest)
		c.Index.remove(quietest)
	}
	return quietest != nil
}
