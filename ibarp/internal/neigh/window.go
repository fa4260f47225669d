package neigh

import (
	"time"

	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// The window is how long an answer vouches for an endpoint. It grows with the number
// of nodes that are being checked, as RTCP's interval does (RFC 3550, section 6.2).
const (
	narrowestWindow = 3 * time.Second
	// windowPerAware keeps a subnet's extended group to about 200 packets a second.
	windowPerAware = 12 * time.Millisecond
	// windowPerLegacy does as much for this host's own unicast, with two ports to a host.
	windowPerLegacy = 6 * time.Millisecond
)

// A census counts the nodes that were used here, or checked by anyone, in this window
// and the last. Each that is in use is checked at least once in every one.
type census struct {
	perNode           time.Duration
	began             mono.Time
	current, previous int
	// stamp marks the nodes that have been counted in this window.
	stamp uint16
}

func (s *census) window(now mono.Time, refresh time.Duration) time.Duration {
	size := func() time.Duration {
		return min(refresh, max(narrowestWindow, time.Duration(max(s.current, s.previous))*s.perNode))
	}
	switch age, window := now.Sub(s.began), size(); {
	case age >= 2*window:
		s.began, s.current, s.previous, s.stamp = now, 0, 0, s.stamp+2
	case age >= window:
		s.began, s.current, s.previous, s.stamp = s.began.Add(window), 0, s.current, s.stamp+2
	}
	return size()
}

// Windows has the census of each kind of peer.
type Windows struct {
	cache         *Cache
	aware, legacy census
}

func newWindows(c *Cache) Windows {
	return Windows{cache: c, aware: census{perNode: windowPerAware}, legacy: census{perNode: windowPerLegacy, stamp: 1}} // even stamps and odd
}

// Window returns how long an endpoint of a kind is served without waiting for a check.
func (c *Cache) Window(now mono.Time, kind Kind) time.Duration {
	if kind == Aware {
		return c.Windows.aware.window(now, c.Refresh)
	}
	return c.Windows.legacy.window(now, c.Refresh)
}

// count notes that a node is being checked, and how many nodes' worth of packets that takes.
func (w *Windows) count(s *census, n *Node, weight int) {
	if s.window(w.cache.now, w.cache.Refresh); n.counted != s.stamp {
		n.counted = s.stamp
		s.current += max(1, weight)
	}
}

// hear counts the answers to anyone's checks.
func (w *Windows) hear(n *Node, a Arrival) {
	if a.Kind == wire.Reply && a.isAnswer() {
		w.countAware(n, a.Link)
	}
}

// Use counts an endpoint that a lookup reaches by a link, and so will check in its time. If only
// checks counted, peers that were all heard together would stay at the edge of a growing window.
func (w *Windows) Use(ep *Endpoint, via *self.Link) {
	if ep.Kind == Aware {
		w.countAware(ep.Node, via)
	} else {
		w.count(&w.legacy, ep.Node, min(len(ep.IPs), maxCheckedIPs)) // a check asks for each
	}
}

// countAware allows for an answer from each of a node's ports on the subnet.
func (w *Windows) countAware(n *Node, on *self.Link) {
	ports := 0
	for ep := range n.Listed(on.Partition) {
		if ep.Live() && ep.Contact(on).Heard {
			ports++
		}
	}
	w.count(&w.aware, n, ports/2)
}
