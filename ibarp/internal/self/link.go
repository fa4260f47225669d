package self

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// AnyPartition stands for all of them. No P_Key's Partition is zero.
const AnyPartition hw.PKey = 0

// HoldDown is how long a port that has come back, ours or a peer's, is ranked last,
// so that one that flaps does not drag its peers back and forth.
const HoldDown = 5 * time.Second

// A LinkID is never used twice, so what was learned through a link ends with it.
type LinkID uint32

// A Link is one of this host's interfaces, for as long as it keeps its port and partition.
type Link struct {
	hw.Interface
	Serial     LinkID
	Partition  hw.PKey
	Advertised wire.Endpoint
	// UpSince is when it last came up: announcements before that were missed.
	UpSince, HeldUntil mono.Time
	Hearing
	// subnets is Prefixes without host bits, and so without repeats.
	subnets []netip.Prefix
}

// In reports whether the link is in a partition, which may be AnyPartition.
func (l *Link) In(partition hw.PKey) bool {
	return partition == AnyPartition || partition == l.Partition
}

// Covers reports whether ip is on-link.
func (l *Link) Covers(ip netip.Addr) bool { return l.prefixLength(ip) >= 0 }

// prefixLength is that of the longest subnet that covers ip, or -1.
func (l *Link) prefixLength(ip netip.Addr) int {
	longest := -1
	for _, subnet := range l.subnets {
		if subnet.Contains(ip) {
			longest = max(longest, subnet.Bits())
		}
	}
	return longest
}

// SourceIPv4 returns the link's own IPv4 address, in the subnet of target if it has one there.
func (l *Link) SourceIPv4(target netip.Addr) (source netip.Addr) {
	for _, prefix := range l.Prefixes {
		if prefix.Contains(target) {
			return prefix.Addr()
		}
		if !source.IsValid() && prefix.Addr().Is4() && wire.UsableIP(prefix.Addr()) {
			source = prefix.Addr()
		}
	}
	return source
}

// Source returns the IP to bind so as to reach one of ips by this link, or else its first.
func (l *Link) Source(ips []netip.Addr) (source netip.Addr) {
	for _, ip := range ips {
		if i := slices.IndexFunc(l.Prefixes, func(p netip.Prefix) bool { return p.Contains(ip) }); i >= 0 && l.Up() {
			return l.Prefixes[i].Addr()
		}
	}
	if len(l.Advertised.IPs) > 0 && l.Up() {
		return l.Advertised.IPs[0]
	}
	return source
}

// IsBare reports whether the link is the disabled interface of an active port. That carries RDMA, but no ARP.
func (l *Link) IsBare() bool {
	return l.Disabled && !l.Child && l.Port.State == hw.PortActive && l.Port.LID.IsUnicast()
}

func (l *Link) advertise(siblings Links, services []wire.Service, bare bool) {
	a := wire.Endpoint{Addr: l.Addr, Up: l.Up(), Bare: bare, Virtual: l.Port.Virtual, Device: l.Port.ID, Services: services}
	a.StandIn = len(l.Copies) > 0
	if a.Up || a.Bare {
		a.LID, a.LMC, a.MTU, a.Rate = l.Port.LID, l.Port.LMC, l.Port.MTU, l.Port.Rate
	}
	// Peers take the first IP for the primary one. One without a subnet is likely to float.
	var floating []netip.Addr
	for _, prefix := range l.Prefixes {
		switch ip := prefix.Addr(); {
		case !wire.UsableIP(ip) || slices.Contains(l.Unanswered, ip) || siblings.holdInstead(l, ip):
		case prefix.IsSingleIP() || slices.Contains(l.Copies, ip):
			floating = append(floating, ip)
		default:
			a.IPs = append(a.IPs, ip)
		}
	}
	a.IPs = append(a.IPs, floating...)
	l.Advertised = a
}

// Links is a node's links, in the host's order.
type Links []*Link

func (ls Links) find(match func(*Link) bool) *Link {
	if i := slices.IndexFunc(ls, match); i >= 0 {
		return ls[i]
	}
	return nil
}

// ByID returns the link of an interface, or nil.
func (ls Links) ByID(id hw.InterfaceID) *Link {
	return ls.find(func(l *Link) bool { return l.ID == id })
}

// For returns a link that covers ip, or nil. One IP can be a different host in each
// partition, so the first link with the longest prefix settles the partition whether
// it is up or not. Within that, one that is up is preferred.
func (ls Links) For(ip netip.Addr) (best *Link) {
	longest := -1
	for _, l := range ls {
		if length := l.prefixLength(ip); length > longest {
			best, longest = l, length
		}
	}
	if best == nil || best.Up() {
		return best
	}
	return cmp.Or(ls.asker(ip, best.Partition), best)
}

func (ls Links) asker(ip netip.Addr, partition hw.PKey) *Link {
	return ls.find(func(l *Link) bool { return l.Up() && l.In(partition) && l.Covers(ip) })
}

// Working yields the links of a partition that are up.
func (ls Links) Working(partition hw.PKey) func(yield func(*Link) bool) {
	return func(yield func(*Link) bool) {
		for _, l := range ls {
			if l.Up() && l.In(partition) && !yield(l) {
				return
			}
		}
	}
}

// In reports whether any link, up or down, is in a partition.
func (ls Links) In(partition hw.PKey) bool {
	return ls.find(func(l *Link) bool { return l.In(partition) }) != nil
}

// CanSend reports whether a link of a partition is up.
func (ls Links) CanSend(partition hw.PKey) bool {
	return ls.find(func(l *Link) bool { return l.Up() && l.In(partition) }) != nil
}

// holdInstead reports whether another link stands for an IP of l's, so that a record lists
// it once: a copy counts while it is up and the original is not.
func (ls Links) holdInstead(l *Link, ip netip.Addr) bool {
	isCopy := slices.Contains(l.Copies, ip)
	if isCopy != l.Up() {
		return isCopy
	}
	return ls.find(func(other *Link) bool {
		has := func(p netip.Prefix) bool { return p.Addr() == ip }
		return other.Up() && other.Partition == l.Partition && slices.Contains(other.Copies, ip) != isCopy && slices.ContainsFunc(other.Prefixes, has)
	}) != nil
}

// carry reports whether a link on a port is up.
func (ls Links) carry(port hw.GUID) bool {
	return ls.find(func(l *Link) bool { return l.Up() && l.Addr.GID.GUID() == port }) != nil
}

// CanAsk reports whether standard ARP can reach an IP.
func (ls Links) CanAsk(ip netip.Addr, partition hw.PKey) bool { return ls.asker(ip, partition) != nil }

// With returns the link that has a hardware address, or nil.
func (ls Links) With(addr hw.Addr) *Link {
	return ls.find(func(l *Link) bool { return l.Addr.Same(addr) })
}

// Own reports whether a hardware address is one of ours.
func (ls Links) Own(addr hw.Addr) bool { return ls.With(addr) != nil }

// SetInterfaces takes the host's report of all its interfaces.
func (n *Node) SetInterfaces(now mono.Time, interfaces []hw.Interface) []Change {
	var links Links
	for _, iface := range interfaces {
		if !wire.UsableAddr(iface.Addr) {
			continue // a virtual function that has yet to get its GUID
		}
		l := n.Links.ByID(iface.ID)
		if l == nil || l.Addr.GID != iface.Addr.GID || l.Partition != iface.PKey.Partition() {
			n.lastLink++
			l = &Link{Interface: iface, Serial: n.lastLink, Partition: iface.PKey.Partition()}
			l.Carrier = false
		}
		n.update(now, l, iface)
		links = append(links, l)
	}
	for _, l := range n.Links {
		if !slices.Contains(links, l) {
			l.Carrier = false
			n.note(LinkGone, l)
		}
	}
	n.Links = links
	for _, l := range links {
		isSibling := func(other *Link) bool { return other != l && other.Partition == l.Partition && len(other.subnets) > 0 }
		if l.AnswersForSiblings && links.find(isSibling) != nil {
			n.warnOnce(AnswersARP, l)
		}
	}
	return n.describe()
}

func (n *Node) update(now mono.Time, l *Link, iface hw.Interface) {
	old := *l
	l.Interface, l.subnets = iface, nil
	for _, prefix := range l.Prefixes {
		if wire.UsableIP(prefix.Addr()) {
			l.subnets = append(l.subnets, prefix.Masked())
		}
	}
	slices.SortFunc(l.subnets, netip.Prefix.Compare)
	l.subnets = slices.Compact(l.subnets)
	if !slices.Equal(l.subnets, old.subnets) {
		n.note(Readdressed, l)
	}
	if old.Port.LID != l.Port.LID || old.Port.SMLID != l.Port.SMLID || old.Port.LMC != l.Port.LMC || l.IsBare() && !old.IsBare() {
		n.note(NewOrigin, l)
	}
	if old.Port.Reregistrations != l.Port.Reregistrations {
		n.note(Reregistered, l)
	}
	if len(l.Unanswered) > 0 && l.Up() && (!old.Up() || !slices.Equal(l.Unanswered, old.Unanswered)) {
		n.note(IgnoresARP, l)
	}
	if !slices.Equal(l.Copies, old.Copies) {
		n.note(NewCopies, l)
	}
	l.follow(now, &old, l)
	switch {
	case l.Up() && !old.Up():
		if l.UpSince != 0 {
			l.HeldUntil = now.Add(HoldDown)
		}
		l.UpSince = now
		n.note(LinkUp, l)
	case old.Up() && !l.Up():
		n.note(LinkDown, l)
	case l.Up() && old.Port.LID != l.Port.LID:
		n.note(NewLID, l)
	}
}
