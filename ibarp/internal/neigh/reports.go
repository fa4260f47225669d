package neigh

import (
	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// The SM's report of a port is a reason to check it, and never a verdict. The check waits for the
// next lookup, so a rack that loses power costs no packet from the hosts that do not use it.

// Report takes the SM's word that a port has gone out of service, or has come back.
func (c *Cache) Report(trap hw.Trap) {
	for ep := range c.Index.OnPort(trap.Port) {
		switch {
		case trap.InService && ep.state == Unreachable:
			c.makeDue(ep)
		case !trap.InService && ep.Live() && ep.Kind != query.Static:
			ep.isSuspect = true
			c.Index.alter(ep)
			c.changes.Unbound = append(c.changes.Unbound, ep.IPs...)
		}
	}
}

// IsSuspect reports whether the SM has reported the endpoint's port as gone, and no check has settled that since.
func (ep *Endpoint) IsSuspect() bool { return ep.isSuspect }
