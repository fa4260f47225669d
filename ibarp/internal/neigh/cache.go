// Package neigh owns both levels of the cache, and is their only writer. It is told
// the time, what was heard and what went unanswered, and lists the Changes that
// follow. It knows nothing of sending, paths or ranking.
package neigh

import (
	"iter"
	"net/netip"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// A Cache is the Index, and the rules by which it changes. Other packages read
// its nodes and endpoints, and never write them.
type Cache struct {
	Index   Index
	Windows Windows
	Checks  Checks
	// Local is this host as lookups see it. It is never in the Index.
	Local *Node

	// Refresh is the longest that an endpoint is used without a check.
	Refresh time.Duration
	// Capacity is the most nodes that the cache holds.
	Capacity int
	// IsObserved is set while someone wants Changes.Observed.
	IsObserved bool

	// now is the time of the step that is being made.
	now     mono.Time
	self    *self.Node
	pending Pending
	claims  claims
	records records
	agenda  mono.Agenda
	changes Changes

	sweeper sweeper
	observe observer
}

// Pending tells which questions are being asked.
type Pending interface {
	// Open returns the Need for which a question is being asked, or nil.
	Open(Question) *Need
	// Len returns the number of open questions.
	Len() int
}

// New returns an empty Cache for a node.
func New(local *self.Node, pending Pending) *Cache {
	c := &Cache{Local: new(Node), self: local, pending: pending}
	c.Index.init(&c.changes)
	c.Windows = newWindows(c)
	c.Checks = Checks{c}
	c.sweeper = sweeper{cache: c}
	c.observe = observer{c}
	c.records = records{cache: c, parts: assembler{}}
	c.claims = claims{cache: c, contests: map[claim]*contest{}}
	return c
}

// SetTime comes before each step.
func (c *Cache) SetTime(now mono.Time) { c.now = now }

// Due returns when Tick next has work.
func (c *Cache) Due() mono.Time { return c.agenda.Next() }

// Tick does one piece of the work that is due.
func (c *Cache) Tick() { c.agenda.RunNext(c.now) }

// staleAge is the age at which nothing is served without a check.
func (c *Cache) staleAge() time.Duration { return 2 * c.Refresh }

// Forget drops a node.
func (c *Cache) Forget(n *Node, why string) {
	c.observe.node(query.Forgotten, n, why)
	c.Index.removeNode(n)
}

// Prune drops a node's endpoints in the partitions that this host has left.
func (c *Cache) Prune(n *Node) {
	for _, ep := range slices.Clone(n.Endpoints) {
		if !c.self.Links.In(ep.Partition) {
			n.rereadRecord(ep.Partition)
			c.Index.remove(ep)
		}
	}
}

// DescribeSelf brings Local up to date. Its endpoints are in the order of the links.
func (c *Cache) DescribeSelf() {
	c.Local = &Node{GUID: c.self.GUID, Name: c.self.Name}
	for _, l := range c.self.Links {
		ep := &Endpoint{
			Node:      c.Local,
			GID:       l.Addr.GID,
			QPN:       l.Addr.QPN,
			Partition: l.Partition,
			LID:       l.Advertised.LID,
			LastLID:   l.Port.LID,
			IPs:       slices.Concat(l.Advertised.IPs, l.Unanswered),
			recorded:  uint16(len(l.Advertised.IPs)),
			contacts:  contacts{first: contact{link: l.Serial, heard: true}},
		}
		ep.describe(&l.Advertised)
		ep.keepServices(l.Advertised.Services)
		if !l.Up() {
			c.transition(ep, reportedDown)
		}
		c.Local.Endpoints = append(c.Local.Endpoints, ep)
	}
}

// OwnEndpoint returns the endpoint of Local that describes a link.
func (c *Cache) OwnEndpoint(l *self.Link) *Endpoint {
	return c.Local.Endpoints[slices.Index(c.self.Links, l)]
}

// OwnHolder returns the endpoint of Local that has an IP in a partition, or nil.
func (c *Cache) OwnHolder(ip netip.Addr, partition hw.PKey) *Endpoint {
	l := c.self.Holder(ip, partition)
	if l == nil {
		return nil
	}
	return c.OwnEndpoint(l)
}

// WithGID yields the endpoints that share a port and a partition, and so a path. Our own come first.
func (c *Cache) WithGID(gid hw.GID, partition hw.PKey) iter.Seq[*Endpoint] {
	return func(yield func(*Endpoint) bool) {
		endpoints := slices.AppendSeq(slices.Clip(c.Local.Endpoints), c.Index.OnPort(gid.GUID()))
		for _, ep := range endpoints {
			if ep.GID != gid || ep.Partition != partition {
				continue
			}
			if !yield(ep) {
				return
			}
		}
	}
}

// AnyWithGID returns an endpoint that has a GID, or nil. It prefers an aware one.
func (c *Cache) AnyWithGID(gid hw.GID, partition hw.PKey) *Endpoint {
	var first *Endpoint
	for ep := range c.WithGID(gid, partition) {
		if ep.IsAware() {
			return ep
		}
		if first == nil {
			first = ep
		}
	}
	return first
}

// Reserve returns an endpoint that has a GID, and adds a Static one for a port that has
// never been heard. Every path so has an endpoint, and is evicted with it.
func (c *Cache) Reserve(gid hw.GID, partition hw.PKey) *Endpoint {
	ep := c.AnyWithGID(gid, partition)
	if ep == nil {
		n := c.Index.ensureNode(gid.GUID())
		ep = c.Index.add(n, hw.Addr{GID: gid}, partition)
		ep.Kind = query.Static
		ep.Heard = c.now
		c.transition(ep, doubted)
	}
	if ep.Kind == query.Static {
		c.hearKernel(ep.Node) // The port cannot speak, so it stays for as long as it is used.
	}
	ep.Node.MarkUsed()
	return ep
}

// newEndpoint adds an endpoint that has been heard of. It takes the place of any that Reserve added.
func (c *Cache) newEndpoint(n *Node, addr hw.Addr, partition hw.PKey) *Endpoint {
	reserved := c.Index.Endpoint(hw.Addr{GID: addr.GID}, partition)
	ep := c.Index.add(n, addr, partition)
	if reserved != nil {
		c.Index.remove(reserved)
	}
	return ep
}

// makeRoom reports whether a node has room for one more endpoint. Containers come and go
// without a word, so a full node drops the legacy endpoint that has been quiet the longest.
func (c *Cache) makeRoom(n *Node, keep *Endpoint) bool {
	if len(n.Endpoints) < wire.MaxEndpoints {
		return true
	}
	var quietest *Endpoint
	for _, ep := range n.Endpoints {
		if ep.Listed || ep == keep {
			continue
		}
		if quietest == nil || ep.Heard < quietest.Heard {
			quietest = ep
		}
	}
	if quietest == nil {
		return false
	}
	c.Index.remove(quietest)
	return true
}
