package takeover

import (
	"cmp"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

// This file, with subnets_sm.go and subnets_saved.go, decides which links share a subnet.
//
// The rest of the package asks only link.subnet and subnet.is. It passes on evidence through
// link.updateLocation, link.noteHeard, address.noteCopyFoundOn and planner.updatePairings.

// A subnet is one partition of one InfiniBand subnet.
//
// Separate rails can repeat every prefix and LID, so these prove nothing. Each link starts
// in a subnet of its own, and two subnets are joined when there is evidence that they are one.
type subnet struct {
	joinedTo *subnet
	// sm is the port of the SM that was last seen in it, or zero. Only the root's counts.
	sm hw.GUID
}

func (s *subnet) root() *subnet {
	for s.joinedTo != nil {
		s = s.joinedTo
	}
	return s
}

func (s *subnet) is(other *subnet) bool { return s.root() == other.root() }

func (s *subnet) join(other *subnet) {
	joining := s.root()
	staying := other.root()
	if joining != staying {
		joining.joinedTo = staying
		staying.sm = cmp.Or(staying.sm, joining.sm)
	}
}

// A location is what is known of the place to which a link is cabled.
type location struct {
	// subnet is the link's present subnet or, while it is down, its last.
	subnet *subnet
	// lastSM is the port of the SM that the link last saw. The link was then in subnetOfLastSM.
	lastSM         hw.GUID
	subnetOfLastSM *subnet
	// known is set once this server has its own idea of the location. Until then, an earlier server's may apply.
	known bool
}

func newLocation() location { return location{subnet: new(subnet)} }

func (l *link) subnet() *subnet { return l.location.subnet }

// updateLocation is called before the link takes the interface's next state.
func (l *link) updateLocation(now time.Time, next *hw.Interface) {
	if l.isSettled(now) {
		l.location.known = true
	}
	if l.cut && next.Up() {
		// The cable may now lead to another subnet.
		l.location.subnet = new(subnet)
		l.location.known = true
	}
}

// noteHeard takes a packet from another link of this host. It reports whether that is new evidence.
func (l *link) noteHeard(sender *link) bool {
	if !sender.Up() || sender.partition() != l.partition() || sender.subnet().is(l.subnet()) {
		return false
	}
	sender.subnet().join(l.subnet())
	sender.location.known = true
	l.location.known = true
	return true
}

// noteSM takes the port of the link's SM. So a link that has come back finds its
// old subnet, even while no other link is up to hear it.
func (l *link) noteSM(sm hw.GUID) {
	if sm == l.location.lastSM {
		l.subnet().join(l.location.subnetOfLastSM)
	}
	l.subnet().root().sm = sm
	l.location.lastSM = sm
	l.location.subnetOfLastSM = l.subnet()
	l.location.known = true
}

// noteCopyFoundOn takes a copy that an earlier server made. That server knew the link to be in the IP's subnet.
func (a *address) noteCopyFoundOn(l *link) {
	if !a.home.Up() {
		a.subnet.join(l.subnet())
	}
	a.subnet = l.subnet()
}
