package neigh

import (
	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// These rules take the word of the subnet administrator (SA) on a port.

// NoPath takes the SA's word that a link has no path to a port. The port may be dead, so it is checked.
func (c *Cache) NoPath(from *self.Link, gid hw.GID) {
	for ep := range c.WithGID(gid, from.Partition) {
		known := ep.Contact(from)
		if ep.Node != c.Local && known.Reaches() {
			c.setContact(ep, contact{link: from.Serial, heard: known.Heard, refused: true})
			c.Checks.start(ep)
		}
	}
}

// PathFound takes the SA's word that a link reaches a port at a LID.
func (c *Cache) PathFound(from *self.Link, gid hw.GID, lid hw.LID) {
	for ep := range c.WithGID(gid, from.Partition) {
		if ep.Node == c.Local {
			continue
		}
		known := ep.Contact(from)
		switch {
		case ep.IsBare():
			c.noteHeard(ep, from) // A bare port sends nothing, so only the SA can show its subnet.
		case known.Refused:
			c.setContact(ep, contact{link: from.Serial, heard: known.Heard})
		}
		c.correctLID(ep, lid)
	}
}

// LIDFound takes the SA's word that a port on a link's subnet has a LID.
func (c *Cache) LIDFound(from *self.Link, port hw.GUID, lid hw.LID) {
	for ep := range c.Index.OnPort(port) {
		if !ep.HadLID(lid, from.Port.LMC) {
			c.correctLID(ep, lid)
		}
	}
}

// correctLID lets the SA overrule a record. We have missed an announcement then, so the node is asked for its new record.
func (c *Cache) correctLID(ep *Endpoint, lid hw.LID) {
	before := ep.LastLID
	switch {
	case ep.IsAware() && ep.LID != lid:
		c.Index.lids.set(ep, lid)
		ep.Node.rereadRecord(ep.Partition)
		c.Index.alter(ep)
		c.Checks.start(ep)
	case ep.LID == 0:
		c.Index.lids.remember(ep, lid)
	}
	if ep.LastLID != before {
		c.observe.endpoint(query.PortsSeen, ep, query.BySM)
	}
}
