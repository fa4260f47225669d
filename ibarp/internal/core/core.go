// Package core joins the engine's parts, and takes lookups through them. Like them
// it does no I/O, and is not safe for concurrent use: the time and events go in,
// and Work lists what is to be done.
package core

import (
	"cmp"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/paths"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/probe"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/internal/mono"
	"github.com/ibarp/coredns-ibarp/internal/view"
)

// A Core is one host's protocol state.
type Core struct {
	Now    mono.Time
	Self   self.Node
	Cache  *neigh.Cache
	Prober *probe.Prober
	Board  *view.Board
	// Hits and Misses count lookups in levels 1 and 2, but for those that views have spared.
	Hits, Misses [2]uint64

	config Config
	tables []*paths.Table
	work   Work
}

// A Config is the engine's options.
type Config struct {
	Name          string
	GUID          hw.GUID
	Refresh       time.Duration
	Capacity      int
	Derive        paths.Mode
	Mark, NoPaths bool
}

// Work is what the Core wants done, or made known.
type Work struct {
	Packets []probe.Packet
	SA      paths.Work
	// Advanced has the inquiries whose lookups should look again.
	Advanced  []*probe.Inquiry
	Local     []self.Change
	Conflicts []neigh.Conflict
	Events    []neigh.Event
	Evictions int
}

// New returns a Core with no links.
func New() *Core {
	c := &Core{Board: view.NewBoard()}
	c.Prober = probe.New(&c.Self)
	c.Cache = neigh.New(&c.Self, c.Prober)
	return c
}

// SetTime comes before each step. No two steps have the same time, so that times
// also tell which of two events came first.
func (c *Core) SetTime(now mono.Time) { c.Now = max(c.Now+1, now) }

// Work comes after each step.
func (c *Core) Work() (work Work) {
	c.settle()
	work, c.work = c.work, Work{}
	return work
}

// settle passes the cache's changes to the other parts, and unanswered questions
// back to the cache, until neither has more.
func (c *Core) settle() {
	for again := true; again; {
		changes := c.Cache.Changes()
		for _, guid := range changes.Altered {
			c.Board.Change(view.Subject(guid))
		}
		for _, ip := range changes.Bound {
			c.Board.Change(view.IPSubject(ip))
		}
		for _, service := range changes.Joined {
			c.Board.Change(poolSubject(service))
		}
		for _, q := range changes.WorthAsking {
			if missed, _ := c.Prober.Missed(q); q.Target.IP.IsValid() && missed != 0 {
				c.Board.Change(view.IPSubject(q.Target.IP))
			}
		}
		c.followInPaths(&changes)
		c.Prober.Follow(c.Now, &changes)

		w, asking := &c.work, c.Prober.Work()
		w.Packets, w.Advanced = append(w.Packets, asking.Packets...), append(w.Advanced, asking.Advanced...)
		w.Conflicts, w.Events = append(w.Conflicts, changes.Conflicts...), append(w.Events, changes.Events...)
		w.Evictions += changes.Evictions
		c.trySA(asking.Doubtful)
		for _, need := range asking.Unanswered {
			c.Cache.Unanswered(c.Now, need)
		}
		again = len(asking.Unanswered) > 0
	}
}

// Due returns when Tick next has work.
func (c *Core) Due() mono.Time {
	due := min(c.Cache.Due(), c.Prober.Due())
	for _, l := range c.Self.Links {
		due = min(due, cmp.Or(l.TrialAt, due))
	}
	return due
}

// Tick stops after a batch of the work that is due, so that lookups get a turn in between.
func (c *Core) Tick() {
	const batch = 64
	c.awaitSM()
	c.judgeSA()
	for n := 0; n < batch && c.Due() <= c.Now; n++ {
		if c.Prober.Due() <= c.Cache.Due() {
			c.Prober.Tick(c.Now)
		} else {
			c.Cache.Tick(c.Now)
		}
		c.settle()
	}
}

// The reasons for which a packet never gets to the cache.
const (
	DropNotReady neigh.Drop = "not_ready"
	DropOwn      neigh.Drop = "own"
)

// Receive takes a message that an interface has heard.
func (c *Core) Receive(m *wire.Message, on hw.InterfaceID, by hw.Delivery) neigh.Drop {
	a := neigh.Arrival{Message: m, Link: c.Self.Links.ByID(on), Delivery: by}
	if a.Link == nil || c.Self.Usable() != nil {
		return DropNotReady
	}
	a.Link.Count(c.Now, by)
	if own := c.Self.Links.With(a.Sender); own != nil {
		if by == hw.Multicast {
			c.Prober.Echo(c.Now, own, a.Link)
		}
		return DropOwn
	}
	if a.Identified() {
		c.Prober.Hear(c.Now, a)
		if a.Uneven && c.Table(a.Link).HeardUneven(c.Now) {
			c.Board.ChangeAll()
		}
	}
	return c.Cache.Receive(c.Now, a)
}

// Configure applies options, and keeps the cache.
func (c *Core) Configure(cfg Config) {
	old := c.config
	c.config, c.Cache.Refresh, c.Cache.Capacity, c.Prober.Mark = cfg, cfg.Refresh, cfg.Capacity, cfg.Mark
	c.Prober.Refresh = cfg.Refresh
	if cfg.GUID != old.GUID {
		c.Prober.Goodbye()
	}
	if cfg.Derive != old.Derive || cfg.NoPaths != old.NoPaths {
		c.resetPaths()
	}
	c.Apply(c.Self.Configure(cfg.Name, cfg.GUID))
	if cfg.Mark && !old.Mark {
		c.Prober.Announce(c.Now, self.AnyPartition)
	}
}

// Apply passes on what a call to Self has changed. It reports whether the host has
// left a partition, so that each node should be pruned.
func (c *Core) Apply(changes []self.Change) (leftPartition bool) {
	c.Cache.DescribeSelf()
	_, c.Prober.Peers, _ = c.Cache.Index.Size()
	c.Board.ChangeAll()
	for _, change := range changes {
		switch l := change.Link; change.Kind {
		case self.LinkUp:
			c.Prober.ForgetMisses()
			c.Table(l).Doubt(c.Now)
			c.Prober.Announce(c.Now, l.Partition)
		case self.Reregistered:
			c.Prober.EndRests(c.Now)
			c.Table(l).Doubt(c.Now)
			c.Prober.Reannounce(c.Now, l)
		case self.LinkGone:
			c.Prober.ForgetMisses()
			c.Prober.Release(l)
			c.Table(l).Leave(l.Partition)
			leftPartition = leftPartition || !c.Self.Links.In(l.Partition)
		case self.Readdressed:
			c.Prober.ForgetMisses()
		case self.NewOrigin:
			c.Table(l).Reset(c.config.Derive)
		case self.NewRecord:
			c.Prober.Announce(c.Now, l.Partition)
		}
	}
	c.dropUnusedTables()
	c.work.Local = append(c.work.Local, changes...)
	return leftPartition
}

// Flush forgets what went unanswered, and for everything also the paths. The nodes are left to Cache.Forget.
func (c *Core) Flush(everything bool) {
	c.Prober.ForgetMisses()
	c.Prober.ForgetPolls()
	if everything {
		c.resetPaths()
	}
	c.Board.ChangeAll()
}

// NodesOf returns the GUIDs of a target's nodes, some perhaps twice or absent, or of all for the zero target.
func (c *Core) NodesOf(t wire.Question) (guids []hw.GUID) {
	switch index := &c.Cache.Index; {
	case t.IP.IsValid():
		for _, l := range c.Self.Links {
			if holder := index.Holder(t.IP, l.Partition); holder != nil {
				guids = append(guids, holder.Node.GUID)
			}
		}
	case t.GUID != 0:
		guids = append(guids, t.GUID)
		for ep := range index.OnPort(t.GUID) {
			guids = append(guids, ep.Node.GUID)
		}
	case t.Name == "":
		return index.GUIDs()
	case index.Named(t.Name) != nil:
		guids = append(guids, index.Named(t.Name).GUID)
	}
	return guids
}
