package neigh

import (
	"net/netip"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

const (
	// maxCheckedIPs is how many of a legacy endpoint's IPs are checked together. It
	// is more than fit in an address record.
	maxCheckedIPs = 16
	// Together is how close answers must be to count as given together.
	Together = time.Second
	// secondInvitation follows a kernel's first answer, since a first packet to a
	// group is often lost, and the host may be aware after all.
	secondInvitation = 150 * time.Millisecond
	// forgetAfter is how long a dead node is asked for in vain before it is dropped.
	forgetAfter = time.Hour
)

// A Question is something that only the fabric can tell.
type Question struct {
	Target    wire.Question
	Partition hw.PKey
	// about keeps apart the two questions that a GUID has besides "who has it?".
	about Reason
}

// WhoHas asks for an IP.
func WhoHas(ip netip.Addr, partition hw.PKey) Question {
	return Question{Target: wire.Question{IP: ip}, Partition: partition}
}

// IsAlive asks an aware node to answer from each of its endpoints.
func IsAlive(node hw.GUID, partition hw.PKey) Question {
	return Question{wire.Question{GUID: node}, partition, CheckNode}
}

func whose(ep *Endpoint) Question {
	return Question{wire.Question{GUID: ep.Port()}, ep.Partition, Identify}
}

// A Need is a Question, and why it is asked. That decides how.
type Need struct {
	Question
	Reason Reason
	// Only, if set, has the endpoints to ask, since they may not hear a group.
	Only []Unicast
	// Holder, if set, had the IP. It is asked by unicast before all are.
	Holder *Unicast
	// SparesSA is set if an answer by standard ARP would not have to wait for the SA.
	SparesSA bool
	// Insist asks even for what has gone unanswered time and again.
	Insist bool
	// Since is when the asking began, and SilentSince when it first went unanswered.
	Since, SilentSince mono.Time
}

// A Unicast is an endpoint, and the link that reaches it.
type Unicast struct {
	From *self.Link
	To   hw.Addr
}

// A Reason is why a question is asked.
type Reason uint8

// The reasons.
const (
	Find         Reason = iota // the cache lacks the target
	CheckNode                  // an aware node is due
	CheckIP                    // an IP that no engine vouches for is due
	CheckAfresh                // the same, and an engine may have started there unheard
	CheckKernel                // an aware node has answered, but not from this IP's endpoint
	CheckDemoted               // an aware node has not answered at all
	Identify                   // an endpoint is flagged as aware, but has given no GUID
	Invite                     // a kernel may only have beaten its engine to the answer
)

func (r Reason) invitesEngines() bool { return r == Find || r == CheckAfresh || r == CheckDemoted }

func (c *Changes) need(n Need) { c.Needs = append(c.Needs, n) }

// worthAsking ends the memory that an endpoint's IPs went unanswered.
func (c *Changes) worthAsking(ep *Endpoint) {
	for _, ip := range ep.IPs {
		c.WorthAsking = append(c.WorthAsking, WhoHas(ip, ep.Partition))
	}
}

// appendUnicast adds the endpoint, if a link reaches it.
func (ep *Endpoint) appendUnicast(to []Unicast, links self.Links) []Unicast {
	if l := ep.LinkTo(links); l != nil {
		return append(to, Unicast{l, ep.Addr()})
	}
	return to
}

// askFor returns the Need that checks by standard ARP whether an endpoint holds an IP.
func (c *Cache) askFor(ep *Endpoint, ip netip.Addr, reason Reason) Need {
	need := Need{Question: WhoHas(ip, ep.Partition), Reason: reason}
	if l := ep.LinkTo(c.self.Links); l != nil {
		// A kernel keeps its path to us from its first reply. A live engine's silence on one port speaks for itself.
		need.SparesSA = reason == CheckKernel || ep.Invited != 0 && ep.Heard > l.JoinedAt
		if ep.Live() && l.Covers(ip) {
			need.Holder = &Unicast{l, ep.Addr()}
		}
	}
	return need
}

// Identify returns the Need that asks a flagged endpoint for its node record.
func (c *Cache) Identify(ep *Endpoint) Need {
	return Need{Question: whose(ep), Reason: Identify, Only: ep.appendUnicast([]Unicast{}, c.self.Links)}
}

// CheckNode returns the Need that checks an aware endpoint and its siblings.
func (c *Cache) CheckNode(ep *Endpoint) Need {
	need := Need{Question: IsAlive(ep.Node.GUID, ep.Partition), Reason: CheckNode}
	for sibling := range ep.Node.Listed(ep.Partition) {
		c.transition(sibling, asked)
		if ep.Node.unicastOnly {
			need.Only = sibling.appendUnicast(need.Only, c.self.Links)
		}
	}
	return need
}

// CheckIP returns the Need that checks by standard ARP whether an endpoint still holds an IP.
func (c *Cache) CheckIP(now mono.Time, ep *Endpoint, ip netip.Addr) Need {
	if ep.Kind == Aware {
		return c.askFor(ep, ip, CheckIP)
	}
	c.now = now
	c.transition(ep, asked)
	inviteGap := 2 * c.Refresh
	if ep.Listed && now < ep.Node.lingersUntil.Add(inviteGap) {
		inviteGap = Together // a stalled engine may come back without a word
	}
	if ep.Live() && now.Sub(ep.Invited) < inviteGap {
		return c.askFor(ep, ip, CheckIP)
	}
	if ep.Listed && ep.Node.unicastOnly {
		c.changes.need(c.Identify(ep))
	}
	return c.askFor(ep, ip, CheckAfresh)
}

// CheckedIPs returns the IPs by which an endpoint is checked the standard way.
func (ep *Endpoint) CheckedIPs(links self.Links) (ips []netip.Addr) {
	for _, ip := range ep.IPs {
		if len(ips) < maxCheckedIPs && links.CanAsk(ip, ep.Partition) {
			ips = append(ips, ip)
		}
	}
	return ips
}

// check has an endpoint checked in the background.
func (c *Cache) check(ep *Endpoint) {
	if ep.Kind == Aware {
		c.changes.need(c.CheckNode(ep))
		return
	}
	for _, ip := range ep.CheckedIPs(c.self.Links) {
		c.changes.need(c.CheckIP(c.now, ep, ip))
	}
}

// unheard returns the endpoints that a node's check still waits for. One that is
// dead beside a live one is waited for only once in Refresh.
func (c *Cache) unheard(check *Need) (endpoints []*Endpoint) {
	if n := c.Index.Node(check.Target.GUID); n != nil {
		lives := n.Find(check.Partition, (*Endpoint).Live) != nil
		for ep := range n.Listed(check.Partition) {
			rests := lives && !ep.Live() && !check.Insist && check.Since.Sub(ep.Heard) < c.Refresh/2
			if ep.Kind == Aware && ep.Heard < check.Since && !rests {
				endpoints = append(endpoints, ep)
			}
		}
	}
	return endpoints
}

// foundNode ends the questions that an aware node's message answers.
func (c *Cache) foundNode(n *Node, partition hw.PKey) {
	alive := IsAlive(n.GUID, partition)
	c.changes.WorthAsking = append(c.changes.WorthAsking, alive)
	if c.pending.Len() == 0 {
		return
	}
	if check := c.pending.Open(alive); check != nil && len(c.unheard(check)) > 0 {
		c.changes.Advanced = append(c.changes.Advanced, alive)
	} else {
		c.found(alive, n)
	}
	c.found(Question{Target: wire.Question{Name: n.Name}}, n)
	c.found(Question{Target: wire.Question{GUID: n.GUID}}, n)
	for ep := range n.Listed(partition) {
		if !ep.Traits().Guest {
			c.found(Question{Target: wire.Question{GUID: ep.Port()}}, n)
		}
		c.found(whose(ep), n)
		for _, s := range ep.Services() {
			if poll := (Question{Target: wire.Question{Service: s.Name}}); c.pending.Open(poll) != nil {
				c.changes.Answered = append(c.changes.Answered, poll)
			}
		}
		for _, ip := range ep.Recorded() {
			switch need := c.pending.Open(WhoHas(ip, partition)); {
			case need == nil, need.Reason == CheckKernel && ep.Heard < need.Since:
			case need.Reason == CheckIP && !ep.Live(): // another host may have taken it over
			default:
				c.found(need.Question, n)
			}
		}
	}
}

// found ends a question, if it is open. Whoever asked who has something has a use for the node.
func (c *Cache) found(q Question, n *Node) {
	if c.pending.Open(q) != nil {
		c.changes.Answered = append(c.changes.Answered, q)
		if q.about == Find {
			n.MarkUsed()
		}
	}
}

// Unanswered draws the consequences of a question that was put in every way that it could be.
func (c *Cache) Unanswered(now mono.Time, need *Need) {
	c.now = now
	switch {
	case need.Reason == CheckNode:
		c.nodeIsSilent(need)
	case c.self.Links.CanAsk(need.Target.IP, need.Partition):
		c.ipIsSilent(need)
	}
}

// nodeIsSilent turns to standard ARP for the endpoints that ignored a node's check.
func (c *Cache) nodeIsSilent(check *Need) {
	n, unheard := c.Index.Node(check.Target.GUID), c.unheard(check)
	awaited := len(unheard)
	unheard = slices.DeleteFunc(unheard, func(ep *Endpoint) bool {
		l := ep.LinkTo(c.self.Links)
		return l != nil && !l.CouldHear(check.Since)
	})
	if len(unheard) == 0 || !n.Askable(check.Partition, c.self.Links) {
		return
	}
	reason, engineLives := CheckKernel, true
	if n.Find(check.Partition, func(ep *Endpoint) bool { return ep.Kind == Aware && ep.liveSince(check.Since) }) == nil {
		isServed := func(ep *Endpoint) bool { return ep.liveSince(c.now.Add(-2 * c.Refresh)) }
		if len(unheard) < awaited && !slices.ContainsFunc(unheard, (*Endpoint).Live) && n.Find(check.Partition, isServed) != nil {
			return // its only live ports are where we could not have heard them
		}
		reason, engineLives = CheckDemoted, false
		c.demote(n, check.Partition, true)
		c.narrate(changed, n, "its engine does not answer")
		c.claims.decide(claimTo(GUID, wire.Question{GUID: n.GUID}))
		c.claims.decide(claimTo(Name, wire.Question{Name: n.Name}))
	}
	for _, ep := range unheard {
		c.transition(ep, doubted)
		ips := ep.CheckedIPs(c.self.Links)
		switch {
		// Every aware node takes part in a contest, so only those that use the holder may broadcast.
		case len(ips) == 0 || !n.used && !engineLives:
			if !ep.CutOff(c.self.Links) {
				c.transition(ep, ignored)
			}
			continue
		case engineLives:
			ips = ips[:1] // its record vouches for the rest
		}
		c.transition(ep, asked)
		for _, ip := range ips {
			c.changes.need(c.askFor(ep, ip, reason))
		}
	}
}

// ipIsSilent takes an IP from an endpoint that answers only for others, and
// withdraws one that does not answer at all.
func (c *Cache) ipIsSilent(need *Need) {
	ip, disputed := need.Target.IP, claim{IP, need.Question}
	switch ep := c.Index.Holder(ip, need.Partition); {
	case ep == nil:
	case ep.Unrecorded(ip):
		c.Index.release(ep, ip)
		c.narrate(changed, ep.Node, ip.String()+" is gone")
	case ep.Kind == Aware:
		if ep.state != Down && !ep.liveSince(need.Since) {
			c.transition(ep, ignored)
		}
	case len(ep.IPs) > 1 && ep.Live() && (c.claims.contests[disputed] != nil || ep.liveSince(need.Since.Add(-Together))):
		c.Index.release(ep, ip)
		c.narrate(changed, ep.Node, ip.String()+" is gone")
	default:
		c.transition(ep, ignored)
		c.Index.bind(ep, ip, c.now)
		c.dropRecord(ep)
		if need.SilentSince != 0 && c.now.Sub(need.SilentSince) >= forgetAfter && !slices.ContainsFunc(ep.Node.Endpoints, (*Endpoint).Live) {
			c.Forget(ep.Node, "dead for an hour")
		}
	}
	c.claims.decide(disputed)
}
