package ibarp

import "github.com/ibarp/coredns-ibarp/ibarp/internal/wire"

// addressesPerNode is how many IPs, and endpoints, the cache allows for each node
// of its capacity, so that a few huge records cannot outgrow it.
const addressesPerNode = 16

// A queue is a ring of nodes through a head that is not itself an entry.
type queue struct{ head node }

func (q *queue) init() { q.head.older, q.head.newer = &q.head, &q.head }

func (q *queue) push(n *node) {
	n.older, n.newer = q.head.older, &q.head
	n.older.newer, q.head.older = n, n
}

func (q *queue) oldest() *node {
	if q.head.newer == &q.head {
		return nil
	}
	return q.head.newer
}

func (n *node) leaveQueue() {
	n.older.newer, n.newer.older = n.newer, n.older
	n.older, n.newer = nil, nil
}

func (c *cache) exceeds(capacity int) bool {
	addresses := capacity*addressesPerNode + wire.MaxIPs
	return len(c.level2) > capacity || len(c.level1) > addresses || c.endpoints > addresses
}

// victim returns the oldest node that nobody has asked for, and failing that one
// that has not been asked for lately. The cache must not be empty.
func (c *cache) victim() *node {
	for n := c.unasked.oldest(); n != nil; n = c.unasked.oldest() {
		if !n.asked {
			return n
		}
		n.leaveQueue()
		c.asked.push(n)
	}
	for {
		n := c.asked.oldest()
		if !n.recent {
			return n
		}
		n.recent = false
		n.leaveQueue()
		c.asked.push(n)
	}
}

func (e *Engine) trim() {
	for len(e.cache.level2) > 0 && e.cache.exceeds(e.cfg.Capacity) {
		e.forget(e.cache.victim(), "evicted")
		e.counters.evictions++
	}
}

// makeRoomOnPort drops the legacy endpoint that has been quiet the longest, since
// containers come and go without a word.
func (e *Engine) makeRoomOnPort(n *node, keep *endpoint) bool {
	var quietest *endpoint
	for _, ep := range n.endpoints {
		if !ep.listed && ep != keep && (quietest == nil || ep.heard < quietest.heard) {
			quietest = ep
		}
	}
	if quietest != nil {
		e.emitEndpoint(eventForgotten, quietest)
		e.cache.removeEndpoint(quietest)
	}
	return quietest != nil
}

func (e *Engine) forget(n *node, why string) {
	e.emit(eventForgotten, n, why)
	e.cache.removeNode(n)
}

// Flush forgets a target's node, or everything for the zero Target. It returns
// the number of nodes that it forgot.
func (e *Engine) Flush(t Target) int {
	e.lock()
	e.asking.forgetMisses()
	if t == (Target{}) {
		for _, l := range e.local.links {
			e.voidPaths(l)
		}
	}
	e.mu.Unlock()
	return e.eachNode(t, func(n *node) { e.forget(n, "flushed") })
}
