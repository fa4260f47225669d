package self

import (
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/sahealth"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// SetInterfaces takes the host's report of all its interfaces.
func (n *Node) SetInterfaces(now mono.Time, interfaces []hw.Interface) []Change {
	var links Links
	for _, iface := range interfaces {
		if !wire.UsableAddr(iface.Addr) {
			continue // It is a virtual function that has yet to get its GUID.
		}
		l := n.linkFor(iface)
		n.update(now, l, iface)
		links = append(links, l)
	}
	for _, l := range n.Links {
		if !slices.Contains(links, l) {
			l.Carrier = false
			n.Subnets.forgetPaths(l)
			n.note(LinkGone, l)
		}
	}
	n.Links = links
	n.shareHealths()
	n.followCables()
	n.warnOfFlux()
	return n.commit()
}

// linkFor returns an interface's link. A new link starts out down, so that its coming up is a change.
func (n *Node) linkFor(iface hw.Interface) *Link {
	partition := iface.PKey.Partition()
	l := n.Links.ByID(iface.ID)
	if l != nil && l.Addr.GID == iface.Addr.GID && l.Partition == partition {
		return l
	}
	n.lastLink++
	l = &Link{Interface: iface, Serial: n.lastLink, Partition: partition, Subnet: n.Subnets.newID()}
	l.Carrier = false
	return l
}

// update gives a link its interface's new state, and notes what has changed.
func (n *Node) update(now mono.Time, l *Link, iface hw.Interface) {
	old := *l
	l.Interface = iface
	l.networks = networksOf(iface.Prefixes)
	l.followSM(now, &old, n.random)
	n.Subnets.follow(l, &old)

	if !slices.Equal(l.networks, old.networks) {
		n.note(Readdressed, l)
	}
	if l.hasNewOrigin(&old) {
		n.note(NewOrigin, l)
	}
	if l.Port.Reregistrations != old.Port.Reregistrations {
		n.note(Reregistered, l)
	}
	wasReported := old.Up() && slices.Equal(l.Unanswered, old.Unanswered)
	if len(l.Unanswered) > 0 && l.Up() && !wasReported {
		n.note(IgnoresARP, l)
	}
	if !slices.Equal(l.Copies, old.Copies) {
		n.note(NewCopies, l)
	}
	switch {
	case l.Up() && !old.Up():
		if hasComeBack := l.UpSince != 0; hasComeBack {
			l.HeldUntil = now.Add(timers.HoldDown)
		}
		l.UpSince = now
		n.note(LinkUp, l)
	case !l.Up() && old.Up():
		n.note(LinkDown, l)
	case l.Up() && l.Port.LID != old.Port.LID:
		n.note(NewLID, l)
	}
}

// hasNewOrigin counts a port that has become bare, since no LinkUp would have its paths checked.
func (l *Link) hasNewOrigin(old *Link) bool {
	hasMoved := l.Port.LID != old.Port.LID || l.Port.LMC != old.Port.LMC || l.Port.SMLID != old.Port.SMLID
	hasBecomeBare := l.IsBare() && !old.IsBare()
	return hasMoved || hasBecomeBare
}

func networksOf(prefixes []netip.Prefix) []netip.Prefix {
	var networks []netip.Prefix
	for _, prefix := range prefixes {
		if wire.UsableIP(prefix.Addr()) {
			networks = append(networks, prefix.Masked())
		}
	}
	slices.SortFunc(networks, netip.Prefix.Compare)
	return slices.Compact(networks)
}

// A portKey names a port, for as long as it keeps its GID.
type portKey struct {
	id  hw.PortID
	gid hw.GID
}

// shareHealths gives each link the SA health of its port.
func (n *Node) shareHealths() {
	healths := map[portKey]*sahealth.Health{}
	for _, l := range n.Links {
		port := portKey{l.Port.ID, l.Addr.GID}
		if healths[port] == nil {
			healths[port] = n.healths[port]
		}
		if healths[port] == nil {
			healths[port] = sahealth.New(n.random)
		}
		l.SA = healths[port]
	}
	n.healths = healths
}

// warnOfFlux notes, once, that a link answers ARP for the IPs of a sibling in its partition.
func (n *Node) warnOfFlux() {
	for _, l := range n.Links {
		hasSibling := n.Links.Any(func(other *Link) bool {
			return other != l && other.Partition == l.Partition && len(other.networks) > 0
		})
		if l.AnswersForSiblings && hasSibling && !n.warnedOfFlux {
			n.warnedOfFlux = true
			n.note(AnswersARP, l)
		}
	}
}
