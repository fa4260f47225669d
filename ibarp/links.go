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

	links self.Links
}

// Links returns the latest snapshot.
func (e *Engine) Links() *Links { return e.links.Load() }

func (e *Engine) publishLinks() {
	local := e.core.Self
	e.links.Store(&Links{GUID: local.GUID, links: local.Links.Copy()})
}

// CheckScope returns nil if a scope has an interface, up or down. Otherwise it returns query.ErrOffLink,
// or query.ErrNoInterface if there is not even an interface that matches the scope's patterns.
func (l *Links) CheckScope(scope query.Scope) error { return l.links.CheckScope(scope) }

// For returns the interfaces that a lookup in a scope takes into account. Those are all in the scope's partitions.
func (l *Links) For(scope query.Scope) *Links {
	if scope.IsZero() {
		return l
	}
	return &Links{GUID: l.GUID, links: l.links.InPartitionsOf(l.links.Within(scope))}
}

// OnLink reports whether the prefix of an interface, up or down, covers an IP.
func (l *Links) OnLink(ip netip.Addr) bool { return l.links.OnLink(ip) }

// AnyIsDown reports whether an interface that has an IP is down.
func (l *Links) AnyIsDown() bool {
	return l.links.Any(func(link *self.Link) bool { return !link.Up() && len(link.Prefixes) > 0 })
}

// AnyIsBare reports whether an active port has its interface disabled.
func (l *Links) AnyIsBare() bool { return l.links.Any((*self.Link).IsBare) }
