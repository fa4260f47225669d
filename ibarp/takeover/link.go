package takeover

import (
	"net/netip"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

// rejoinTime is how long an active port may be without carrier, as it is while an SM restarts.
const rejoinTime = 30 * time.Second

// A subnet is a partition of one InfiniBand subnet. Rails can repeat every prefix
// and LID, so each link starts in one of its own, which evidence joins to others.
type subnet struct{ joinedTo *subnet }

func (s *subnet) root() *subnet {
	for s.joinedTo != nil {
		s = s.joinedTo
	}
	return s
}

func (s *subnet) is(other *subnet) bool { return s.root() == other.root() }

func (s *subnet) join(other *subnet) {
	if !s.is(other) {
		s.root().joinedTo = other.root()
	}
}

// A link is an interface, for as long as it keeps its port and partition.
type link struct {
	hw.Interface
	// since is when it last came up or went down.
	since time.Time
	// These stay set until it is up. A link that was cut has failed, and so has one that its siblings left behind.
	cut, failed bool

	subnet *subnet
	// manager is the port of the SM that it last saw, while it was in the subnet managed.
	manager hw.GUID
	managed *subnet
	// adopted is set once the copies that it came with have been looked at.
	adopted bool
}

func (l *link) update(now time.Time, i hw.Interface) {
	if i.Up() != l.Up() {
		l.since = now
	}
	if i.Up() && l.cut {
		l.subnet = new(subnet) // its cable may now lead elsewhere
	}
	l.Interface = i
	l.cut = !l.Up() && (l.cut || !l.Carrier && (l.Disabled || l.Port.State != hw.PortActive))
	l.failed = !l.Up() && (l.failed || l.cut)
}

// judge fails an active port that stays without carrier while a sibling has it, as when it has lost its partition.
func (l *link) judge(now time.Time, siblings []*link, plan *plan) {
	if l.Up() {
		plan.reached(now, l.since.Add(holdDown))
		return
	}
	for _, other := range siblings {
		if !l.failed && other.canServe(l, l.subnet) {
			l.failed = plan.reached(now, l.since.Add(rejoinTime)) && plan.reached(now, other.since.Add(rejoinTime))
		}
	}
}

// sawManager lets a link that has come back find its subnet while no sibling is up to hear it.
func (l *link) sawManager(port hw.GUID) {
	if port == l.manager {
		l.subnet.join(l.managed)
	}
	l.manager, l.managed = port, l.subnet
}

func (l *link) isSettled(now time.Time) bool { return l.Up() && now.Sub(l.since) >= holdDown }

func (l *link) partition() hw.PKey { return l.PKey.Partition() }

// canServe reports whether the link could stand in for home, which was last in s.
func (l *link) canServe(home *link, s *subnet) bool {
	return l.Up() && l.Addr.GID != home.Addr.GID && l.subnet.is(s)
}

// own returns the administrator's IPs, each with the widest prefix that the link has for it:
// rdma_cm rejects a request that comes in by an interface with no route back.
func (l *link) own() (prefixes []netip.Prefix) {
	for _, p := range l.OwnPrefixes() {
		bits := p.Bits()
		for _, other := range l.OwnPrefixes() {
			if other.Contains(p.Addr()) {
				bits = min(bits, other.Bits())
			}
		}
		prefixes = append(prefixes, netip.PrefixFrom(p.Addr(), bits))
	}
	return prefixes
}
