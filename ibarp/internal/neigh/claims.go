package neigh

import (
	"net/netip"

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
	cs.contest(disputed, holder, a)
	return false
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
	index := &cs.cache.Index
	index.release(from, ip)
	index.hold(to, ip)
	from.Node.rereadRecord(from.Partition)
	if from.Node.used {
		to.Node.MarkUsed()
	}
	cs.cache.emit(changed, to.Node, ip.String()+" moved from "+from.Addr().String())

	// A reboot gives the same port a new QPN. The new endpoint then takes the old one's place among its siblings.
	hasRebooted := from.GID == to.GID && !from.Live() && !from.IsAware()
	if hasRebooted && from.Listed && !to.Listed {
		if to.Node != from.Node {
			index.move(to, from.Node)
		}
		to.Listed = true
	}
	if len(from.IPs) == 0 && (hasRebooted || !from.Listed) {
		index.remove(from)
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

// freeName takes a name from a holder that cannot defend it. It reports whether the claimant may now have the name.
func (cs *claims) freeName(claimant *Node, name string, a Arrival) bool {
	c := cs.cache
	disputed := claimTo(Name, query.Target{Name: name})
	if name != "" && name == c.self.Name {
		cs.report(disputed, c.Local.Endpoints[0], a.Sender)
		return false
	}
	holder := c.Index.Named(name)
	if holder == nil || holder == claimant {
		return true
	}
	if defender := cs.defender(holder); defender != nil {
		cs.contest(disputed, defender, a)
		return false
	}
	c.Index.setName(holder, "")
	holder.rereadRecord(self.AnyPartition)
	return true
}

// guid lets a new incarnation take a node over if it speaks from one of the node's own ports, or if the node is gone.
func (cs *claims) guid(n *Node, a Arrival) bool {
	defender := cs.defender(n)
	isRestart := n.OnPort(a.Sender.GID.GUID(), self.AnyPartition) != nil
	if defender == nil || isRestart {
		return true
	}
	cs.contest(claimTo(GUID, query.Target{GUID: n.GUID}), defender, a)
	return false
}

// endpoint lets a record take an endpoint from another node, unless that node's engine still lists it.
func (cs *claims) endpoint(ep *Endpoint, a Arrival) bool {
	defender := cs.defender(ep.Node)
	if !ep.IsAware() || defender == nil {
		return true
	}
	disputed := claim{Interface, Question{Target: query.Target{GUID: ep.Port()}, Partition: ep.Partition}}
	cs.contest(disputed, defender, a)
	return false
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
	c.emit(conflicted, holder.Node, string(what)+" "+disputed.Target.String()+" is also claimed by "+rival.String())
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
