package self

import (
	"cmp"
	"net/netip"
	"reflect"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
)

// An Advert is a record of our own, ready to send.
type Advert struct {
	record wire.Record
	Parts  []wire.Record
	// Room is the bytes of questions that fit beside the first part.
	Room int
}

func (n *Node) rebuildAdverts() {
	n.holders = map[netip.Addr]Links{}
	for _, l := range n.Links {
		l.Advertised = n.describe(l)
		for _, ip := range slices.Concat(l.Advertised.IPs, l.Unanswered) {
			n.holders[ip] = append(n.holders[ip], l)
		}
	}
	adverts := map[hw.PKey]*Advert{}
	for _, l := range n.Links {
		if adverts[l.Partition] == nil {
			adverts[l.Partition] = n.advertFor(l)
		}
	}
	n.Adverts = adverts
}

// SetPathMTU notes the MTU of a link's path to itself, for our record.
func (n *Node) SetPathMTU(l *Link, mtu hw.MTU) []Change {
	l.PathMTU = mtu
	return n.commit()
}

// describe returns what our record says of a link.
func (n *Node) describe(l *Link) wire.Endpoint {
	e := wire.Endpoint{
		Addr:     l.Addr,
		Up:       l.Up(),
		Bare:     l.IsBare() && !n.Links.isUpOn(l.PortGUID()),
		Virtual:  l.Port.Virtual,
		Guest:    n.isGuest && l.Child,
		StandIn:  len(l.Copies) > 0,
		Device:   l.Port.ID,
		LID:      l.cable.lastLID,
		IPs:      n.advertisedIPs(l),
		Services: n.servicesOn(l),
	}
	e.Link = wire.Link{IsWaiting: l.Port.HasLink() && !e.IsActive(), Downs: l.cable.downs()}
	if e.IsActive() {
		e.LID = l.Port.LID
		e.LMC = l.Port.LMC
		e.MTU = cmp.Or(l.Port.MTU, l.PathMTU)
		e.Rate = l.Port.Rate
	}
	return e
}

// advertisedIPs puts copies, and IPs without a subnet, last. Those are likely to
// float, and peers take the first IP for the primary one.
func (n *Node) advertisedIPs(l *Link) []netip.Addr {
	var fixed, floating []netip.Addr
	for _, prefix := range l.Prefixes {
		ip := prefix.Addr()
		if !wire.UsableIP(ip) || slices.Contains(l.Unanswered, ip) || n.isListedElsewhere(l, ip) {
			continue
		}
		if prefix.IsSingleIP() || l.hasCopyOf(ip) {
			floating = append(floating, ip)
		} else {
			fixed = append(fixed, ip)
		}
	}
	return append(fixed, floating...)
}

// isListedElsewhere keeps a record from listing an IP twice while takeover has a copy of it.
// The copy is listed while its link is up and the original's link is not.
func (n *Node) isListedElsewhere(l *Link, ip netip.Addr) bool {
	isUpWith := func(wantCopy bool) bool {
		return slices.ContainsFunc(n.Links, func(other *Link) bool {
			hasIP := other.Partition == l.Partition && other.HasIP(ip)
			return hasIP && other.Up() && other.hasCopyOf(ip) == wantCopy
		})
	}
	if l.hasCopyOf(ip) {
		return !l.Up() || isUpWith(false)
	}
	return !l.Up() && isUpWith(true)
}

// advertFor returns the Advert of a link's partition, which is a new one if the record has changed.
func (n *Node) advertFor(l *Link) *Advert {
	record := n.recordOf(l.Partition)
	if old := n.Adverts[l.Partition]; old != nil {
		record.Sequence = old.record.Sequence
		if reflect.DeepEqual(record, old.record) {
			return old
		}
	}
	n.Sequence++
	record.Sequence = n.Sequence
	parts, whole := record.Split()
	n.note(NewRecord, l)
	if !whole {
		n.note(TooLarge, l)
	}
	return &Advert{record: record, Parts: parts, Room: parts[0].Room()}
}

func (n *Node) recordOf(partition hw.PKey) wire.Record {
	record := wire.Record{Incarnation: n.Incarnation, Name: n.Name}
	for _, l := range n.Links {
		if l.Partition == partition {
			record.Endpoints = append(record.Endpoints, l.Advertised)
			continue
		}
		port := l.PortGUID()
		if !n.Links.isUpOn(port) && !slices.Contains(record.DownPorts, port) {
			record.DownPorts = append(record.DownPorts, port)
		}
	}
	return record
}
