package neigh

import (
	"slices"

	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// Unanswered draws the consequences of a question that has had all its tries.
func (k Checks) Unanswered(need *Need) {
	switch {
	case need.Reason == CheckNode:
		k.nodeIsSilent(need)
	case k.cache.self.Links.CanAsk(need.Target.IP, need.Partition):
		k.ipIsSilent(need)
	}
}

// nodeIsSilent turns to standard ARP for the endpoints that have ignored their node's check.
func (k Checks) nodeIsSilent(check *Need) {
	c := k.cache
	n := c.Index.Node(check.Target.GUID)
	awaited := k.awaited(check)
	// An endpoint counts as silent only if we could have heard it.
	silent := slices.DeleteFunc(slices.Clone(awaited), func(ep *Endpoint) bool {
		l := ep.LinkTo(c.self.Links)
		return l != nil && !l.CouldHear(check.Since)
	})
	if len(silent) == 0 || !n.Askable(check.Partition, c.self.Links) {
		return
	}

	engineAnswered := n.Any(check.Partition, func(ep *Endpoint) bool { return ep.IsAware() && ep.liveSince(check.Since) })
	if engineAnswered {
		for _, ep := range silent {
			k.askKernel(ep, CheckKernel)
		}
		return
	}

	// The engine may be alive if its only live ports are those that we could not have heard.
	someAreExcused := len(silent) < len(awaited)
	silentWereDead := !slices.ContainsFunc(silent, (*Endpoint).Live)
	isServed := n.Any(check.Partition, func(ep *Endpoint) bool { return ep.liveSince(c.now.Add(-c.staleAge())) })
	if someAreExcused && silentWereDead && isServed {
		return
	}

	c.demote(n, check.Partition, mayBeStalled)
	c.observe.node(query.Silent, n, "")
	c.claims.decide(claimTo(GUID, query.Target{GUID: n.GUID}))
	c.claims.decide(claimTo(Name, query.Target{Name: n.Name}))
	for _, ep := range silent {
		k.askKernel(ep, CheckDemoted)
	}
}

// askKernel asks by standard ARP for an endpoint that its engine has not answered for.
// If that cannot be done, the endpoint is dead.
func (k Checks) askKernel(ep *Endpoint, reason Reason) {
	c := k.cache
	c.transition(ep, doubted)
	ips := ep.CheckedIPs(c.self.Links)
	// Every aware node checks the holder in a contest. Only those that use the holder may go on to broadcast.
	mayBroadcast := reason == CheckKernel || ep.Node.used
	if len(ips) == 0 || !mayBroadcast {
		if !ep.CutOff(c.self.Links) {
			c.transition(ep, ignored)
		}
		return
	}
	if reason == CheckKernel {
		ips = ips[:1] // Its live engine vouches for the rest.
	}
	c.transition(ep, asked)
	for _, ip := range ips {
		c.changes.need(k.standard(ep, ip, reason))
	}
}

// ipIsSilent takes an IP from an endpoint that answers only for other IPs, and
// withdraws an endpoint that does not answer at all.
func (k Checks) ipIsSilent(need *Need) {
	c := k.cache
	holder := c.Index.Holder(need.Target.IP, need.Partition)
	// A holder that has answered for another IP meanwhile could have answered for this one.
	holderWasHeard := holder != nil && holder.liveSince(need.Since)
	if holderWasHeard || holder != nil && !need.Inconclusive {
		k.holderIsSilent(holder, need)
	}
	c.claims.decide(claim{IP, need.Question})
}

func (k Checks) holderIsSilent(ep *Endpoint, need *Need) {
	c := k.cache
	ip := need.Target.IP
	if ep.engineVouchesFor(ip) {
		if ep.state != Down && !ep.liveSince(need.Since) {
			c.transition(ep, ignored)
		}
		return
	}

	hasOtherIPs := len(ep.IPs) > 1 && ep.Live()
	answersForOthers := ep.liveSince(need.Since.Add(-timers.Together))
	hasLostOnlyThisIP := hasOtherIPs && (answersForOthers || c.claims.isContested(ip, ep.Partition))
	if ep.Unrecorded(ip) || hasLostOnlyThisIP {
		c.releaseIP(ep, ip)
		return
	}

	c.transition(ep, ignored)
	c.Index.bind(ep, ip, c.now)
	c.dropRecord(ep)
}
