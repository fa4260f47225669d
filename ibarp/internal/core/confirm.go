package core

import (
	"net/netip"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// This file says when a lookup serves an endpoint, when it has it checked, and when it waits.
// An answer rests on facts. gradeOf grades each fact, and confirm acts on the grade.

// A fact is an engine's word for an endpoint, or a kernel's word for one IP.
type fact struct {
	endpoint *neigh.Endpoint
	// via is the best of our links to the endpoint, or nil.
	via *self.Link
	// ip is set for a kernel's word.
	ip netip.Addr
	// settledAt is when an answer or a silence last settled the fact. It is zero if the fact is in doubt.
	settledAt mono.Time
	// window is how long after that the fact is served without waiting.
	window time.Duration
}

// A grade says how far a fact can be trusted.
type grade uint8

const (
	// fresh is served.
	fresh grade = iota
	// due is served, and is asked for meanwhile.
	due
	// overdue is asked for and waited for. It is served even if the check cannot tell.
	overdue
	// expired is asked for and waited for. It is served only after an answer.
	expired
	// absent is dead, and is not served. seek.go says when it is asked for.
	absent
)

// gradeOf returns the worst grade that applies to a fact.
func (l *Lookup) gradeOf(f fact) grade {
	if !f.endpoint.Live() {
		return absent
	}
	return l.gradeByAge(f)
}

// gradeByAge goes from the worst grade to the best. It also grades the fact that an endpoint is dead.
func (l *Lookup) gradeByAge(f fact) grade {
	age := l.core.Now.Sub(f.settledAt)
	switch {
	case f.settledAt >= l.Began:
		return fresh // It was settled during this lookup, and not doubted since.

	case l.Recheck:
		return expired
	case age >= 2*l.core.config.Refresh:
		return expired // A fact that is in doubt, or was only overheard, counts as older than any other.
	case f.via != nil && f.settledAt < f.via.UpSince:
		return expired // We may have missed an announcement while our link was down.

	case age >= f.window:
		return overdue
	case l.linkIsGuess(f) && age >= timers.RepliesSpread:
		return overdue

	case age >= f.window-l.core.lead(f):
		return due
	case f.predatesSMRestart():
		return due
	case f.endpoint.IsSuspect():
		return due // It is ranked last, and awaitSuspects waits for it if there is nothing else.
	}
	return fresh
}

// freshUntil returns when a later lookup will no longer grade a fact as fresh.
func (l *Lookup) freshUntil(f fact) mono.Time {
	if l.linkIsGuess(f) || f.predatesSMRestart() {
		return 0
	}
	return f.settledAt.Add(f.window - l.core.lead(f))
}

func (f fact) isEnginesWord() bool { return f.endpoint.IsAware() && !f.ip.IsValid() }

// linkIsGuess reports whether only a prefix, which another of our links has too, speaks for the link.
// The node has spoken from another port, and only a check shows which link reaches this one.
func (l *Lookup) linkIsGuess(f fact) bool {
	ep := f.endpoint
	if !f.isEnginesWord() || f.via == nil || !ep.Live() {
		return false
	}
	return !ep.Contact(f.via).Heard && ep.CoveredByAnother(f.via, l.links)
}

// predatesSMRestart reports whether the SM may have moved the endpoint's LID since its engine gave it.
func (f fact) predatesSMRestart() bool {
	return f.isEnginesWord() && f.via != nil && f.settledAt < f.via.SA.SMRestartedAt
}

// lead returns how long before the end of a fact's window its check starts.
//
// The check starts early enough to fail within the window. Up to an eighth of the window is added,
// differently for each pair of nodes, so that the first asker's check serves all the others.
func (c *Core) lead(f fact) time.Duration {
	const steps, goldenRatio = 64, 0x9e3779b97f4a7c15
	pairHash := uint64(f.endpoint.Node.GUID^c.Self.GUID) * goldenRatio
	step := pairHash / (1 << 64 / steps)
	return min(f.window/3, timers.Miss) + f.window/8*time.Duration(step)/steps
}

// confirm reports whether a candidate may be served. It starts the checks that are due, and notes what to wait for.
func (s *nodeSearch) confirm(ep *neigh.Endpoint, via *self.Link) bool {
	if ep.Node == s.cache.Local {
		return s.confirmOwn(ep)
	}
	lingersUntil := s.cache.ApplyAgeing(ep)
	s.lease.EndBy(lingersUntil)
	s.noteReach(ep, via)

	facts := s.factsOf(ep, via)
	worst := fresh
	for _, f := range facts {
		grade := s.gradeOf(f)
		worst = max(worst, grade)
		switch grade {
		case fresh:
			s.lease.EndBy(s.freshUntil(f))
		case due:
			s.check(f)
		case overdue, expired:
			s.awaitCheck(f, s.check(f))
		case absent:
			s.seekDead(f)
		}
	}
	if ep.NeedsRecall() && ep.State() != neigh.Down {
		s.recall(ep)
	}
	if worst != fresh && worst != absent {
		s.checkTogether(facts)
	}
	// An engine vouches for endpoints that we cannot reach. A legacy endpoint has nobody to do so.
	hasWitness := ep.IsAware() || via != nil
	// An overdue endpoint has made the lookup wait. So it is served only once the lookup can wait no longer.
	return worst < expired && hasWitness
}

func (s *nodeSearch) confirmOwn(ep *neigh.Endpoint) bool {
	if !ep.Live() && !s.links.CanSend(ep.Partition) {
		s.passErr = query.ErrLinkDown
	}
	return ep.Live()
}

// noteReach counts a live endpoint as in use, or notes that our own link keeps us from it.
func (s *nodeSearch) noteReach(ep *neigh.Endpoint, via *self.Link) {
	if !ep.Live() {
		return
	}
	if via != nil {
		s.cache.Windows.Use(ep, via)
	} else if ep.CutOff(s.links) {
		s.passErr = query.ErrLinkDown
	}
}

// factsOf returns the facts on which serving an endpoint rests. There is at least one.
func (s *nodeSearch) factsOf(ep *neigh.Endpoint, via *self.Link) []fact {
	var ips []netip.Addr
	switch {
	case !ep.IsAware():
		ips = s.checkedIPs(ep)
	case ep.Live():
		ips = slices.DeleteFunc(slices.Clone(s.ips), func(ip netip.Addr) bool { return !ep.Unrecorded(ip) })
	}
	var facts []fact
	for _, ip := range ips {
		facts = append(facts, s.ipFact(ep, via, ip))
	}
	// A legacy endpoint with no IP to ask for stands on the last packet that was heard from it.
	if ep.IsAware() || len(facts) == 0 {
		facts = append(facts, s.endpointFact(ep, via))
	}
	return facts
}

func (l *Lookup) endpointFact(ep *neigh.Endpoint, via *self.Link) fact {
	f := fact{endpoint: ep, via: via, settledAt: ep.Heard, window: l.windowOf(ep, ep.Kind)}
	if ep.InDoubt() {
		f.settledAt = 0
	}
	return f
}

func (l *Lookup) ipFact(ep *neigh.Endpoint, via *self.Link, ip netip.Addr) fact {
	settledAt := l.core.Cache.Index.Confirmed(ip, ep.Partition)
	// A kernel that was only overheard may have an engine, and so more ports. Nobody has asked yet.
	wasOnlyOverheard := ep.Live() && !ep.Listed && ep.EngineAskedAt == 0
	if wasOnlyOverheard && settledAt < l.Began {
		settledAt = 0
	}
	return fact{endpoint: ep, via: via, ip: ip, settledAt: settledAt, window: l.windowOf(ep, query.Legacy)}
}

// windowOf takes the kind of peer that vouches for the endpoint. A death stands for the whole refresh period.
func (l *Lookup) windowOf(ep *neigh.Endpoint, witness query.Kind) time.Duration {
	if !ep.Live() {
		return l.core.config.Refresh
	}
	return l.core.Cache.Windows.For(witness)
}
