package ibarp

import (
	"net/netip"
	"time"
)

// A freshness says how far something in the cache can be trusted.
type freshness uint8

const (
	fresh freshness = iota
	// due is served while it is checked.
	due
	// expired is served only after a check.
	expired
)

// freshness judges what was settled at t about a member.
func (s *survey) freshness(m *member, t instant) freshness {
	age := s.now.since(t)
	switch {
	case t >= s.began:
		return fresh
	case s.recheck, age >= 2*s.cfg.Refresh, m.via != nil && t < m.via.link.upSince:
		return expired
	case age >= s.refreshFor(m.node):
		return due
	}
	return fresh
}

// refreshFor takes up to an eighth off Refresh, differently for each pair of
// nodes, so that one asker's check comes first and serves all the others.
func (e *Engine) refreshFor(n *node) time.Duration {
	const steps = 64
	return e.cfg.Refresh - e.cfg.Refresh/(8*steps)*time.Duration(mix(uint64(n.guid^e.local.node.guid))%steps)
}

// assess starts the checks that a member is due, and reports whether to serve it.
func (s *survey) assess(m *member) bool {
	m.via = s.bestPair(m.endpoint)
	if m.node == s.local.node {
		if !m.isLive() && !s.local.canSpeak(m.partition) {
			s.trouble = ErrLinkDown
		}
		return m.isLive()
	}
	if m.via == nil && m.isLive() && m.cutOff() {
		s.trouble = ErrLinkDown
	}
	if m.kind == Aware {
		return s.assessAware(m)
	}
	return s.assessLegacy(m)
}

func (s *survey) assessAware(m *member) bool {
	state := s.freshness(m, m.heard)
	switch {
	case m.doubted:
		state = expired
	case state == fresh && m.heard < min(s.paths.doubted, s.began):
		// LIDs have been moving, and we may have missed its announcement.
		state = due
	}
	if state != fresh && m.node.inEarshot(m.endpoint) {
		if q := s.checkNode(m.endpoint); state == expired && m.isLive() {
			s.need(q)
			for ip := range s.askableIPs(m) { // the check goes on the standard way
				s.need(s.asking.inquiries[ipQuestion(ip, m.partition)])
			}
		}
	}
	return m.isLive() && state != expired
}

// assessLegacy goes by each IP, since a legacy endpoint vouches for one at a time.
func (s *survey) assessLegacy(m *member) bool {
	if m.kind == Unidentified {
		if s.now.since(m.probed) < 2*s.cfg.Refresh {
			s.askIdentity(m.endpoint)
		} else {
			m.kind = Legacy
		}
	}
	worst, askable := fresh, false
	for ip := range s.askableIPs(m) {
		worst, askable = max(worst, s.ipFreshness(m, ip)), true
	}
	switch {
	case !askable && m.doubted:
		worst = expired
	case !askable:
		worst = s.freshness(m, m.heard)
	case worst != fresh:
		s.checkIPs(m)
	}
	return m.isLive() && m.via != nil && worst != expired
}

// checkIPs asks for all the IPs together, which tells a lost IP from a lost endpoint.
func (s *survey) checkIPs(m *member) {
	for ip := range s.askableIPs(m) {
		state := s.ipFreshness(m, ip)
		if state == fresh && s.now.since(s.cache.confirmed(ip, m.partition)) < missMemory {
			continue
		}
		// A dead endpoint is worth the wait only if it has the target, which may have moved.
		if q := s.checkIP(m.endpoint, ip); state == expired && (m.isLive() || ip == s.targetIP) {
			s.need(q)
		}
	}
}

func (s *survey) ipFreshness(m *member, ip netip.Addr) freshness {
	confirmed := s.cache.confirmed(ip, m.partition)
	if m.probed == 0 && !m.listed && m.isLive() && confirmed < s.began {
		// Only its kernel has been overheard, which says nothing of an engine.
		return expired
	}
	return s.freshness(m, confirmed)
}

func (s *survey) askableIPs(m *member) func(yield func(netip.Addr) bool) {
	return func(yield func(netip.Addr) bool) {
		sawAsked := !m.askedIP.IsValid()
		for _, ip := range checkedIPs(m.endpoint) {
			sawAsked = sawAsked || ip == m.askedIP
			if s.local.canAsk(ip, m.partition) && !yield(ip) {
				return
			}
		}
		if !sawAsked && s.local.canAsk(m.askedIP, m.partition) {
			yield(m.askedIP)
		}
	}
}

// seekAgain waits for a member of a node that has nothing to serve: for a check
// that is running, or for a new one if none has ended during this lookup.
func (s *survey) seekAgain(m *member) {
	if m.node == s.local.node {
		return
	}
	settled := m.heard >= s.began && !m.isLive()
	if m.kind == Aware && !settled && m.node.inEarshot(m.endpoint) {
		s.need(s.checkNode(m.endpoint))
	}
	for ip := range s.askableIPs(m) {
		q := s.asking.inquiries[ipQuestion(ip, m.partition)]
		if q == nil && m.kind != Aware && !settled {
			q = s.checkIP(m.endpoint, ip)
		}
		s.need(q)
	}
}
