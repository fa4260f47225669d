package ibarp

import (
	"log/slog"
	"net/netip"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
)

const (
	// contestTime lets a check run its course.
	contestTime = time.Second
	// contestRest keeps a rival's answer to our own check from starting the next.
	contestRest = 5 * time.Second
	maxContests = 1024
)

// A claimed is the sort of thing that two nodes can both claim.
type claimed string

const (
	claimedIP       claimed = "ip"
	claimedName     claimed = "name"
	claimedGUID     claimed = "guid"
	claimedEndpoint claimed = "endpoint"
	// conflictFlux is a claim to an IP by another port of its own host.
	conflictFlux claimed = "flux"
)

type claim struct {
	what      claimed
	subject   Target
	partition hw.PKey
}

// A contest runs while the holder of something is asked whether it is still there.
type contest struct {
	holder  *endpoint
	rival   hw.Addr
	opened  instant
	decided bool
}

// claimIP gives the claimant an IP, unless its holder may still want it.
func (e *Engine) claimIP(ip netip.Addr, holder, claimant *endpoint, a arrival) bool {
	c := claim{claimedIP, Target{IP: ip}, claimant.partition}
	switch {
	case e.local.ownsIP(ip, claimant.partition):
		e.reportConflict(c, e.local.ips[ip], claimant.addr())
		return false
	case len(claimant.ips) >= wire.MaxIPs:
		return false
	case holder == nil:
		e.cache.hold(claimant, ip)
		return true
	case claimant.state == reportedDown && claimant.kind == Aware && (holder.isLive() || holder.kind == Aware):
		return false
	case holder.isLive() && holder.kind == Aware && holder.node == claimant.node && claimant.listed:
		return false // a record lists it twice
	case claimant.kind == Aware && holder.kind != Aware && holder.gid == claimant.gid && e.now.since(holder.heard) >= 2*e.cfg.Refresh:
		// The port has rebooted since. A contest would leave it without the IP for a second.
	case holder.isLive() && e.canCheck(holder, ip) && (!a.Extended || !e.isAbandoned(holder)):
		e.contest(c, holder, a)
		return false
	}
	e.moveIP(ip, holder, claimant)
	return true
}

func (e *Engine) canCheck(holder *endpoint, ip netip.Addr) bool {
	if holder.kind == Aware {
		return holder.node.inEarshot(holder)
	}
	return e.local.canAsk(ip, holder.partition)
}

// isAbandoned reports whether a legacy endpoint was overheard long ago, and never
// looked up. It yields to a record, or all aware nodes would broadcast for it at once.
func (e *Engine) isAbandoned(ep *endpoint) bool {
	return ep.kind != Aware && !ep.node.asked && e.now.since(ep.heard) >= 2*e.cfg.Refresh
}

func (e *Engine) moveIP(ip netip.Addr, from, to *endpoint) {
	e.cache.release(from, ip)
	e.cache.hold(to, ip)
	from.node.rereadRecord(from.partition)
	if from.node.asked {
		to.node.markAsked()
	}
	e.emit(eventChanged, to.node, ip.String()+" moved from "+from.addr().String())

	rebooted := from.gid == to.gid && !from.isLive() && from.kind != Aware
	if rebooted && from.listed && !to.listed {
		if to.node != from.node {
			e.cache.moveEndpoint(to, from.node)
		}
		to.listed = true
	}
	if len(from.ips) == 0 && (rebooted || !from.listed) {
		e.cache.removeEndpoint(from)
	} else {
		from.uncover()
	}
}

// claimName gives a node the name that it advertises, unless a live node has it.
func (e *Engine) claimName(n *node, name string, a arrival) bool {
	c := claim{claimedName, Target{Name: name}, anyPartition}
	switch holder := e.cache.names[name]; {
	case name != "" && name == e.local.node.name:
		e.reportConflict(c, e.local.node.endpoints[0], a.Sender)
	case holder == nil || holder == n:
		e.cache.setName(n, name)
		return true
	case holder.defender() == nil:
		e.cache.setName(holder, "")
		for i := range holder.records {
			holder.records[i].whole = false
		}
		e.cache.setName(n, name)
		return true
	default:
		e.contest(c, holder.defender(), a)
	}
	e.cache.setName(n, "")
	return false
}

// claimGUID reports whether a new incarnation may take a node over: it speaks from
// one of the node's own ports, or the node is gone.
func (e *Engine) claimGUID(n *node, a arrival) bool {
	holder := n.defender()
	if holder == nil || n.endpointOn(a.Sender.GID.GUID(), anyPartition) != nil {
		return true
	}
	e.contest(claim{claimedGUID, Target{GUID: n.guid}, anyPartition}, holder, a)
	return false
}

// claimEndpoint reports whether a record may take an endpoint from another node.
func (e *Engine) claimEndpoint(ep *endpoint, a arrival) bool {
	if ep.kind != Aware || ep.node.defender() == nil {
		return true
	}
	e.contest(claim{claimedEndpoint, Target{GUID: ep.port()}, ep.partition}, ep.node.defender(), a)
	return false
}

// defender returns a live endpoint through which the node's engine can be asked,
// or nil. A kernel knows no names or GUIDs, so it cannot defend one.
func (n *node) defender() *endpoint {
	for ep := range n.listed(anyPartition) {
		if ep.kind == Aware && ep.isLive() && ep.inEarshot() != nil {
			return ep
		}
	}
	return nil
}

// contest asks the holder of something that the sender of a claims.
func (e *Engine) contest(c claim, holder *endpoint, a arrival) {
	// Every aware node hears a broadcast claim. Only those that use the holder ask
	// it now; the rest do so if they ever look it up.
	unused := !a.Extended && !holder.node.asked
	if running := e.contests[c]; running != nil || unused || len(e.contests) >= maxContests {
		if running == nil || a.Kind != wire.Reply && c.what == claimedIP {
			e.doubt(holder)
		}
		if running != nil && e.asking.inquiries[ipQuestion(c.subject.IP, c.partition)] != nil {
			running.rival, running.opened, running.decided = a.Sender, e.now, false
			e.after(contestTime, func() { e.decide(c, running) })
		}
		return
	}
	running := &contest{holder: holder, rival: a.Sender, opened: e.now}
	e.contests[c] = running
	if c.what == claimedIP && holder.kind != Aware {
		e.checkIP(holder, c.subject.IP)
	} else {
		e.checkSiblings(holder)
	}
	e.after(contestTime, func() { e.decide(c, running) })
}

// decide reports a conflict if the holder has answered. If it has lost its hold,
// asking once more lets the rival answer and take over.
func (e *Engine) decide(c claim, running *contest) {
	if e.contests[c] != running || running.decided {
		return
	}
	running.decided = true
	if e.stillHolds(c, running.holder, running.opened) {
		e.reportConflict(c, running.holder, running.rival)
		opened := running.opened
		e.after(contestRest, func() {
			if e.contests[c] == running && running.opened == opened {
				delete(e.contests, c)
			}
		})
		return
	}
	delete(e.contests, c)
	if !e.stillHolds(c, running.holder, 0) {
		asked := question{Target: c.subject}
		if c.what == claimedIP {
			asked.partition = c.partition
			if e.cache.holder(asked.IP, c.partition) == running.holder {
				e.doubt(running.holder) // so that lookups wait for the rival
			}
		}
		e.asking.forgetMiss(asked)
		e.find(asked)
	}
}

// stillHolds reports whether the holder has what is claimed, and has been heard since t.
func (e *Engine) stillHolds(c claim, holder *endpoint, t instant) bool {
	switch {
	case holder.node == nil:
		return false
	case c.what == claimedIP:
		return e.cache.holder(c.subject.IP, c.partition) == holder && holder.liveSince(t)
	case holder.kind != Aware:
		return false
	case c.what == claimedName && holder.node.name != c.subject.Name:
		return false
	case c.what == claimedEndpoint && holder.node.endpointOn(c.subject.GUID, c.partition) == nil:
		return false
	}
	return holder.node.liveSince(t)
}

func (e *Engine) reportConflict(c claim, holder *endpoint, rival hw.Addr) {
	text := "conflict: two nodes claim one " + string(c.what) + "; the first keeps it"
	what := c.what
	switch {
	case what == claimedIP && e.looksLikeOneHost(holder, rival):
		what = conflictFlux
		text = "ARP flux: two ports of one host answer for one IP; on that host, set net.ipv4.conf.all.arp_ignore=1"
	case what == claimedIP:
		text += " (if both are ports of one host, set net.ipv4.conf.all.arp_ignore=1 there)"
	}
	e.counters.conflicts[what]++
	e.emit(eventConflict, holder.node, string(what)+" "+c.subject.String()+" is also claimed by "+rival.String())
	e.log(slog.LevelWarn, text, slog.String(string(c.what), c.subject.String()),
		slog.String("holder", holder.addr().String()), slog.String("rival", rival.String()))
}

// looksLikeOneHost goes by a node record, or by port GUIDs as close as one adapter's.
func (e *Engine) looksLikeOneHost(holder *endpoint, rival hw.Addr) bool {
	if other := e.cache.endpoint(rival, holder.partition); other != nil && other.listed && holder.listed {
		return other.node == holder.node
	}
	port := rival.GID.GUID()
	return max(port, holder.port())-min(port, holder.port()) == 1
}
