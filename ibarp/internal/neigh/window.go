package neigh

import (
	"time"

	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// Windows says how long an answer vouches for an endpoint. That time is the window.
//
// Each node in use is checked once in a window. So the window grows with their number, and
// the rate of checks stays bounded, as RTCP's does (RFC 3550, section 6.2).
type Windows struct {
	cache         *Cache
	aware, legacy activeCount
}

func newWindows(c *Cache) Windows {
	// A node has one countedIn for both counts. So one numbers its periods evenly, and the other oddly.
	return Windows{
		cache:  c,
		aware:  activeCount{perNode: timers.WindowPerAware, period: 0},
		legacy: activeCount{perNode: timers.WindowPerLegacy, period: 1},
	}
}

// For returns how long an endpoint of a kind is served without waiting for a check.
func (w *Windows) For(kind query.Kind) time.Duration {
	count := &w.legacy
	if kind == query.Aware {
		count = &w.aware
	}
	count.advance(w.cache.now, w.cache.Refresh)
	return count.window(w.cache.Refresh)
}

// Use counts an endpoint that a lookup reaches by a link, and so will have to check. If only
// checks counted, peers that were all heard together would stay at the edge of a growing window.
func (w *Windows) Use(ep *Endpoint, via *self.Link) {
	if ep.IsAware() {
		w.countAware(ep.Node, via)
		return
	}
	checkedIPs := min(len(ep.IPs), maxCheckedIPs)
	w.count(&w.legacy, ep.Node, checkedIPs)
}

// hear counts a node that answers anyone's check.
func (w *Windows) hear(n *Node, a Arrival) {
	if a.Kind == wire.Reply && a.isAnswer() {
		w.countAware(n, a.Link)
	}
}

// countAware allows for an answer from each of a node's ports on a link's subnet. The usual node has up to two.
func (w *Windows) countAware(n *Node, on *self.Link) {
	ports := 0
	for ep := range n.Listed(on.Partition) {
		if ep.Live() && ep.Contact(on).Heard {
			ports++
		}
	}
	w.count(&w.aware, n, ports/2)
}

// count notes that a node is in use. Its weight is how many nodes' worth of packets its check takes.
func (w *Windows) count(count *activeCount, n *Node, weight int) {
	count.advance(w.cache.now, w.cache.Refresh)
	if n.countedIn != count.period {
		n.countedIn = count.period
		count.current += max(1, weight)
	}
}

// An activeCount counts the nodes that are in use, in this period and in the last. A period lasts one window.
type activeCount struct {
	perNode           time.Duration
	current, previous int
	// period numbers the current period, which began at periodStart.
	period      uint16
	periodStart mono.Time
}

func (a *activeCount) window(refresh time.Duration) time.Duration {
	nodes := max(a.current, a.previous)
	window := max(timers.NarrowestWindow, time.Duration(nodes)*a.perNode)
	return min(window, refresh)
}

// advance starts a new period if the current one is over.
func (a *activeCount) advance(now mono.Time, refresh time.Duration) {
	window := a.window(refresh)
	age := now.Sub(a.periodStart)
	if age < window {
		return
	}
	if age < 2*window {
		a.previous = a.current
		a.periodStart = a.periodStart.Add(window)
	} else {
		a.previous = 0
		a.periodStart = now
	}
	a.current = 0
	a.period += 2
}
