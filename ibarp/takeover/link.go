package takeover

import (
	"net/netip"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A link is an interface, for as long as it keeps its port and its partition.
type link struct {
	hw.Interface
	// since is when it last came up or went down.
	since time.Time
	// disabledAt is when it was last set down.
	disabledAt time.Time
	// cut is set if its port has gone down or it has been set down. It is cleared when the link is up again.
	cut bool
	// failed is set if its IPs need a stand-in. A link fails when it is cut, or in failIfLeftBehind.
	failed bool
	// adopted is set once the copies that it had at first have been taken over.
	adopted bool

	location location
}

func newLink(now time.Time) *link { return &link{since: now, location: newLocation()} }

// is reports whether a reported interface is still this link.
func (l *link) is(i *hw.Interface) bool {
	return l.ID == i.ID && l.Addr.GID == i.Addr.GID && l.partition() == i.PKey.Partition()
}

// update takes the interface's new state.
func (l *link) update(now time.Time, i hw.Interface) {
	l.updateLocation(now, &i)
	if i.Up() != l.Up() {
		l.since = now
	}
	if i.Disabled && !l.Disabled {
		l.disabledAt = now
	}
	l.Interface = i

	if l.Up() {
		l.cut = false
		l.failed = false
		return
	}
	// An active port also loses its carrier, for a moment, when the SM restarts.
	if !l.Carrier && (l.Disabled || l.Port.State != hw.PortActive) {
		l.cut = true
		l.failed = true
	}
}

// markGone is for a link whose interface is no longer reported.
func (l *link) markGone() {
	l.Carrier = false
	l.failed = true
}

// failIfLeftBehind fails a link whose port is active, but that has had no carrier for rejoinTime
// while another port of its subnet had one. That happens when a port is taken out of its partition.
func (l *link) failIfLeftBehind(plan *plan, others []*link) {
	if l.Up() || l.failed {
		return
	}
	for _, other := range others {
		if !other.canStandIn(l, l.subnet()) {
			continue
		}
		ownDeadline := l.since.Add(rejoinTime)
		otherDeadline := other.since.Add(rejoinTime)
		if plan.isDue(ownDeadline) && plan.isDue(otherDeadline) {
			l.failed = true
			return
		}
		plan.stepAt(ownDeadline)
		plan.stepAt(otherDeadline)
	}
}

// isSettled reports whether the link has been up for the hold-down.
func (l *link) isSettled(now time.Time) bool { return l.Up() && now.Sub(l.since) >= holdDown }

// isSwitchedOff reports whether the link has been set down for the hold-down. A network
// manager also sets an interface down, but only for a moment.
func (l *link) isSwitchedOff(now time.Time) bool {
	return l.Disabled && now.Sub(l.disabledAt) >= holdDown
}

// scheduleHoldDown asks for a step when the link will be settled or switched off.
func (l *link) scheduleHoldDown(plan *plan) {
	if l.Up() {
		plan.stepAt(l.since.Add(holdDown))
	}
	if l.Disabled {
		plan.stepAt(l.disabledAt.Add(holdDown))
	}
}

func (l *link) partition() hw.PKey { return l.PKey.Partition() }

// canStandIn reports whether the link could take an IP from home, whose peers are in subnet s.
func (l *link) canStandIn(home *link, s *subnet) bool {
	return l.Up() && l.Addr.GID != home.Addr.GID && l.subnet().is(s)
}

// withWidestPrefix gives one of the link's IPs the widest prefix that the link has for it. A copy needs
// that prefix's route, because rdma_cm rejects a request that comes in by an interface with no route back.
func (l *link) withWidestPrefix(own netip.Prefix) netip.Prefix {
	bits := own.Bits()
	for _, other := range l.OwnPrefixes() {
		if other.Contains(own.Addr()) {
			bits = min(bits, other.Bits())
		}
	}
	return netip.PrefixFrom(own.Addr(), bits)
}
