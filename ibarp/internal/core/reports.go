package core

import (
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
)

// This file says what the SM's report of a port does to the cache and to lookups.

// A Report is a trap that was news.
type Report struct {
	hw.Trap
	// FromPeer is set if another node has passed it on.
	FromPeer bool
}

// Report takes a trap that this host has subscribed to.
func (c *Core) Report(trap hw.Trap) {
	if isNews := c.Prober.ReportFromSA(trap); isNews {
		c.applyReport(Report{Trap: trap})
	}
}

func (c *Core) hearReports(traps []hw.Trap) {
	for _, trap := range traps {
		if isNews := c.Prober.ReportFromPeer(trap); isNews {
			c.applyReport(Report{Trap: trap, FromPeer: true})
		}
	}
}

func (c *Core) applyReport(r Report) {
	c.Cache.Report(r.Trap)
	c.observeReport(r.Trap)
	c.work.Reports = append(c.work.Reports, r)
}

// awaitSuspects waits for the checks of the suspect endpoints, unless there is another to serve meanwhile.
func (s *nodeSearch) awaitSuspects() {
	if slices.ContainsFunc(s.served, s.isAboveSuspicion) {
		return
	}
	for _, ep := range s.served {
		if !ep.IsSuspect() {
			continue
		}
		for _, f := range s.factsOf(ep, s.criteria.Via(ep)) {
			s.awaitCheck(f, s.check(f))
		}
	}
}

func (s *nodeSearch) isAboveSuspicion(ep *neigh.Endpoint) bool {
	reaches := func(l *self.Link) bool { return s.criteria.Reaches(l, ep) }
	return !ep.IsSuspect() && s.through.Any(reaches)
}
