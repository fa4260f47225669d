package neigh

import (
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// Windows says how long an answer vouches for an endpoint. That time is the window.
//
// Each node that this host uses is checked once in a window. So the window grows with their number, and
// the rate of checks stays bounded, as RTCP's does (RFC 3550, section 6.2). What other hosts use does not count.
type Windows struct {
	cache *Cache
	// aware and legacy count the nodes that this host uses, and group those that answer anyone on the extended group.
	aware, legacy, group activeCount
}

// steadyPeriods is in how many periods a node must have been used to be in steady use.
// A job that is warmed and then started uses each peer in two.
const steadyPeriods = 3

// countedIn has the periods in which a node was last counted: for this host's use, and for its answers on the group.
type countedIn struct{ own, group uint16 }

func newWindows(c *Cache) Windows {
	// A node has one countedIn.own for two counts. So one numbers its periods evenly, and the other oddly.
	return Windows{
		cache:  c,
		aware:  activeCount{perNode: timers.WindowPerAware, period: 0},
		legacy: activeCount{perNode: timers.WindowPerLegacy, period: 1},
		group:  activeCount{perNode: timers.WindowPerAware},
	}
}

// For returns how long an endpoint of a kind is served without waiting for a check.
func (w *Windows) For(kind query.Kind) time.Duration {
	if kind == query.Aware {
		return w.of(&w.aware)
	}
	return w.of(&w.legacy)
}

func (w *Windows) of(count *activeCount) time.Duration {
	count.advance(w.cache.now, w.cache.Refresh)
	return count.window(w.cache.Refresh)
}

// sparesGroup reports whether the extended group has no room for an endpoint's check. It has room
// for one check of each node in the window that all the nodes that answer there would have together.
func (w *Windows) sparesGroup(ep *Endpoint) bool {
	groupWindow := w.of(&w.group)
	othersAskMore := groupWindow > w.of(&w.aware)*5/4
	isTooSoon := w.cache.now.Sub(ep.Heard) < groupWindow
	// A unicast makes both kernels ask the SA for a path, which pays only for a peer in steady use.
	return othersAskMore && isTooSoon && ep.Node.periodsInUse == steadyPeriods
}

// Use counts an endpoint that a lookup reaches by a link, and so will have to check. If only
// checks counted, peers that were all heard together would stay at the edge of a growing window.
func (w *Windows) Use(ep *Endpoint, via *self.Link) {
	count, weight := &w.aware, awareWeight(ep.Node, via)
	if !ep.IsAware() {
		count, weight = &w.legacy, min(len(ep.IPs), maxCheckedIPs)
	}
	n := ep.Node
	if w.cache.now.Sub(n.usedAt) >= w.cache.staleAge() {
		n.periodsInUse = 0
	}
	n.usedAt = w.cache.now
	if isNew := w.count(count, &n.countedIn.own, weight); isNew {
		n.periodsInUse = min(n.periodsInUse+1, steadyPeriods)
	}
}

// hear counts a node that answers anyone's check on the extended group.
func (w *Windows) hear(n *Node, a Arrival) {
	if a.Delivery == hw.Multicast && a.Kind == wire.Reply && a.isAnswer() {
		w.count(&w.group, &n.countedIn.group, awareWeight(n, a.Link))
	}
}

// awareWeight allows for an answer from each of a node's ports on a link's subnet. The usual node has up to two.
func awareWeight(n *Node, on *self.Link) int {
	ports := 0
	for ep := range n.Listed(on.Partition) {
		if ep.Live() && ep.Contact(on).Heard {
			ports++
		}
	}
	return ports / 2
}

// count counts a node once in each period, and reports whether it has done so now.
// The weight is how many nodes' worth of packets the node's check takes.
func (w *Windows) count(count *activeCount, lastPeriod *uint16, weight int) bool {
	count.advance(w.cache.now, w.cache.Refresh)
	if *lastPeriod == count.period {
		return false
	}
	*lastPeriod = count.period
	count.current += max(1, weight)
	return true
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
