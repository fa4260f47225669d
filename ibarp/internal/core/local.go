package core

import (
	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// This file says what a change to this host does to paths, misses, announcements and ready answers.

// Configure applies options, and keeps the cache.
func (c *Core) Configure(cfg Config) {
	old := c.config
	c.config = cfg
	c.Cache.Refresh = cfg.Refresh
	c.Cache.Capacity = cfg.Capacity
	c.Prober.Misses.Refresh = cfg.Refresh
	c.Prober.Mark = cfg.Mark
	if cfg.GUID != old.GUID {
		c.Prober.Goodbye()
	}
	if cfg.Paths != old.Paths || cfg.NoPaths != old.NoPaths {
		c.SA.resetPaths()
	}
	c.apply(c.Self.Configure(c.Now, cfg.Name, cfg.GUID))
	if cfg.Mark && !old.Mark {
		c.Prober.Announce(self.AnyPartition)
	}
}

// SetInterfaces takes the host's report of all its interfaces. It reports whether
// the host has left a partition. The caller should then prune each node of the cache.
func (c *Core) SetInterfaces(interfaces []hw.Interface) (leftPartition bool) {
	before := c.Self.Links
	c.apply(c.Self.SetInterfaces(c.Now, interfaces))
	return before.Any(func(l *self.Link) bool { return !c.Self.Links.In(l.Partition) })
}

// Publish adds a service to this node's records.
func (c *Core) Publish(p *self.Publication) error {
	changes, err := c.Self.Publish(p)
	if err != nil {
		return err
	}
	c.apply(changes)
	return nil
}

// Withdraw takes a service out of this node's records.
func (c *Core) Withdraw(p *self.Publication) { c.apply(c.Self.Withdraw(p)) }

// SetListeners takes the host's word on who listens on the published ports.
func (c *Core) SetListeners(listeners self.Listeners) {
	changes, isNews := c.Self.SetListeners(listeners)
	if isNews {
		c.apply(changes)
	}
}

// Stop says goodbye, and ends every ready answer.
func (c *Core) Stop() {
	c.Prober.Goodbye()
	c.Versions.ChangeAll()
}

// Ready returns nil if the fabric can be asked, and otherwise why not.
func (c *Core) Ready() error {
	switch {
	case !c.Self.HasLinks():
		return query.ErrNoInterface
	case !c.Self.Links.CanSend(self.AnyPartition):
		return query.ErrLinkDown
	}
	return nil
}

// apply passes on what has changed in Self.
func (c *Core) apply(changes []self.Change) {
	c.Cache.DescribeSelf()
	_, c.Prober.Peers, _ = c.Cache.Index.Size()
	c.Versions.ChangeAll()
	for _, change := range changes {
		c.applyToLink(change.Kind, change.Link)
	}
	c.observeSelf(changes)
	c.SA.followLinks()
	c.work.LinksChanged = true
	c.work.Local = append(c.work.Local, changes...)
}

func (c *Core) applyToLink(kind self.ChangeKind, l *self.Link) {
	switch kind {
	case self.LinkUp:
		c.Prober.Misses.Clear()
		c.SA.Table(l).SMRestarted(c.Now) // It may have, while the link was down.
		c.Prober.Announce(l.Partition)
	case self.Reregistered:
		c.Prober.Misses.EndRests(c.Now)
		c.SA.Table(l).SMRestarted(c.Now)
		c.Prober.Reannounce(l)
	case self.LinkGone:
		c.Prober.Misses.Clear()
		c.Prober.ForgetLink(l)
		c.SA.Table(l).Leave(l.Partition)
	case self.Readdressed:
		c.Prober.Misses.Clear()
	case self.NewOrigin:
		c.SA.Table(l).Reset(c.config.Paths)
	case self.NewRecord:
		c.Prober.Announce(l.Partition)
	}
}
