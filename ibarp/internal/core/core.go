// Package core joins the engine's parts, and takes lookups through them.
//
// It works in steps. A step begins with SetTime, makes some calls, and ends with Work,
// which lists what is to be done. Like its parts, it does no I/O and is not safe for
// concurrent use. The same seed and the same steps give the same Work.
package core

import (
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/directory"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/paths"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/probe"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/mono"
	"github.com/ibarp/coredns-ibarp/internal/view"
)

// A Core is one host's protocol state.
type Core struct {
	Now      mono.Time
	Self     *self.Node
	Cache    *neigh.Cache
	Prober   *probe.Prober
	SA       *SA
	Versions *view.Versions
	// Hits and Misses count the lookups in each level of the cache. Versions counts those that ready answers have spared.
	Hits, Misses [view.Levels]uint64
	// ListClaims is set while someone wants Work.Claimed.
	ListClaims bool

	config Config
	random *rand.Rand
	work   Work
	// waits counts the lookups that wait, and searches those that have started a search of their own.
	waits, searches quota
}

// A Config is the engine's options.
type Config struct {
	Name     string
	GUID     hw.GUID
	Refresh  time.Duration
	Capacity int
	Paths    paths.Mode
	NoPaths  bool
	Mark     bool
}

// Work is what the Core wants done, or made known.
type Work struct {
	Packets []probe.Packet
	// Paths and NodeRecords have the queries for the SA.
	Paths       paths.Work
	NodeRecords []*directory.Fetch
	// Advanced has the things whose lookups should look again.
	Advanced []Awaited
	// Claimed has the IPs whose holder has changed, has announced a change, or may be dead.
	Claimed []netip.Addr

	// LinksChanged is set if our links or their subnets may have changed.
	LinksChanged bool
	Local        []self.Change
	SANews       []SANews
	Reports      []Report
	Conflicts    []neigh.Conflict
	Observed     []query.Observation
	Evictions    int
}

// New returns a Core with no links. All its chance comes from random.
func New(random *rand.Rand) *Core {
	c := &Core{Self: self.New(random), Versions: view.NewVersions(), random: random}
	c.waits = newQuota(maxWaits, maxWaitsOfAsker)
	c.searches = newQuota(maxSearches, maxSearchesOfAsker)
	c.Prober = probe.New(c.Self, random)
	c.Cache = neigh.New(c.Self, c.Prober)
	c.SA = &SA{core: c, directory: directory.New()}
	return c
}

// SetTime begins a step. No two steps have the same time, so times also tell which of two events came first.
func (c *Core) SetTime(now mono.Time) {
	c.Now = max(c.Now+1, now)
	c.Cache.SetTime(c.Now)
	c.Prober.SetTime(c.Now)
}

// Work ends a step.
func (c *Core) Work() Work {
	c.settle()
	work := c.work
	work.NodeRecords = c.SA.directory.Work()
	c.work = Work{}
	return work
}

// settle passes the cache's changes to the other parts, and unanswered questions
// back to the cache, until neither has more.
func (c *Core) settle() {
	for {
		changes := c.Cache.Changes()
		c.endLeases(&changes)
		c.noteClaims(&changes)
		c.SA.follow(&changes)
		c.Prober.Follow(&changes)
		c.work.Conflicts = append(c.work.Conflicts, changes.Conflicts...)
		c.work.Observed = append(c.work.Observed, changes.Observed...)
		c.work.Evictions += changes.Evictions

		asking := c.Prober.Work()
		c.work.Packets = append(c.work.Packets, asking.Packets...)
		for _, inquiry := range asking.Advanced {
			c.work.Advanced = append(c.work.Advanced, Awaited{Inquiry: inquiry})
		}
		for _, l := range asking.TrySA {
			c.SA.try(l)
		}
		if len(asking.Unanswered) == 0 {
			return
		}
		for _, need := range asking.Unanswered {
			c.Cache.Checks.Unanswered(need)
		}
	}
}

// endLeases ends the ready answers that the cache's changes may have made wrong.
func (c *Core) endLeases(changes *neigh.Changes) {
	for _, guid := range changes.Altered {
		c.Versions.Change(view.Key(guid))
	}
	for _, ip := range changes.Bound {
		c.Versions.Change(view.IPKey(ip))
	}
	for _, service := range changes.Joined {
		c.Versions.Change(poolKey(service))
	}
	// An answer may have left an IP out because of a miss that is now forgotten.
	for _, question := range changes.ClearMisses {
		missedAt, _ := c.Prober.Misses.Last(question)
		if question.Target.IP.IsValid() && missedAt != 0 {
			c.Versions.Change(view.IPKey(question.Target.IP))
		}
	}
}

// Due returns when Tick next has work.
func (c *Core) Due() mono.Time { return min(c.Cache.Due(), c.Prober.Due(), c.SA.due()) }

// Tick does the work that is due. It stops after a batch, so that lookups get a turn in between.
func (c *Core) Tick() {
	const batch = 64
	c.SA.tick()
	for range batch {
		if c.Due() > c.Now {
			return
		}
		if c.Prober.Due() <= c.Cache.Due() {
			c.Prober.Tick()
		} else {
			c.Cache.Tick()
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
	link := c.Self.Links.ByID(on)
	if link == nil {
		return DropNotReady
	}
	link.NotePacket(c.Now, by)
	if sender := c.Self.Links.With(m.Sender); sender != nil {
		c.hearOwnLink(sender, link, by)
		return DropOwn
	}
	arrival := neigh.Arrival{Message: m, Link: link, Delivery: by}
	if arrival.Identified() {
		c.Prober.Hear(arrival)
	}
	drop := c.Cache.Receive(arrival)
	if drop == neigh.NotDropped && arrival.Identified() {
		c.hearReports(m.Reports)
	}
	return drop
}

func (c *Core) hearOwnLink(sender, receiver *self.Link, by hw.Delivery) {
	if by == hw.Multicast {
		c.Prober.Echo(sender, receiver)
	}
	if joined := c.Self.NoteHeard(sender, receiver); joined {
		c.work.LinksChanged = true
		c.Versions.ChangeAll()
	}
}
