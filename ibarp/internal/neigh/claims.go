package neigh

import (
	"net/netip"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

const (
	// contestTime lets a check run its course.
	contestTime = time.Second
	// contestRest keeps a rival's answer to our own check from starting the next.
	contestRest = 5 * time.Second
	maxContests = 1024
)

// A Claimed is the sort of thing that two nodes can both claim, as the metrics name it.
type Claimed string

// Flux is a claim to an IP by another port of its own host.
const (
	IP        Claimed = "ip"
	Name      Claimed = "name"
	GUID      Claimed = "guid"
	Interface Claimed = "endpoint"
	Flux      Claimed = "flux"
)

// A Conflict is a claim to something whose holder is still there.
type Conflict struct {
	What          Claimed
	Subject       wire.Question
	Holder, Rival hw.Addr
}

type claim struct {
	what Claimed
	Question
}

func claimTo(what Claimed, subject wire.Question) claim {
	return claim{what, Question{Target: subject}}
}

// A contest runs while the holder of something is asked whether it is still there.
type contest struct {
	holder *Endpoint
	rival  hw.Addr
	opened mono.Time
	// repeated is set once the holder has been asked a second time.
	decided, repeated bool
}

// claims decides who gets what two nodes claim. Each of ip, name, guid and
// endpoint reports whether the sender of a packet may have it now.
type claims struct {
	cache    *Cache
	contests map[claim]*contest
}

func (cs *claims) ip(ip netip.Addr, holder, claimant *Endpoint, a Arrival) bool {
	c, disputed := cs.cache, claim{IP, WhoHas(ip, claimant.Partition)}
	if own := c.OwnHolder(ip, claimant.Partition); own != nil {
		cs.report(disputed, own, claimant.Addr())
		return false
	}
	longQuiet := holder != nil && holder.Kind != Aware && c.now.Sub(holder.Heard) >= 2*c.Refresh
	switch {
	case len(claimant.IPs) >= wire.MaxIPs:
		return false
	case holder == nil:
		c.Index.hold(claimant, ip)
		return true
	case claimant.state == Down && claimant.Kind == Aware && (holder.Live() || holder.Kind == Aware):
		return false
	case holder.Live() && holder.engineVouchesFor(ip) && holder.Node == claimant.Node && claimant.Listed:
		return false // a record lists it twice
	case a.Extended && holder.Unrecorded(ip):
		// A proxy yields to a record.
	case longQuiet && claimant.Kind == Aware && holder.GID == claimant.GID:
		// The port has rebooted since. A contest would leave it without the IP for a second.
	case longQuiet && a.Extended && (!holder.Node.used || holder.InDoubt()):
		// It yields to a record, or all aware nodes would broadcast for it at once.
	case holder.Live() && cs.canCheck(holder, ip):
		cs.contest(disputed, holder, a)
		return false
	}
	cs.moveIP(ip, holder, claimant)
	return true
}

func (cs *claims) canCheck(holder *Endpoint, ip netip.Addr) bool {
	if holder.engineVouchesFor(ip) {
		return holder.Node.Askable(holder.Partition, cs.cache.self.Links)
	}
	return cs.cache.self.Links.CanAsk(ip, holder.Partition)
}

func (cs *claims) moveIP(ip netip.Addr, from, to *Endpoint) {
	index := &cs.cache.Index
	index.release(from, ip)
	index.hold(to, ip)
	from.Node.rereadRecord(from.Partition)
	if from.Node.used {
		to.Node.MarkUsed()
	}
	cs.cache.narrate(changed, to.Node, ip.String()+" moved from "+from.Addr().String())

	rebooted := from.GID == to.GID && !from.Live() && from.Kind != Aware
	if rebooted && from.Listed && !to.Listed {
		if to.Node != from.Node {
			index.move(to, from.Node)
		}
		to.Listed = true
	}
	if len(from.IPs) == 0 && (rebooted || !from.Listed) {
		index.remove(from)
	}
}

// name also gives the node the name, or none.
func (cs *claims) name(n *Node, name string, a Arrival) bool {
	c, disputed := cs.cache, claimTo(Name, wire.Question{Name: name})
	switch holder := c.Index.Named(name); {
	case name != "" && name == c.self.Name:
		cs.report(disputed, c.Local.Endpoints[0], a.Sender)
	case holder != nil && holder != n && cs.defender(holder) != nil:
		cs.contest(disputed, cs.defender(holder), a)
	default:
		if holder != nil && holder != n {
			c.Index.setName(holder, "")
			for i := range holder.records {
				holder.records[i].whole = false
			}
		}
		c.Index.setName(n, name)
		return true
	}
	c.Index.setName(n, "")
	return false
}

// guid lets a new incarnation take a node over if it speaks from one of the node's own ports, or the node is gone.
func (cs *claims) guid(n *Node, a Arrival) bool {
	holder := cs.defender(n)
	if holder == nil || n.OnPort(a.Sender.GID.GUID(), self.AnyPartition) != nil {
		return true
	}
	cs.contest(claimTo(GUID, wire.Question{GUID: n.GUID}), holder, a)
	return false
}

func (cs *claims) endpoint(ep *Endpoint, a Arrival) bool {
	holder := cs.defender(ep.Node)
	if ep.Kind != Aware || holder == nil {
		return true
	}
	cs.contest(claim{Interface, Question{Target: wire.Question{GUID: ep.Port()}, Partition: ep.Partition}}, holder, a)
	return false
}

// defender returns a live endpoint through which a node's engine can be asked,
// or nil. A kernel knows no names or GUIDs, so it cannot defend one.
func (cs *claims) defender(n *Node) *Endpoint {
	return n.Find(self.AnyPartition, func(ep *Endpoint) bool {
		return ep.Kind == Aware && ep.Live() && ep.LinkTo(cs.cache.self.Links) != nil
	})
}

// contest asks the holder of something that the sender of a claims.
func (cs *claims) contest(disputed claim, holder *Endpoint, a Arrival) {
	c, running := cs.cache, cs.contests[disputed]
	switch {
	// Every aware node hears a broadcast claim. Only those that use the holder ask
	// it now; the rest do so if they ever look it up.
	case running == nil && (!a.Extended && !holder.Node.used || len(cs.contests) >= maxContests):
		c.transition(holder, doubted)
	case running == nil:
		cs.contests[disputed] = &contest{holder: holder, rival: a.Sender}
		cs.askHolder(disputed, holder)
		cs.open(disputed)
	case disputed.what == IP:
		if a.Kind != wire.Reply {
			c.transition(holder, doubted)
		}
		if c.pending.Open(disputed.Question) != nil {
			running.rival = a.Sender
			cs.open(disputed)
		}
	}
}

func (cs *claims) askHolder(disputed claim, holder *Endpoint) {
	if c := cs.cache; disputed.what == IP && !holder.engineVouchesFor(disputed.Target.IP) {
		need := c.CheckIP(c.now, holder, disputed.Target.IP)
		need.Holder = nil // the rival must hear it too
		c.changes.need(need)
	} else {
		c.check(holder)
	}
}

// open gives the holder contestTime from now.
func (cs *claims) open(disputed claim) {
	c, running, opened := cs.cache, cs.contests[disputed], cs.cache.now
	running.opened, running.decided = opened, false
	c.agenda.At(c.now.Add(contestTime), func() {
		if cs.contests[disputed] == running && running.opened == opened && !running.decided {
			cs.decide(disputed)
		}
	})
}

// decide ends a contest, if there is one. It reports a conflict if the holder has
// answered. If it has lost its hold, asking once more lets the rival answer and take over.
func (cs *claims) decide(disputed claim) {
	c, running := cs.cache, cs.contests[disputed]
	if running == nil {
		return
	}
	holder, opened := running.holder, running.opened
	answered := cs.stillHolds(disputed, holder, opened)
	switch {
	case answered && holder.InDoubt() && !running.repeated:
		// The rival has spoken since. What we took for an answer may have been a dead holder's last packet.
		running.repeated = true
		cs.askHolder(disputed, holder)
		cs.open(disputed)
	case answered:
		running.decided = true
		cs.report(disputed, holder, running.rival)
		c.agenda.At(c.now.Add(contestRest), func() {
			if cs.contests[disputed] == running && running.opened == opened {
				delete(cs.contests, disputed)
			}
		})
	case cs.stillHolds(disputed, holder, 0):
		delete(cs.contests, disputed) // it could not be asked, or heard
		c.transition(holder, doubted)
	default:
		delete(cs.contests, disputed)
		again := disputed.Question
		if disputed.what != IP {
			again.Partition = self.AnyPartition
		} else if c.Index.Holder(again.Target.IP, again.Partition) == holder {
			c.transition(holder, doubted) // so that lookups wait for the rival
		}
		c.changes.WorthAsking = append(c.changes.WorthAsking, again)
		c.changes.need(Need{Question: again, Reason: Find})
	}
}

// stillHolds reports whether the holder has what is claimed, and has been heard since t.
func (cs *claims) stillHolds(disputed claim, holder *Endpoint, t mono.Time) bool {
	switch {
	case holder.Node == nil:
		return false
	case holder.Unrecorded(disputed.Target.IP):
		return holder.Live() && cs.cache.Index.Confirmed(disputed.Target.IP, disputed.Partition) >= t
	case disputed.what == IP:
		return cs.cache.Index.Holder(disputed.Target.IP, disputed.Partition) == holder && holder.liveSince(t)
	case holder.Kind != Aware,
		disputed.what == Name && holder.Node.Name != disputed.Target.Name,
		disputed.what == Interface && holder.Node.OnPort(disputed.Target.GUID, disputed.Partition) == nil:
		return false
	}
	return holder.Node.Find(self.AnyPartition, func(ep *Endpoint) bool { return ep.liveSince(t) }) != nil
}

func (cs *claims) report(disputed claim, holder *Endpoint, rival hw.Addr) {
	c, what := cs.cache, disputed.what
	if what == IP && cs.looksLikeOneHost(holder, rival) {
		what = Flux
	}
	c.changes.Conflicts = append(c.changes.Conflicts, Conflict{what, disputed.Target, holder.Addr(), rival})
	c.narrate(conflicted, holder.Node, string(what)+" "+disputed.Target.String()+" is also claimed by "+rival.String())
}

// looksLikeOneHost goes by a node record, or by port GUIDs as close as one adapter's.
func (cs *claims) looksLikeOneHost(holder *Endpoint, rival hw.Addr) bool {
	if other := cs.cache.Index.Endpoint(rival, holder.Partition); other != nil && other.Listed && holder.Listed {
		return other.Node == holder.Node
	}
	port := rival.GID.GUID()
	return max(port, holder.Port())-min(port, holder.Port()) == 1
}
