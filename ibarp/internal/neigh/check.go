package neigh

import (
	"net/netip"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// maxCheckedIPs is how many of a legacy endpoint's IPs are checked together. It is
// more than fit in an address record.
const maxCheckedIPs = 16

// Checks says how an endpoint is checked, which questions an answer ends, and what silence means.
type Checks struct{ cache *Cache }

// Node returns the Need that checks an aware endpoint and its siblings.
func (k Checks) Node(ep *Endpoint) Need {
	need := Need{Question: IsAlive(ep.Node.GUID, ep.Partition), Reason: CheckNode}
	for sibling := range ep.Node.Listed(ep.Partition) {
		k.cache.transition(sibling, asked)
		if ep.Node.unicastOnly {
			need.Only = k.appendUnicast(need.Only, sibling)
		}
	}
	return need
}

// Routine is Node for a lookup's check. While other hosts keep the extended group busy, an
// answer there would cost every host a packet. A peer in steady use is then asked by unicast first.
func (k Checks) Routine(ep *Endpoint) Need {
	need := k.Node(ep)
	if need.Only != nil || ep.state != Reachable || !k.cache.Windows.sparesGroup(ep) {
		return need
	}
	for sibling := range ep.Node.Listed(ep.Partition) {
		if sibling.Live() {
			need.First = k.appendUnicast(need.First, sibling)
		}
	}
	return need
}

// Identify returns the Need that asks a flagged endpoint for its node's record.
func (k Checks) Identify(ep *Endpoint) Need {
	return Need{Question: whose(ep), Reason: Identify, Only: k.appendUnicast([]Unicast{}, ep)}
}

// appendUnicast adds an endpoint to a list, if a link reaches it.
func (k Checks) appendUnicast(list []Unicast, ep *Endpoint) []Unicast {
	l := ep.LinkTo(k.cache.self.Links)
	if l == nil {
		return list
	}
	return append(list, Unicast{l, ep.Addr()})
}

// IP returns the Need that checks by standard ARP whether an endpoint still holds an IP.
func (k Checks) IP(ep *Endpoint, ip netip.Addr) Need {
	c := k.cache
	if ep.IsAware() {
		return k.standard(ep, ip, CheckIP)
	}
	c.transition(ep, asked)
	// An engine announces its start, so a legacy endpoint's checks seldom ask for one.
	engineWasAskedLately := c.now.Sub(ep.EngineAskedAt) < c.staleAge()
	if ep.Live() && engineWasAskedLately {
		return k.standard(ep, ip, CheckIP)
	}
	return k.standard(ep, ip, CheckAfresh)
}

func (k Checks) standard(ep *Endpoint, ip netip.Addr, reason Reason) Need {
	need := Need{Question: WhoHas(ip, ep.Partition), Reason: reason}
	l := ep.LinkTo(k.cache.self.Links)
	if l == nil {
		return need
	}
	// A kernel keeps its path to us from its first reply. And if a live engine has
	// been silent on this port alone, a slow SA is not the cause.
	hasRepliedToUs := ep.EngineAskedAt != 0 && ep.Heard > l.JoiningSince
	need.PeerHasPath = hasRepliedToUs || reason == CheckKernel
	if ep.Live() && l.Covers(ip) {
		need.Holder = &Unicast{l, ep.Addr()}
	}
	return need
}

// CheckedIPs returns the IPs by which the endpoint is checked with standard ARP.
func (ep *Endpoint) CheckedIPs(links self.Links) []netip.Addr {
	var ips []netip.Addr
	for _, ip := range ep.IPs {
		if len(ips) < maxCheckedIPs && links.CanAsk(ip, ep.Partition) {
			ips = append(ips, ip)
		}
	}
	return ips
}

// start has an endpoint checked in the background.
func (k Checks) start(ep *Endpoint) {
	c := k.cache
	if ep.IsAware() {
		c.changes.need(k.Node(ep))
		return
	}
	for _, ip := range ep.CheckedIPs(c.self.Links) {
		c.changes.need(k.IP(ep, ip))
	}
}

// awaited returns the endpoints that a node's check still waits for.
func (k Checks) awaited(check *Need) []*Endpoint {
	c := k.cache
	n := c.Index.Node(check.Target.GUID)
	if n == nil {
		return nil
	}
	nodeLives := n.Any(check.Partition, (*Endpoint).Live)
	var awaited []*Endpoint
	for ep := range n.Listed(check.Partition) {
		// A dead port would make every check of its live node run to the end, so most checks skip it.
		foundDeadLately := !ep.Live() && check.Since.Sub(ep.Heard) < c.Refresh/2
		isSkipped := nodeLives && foundDeadLately && !check.Insist
		if ep.IsAware() && ep.Heard < check.Since && !isSkipped {
			awaited = append(awaited, ep)
		}
	}
	return awaited
}

// nodeAnswered ends the questions that an aware node's message answers.
func (k Checks) nodeAnswered(n *Node, partition hw.PKey) {
	c := k.cache
	alive := IsAlive(n.GUID, partition)
	c.changes.clearMiss(alive)
	if c.pending.Len() == 0 {
		return
	}
	check := c.pending.Open(alive)
	if check != nil && len(k.awaited(check)) > 0 {
		c.changes.Advanced = append(c.changes.Advanced, alive)
	} else {
		k.answered(alive, n)
	}
	k.answered(WhoIs(query.Target{Name: n.Name}), n)
	k.answered(WhoIs(query.Target{GUID: n.GUID}), n)
	for ep := range n.Listed(partition) {
		k.endpointListed(ep)
	}
}

// endpointListed ends the questions that a record answers by listing an endpoint.
func (k Checks) endpointListed(ep *Endpoint) {
	c := k.cache
	if !ep.Traits().Guest {
		k.answered(WhoIs(query.Target{GUID: ep.Port()}), ep.Node)
	}
	k.answered(whose(ep), ep.Node)
	for _, service := range ep.Services() {
		poll := WhoIs(query.Target{Pool: service.Name})
		if c.pending.Open(poll) != nil {
			c.changes.Answered = append(c.changes.Answered, poll)
		}
	}
	for _, ip := range ep.Recorded() {
		need := c.pending.Open(WhoHas(ip, ep.Partition))
		if need == nil {
			continue
		}
		mustAnswerItself := need.Reason == CheckKernel && ep.Heard < need.Since
		mayHaveMoved := need.Reason == CheckIP && !ep.Live()
		if !mustAnswerItself && !mayHaveMoved {
			k.answered(need.Question, ep.Node)
		}
	}
}

// answered ends a question, if it is open. Whoever asked "who has it?" has a use for the node.
func (k Checks) answered(q Question, n *Node) {
	c := k.cache
	if c.pending.Open(q) == nil {
		return
	}
	c.changes.Answered = append(c.changes.Answered, q)
	if q.about == Find {
		n.MarkUsed()
	}
}
