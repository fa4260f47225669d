package ibarp

import (
	"net/netip"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

const (
	// maxCheckedIPs is how many of a legacy endpoint's IPs are checked together,
	// besides one that is asked for. It is more than fit in an address record.
	maxCheckedIPs = 16
	// probePause comes before a second extended question to a newly found legacy endpoint.
	probePause = 150 * time.Millisecond
)

// find asks for a target that the cache lacks.
func (e *Engine) find(asked question) *inquiry {
	standard := asked.IP.IsValid() && e.local.canAsk(asked.IP, asked.partition)
	return e.open(&inquiry{
		question: asked, extended: true, standard: standard, headStart: standard,
		lane: &e.asking.searches, pauses: fullPauses,
	})
}

// checkIP asks whether a legacy endpoint still holds an IP. Now and then it asks
// the extended group first, in case we missed the start of an engine there.
func (e *Engine) checkIP(ep *endpoint, ip netip.Addr) *inquiry {
	probe := !ep.isLive() || e.now.since(ep.probed) >= 2*e.cfg.Refresh
	if probe && ep.listed && ep.node.unicastOnly {
		e.askIdentity(ep)
	}
	return e.open(&inquiry{
		question: ipQuestion(ip, ep.partition), extended: probe, standard: true, headStart: probe,
		lane: &e.asking.checks, pauses: fullPauses,
	})
}

// checkNode asks an aware endpoint's node to answer from all its endpoints in that partition.
func (e *Engine) checkNode(ep *endpoint) *inquiry {
	q := &inquiry{question: nodeQuestion(ep.node, ep.partition), extended: true, lane: &e.asking.checks, pauses: checkPauses}
	if ep.node.unicastOnly {
		q.extended, q.unicast = false, func() []*endpoint { return e.unheard(q) }
	}
	return e.open(q)
}

func nodeQuestion(n *node, partition hw.PKey) question {
	return question{Target{GUID: n.guid}, partition, toCheck}
}

// check starts a check of an endpoint in the background.
func (e *Engine) check(ep *endpoint) {
	if ep.kind == Aware {
		e.checkNode(ep)
		return
	}
	for _, ip := range checkedIPs(ep) {
		if e.local.canAsk(ip, ep.partition) {
			e.checkIP(ep, ip)
		}
	}
}

func (e *Engine) checkSiblings(ep *endpoint) {
	for sibling := range ep.node.listed(ep.partition) {
		e.check(sibling)
	}
}

func checkedIPs(ep *endpoint) []netip.Addr { return ep.ips[:min(len(ep.ips), maxCheckedIPs)] }

// askIdentity asks an endpoint for its node record, by unicast.
func (e *Engine) askIdentity(ep *endpoint) {
	e.open(&inquiry{
		question: question{Target{GUID: ep.port()}, ep.partition, toIdentify},
		unicast:  func() []*endpoint { return []*endpoint{ep} },
		lane:     &e.asking.checks, pauses: fullPauses,
	})
}

// probeAgain repeats the extended question that a kernel has just beaten to the
// answer, since a first packet to a group is often lost.
func (e *Engine) probeAgain(ep *endpoint, asked question) {
	if ep.probed != 0 {
		return
	}
	e.after(probePause, func() {
		if ep.node != nil && ep.kind != Aware {
			e.askExtended(&inquiry{question: asked, lane: &e.asking.checks, opened: e.now}, 0)
		}
	})
}

// unheard returns the endpoints that a node's check still waits for.
func (e *Engine) unheard(q *inquiry) (endpoints []*endpoint) {
	if n := e.cache.level2[q.GUID]; n != nil {
		for ep := range n.listed(q.partition) {
			if ep.kind == Aware && ep.heard < q.opened {
				endpoints = append(endpoints, ep)
			}
		}
	}
	return endpoints
}

// foundNode ends the inquiries that an aware node's message answers.
func (e *Engine) foundNode(n *node, partition hw.PKey) {
	e.asking.forgetMiss(nodeQuestion(n, partition))
	if len(e.asking.inquiries) == 0 {
		return
	}
	if q := e.asking.inquiries[nodeQuestion(n, partition)]; q != nil {
		if q.notify(); len(e.unheard(q)) == 0 {
			e.finish(q, nil)
		}
	}
	e.found(question{Target: Target{Name: n.name}}, n)
	e.foundGUID(n.guid, n)
	for ep := range n.listed(partition) {
		e.foundGUID(ep.port(), n)
		e.found(question{Target{GUID: ep.port()}, partition, toIdentify}, nil)
		for _, ip := range ep.ips {
			if q := e.asking.inquiries[ipQuestion(ip, partition)]; q != nil && (!q.endpointOnly || ep.heard >= q.opened) {
				e.found(q.question, n)
			}
		}
	}
}

func (e *Engine) foundGUID(guid hw.GUID, n *node) { e.found(question{Target: Target{GUID: guid}}, n) }

func (e *Engine) found(asked question, n *node) {
	if q := e.asking.inquiries[asked]; q != nil {
		if n != nil {
			n.markAsked()
		}
		e.finish(q, nil)
	}
}

// conclude draws the consequences of a question that nobody has answered.
func (e *Engine) conclude(q *inquiry) {
	e.finish(q, nil)
	e.asking.noteMiss(q.question, e.now)
	switch {
	case q.purpose == toCheck:
		e.concludeNode(q)
	case q.standard && e.local.canAsk(q.IP, q.partition):
		e.concludeIP(q)
	}
}

// concludeNode turns to standard ARP for the endpoints that ignored a node's check.
func (e *Engine) concludeNode(q *inquiry) {
	n, unheard := e.cache.level2[q.GUID], e.unheard(q)
	if len(unheard) == 0 || !n.inEarshot(unheard[0]) {
		return
	}
	engineLives := slices.ContainsFunc(n.endpoints, func(ep *endpoint) bool {
		return ep.kind == Aware && ep.partition == q.partition && ep.liveSince(q.opened)
	})
	if !engineLives {
		e.demote(n, q.partition)
		e.emit(eventChanged, n, "its engine does not answer")
	}
	for _, ep := range unheard {
		e.doubt(ep)
		// Every aware node takes part in a contest, so only those that use the holder may broadcast.
		if asked := (n.asked || engineLives) && e.askKernel(ep); !asked && !ep.cutOff() {
			e.withdraw(ep, silent)
		}
	}
}

// askKernel asks for an endpoint's IPs the standard way, and reports whether it
// could. One is enough if the node's record vouches for the rest.
func (e *Engine) askKernel(ep *endpoint) (asked bool) {
	aware := ep.kind == Aware
	for _, ip := range checkedIPs(ep) {
		if e.local.canAsk(ip, ep.partition) && (!asked || !aware) {
			asked = true
			e.open(&inquiry{
				question: ipQuestion(ip, ep.partition), extended: !aware, standard: true,
				endpointOnly: aware, lane: &e.asking.checks, pauses: shortPauses,
			})
		}
	}
	return asked
}

// concludeIP takes an IP from an endpoint that answers only for others, and
// withdraws one that does not answer at all.
func (e *Engine) concludeIP(q *inquiry) {
	c := claim{claimedIP, q.Target, q.partition}
	contested := e.contests[c]
	switch ep := e.cache.holder(q.IP, q.partition); {
	case ep == nil:
	case ep.kind == Aware:
		if ep.state == alive && ep.heard < q.opened {
			e.withdraw(ep, silent)
		} else if ep.state == silent {
			ep.heard, ep.doubted = e.now, false
		}
	case len(ep.ips) > 1 && ep.isLive() && (contested != nil || ep.liveSince(q.opened.add(-missMemory))):
		e.cache.release(ep, q.IP)
		ep.uncover()
		e.emit(eventChanged, ep.node, q.IP.String()+" is gone")
	default:
		e.withdraw(ep, silent)
		e.cache.setConfirmed(ep, q.IP, e.now)
	}
	if contested != nil {
		contested.decided = false
		e.decide(c, contested)
	}
}

// revive notes that an endpoint lives. One that comes back is held down.
func (e *Engine) revive(ep *endpoint) {
	if !ep.isLive() {
		ep.heldUntil = e.now.add(holdDown)
		e.emitEndpoint(eventRestored, ep)
		if ep.kind != Aware {
			// It may have come back with other IPs.
			e.doubt(ep)
			for _, ip := range ep.ips {
				e.asking.forgetMiss(ipQuestion(ip, ep.partition))
			}
		}
	}
	ep.state, ep.heard, ep.doubted = alive, e.now, false
}

func (e *Engine) withdraw(ep *endpoint, why liveness) {
	if ep.isLive() && ep.heard != 0 {
		e.emitEndpoint(eventWithdrawn, ep)
	}
	ep.state, ep.heard, ep.doubted = why, e.now, false
	for i := range ep.pairs {
		ep.pairs[i].path = nil
	}
}

// doubt makes the next lookup of an endpoint wait for a check.
func (e *Engine) doubt(ep *endpoint) {
	if ep.kind != Aware && !ep.doubted {
		for _, ip := range ep.ips {
			e.cache.setConfirmed(ep, ip, 0)
		}
	}
	ep.doubted = true
}
