package neigh

import "github.com/ibarp/coredns-ibarp/ibarp/internal/wire"

// addressesPerNode is how many IPs, and endpoints, the cache allows for each node
// of its capacity, so that a few huge records cannot outgrow it.
const addressesPerNode = 16

// A queue is a ring of nodes, oldest first, through a head that is not itself an entry.
type queue struct{ head Node }

func (q *queue) init() { q.head.older, q.head.newer = &q.head, &q.head }

func (q *queue) push(n *Node) {
	n.older, n.newer = q.head.older, &q.head
	n.older.newer, q.head.older = n, n
}

func (n *Node) leaveQueue() {
	n.older.newer, n.newer.older = n.newer, n.older
	n.older, n.newer = nil, nil
}

func (x *Index) exceeds(capacity int) bool {
	addresses := capacity*addressesPerNode + wire.MaxIPs
	return len(x.level2) > 0 && (len(x.level2) > capacity || len(x.level1) > addresses || x.endpoints > addresses)
}

// victim returns the oldest node that nobody has looked up, and failing that one
// that has not been looked up lately.
func (x *Index) victim() *Node {
	for n := x.unused.head.newer; n != &x.unused.head; n = x.unused.head.newer {
		if !n.used {
			return n
		}
		n.leaveQueue()
		x.used.push(n)
	}
	for {
		n := x.used.head.newer
		if !n.recent {
			return n
		}
		// A kept answer marks nothing, so its next lookup must come here again.
		n.recent, x.changes.Altered = false, append(x.changes.Altered, n.GUID)
		n.leaveQueue()
		x.used.push(n)
	}
}
