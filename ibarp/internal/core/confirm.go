package core

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/ibarp/internal/choose"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/probe"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// These rules say what a lookup must have confirmed, and what it waits for.

// A freshness says how far something in the cache can be trusted.
type freshness uint8

const (
	fresh freshness = iota
	// due is served while it is checked.
	due
	// overdue waits for its check, but is served if that cannot tell.
	overdue
	// expired is served only after a check.
	expired
)

// freshness judges what was settled at t about an endpoint, and ends the lease when that is due.
// A dead one is only due once in refresh.
func (l *Lookup) freshness(ep *neigh.Endpoint, via *self.Link, t mono.Time) freshness {
	if !ep.Live() {
		return l.freshnessIn(l.Core.config.Refresh, ep, via, t)
	}
	return l.freshnessIn(l.Core.Cache.Window(l.Core.Now, ep.Kind), ep, via, t)
}

func (l *Lookup) freshnessIn(window time.Duration, ep *neigh.Endpoint, via *self.Link, t mono.Time) freshness {
	// A check starts early enough to fail within the window. Up to an eighth more comes off,
	// differently for each pair of nodes, so that one asker's check serves all the others.
	const steps, goldenRatio = 64, 0x9e3779b97f4a7c15
	step := uint64(ep.Node.GUID^l.Core.Self.GUID) * goldenRatio / (1 << 64 / steps)
	early := min(window/3, probe.MissTime) + window/8/steps*time.Duration(step)
	switch now := l.Core.Now; {
	case t >= l.began:
	case l.Recheck || via != nil && t < via.UpSince || now.Sub(t) >= 2*l.Core.config.Refresh:
		l.Lease.Void()
		return expired
	case now.Sub(t) >= window:
		l.Lease.Void()
		return overdue
	case now.Sub(t) >= window-early:
		l.Lease.Void()
		return due
	}
	l.Lease.EndBy(t.Add(window - early))
	return fresh
}

// confirm starts the checks that a member is due, and reports whether to serve it.
func (l *Lookup) confirm(ep *neigh.Endpoint, via *self.Link, g *gathering) bool {
	if ep.Node == g.cache.Local {
		if !ep.Live() && !g.links.CanSend(ep.Partition) {
			l.trouble = self.ErrLinkDown
		}
		return ep.Live()
	}
	l.Lease.EndBy(g.cache.Age(l.Core.Now, ep))
	if via != nil && ep.Live() {
		g.cache.Windows.Use(ep, via)
	}
	if via == nil && ep.Live() && ep.CutOff(g.links) {
		l.trouble = self.ErrLinkDown
	}
	if ep.Kind == neigh.Aware {
		l.followTarget(ep, g)
		answers := l.confirmUnrecorded(ep, via, g)
		return l.confirmAware(ep, via, g) && answers
	}
	return l.confirmLegacy(ep, via, g)
}

func (l *Lookup) confirmAware(ep *neigh.Endpoint, via *self.Link, g *gathering) bool {
	state := l.freshness(ep, via, ep.Heard)
	switch {
	case ep.InDoubt():
		state = expired
	case via != nil && ep.Live() && ep.Heard < l.began && isGuess(ep, via, g.links):
		// Its node spoke by another port. Only a check shows which of our links reaches this one.
		if l.Lease.Void(); l.Core.Now.Sub(ep.Heard) >= repliesSpread {
			state = max(state, overdue)
		}
	case state == fresh && via != nil && ep.Heard < l.Core.Table(via).Doubted:
		// The SM may have moved its LID, and we may have missed its announcement.
		l.Lease.Void()
		if ep.Heard < l.began {
			state = due
		}
	}
	if state != fresh && ep.Node.Askable(ep.Partition, g.links) {
		if q := l.ask(g.cache.CheckNode(ep)); state >= overdue && ep.Live() {
			l.await(q)
			for _, ip := range g.checkedIPs(ep) { // the check goes on the standard way
				l.await(l.Core.Prober.Inquiry(neigh.WhoHas(ip, ep.Partition)))
			}
		} else if state == expired && ep.State() == neigh.Unreachable && q != nil && !q.Finished && !q.Recalled {
			l.waitFor(Awaited{Inquiry: q}, q.Since.Add(2*repliesSpread)) // it may long have been back
		}
	}
	return ep.Live() && state != expired
}

// confirmUnrecorded checks those of the query's IPs that only an aware endpoint's kernel vouches for.
func (l *Lookup) confirmUnrecorded(ep *neigh.Endpoint, via *self.Link, g *gathering) bool {
	worst := fresh
	for _, ip := range g.ips {
		if !ep.Unrecorded(ip) || !ep.Live() {
			continue
		}
		state := l.freshnessIn(g.cache.Window(l.Core.Now, neigh.Legacy), ep, via, g.cache.Index.Confirmed(ip, ep.Partition))
		if worst = max(worst, state); state == fresh || !g.links.CanAsk(ip, ep.Partition) {
			continue
		}
		if q := l.ask(g.cache.CheckIP(l.Core.Now, ep, ip)); state >= overdue {
			l.await(q)
		}
	}
	return worst != expired
}

// followTarget asks, once in refresh, whether another host has taken the target IP
// over from a dead port whose record still lists it. Where the port's other IPs stand
// for its host, they are not each asked for.
func (l *Lookup) followTarget(ep *neigh.Endpoint, g *gathering) {
	ip := l.Target.IP
	if ep.Live() || !slices.Contains(ep.IPs, ip) || !g.links.CanAsk(ip, ep.Partition) {
		return
	}
	if !l.PrimaryOnly && !choose.IsPrimary(ep, ip, g.scope(0)) {
		return
	}
	need := g.cache.CheckIP(l.Core.Now, ep, ip)
	if missed, _ := l.Core.Prober.Missed(need.Question); missed != 0 && l.Core.Now.Sub(missed) < l.Core.config.Refresh {
		l.Lease.EndBy(missed.Add(l.Core.config.Refresh))
	} else {
		l.ask(need)
	}
}

// repliesSpread covers the replies of all a node's ports to one request.
const repliesSpread = 10 * time.Millisecond

// isGuess reports whether a link was chosen by a prefix that another has too.
func isGuess(ep *neigh.Endpoint, via *self.Link, links self.Links) bool {
	return !ep.Contact(via).Heard && slices.ContainsFunc(links, func(l *self.Link) bool { return l != via && ep.Contact(l).Covers })
}

// confirmLegacy goes by each IP, since a legacy endpoint vouches for one at a time.
func (l *Lookup) confirmLegacy(ep *neigh.Endpoint, via *self.Link, g *gathering) bool {
	if ep.Kind == neigh.Unidentified {
		l.ask(g.cache.Identify(ep))
	}
	ips, servable := g.checkedIPs(ep), ep.Live() && via != nil
	if len(ips) == 0 {
		return servable && !ep.InDoubt() && l.freshness(ep, via, ep.Heard) != expired
	}
	// If only its kernel has been overheard, that says nothing of an engine.
	trusted := ep.Invited != 0 || ep.Listed || !ep.Live()
	ipFreshness := func(ip netip.Addr) freshness {
		confirmed := g.cache.Index.Confirmed(ip, ep.Partition)
		if !trusted && confirmed < l.began {
			confirmed = 0
		}
		return l.freshness(ep, via, confirmed)
	}
	worst := fresh
	for _, ip := range ips {
		worst = max(worst, ipFreshness(ip))
	}
	// To ask for all together tells a lost IP from a lost endpoint.
	for _, ip := range ips {
		state := ipFreshness(ip)
		if worst == fresh || state == fresh && l.Core.Now.Sub(g.cache.Index.Confirmed(ip, ep.Partition)) < neigh.Together {
			continue
		}
		// A dead endpoint is worth the wait only if it has the target, which may have moved.
		if q := l.ask(g.cache.CheckIP(l.Core.Now, ep, ip)); state >= overdue && (ep.Live() || ip == l.Target.IP) {
			l.await(q)
		}
	}
	return servable && worst != expired
}

// checkedIPs adds the query's own IPs to those by which an endpoint is usually checked.
func (g *gathering) checkedIPs(ep *neigh.Endpoint) []netip.Addr {
	ips := ep.CheckedIPs(g.links)
	for _, ip := range g.ips {
		if !slices.Contains(ips, ip) && slices.Contains(ep.IPs, ip) && g.links.CanAsk(ip, ep.Partition) {
			ips = append(ips, ip)
		}
	}
	return ips
}

// seek asks for what the cache lacks. If it already has something to serve, it
// waits only for an IP that has never been tried.
func (l *Lookup) seek(g *gathering, serving bool) {
	for _, ip := range g.missing {
		l.seekIP(ip, serving)
	}
	if serving {
		return
	}
	for _, ep := range g.members {
		if ep.Node != g.cache.Local {
			l.seekAgain(ep, g)
		}
	}
	// A name may have gone to new hardware, so it is asked for even if it is known.
	wanted := wire.ValidName(l.Target.Name) || l.Target.GUID != 0 && len(g.members) == 0
	switch online := g.links.CanSend(self.AnyPartition); {
	case l.Waiting() || g.owner == g.cache.Local:
	case g.fromFiles() && !g.askable && len(g.members) == 0:
		l.seekPorts(g)
	case !wanted || g.fromFiles():
	case !online:
		l.trouble = self.ErrLinkDown
	default:
		if q := l.ask(neigh.Need{Question: neigh.Question{Target: l.Target}}); len(g.members) == 0 {
			l.await(q)
		}
	}
}

func (l *Lookup) seekIP(ip netip.Addr, serving bool) {
	link := l.links.For(ip)
	if !link.Up() {
		l.trouble = self.ErrLinkDown // though an aware holder can still answer over another rail
	}
	need := neigh.Need{Question: neigh.WhoHas(ip, link.Partition)}
	switch missed, excuse := l.Core.Prober.Missed(need.Question); {
	case !l.Core.Self.Links.CanSend(link.Partition):
	case missed >= l.began:
		l.Lease.Void()
		l.trouble = cmp.Or(excuse, l.trouble)
	case !serving || missed == 0 && link.Up():
		l.await(l.ask(need))
	case excuse != nil || l.Core.Now.Sub(missed) >= l.Core.config.Refresh:
		l.ask(need)
	default:
		l.Lease.EndBy(missed.Add(l.Core.config.Refresh))
	}
}

// seekAgain waits for a member of a node that has nothing to serve: for a check
// that is running, or for a new one if none has ended during this lookup.
func (l *Lookup) seekAgain(ep *neigh.Endpoint, g *gathering) {
	l.Lease.Void()
	settled := ep.Heard >= l.began && !ep.Live()
	if ep.Kind == neigh.Aware && !settled && ep.Node.Askable(ep.Partition, g.links) {
		l.await(l.ask(g.cache.CheckNode(ep)))
	}
	for _, ip := range g.checkedIPs(ep) {
		q := l.Core.Prober.Inquiry(neigh.WhoHas(ip, ep.Partition))
		mayHaveMoved := ep.Kind == neigh.Aware && !ep.Live() && slices.Contains(g.ips, ip)
		if q == nil && (ep.Kind != neigh.Aware || mayHaveMoved) && !settled {
			q = l.ask(g.cache.CheckIP(l.Core.Now, ep, ip))
		}
		if !mayHaveMoved || q != nil && q.Err == nil { // or else its node's word stands
			l.await(q)
		}
	}
}
