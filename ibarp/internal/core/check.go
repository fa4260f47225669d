package core

import (
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/probe"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
)

// This file says which question checks a fact.

// check asks a fact's question. It returns nil if that cannot be asked, or has just gone unanswered.
func (l *Lookup) check(f fact) *probe.Inquiry {
	l.lease.NoStore()
	checks, ep := l.core.Cache.Checks, f.endpoint
	switch {
	case f.ip.IsValid() && l.links.CanAsk(f.ip, ep.Partition):
		return l.ask(checks.IP(ep, f.ip))
	case f.isEnginesWord() && ep.Node.Askable(ep.Partition, l.links):
		return l.ask(checks.Routine(ep))
	}
	return nil
}

// awaitCheck waits for a fact's check. If an engine is silent, its check goes on by standard ARP, so the lookup waits for that too.
func (s *nodeSearch) awaitCheck(f fact, inquiry *probe.Inquiry) {
	s.await(inquiry)
	if !f.isEnginesWord() {
		return
	}
	for _, ip := range s.checkedIPs(f.endpoint) {
		s.await(s.core.Prober.Inquiry(neigh.WhoHas(ip, f.endpoint.Partition)))
	}
}

// checkTogether asks for the fresh IPs of a legacy endpoint too, once one of its IPs is
// being checked. Only that tells a lost IP from a lost endpoint.
func (s *nodeSearch) checkTogether(facts []fact) {
	for _, f := range facts {
		hasJustAnswered := s.core.Now.Sub(f.settledAt) < timers.Together
		if !f.endpoint.IsAware() && !hasJustAnswered {
			s.check(f)
		}
	}
}
