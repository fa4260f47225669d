package neigh

import (
	"net/netip"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// A peer that was cut off, or whose engine was stalled, comes back without announcing itself.
// Questions to a group trouble every host, so they become rare. A question by unicast
// troubles nobody, so it is repeated for as long as somebody wants the peer.

// A Recall is one packet for a silent endpoint's kernel, or one for its engine, or both. Its silence has no consequence.
type Recall struct {
	Unicast
	// IP, if it is set, is what to ask the kernel for.
	IP         netip.Addr
	AsksEngine bool
}

// NeedsRecall reports whether the endpoint is dead, or has had an engine that no longer speaks for it.
func (ep *Endpoint) NeedsRecall() bool { return !ep.Live() || ep.Listed && !ep.IsAware() }

// RecallGap returns the time between two recalls of an endpoint. It is a little shorter than
// the window, so that a return is noticed as soon as a death would be.
func (k Checks) RecallGap(ep *Endpoint) time.Duration { return k.cache.Windows.For(ep.Kind) * 2 / 3 }

// LastAskedAt returns when the endpoint was last recalled or, if it is dead, last found so.
func (k Checks) LastAskedAt(ep *Endpoint) mono.Time {
	recalledAt := k.cache.Index.recalledAt[ep]
	if ep.Live() {
		return recalledAt
	}
	return max(recalledAt, ep.Heard)
}

// Recall asks an endpoint by unicast whether it is back.
func (k Checks) Recall(ep *Endpoint, via *self.Link) {
	c := k.cache
	c.Index.recalledAt[ep] = c.now
	c.Windows.Use(ep, via)
	recall := Recall{Unicast: Unicast{via, ep.Addr()}, AsksEngine: ep.Listed}
	canAsk := func(ip netip.Addr) bool { return ip.Is4() && via.Covers(ip) }
	if i := slices.IndexFunc(ep.IPs, canAsk); i >= 0 && !ep.Live() {
		recall.IP = ep.IPs[i]
	}
	c.changes.Recalls = append(c.changes.Recalls, recall)
}
