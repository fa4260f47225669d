package core

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/probe"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/view"
)

// This file says when a lookup asks for what is absent: an endpoint that is dead, or
// something that was never heard. It asks once in the refresh period. It waits only if it
// has nothing else to serve, or if the IP has never been tried or may have moved.

// seekDead asks for a dead endpoint if its death is old news.
func (s *nodeSearch) seekDead(f fact) {
	ep := f.endpoint
	if f.isEnginesWord() {
		s.followTarget(ep)
	}
	grade := s.gradeByAge(f)
	if grade == fresh {
		s.lease.EndBy(s.freshUntil(f))
		return
	}
	inquiry := s.check(f)
	isTarget := f.ip.IsValid() && f.ip == s.Target.IP
	mayLongBeBack := f.isEnginesWord() && grade == expired && ep.State() == neigh.Unreachable
	switch {
	case isTarget && grade >= overdue:
		s.await(inquiry) // Another host may have the IP by now.
	case mayLongBeBack && inquiry.WorthWaitingFor():
		s.waitFor(Awaited{Inquiry: inquiry}, inquiry.Since.Add(timers.ReturnWait))
	}
}

// followTarget asks whether another host has taken the target IP over from a dead port whose record still lists it.
// Where all the port's IPs stand for its host, only the primary one is followed.
func (s *nodeSearch) followTarget(ep *neigh.Endpoint) {
	ip := s.Target.IP
	if !ep.Holds(ip) || !s.links.CanAsk(ip, ep.Partition) {
		return
	}
	if s.PrimaryOnly || s.criteria.IsPrimary(ep, ip) {
		s.askOnceInRefresh(s.cache.Checks.IP(ep, ip))
	}
}

// recall asks a silent endpoint by unicast whether it is back, unless that has just been done.
func (l *Lookup) recall(ep *neigh.Endpoint) {
	via := ep.LinkTo(l.links)
	if via == nil {
		return
	}
	checks := l.core.Cache.Checks
	gap := checks.RecallGap(ep)
	lastAskedAt := checks.LastAskedAt(ep)
	sinceLast := l.core.Now.Sub(lastAskedAt)
	if sinceLast < gap {
		l.lease.EndBy(lastAskedAt.Add(gap))
		return
	}
	checks.Recall(ep, via)
	l.lease.NoStore()
	// While a dead endpoint is in steady use, its last silence is recent enough to be served.
	if !ep.Live() && sinceLast >= 2*gap {
		l.recalledUntil = l.core.Now.Add(timers.RecallWait)
	}
}

// askOnceInRefresh asks a question unless it has gone unanswered within the refresh period.
func (l *Lookup) askOnceInRefresh(need neigh.Need) {
	missedAt, _ := l.core.Prober.Misses.Last(need.Question)
	nextTry := missedAt.Add(l.core.config.Refresh)
	if l.core.Now < nextTry {
		l.lease.EndBy(nextTry)
	} else {
		l.ask(need)
	}
}

// seek asks for what the cache lacks. With nothing to serve, it also asks again for all that it has.
func (s *nodeSearch) seek() {
	for _, ep := range s.endpoints {
		if ep.Kind == query.Unidentified {
			s.ask(s.cache.Checks.Identify(ep))
		}
	}
	for _, ip := range s.missing {
		s.seekIP(ip)
	}
	if len(s.served) > 0 {
		return
	}
	for _, ep := range s.endpoints {
		if ep.Node != s.cache.Local {
			s.seekAgain(ep)
		}
	}
	engineMayAnswer := s.Waiting() && slices.ContainsFunc(s.endpoints, (*neigh.Endpoint).IsAware)
	if engineMayAnswer || s.isOwnNode() {
		return
	}
	if len(s.Host.Ports) > 0 {
		s.seekPorts()
	} else {
		s.seekTarget()
	}
	s.sleepUntil(s.recalledUntil)
}

func (s *nodeSearch) seekIP(ip netip.Addr) {
	link := s.links.For(ip)
	if !link.Up() {
		s.passErr = query.ErrLinkDown // An aware holder can still answer over another rail, so the question is asked.
	}
	if !s.core.Self.Links.CanSend(link.Partition) {
		return
	}
	need := neigh.Need{Question: neigh.WhoHas(ip, link.Partition), Reason: neigh.Find}
	missedAt, inconclusive := s.core.Prober.Misses.Last(need.Question)
	isUntried := missedAt == 0 && link.Up()
	switch {
	case missedAt >= s.Began:
		s.lease.NoStore()
		s.passErr = cmp.Or(inconclusive, s.passErr)
	case len(s.served) == 0 || isUntried:
		s.await(s.ask(need))
	case inconclusive != nil:
		s.ask(need)
	default:
		s.askOnceInRefresh(need)
	}
}

// seekAgain waits for a candidate of a node that has nothing to serve. It waits for a check
// that is running, or starts one unless a check has found the endpoint dead during this lookup.
func (s *nodeSearch) seekAgain(ep *neigh.Endpoint) {
	s.lease.NoStore()
	if !ep.Live() {
		s.recall(ep)
	}
	wasJustFoundDead := !ep.Live() && ep.Heard >= s.Began
	if ep.IsAware() && !wasJustFoundDead && ep.Node.Askable(ep.Partition, s.links) {
		s.await(s.ask(s.cache.Checks.Node(ep)))
	}
	_, inconclusive := s.core.Prober.Misses.Last(neigh.IsAlive(ep.Node.GUID, ep.Partition))
	isSilent := !ep.Live() || inconclusive != nil
	for _, ip := range s.checkedIPs(ep) {
		mayHaveMoved := ep.IsAware() && isSilent && slices.Contains(s.ips, ip)
		onlyKernelsCanTell := !ep.IsAware() || mayHaveMoved
		inquiry := s.core.Prober.Inquiry(neigh.WhoHas(ip, ep.Partition))
		isSettled := wasJustFoundDead || s.cache.Index.Confirmed(ip, ep.Partition) >= s.Began
		if inquiry == nil && onlyKernelsCanTell && !isSettled {
			inquiry = s.ask(s.cache.Checks.IP(ep, ip))
		}
		// If we cannot find out whether the IP has moved, the node's word stands that its port is dead.
		cannotFindOut := mayHaveMoved && inquiry != nil && inquiry.Err != nil
		isStillDead := !ep.Live() && s.startedTooLate(inquiry)
		if !cannotFindOut && !isStillDead {
			s.await(inquiry)
		}
	}
}

// startedTooLate reports whether an inquiry began only in a later pass, as when its rest has just
// ended, and cannot finish before the lookup must. Waiting for it would turn a dead host into a failure.
func (s *nodeSearch) startedTooLate(inquiry *probe.Inquiry) bool {
	return inquiry != nil && inquiry.Since > s.firstPassAt && inquiry.Since.Add(timers.Miss) > s.Deadline
}

// seekTarget asks for a name or a GUID. A name may have gone to new hardware, so it is asked for even if it is known.
func (s *nodeSearch) seekTarget() {
	isKnown := len(s.endpoints) > 0
	isUnknownGUID := s.Target.GUID != 0 && !isKnown
	if !query.ValidName(s.Target.Name) && !isUnknownGUID {
		return
	}
	if !s.links.CanSend(self.AnyPartition) {
		s.passErr = query.ErrLinkDown
		return
	}
	inquiry := s.ask(neigh.Need{Question: neigh.WhoIs(s.Target), Reason: neigh.Find})
	switch {
	case !isKnown:
		s.await(inquiry)
	case inquiry.WorthWaitingFor():
		s.waitFor(Awaited{Inquiry: inquiry}, inquiry.Since.Add(timers.EngineWait))
	}
}

// seekPorts asks by its port GUIDs for a host that has no IP to ask for. Only an aware host answers.
func (s *nodeSearch) seekPorts() {
	if s.isAskable || len(s.endpoints) > 0 {
		return
	}
	for _, port := range s.Host.Ports {
		question := neigh.WhoIs(query.Target{GUID: port})
		missedAt, inconclusive := s.core.Prober.Misses.Last(question)
		nextTry := missedAt.Add(timers.PortRest)
		if inconclusive == nil && s.core.Now < nextTry {
			s.lease.EndBy(nextTry)
			continue
		}
		inquiry := s.ask(neigh.Need{Question: question, Reason: neigh.Find})
		if inquiry.WorthWaitingFor() {
			s.count(view.Level2, false)
			s.waitFor(Awaited{Inquiry: inquiry}, inquiry.Since.Add(timers.EngineWait))
		}
	}
}

// seekOnEachLink keeps a node's first reply from passing for its only one, where the query cares which links reach it.
func (s *nodeSearch) seekOnEachLink() {
	if s.owner == nil {
		s.awaitEngine()
		return
	}
	caresForLinks := s.isScoped() || s.Routes || s.Survey
	speaker := s.owner.Find(self.AnyPartition, func(ep *neigh.Endpoint) bool { return ep.IsAware() && ep.Live() })
	if !caresForLinks || speaker == nil || s.isOwnNode() {
		return
	}
	isServedInScope := slices.ContainsFunc(s.served, func(ep *neigh.Endpoint) bool { return s.through.In(ep.Partition) })
	for link := range s.through.Working(self.AnyPartition) {
		if s.reachesServed(link) {
			continue
		}
		switch {
		case s.owner.IsListedIn(link.Partition) || !s.isScoped():
			s.sleepUntil(speaker.Heard.Add(timers.RepliesSpread))
		case !isServedInScope:
			s.seekRecordIn(link)
		}
	}
}

// awaitEngine gives a host that has just answered as a legacy one, outside the scope, the time to show its other ports.
func (s *nodeSearch) awaitEngine() {
	if !s.isScoped() || s.through.Any(s.reachesServed) {
		return
	}
	for _, ep := range s.served {
		if ep.EngineAskedAt >= s.Began {
			s.sleepUntil(ep.EngineAskedAt.Add(timers.EngineLag))
		}
	}
}

// seekRecordIn asks for the owner's record in a link's partition. Each partition has a record of its own.
func (s *nodeSearch) seekRecordIn(link *self.Link) {
	question := neigh.IsAlive(s.owner.GUID, link.Partition)
	missedAt, _ := s.core.Prober.Misses.Last(question)
	if missedAt < s.Began {
		s.await(s.ask(neigh.Need{Question: question, Reason: neigh.CheckNode}))
	}
}

func (s *nodeSearch) reachesServed(link *self.Link) bool {
	return slices.ContainsFunc(s.served, func(ep *neigh.Endpoint) bool { return s.criteria.Reaches(link, ep) })
}
