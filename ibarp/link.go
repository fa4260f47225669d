package ibarp

import (
	"log/slog"
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
)

// anyPartition stands for all of them. No P_Key's Partition is zero.
const anyPartition hw.PKey = 0

// A link is one of this host's interfaces, with what the engine keeps about it.
type link struct {
	hw.Interface
	partition hw.PKey
	up        bool
	// upSince is when it last came up: announcements before that were missed.
	upSince   instant
	heldUntil instant
	// subnets is Prefixes without host bits, and so without repeats.
	subnets       []netip.Prefix
	heardExtended uint64
	voice
	sa saState
}

func (l *link) in(partition hw.PKey) bool {
	return partition == anyPartition || partition == l.partition
}

// subnetOf returns the longest prefix that covers ip, which is invalid if none does.
func (l *link) subnetOf(ip netip.Addr) (longest netip.Prefix) {
	for _, subnet := range l.subnets {
		if subnet.Contains(ip) && subnet.Bits() > longest.Bits() {
			longest = subnet
		}
	}
	return longest
}

func (l *link) covers(ip netip.Addr) bool { return l.subnetOf(ip).IsValid() }

// sourceIPv4 returns the link's own IPv4 address, in the subnet of target if it has one there.
func (l *link) sourceIPv4(target netip.Addr) (source netip.Addr) {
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

func subnetsOf(prefixes []netip.Prefix) []netip.Prefix {
	var subnets []netip.Prefix
	for _, prefix := range prefixes {
		if wire.UsableIP(prefix.Addr()) {
			subnets = append(subnets, prefix.Masked())
		}
	}
	slices.SortFunc(subnets, netip.Prefix.Compare)
	return slices.Compact(subnets)
}

// InterfacesChanged implements hw.Observer.
func (o observer) InterfacesChanged(interfaces []hw.Interface) {
	o.lock()
	defer o.mu.Unlock()
	if !o.stopped {
		o.setInterfaces(interfaces)
		o.markStarted()
	}
}

func (e *Engine) setInterfaces(interfaces []hw.Interface) {
	var links []*link
	rewired := false
	for _, iface := range interfaces {
		if !wire.UsableAddr(iface.Addr) {
			continue // a virtual function that has yet to get its GUID
		}
		l := e.local.link(iface.ID)
		if l == nil || l.Addr.GID != iface.Addr.GID || l.partition != iface.PKey.Partition() {
			// Nothing that was learned through the old port or partition holds for the new.
			l = &link{Interface: iface, partition: iface.PKey.Partition()}
			rewired = true
		}
		subnets := subnetsOf(iface.Prefixes)
		rewired = rewired || !slices.Equal(subnets, l.subnets)
		l.subnets = subnets
		e.updateLink(l, iface)
		links = append(links, l)
	}
	for _, l := range e.local.links {
		if !slices.Contains(links, l) {
			l.up, rewired = false, true
			e.voidPaths(l)
		}
	}
	e.local.links = links
	if rewired {
		e.rewire()
	}
	e.describeSelf()
	e.warnOfFlux()
}

// rewire pairs the cache with new links, and forgets the partitions that this host has left.
func (e *Engine) rewire() {
	e.asking.forgetMisses()
	for _, ep := range slices.Collect(e.cache.allEndpoints) {
		if slices.ContainsFunc(e.local.links, func(l *link) bool { return l.in(ep.partition) }) {
			e.pairUp(ep)
		} else {
			ep.node.rereadRecord(ep.partition)
			e.cache.removeEndpoint(ep)
		}
	}
}

func (e *Engine) updateLink(l *link, iface hw.Interface) {
	old, wasUp := l.Port, l.up
	l.Interface, l.up = iface, iface.Up()
	if old.LID != l.Port.LID || old.SMLID != l.Port.SMLID || old.LMC != l.Port.LMC {
		e.voidPaths(l)
	}
	cameUp := l.up && !wasUp
	if cameUp {
		if l.upSince != 0 {
			l.heldUntil = e.now.add(holdDown)
		}
		l.upSince = e.now
		e.asking.forgetMisses()
	}
	if cameUp || old.Reregistrations != l.Port.Reregistrations {
		e.doubtPaths()
		e.announce(l.partition)
	}
	if l.up != wasUp || l.up && old.LID != l.Port.LID {
		e.reportLink(l)
	}
}

func (e *Engine) reportLink(l *link) {
	level, state := slog.LevelWarn, "down"
	if l.up {
		level, state = slog.LevelInfo, "up"
	}
	e.log(level, "interface is "+state, slog.String("interface", l.Name),
		slog.String("port", l.Port.ID.String()), slog.String("lid", l.Port.LID.String()))
	e.emit(eventLocal, e.local.node, l.Name+" is "+state+" with LID "+l.Port.LID.String())
}

// warnOfFlux says once that this host's ports can answer for each other.
func (e *Engine) warnOfFlux() {
	for _, l := range e.local.links {
		hasSibling := slices.ContainsFunc(e.local.links, func(other *link) bool {
			return other != l && other.partition == l.partition && len(other.subnets) > 0
		})
		if l.AnswersForSiblings && hasSibling && !e.local.warnedOfFlux {
			e.local.warnedOfFlux = true
			e.log(slog.LevelWarn, "this host's ports answer ARP for each other's IPs, so connections can reach the wrong one; "+
				"fix it with: sysctl -w net.ipv4.conf.all.arp_ignore=1", slog.String("interface", l.Name))
		}
	}
}
