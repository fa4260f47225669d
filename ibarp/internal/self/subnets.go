package self

import (
	"maps"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A SubnetID names one partition of one InfiniBand subnet.
type SubnetID uint32

// Subnets decides which of our links share a subnet.
//
// Separate rails can repeat every prefix and LID, so those prove nothing. Each link starts in a
// subnet of its own, and does so again whenever its cable may have been moved. Only evidence joins two links.
type Subnets struct {
	lastID SubnetID
	// joinedBySA has the pairs of links between which the SA has given a path. That is the
	// only evidence for a bare port, which hears nothing.
	joinedBySA map[linkPair]struct{}
}

type linkPair struct{ low, high LinkID }

func pairOf(a, b *Link) linkPair { return linkPair{min(a.Serial, b.Serial), max(a.Serial, b.Serial)} }

func (s *Subnets) newID() SubnetID {
	s.lastID++
	return s.lastID
}

// Same reports whether two links are known to be on one subnet now.
func (s *Subnets) Same(a, b *Link) bool {
	if a.Addr.GID == b.Addr.GID {
		return true
	}
	if a.Up() && b.Up() && a.Subnet == b.Subnet {
		return true
	}
	_, hasPath := s.joinedBySA[pairOf(a, b)]
	return hasPath && a.IsActive() && b.IsActive()
}

// OnlySACanTell reports whether two links may be on one subnet, although one is bare and cannot hear the other.
func (s *Subnets) OnlySACanTell(a, b *Link) bool {
	bothActive := a.IsActive() && b.IsActive()
	oneIsBare := a.IsBare() || b.IsBare()
	lookAlike := a.Partition == b.Partition && a.Port.SMLID == b.Port.SMLID && a.Addr.GID.Prefix() == b.Addr.GID.Prefix()
	mayBeOnOne := bothActive && lookAlike && a.Addr.GID != b.Addr.GID
	return mayBeOnOne && oneIsBare
}

// NotePath takes the SA's word on whether there is a path between two links.
func (s *Subnets) NotePath(a, b *Link, exists bool) {
	if !exists {
		delete(s.joinedBySA, pairOf(a, b))
		return
	}
	if s.joinedBySA == nil {
		s.joinedBySA = map[linkPair]struct{}{}
	}
	s.joinedBySA[pairOf(a, b)] = struct{}{}
}

func (s *Subnets) forgetPaths(l *Link) {
	maps.DeleteFunc(s.joinedBySA, func(pair linkPair, _ struct{}) bool {
		return pair.low == l.Serial || pair.high == l.Serial
	})
}

// follow takes a link's new state.
func (s *Subnets) follow(l, old *Link) {
	if l.hasNewOrigin(old) || l.IsActive() != old.IsActive() {
		s.forgetPaths(l)
	}
	if l.Up() {
		if l.unplugged {
			l.Subnet = s.newID()
		}
		l.unplugged = false
		return
	}
	// An active port loses its carrier while an SM restarts, and its cable stays where it is.
	if l.Disabled || l.Port.State != hw.PortActive {
		l.unplugged = true
	}
}

// NoteHeard notes that one of our links has heard another. It reports whether that has joined two subnets.
func (n *Node) NoteHeard(sender, receiver *Link) bool {
	bothUp := sender.Up() && receiver.Up()
	if !bothUp || sender.Partition != receiver.Partition || sender.Subnet == receiver.Subnet {
		return false
	}
	n.joinSubnets(sender.Subnet, receiver.Subnet)
	return true
}

// joinSubnets keeps the older of two IDs.
func (n *Node) joinSubnets(a, b SubnetID) {
	for _, l := range n.Links {
		if l.Subnet == max(a, b) {
			l.Subnet = min(a, b)
		}
	}
}
