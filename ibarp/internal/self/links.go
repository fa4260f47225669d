package self

import (
	"iter"
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
)

// Links is some of a node's links, in the host's order.
type Links []*Link

// Find returns the first link that matches, or nil.
func (ls Links) Find(match func(*Link) bool) *Link {
	if i := slices.IndexFunc(ls, match); i >= 0 {
		return ls[i]
	}
	return nil
}

// Any reports whether some link matches.
func (ls Links) Any(match func(*Link) bool) bool { return slices.ContainsFunc(ls, match) }

// Filter returns the links that match.
func (ls Links) Filter(match func(*Link) bool) Links {
	var matching Links
	for _, l := range ls {
		if match(l) {
			matching = append(matching, l)
		}
	}
	return matching
}

// ByID returns the link of an interface, or nil.
func (ls Links) ByID(id hw.InterfaceID) *Link {
	return ls.Find(func(l *Link) bool { return l.ID == id })
}

// With returns the link that has a hardware address, or nil.
func (ls Links) With(addr hw.Addr) *Link {
	return ls.Find(func(l *Link) bool { return l.Addr.Same(addr) })
}

// For returns a link that covers an IP, or nil.
//
// One IP can be a different host in each partition. So the first link with the longest prefix
// settles the partition, whether that link is up or not. Within the partition, For prefers a link that is up.
func (ls Links) For(ip netip.Addr) *Link {
	var best *Link
	longest := -1
	for _, l := range ls {
		if length := l.prefixLength(ip); length > longest {
			best, longest = l, length
		}
	}
	if best == nil || best.Up() {
		return best
	}
	if working := ls.askerFor(ip, best.Partition); working != nil {
		return working
	}
	return best
}

// OnLink reports whether a link, up or down, covers an IP.
func (ls Links) OnLink(ip netip.Addr) bool { return ls.For(ip) != nil }

// CanAsk reports whether standard ARP can reach an IP.
func (ls Links) CanAsk(ip netip.Addr, partition hw.PKey) bool {
	return ls.askerFor(ip, partition) != nil
}

func (ls Links) askerFor(ip netip.Addr, partition hw.PKey) *Link {
	return ls.Find(func(l *Link) bool { return l.Up() && l.In(partition) && l.Covers(ip) })
}

// Working yields the links of a partition that are up.
func (ls Links) Working(partition hw.PKey) iter.Seq[*Link] {
	return func(yield func(*Link) bool) {
		for _, l := range ls {
			if !l.Up() || !l.In(partition) {
				continue
			}
			if !yield(l) {
				return
			}
		}
	}
}

// In reports whether a link, up or down, is in a partition.
func (ls Links) In(partition hw.PKey) bool {
	return ls.Any(func(l *Link) bool { return l.In(partition) })
}

// CanSend reports whether a link of a partition is up.
func (ls Links) CanSend(partition hw.PKey) bool {
	return ls.Any(func(l *Link) bool { return l.Up() && l.In(partition) })
}

// isUpOn reports whether a link on a port is up.
func (ls Links) isUpOn(port hw.GUID) bool {
	return ls.Any(func(l *Link) bool { return l.Up() && l.PortGUID() == port })
}

// Copy returns links that no later change affects. The copies have no SA.
func (ls Links) Copy() Links {
	copies := make(Links, len(ls))
	for i, l := range ls {
		copies[i] = new(*l)
		copies[i].SA = nil
	}
	return copies
}
