package core

import (
	"iter"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/paths"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/internal/view"
)

// movedLIDs changes whenever a peer's LID does, which casts doubt on those that nobody advertises.
const movedLIDs view.Subject = 0

func startsAt(t *paths.Table, l *self.Link) bool { return t.Port == l.Port.ID && t.SGID == l.Addr.GID }

// Table returns the paths from a link's port.
func (c *Core) Table(l *self.Link) *paths.Table {
	if i := slices.IndexFunc(c.tables, func(t *paths.Table) bool { return startsAt(t, l) }); i >= 0 {
		return c.tables[i]
	}
	t := paths.New(l.Port.ID, l.Addr.GID, c.config.Derive, &c.work.SA)
	t.Peers, c.tables = c.peersOf(t), append(c.tables, t)
	return t
}

// peersOf yields, of a bounded number of nodes, the live ports that a table could derive paths to.
func (c *Core) peersOf(t *paths.Table) iter.Seq[paths.Peer] {
	return func(yield func(paths.Peer) bool) {
		left := 1024
		for n := range c.Cache.Index.Nodes() {
			for _, l := range c.Self.Links {
				for ep := range n.Listed(l.Partition) {
					if !startsAt(t, l) || !ep.Live() {
						continue
					}
					if peer := c.Peer(ep, l); peer.Derivable && !yield(peer) {
						return
					}
				}
			}
			if left--; left == 0 {
				return
			}
		}
	}
}

func (c *Core) resetPaths() {
	for _, t := range c.tables {
		t.Reset(c.config.Derive)
	}
}

func (c *Core) dropUnusedTables() {
	c.tables = slices.DeleteFunc(c.tables, func(t *paths.Table) bool {
		unused := !slices.ContainsFunc(c.Self.Links, func(l *self.Link) bool { return startsAt(t, l) })
		if unused {
			t.Reset(paths.Never)
		}
		return unused
	})
}

func destOf(ep *neigh.Endpoint) paths.Dest { return paths.Dest{GID: ep.GID, Partition: ep.Partition} }

// Peer describes an endpoint to the Table of a link.
func (c *Core) Peer(ep *neigh.Endpoint, from *self.Link) paths.Peer {
	peer := paths.Peer{Dest: destOf(ep), PKey: from.PKey, LMC: max(ep.Traits().LMC, from.Port.LMC)}
	if ep.Kind == neigh.Aware && ep.Node != c.Cache.Local {
		// A prefix shows that two ports are connected only if no other rail has it too.
		contact := ep.Contact(from)
		ambiguous := slices.ContainsFunc(c.Self.Links, func(l *self.Link) bool { return l != from && ep.Contact(l).Covers })
		traits := ep.Traits()
		peer.LID, peer.MTU, peer.Rate, peer.Virtual = ep.LID, traits.MTU, traits.Rate, traits.Virtual
		peer.Derivable = ep.Live() && from.Up() && (contact.Heard || contact.Covers && !ambiguous) && !c.Cache.Index.SharesLID(ep, from) && ep.Heard >= c.Table(from).Doubted
	}
	return peer
}

// followInPaths deletes the paths that the cache's changes have made wrong or useless.
func (c *Core) followInPaths(changes *neigh.Changes) {
	for _, a := range changes.Advertised {
		for _, l := range c.Self.Links {
			if l.Partition == a.Partition && c.Table(l).Learn(c.Now, paths.Peer{Dest: destOf(a.Endpoint), LID: a.LID, LMC: max(a.Traits().LMC, l.Port.LMC)}, a.Moved && a.Contact(l).OnLink(), a.WasDead) {
				c.Board.Change(movedLIDs)
			}
		}
	}
	for _, ep := range changes.Gone {
		if slices.ContainsFunc(slices.Collect(c.Cache.WithGID(ep.GID, ep.Partition)), (*neigh.Endpoint).Live) {
			continue // containers share a port, and so its paths
		}
		for _, t := range c.tables {
			t.Forget(destOf(ep))
		}
	}
}

// trySA finds out how the SA of each link stands.
func (c *Core) trySA(links []*self.Link) {
	for _, l := range links {
		if !c.config.NoPaths && l.Up() {
			c.Table(l).Try(c.Now, l.PKey)
		}
	}
}

// awaitSM finds out when a new SM begins its work, on the links that have heard no sign of it.
func (c *Core) awaitSM() {
	for _, l := range c.Self.Links {
		if l.TrialAt != 0 && l.TrialAt <= c.Now {
			l.Tried(c.Now)
			c.trySA([]*self.Link{l})
		}
	}
}

// judgeSA tells each link how its SA stands. Under NoPaths, it is taken to be well.
func (c *Core) judgeSA() {
	for _, l := range c.Self.Links {
		unheard, behind := c.Table(l).Standing(c.Now)
		l.SA = self.SAStanding{Unheard: unheard && !c.config.NoPaths, Behind: behind}
	}
}

// PathAnswered takes the outcome of a query of the SA. It returns the link that
// asked, unless the answer is no longer wanted.
func (c *Core) PathAnswered(f *paths.Fetch, answer hw.Path, err error) (*self.Link, paths.News) {
	ep := c.Cache.Holder(f.Dest.GID, f.Dest.Partition)
	asked := func(l *self.Link) bool { return startsAt(f.Table, l) && l.Partition == f.Dest.Partition }
	i := slices.IndexFunc(c.Self.Links, asked)
	if ep == nil || i < 0 {
		f.Table.Drop(f, true)
		return nil, paths.News{}
	}
	from := c.Self.Links[i]
	peer := c.Peer(ep, from)
	news := f.Table.Answered(c.Now, f, peer, answer, err)
	if news.Refused {
		answer.DLID = 0
	} else if peer.Has(answer.DLID) {
		answer.DLID = peer.LID
	}
	for _, l := range c.Self.Links {
		if news.SpokeAgain && startsAt(f.Table, l) {
			l.SMReturned(news.SilentUntil)
		}
		if news.Stored && startsAt(f.Table, l) {
			l.SMWorks(c.Now)
		}
		if news.Stored && asked(l) {
			c.Cache.PathAnswered(c.Now, l, f.Dest.GID, answer.DLID, news.Moved && l == from)
		}
	}
	if news.Uneven {
		c.Prober.TellUneven(c.Now, from)
	}
	c.Board.Change(view.Subject(ep.Port()))
	if news.Moved || news.Mismatch || news.SpokeAgain {
		c.Board.ChangeAll()
	}
	return from, news
}
