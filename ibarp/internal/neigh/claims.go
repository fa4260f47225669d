package neigh

import (
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// A Claimed is the sort of thing that two nodes can both claim, as the metrics name it.
type Claimed string

// The sorts of claim. Flux is a claim to an IP by another port of the IP's own host.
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
	Subject       query.Target
	Holder, Rival hw.Addr
}

// A claim names the thing that is claimed. Its Question finds out who has that thing.
type claim struct {
	what Claimed
	Question
}

func claimTo(what Claimed, subject query.Target) claim { return claim{what, WhoIs(subject)} }

func claimToIP(ip netip.Addr, partition hw.PKey) claim { return claim{IP, WhoHas(ip, partition)} }

// claims decides who gets what two nodes claim. Each of the methods ip, name, guid and endpoint
// reports whether a packet's sender may have the thing now. If the holder may still be there, they start a contest.
type claims struct {
	cache    *Cache
	contests map[claim]*contest
}

// ip gives the claimant the IP, if it may have it. The holder may be nil.
func (cs *claims) ip(ip netip.Addr, holder, claimant *Endpoint, a Arrival) bool {
	c := cs.cache
	disputed := claimToIP(ip, claimant.Partition)
	own := c.OwnHolder(ip, claimant.Partition)
	switch {
	case own != nil:
		cs.report(disputed, own, claimant.Addr())
		return false
	case len(claimant.IPs) >= wire.MaxIPs:
		return false
	case holder == nil:
		c.Index.hold(claimant, ip)
		return true
	case keepsUnasked(holder, claimant, ip):
		return false
	case cs.yieldsUnasked(holder, claimant, ip, a):
		cs.moveIP(ip, holder, claimant)
		return true
	}
	hasWon := cs.contest(disputed, holder, a)
	if hasWon {
		cs.moveIP(ip, holder, claimant)
	}
	return hasWon
}

// keepsUnasked reports whether a claim to an IP is too weak to be worth a check of its holder.
func keepsUnasked(holder, claimant *Endpoint, ip netip.Addr) bool {
	if claimant.IsAware() && claimant.state == Down {
		// A port that is down takes an IP only from a dead legacy holder.
		if holder.Live() || holder.IsAware() {
			return true
		}
	}
	isSibling := holder.Node == claimant.Node && claimant.Listed
	recordListsItTwice := isSibling && holder.Live() && holder.engineVouchesFor(ip)
	return recordListsItTwice
}

// yieldsUnasked reports whether a holder loses an IP without being asked.
func (cs *claims) yieldsUnasked(holder, claimant *Endpoint, ip netip.Addr, a Arrival) bool {
	c := cs.cache
	isLongQuiet := !holder.IsAware() && c.now.Sub(holder.Heard) >= c.staleAge()
	switch {
	case !holder.Live() || !cs.canCheck(holder, ip):
		return true
	case a.Extended && holder.Unrecorded(ip):
		// A proxy yields to a record.
		return true
	case isLongQuiet && claimant.IsAware() && holder.GID == claimant.GID:
		// The port has rebooted since. A contest would leave it without the IP for a second.
		return true
	case isLongQuiet && a.Extended:
		// Every aware node hears a record. If all asked the holder, they would all broadcast at once.
		return !holder.Node.used || holder.InDoubt()
	}
	return false
}

func (cs *claims) canCheck(holder *Endpoint, ip netip.Addr) bool {
	links := cs.cache.self.Links
	if holder.engineVouchesFor(ip) {
		return holder.Node.Askable(holder.Partition, links)
	}
	return links.CanAsk(ip, holder.Partition)
}

func (cs *claims) moveIP(ip netip.Addr, from, to *Endpoint) {
	c := cs.cache
	// A reboot gives the same port a new QPN. A container's successor has a new QPN too, but is somebody else.
	isOnSamePort := from.GID == to.GID && !from.Live() && !from.IsAware()
	isHostsOwnIP := from.Listed && !from.Traits().Guest && slices.Contains(from.Recorded(), ip)
	isNewcomer := !to.Listed && len(to.IPs) == 0
	hasRebooted := isOnSamePort && isHostsOwnIP && isNewcomer

	// The endpoint of a host that has rebooted takes the old one's place among its siblings.
	if hasRebooted {
		if to.Node != from.Node {
			c.Index.move(to, from.Node)
		}
		to.Listed = true
		to.recorded = 1
	}
	c.releaseIP(from, ip)
	c.Index.hold(to, ip)
	from.Node.rereadRecord(from.Partition)
	if from.Node.used {
		to.Node.MarkUsed()
	}
	isLeftEmpty := len(from.IPs) == 0 && (isOnSamePort || !from.Listed)
	if hasRebooted || isLeftEmpty {
		c.Index.remove(from)
	}
}

// name gives a node the name that it claims if it may have it, and otherwise no name.
func (cs *claims) name(n *Node, name string, a Arrival) bool {
	granted := cs.freeName(n, name, a)
	if granted {
		cs.cache.Index.setName(n, name)
	} else {
		cs.cache.Index.setName(n, "")
	}
	return granted
}

// freeName takes a name from a holder that has lost it. It reports whether the claimant may now have the name.
func (cs *claims) freeName(claimant *Node, name string, a Arrival) bool {
	c := cs.cache
	disputed := claimTo(Name, query.Target{Name: name})
	if name != "" && name == c.self.Name {
		cs.defend(disputed, a)
		return false
	}
	holder := c.Index.Named(name)
	if holder == nil || holder == claimant {
		return !a.Junior
	}
	if hasWon := cs.challenge(disputed, holder, a); !hasWon {
		return false
	}
	c.Index.setName(holder, "")
	holder.rereadRecord(self.AnyPartition)
	return true
}

// guid lets a new incarnation take a node over if it is that node after a restart, or wins a challenge.
func (cs *claims) guid(n *Node, a Arrival) bool {
	isRestart := n.Any(self.AnyPartition, func(ep *Endpoint) bool {
		// A host has its port to itself. Containers share theirs, so only the QPN tells them apart.
		isSameContainer := ep.QPN == a.Sender.QPN
		return ep.Port() == a.Sender.GID.GUID() && (!ep.Traits().Guest || isSameContainer)
	})
	return isRestart || cs.challenge(claimTo(GUID, query.Target{GUID: n.GUID}), n, a)
}

// challenge reports whether a packet's sender may have another node's name or GUID now.
// It may if the node's engine is gone, if its own claim is the older one, or if it has won a contest.
func (cs *claims) challenge(disputed claim, holder *Node, a Arrival) bool {
	defender := cs.defender(holder)
	if defender == nil {
		return true
	}
	if a.seniority(cs.cache.now).outranks(holder.seniority()) {
		cs.report(disputed, defender, a.Sender)
		return true
	}
	return cs.contest(disputed, defender, a)
}

// endpoint lets a record take an endpoint from another node, unless that node's engine still lists it.
func (cs *claims) endpoint(ep *Endpoint, a Arrival) bool {
	defender := cs.defender(ep.Node)
	if !ep.IsAware() || defender == nil {
		return true
	}
	disputed := claim{Interface, Question{Target: query.Target{GUID: ep.Port()}, Partition: ep.Partition}}
	return cs.contest(disputed, defender, a)
}

// defender returns a live endpoint through which a node's engine can be asked, or nil.
// A kernel knows no names or GUIDs, so it cannot defend one.
func (cs *claims) defender(n *Node) *Endpoint {
	return n.Find(self.AnyPartition, func(ep *Endpoint) bool {
		return ep.IsAware() && ep.Live() && ep.LinkTo(cs.cache.self.Links) != nil
	})
}

func (cs *claims) report(disputed claim, holder *Endpoint, rival hw.Addr) {
	c := cs.cache
	what := disputed.what
	if what == IP && cs.looksLikeOneHost(holder, rival) {
		what = Flux
	}
	c.changes.Conflicts = append(c.changes.Conflicts, Conflict{what, disputed.Target, holder.Addr(), rival})
	c.observe.node(query.Conflict, holder.Node, string(what)+" "+disputed.Target.String()+" is also claimed by "+rival.String())
}

// looksLikeOneHost goes by their records if both have one. Otherwise it goes by their
// port GUIDs, which on one adapter differ by one.
func (cs *claims) looksLikeOneHost(holder *Endpoint, rival hw.Addr) bool {
	other := cs.cache.Index.Endpoint(rival, holder.Partition)
	if other != nil && other.Listed && holder.Listed {
		return other.Node == holder.Node
	}
	port := rival.GID.GUID()
	return port == holder.Port()+1 || port == holder.Port()-1
}
