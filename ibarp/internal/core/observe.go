package core

import (
	"fmt"
	"strings"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// This file lists what is known of this node, and the SM's reports, for the history.

// StartObserving has Work.Observed filled from now on.
func (c *Core) StartObserving() {
	c.Cache.IsObserved = true
	c.observeSelf(nil)
}

func (c *Core) observeSelf(changes []self.Change) {
	if !c.Cache.IsObserved || c.Self.GUID == 0 {
		return
	}
	own := neigh.Describe(c.Cache.Local, c.Self.Incarnation)
	own.IsOwn = true
	for _, l := range c.Self.Links {
		port := neigh.ObservedPort(&l.Advertised, l.Partition)
		port.State = l.Port.State
		port.SMLID = l.Port.SMLID
		port.SMRestarts = l.Port.Reregistrations
		own.Ports = append(own.Ports, port)
	}
	c.work.Observed = append(c.work.Observed, own)

	for _, change := range changes {
		if change.Kind == self.NewCopies {
			takeover := query.Observation{What: query.Takeover, Node: own.Node, Name: own.Name, IsOwn: true, Detail: describeCopies(change.Link)}
			c.work.Observed = append(c.work.Observed, takeover)
		}
	}
}

func describeCopies(l *self.Link) string {
	if len(l.Copies) == 0 {
		return l.Name + " holds no moved IP"
	}
	return l.Name + " holds the moved " + strings.Trim(fmt.Sprint(l.Copies), "[]")
}

func (c *Core) observeReport(trap hw.Trap) {
	isOwnPort := c.Self.Links.Any(func(l *self.Link) bool { return l.PortGUID() == trap.Port })
	if !c.Cache.IsObserved || isOwnPort {
		return
	}
	observation := query.Observation{What: query.PortsDown, Cause: query.BySM, Ports: []query.ObservedPort{{GUID: trap.Port}}}
	if trap.InService {
		observation.What = query.PortsUp
	}
	c.work.Observed = append(c.work.Observed, observation)
}
