package ibarp

import (
	"net/netip"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// Links is a snapshot of this host's interfaces. It never changes, so it is read without the engine's lock.
type Links struct {
	// GUID is this node's IPoIB GUID.
	GUID hw.GUID

	links    self.Links
	replaced chan struct{}
}

// Links returns the latest snapshot.
func (e *Engine) Links() *Links { return e.links.Load() }

func (e *Engine) publishLinks() {
	local := e.core.Self
	old := e.links.Swap(&Links{GUID: local.GUID, links: local.Links.Copy(), replaced: make(chan struct{})})
	if old != nil {
		close(old.replaced)
	}
}

// Replaced is closed once there is a newer snapshot.
func (l *Links) Replaced() <-chan struct{} { return l.replaced }

// Interfaces returns all the interfaces, up or down.
func (l *Links) Interfaces() []hw.Interface {
	var interfaces []hw.Interface
	for _, link := range l.links {
		interfaces = append(interfaces, link.Interface)
	}
	return interfaces
}

// OneOnEachSubnet returns the first interface with an active port, of each group that is known to share a subnet.
func (l *Links) OneOnEachSubnet() []hw.Interface {
	var chosen []hw.Interface
	var covered self.Links
	for _, link := range l.links {
		if link.Port.State != hw.PortActive {
			continue
		}
		shares := func(other *self.Link) bool { return other.Port.ID == link.Port.ID || other.Subnet == link.Subnet }
		if !covered.Any(shares) {
			chosen = append(chosen, link.Interface)
		}
		covered = append(covered, link)
	}
	return chosen
}

// CheckScope returns nil if a scope has an interface, up or down. Otherwise it returns query.ErrOffLink,
// or query.ErrNoInterface if there is not even an interface that matches the scope's patterns.
func (l *Links) CheckScope(scope query.Scope) error { return l.links.CheckScope(scope) }

// For returns the interfaces that a lookup in a scope takes into account. Those are all in the scope's partitions.
func (l *Links) For(scope query.Scope) *Links {
	if scope.IsZero() {
		return l
	}
	return &Links{GUID: l.GUID, links: l.links.InPartitionsOf(l.links.Within(scope)), replaced: l.replaced}
}

// OnLink reports whether the prefix of an interface, up or down, covers an IP.
func (l *Links) OnLink(ip netip.Addr) bool { return l.links.OnLink(ip) }

// AnyIsDown reports whether an interface that has an IP is down.
func (l *Links) AnyIsDown() bool {
	return l.links.Any(func(link *self.Link) bool { return !link.Up() && len(link.Prefixes) > 0 })
}

// AnyIsBare reports whether an active port has its interface disabled.
func (l *Links) AnyIsBare() bool { return l.links.Any((*self.Link).IsBare) }
