package neigh

import "github.com/ibarp/coredns-ibarp/ibarp/internal/wire"

// addressesPerNode is how many IPs, and how many endpoints, the cache allows for each node
// of its capacity. A few huge records then cannot outgrow it.
const addressesPerNode = 16

// A queue holds nodes, oldest first. It is a ring through a head that is no entry itself.
type queue struct{ head Node }

func (q *queue) init() {
	q.head.older = &q.head
	q.head.newer = &q.head
}

// oldest returns nil if the queue is empty.
func (q *queue) oldest() *Node {
	if q.head.newer == &q.head {
		return nil
	}
	return q.head.newer
}

func (q *queue) push(n *Node) {
	newest := q.head.older
	n.older = newest
	n.newer = &q.head
	newest.newer = n
	q.head.older = n
}

func (n *Node) leaveQueue() {
	n.older.newer = n.newer
	n.newer.older = n.older
	n.older = nil
	n.newer = nil
}

func (x *Index) exceeds(capacity int) bool {
	if len(x.level2) == 0 {
		return false
	}
	maxAddresses := capacity*addressesPerNode + wire.MaxIPs
	return len(x.level2) > capacity || len(x.level1) > maxAddresses || x.endpoints > maxAddresses
}

// victim returns the oldest node that nobody has looked up. If there is none, it
// returns one that has not been looked up lately, by the second-chance algorithm.
func (x *Index) victim() *Node {
	for n := x.unused.oldest(); n != nil; n = x.unused.oldest() {
		if !n.used {
			return n
		}
		n.leaveQueue()
		x.used.push(n)
	}
	for {
		n := x.used.oldest()
		if !n.usedLately {
			return n
		}
		n.usedLately = false
		// A ready answer marks no node as used. Ending it makes the next lookup come here.
		x.changes.Altered = append(x.changes.Altered, n.GUID)
		n.leaveQueue()
		x.used.push(n)
	}
}
