package self

import (
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/sahealth"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// AnyPartition stands for all partitions. No P_Key's Partition is zero.
const AnyPartition hw.PKey = 0

// A LinkID is never used twice, so what was learned through a link ends with the link.
type LinkID uint32

// A Link is one of this host's interfaces, for as long as it keeps its port and partition.
type Link struct {
	hw.Interface
	Serial    LinkID
	Partition hw.PKey
	// Advertised is what our record says of the link.
	Advertised wire.Endpoint
	// UpSince is when the link last came up. It has missed the announcements before that.
	UpSince mono.Time
	// HeldUntil is how long the link is ranked last, after it has come back.
	HeldUntil mono.Time
	// SA is the health of the SA as the link's port sees it.
	SA *sahealth.Health
	// PathMTU is the MTU of the port's path to itself, or zero. It stands in for Port.MTU, which Linux does not show.
	PathMTU hw.MTU
	// Subnet is the InfiniBand subnet that the link is in. A link that is down keeps its last one.
	Subnet SubnetID
	Hearing

	// cable is shared by all the links on the port.
	cable *cable
	// networks has the IP subnets of Prefixes, each once.
	networks []netip.Prefix
	// unplugged is set, until the link is up again, once its cable may have been moved.
	unplugged bool
}

// PortGUID returns the GUID of the link's port.
func (l *Link) PortGUID() hw.GUID { return l.Addr.GID.GUID() }

// In reports whether the link is in a partition, which may be AnyPartition.
func (l *Link) In(partition hw.PKey) bool {
	return partition == AnyPartition || partition == l.Partition
}

// IsBare reports whether the link is the disabled interface of an active port.
// Such a port carries RDMA, but no ARP.
func (l *Link) IsBare() bool {
	portWorks := l.Port.State == hw.PortActive && l.Port.LID.IsUnicast()
	return portWorks && l.Disabled && !l.Child
}

// IsActive reports whether the link's port can carry RDMA, and so can ask the SA.
func (l *Link) IsActive() bool { return l.Up() || l.IsBare() }

// Covers reports whether an IP is on-link.
func (l *Link) Covers(ip netip.Addr) bool { return l.prefixLength(ip) >= 0 }

// prefixLength returns the length of the longest prefix that covers an IP, or -1.
func (l *Link) prefixLength(ip netip.Addr) int {
	longest := -1
	for _, network := range l.networks {
		if network.Contains(ip) {
			longest = max(longest, network.Bits())
		}
	}
	return longest
}

// HasIP reports whether an IP is one of the link's own.
func (l *Link) HasIP(ip netip.Addr) bool {
	return slices.ContainsFunc(l.Prefixes, func(p netip.Prefix) bool { return p.Addr() == ip })
}

func (l *Link) hasCopyOf(ip netip.Addr) bool { return slices.Contains(l.Copies, ip) }

func (l *Link) serves(service string) bool {
	return slices.ContainsFunc(l.Advertised.Services, func(s query.Service) bool { return s.Name == service })
}

// ownIPNear returns the link's own IP in the IP subnet of another, or the zero Addr.
func (l *Link) ownIPNear(other netip.Addr) netip.Addr {
	for _, prefix := range l.Prefixes {
		if prefix.Contains(other) {
			return prefix.Addr()
		}
	}
	return netip.Addr{}
}

// FirstIPv4 returns the link's first usable IPv4 address, or the zero Addr.
func (l *Link) FirstIPv4() netip.Addr {
	for _, prefix := range l.Prefixes {
		if ip := prefix.Addr(); ip.Is4() && wire.UsableIP(ip) {
			return ip
		}
	}
	return netip.Addr{}
}

// SenderIP returns the IP from which to ask for an IPv4 address.
func (l *Link) SenderIP(target netip.Addr) netip.Addr {
	if own := l.ownIPNear(target); own.IsValid() {
		return own
	}
	return l.FirstIPv4()
}

// Source returns the IP to bind so as to reach one of a peer's IPs by this link.
// If the link covers none of them, that is its primary IP.
func (l *Link) Source(peerIPs []netip.Addr) netip.Addr {
	if !l.Up() {
		return netip.Addr{}
	}
	for _, ip := range peerIPs {
		if own := l.ownIPNear(ip); own.IsValid() {
			return own
		}
	}
	if len(l.Advertised.IPs) == 0 {
		return netip.Addr{}
	}
	return l.Advertised.IPs[0]
}
