package neigh

import (
	"iter"
	"maps"
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// An Index is the cache's two levels, and four more ways into the second: by name, port, LID
// and service. Its methods keep them all in step and note what they alter. They decide nothing.
type Index struct {
	level1 map[ipKey]hw.GUID
	level2 map[hw.GUID]*Node
	// confirmed says when a kernel last settled each IP. It lacks those that a record vouches for.
	confirmed map[ipKey]mono.Time
	// recalledAt says when an endpoint was last recalled. Few ever are, so it is no field of theirs.
	recalledAt map[*Endpoint]mono.Time

	names map[string]*Node
	// ports leads to the first endpoint on each port, and that endpoint to the next.
	ports map[hw.GUID]*Endpoint
	lids  lidIndex
	pools map[string]map[*Endpoint]struct{}

	endpoints int
	// States counts the endpoints in each state.
	States [Down + 1]int
	// A new node joins the queue unused. Eviction moves those that were looked up to the queue used.
	unused, used queue
	changes      *Changes
}

// An ipKey holds no pointer, unlike a netip.Addr, so the collector skips the maps that use it.
type ipKey struct {
	ip        [16]byte
	partition hw.PKey
}

func keyOf(ip netip.Addr, partition hw.PKey) ipKey { return ipKey{ip.As16(), partition} }

func (x *Index) init(changes *Changes) {
	*x = Index{
		level1:     map[ipKey]hw.GUID{},
		level2:     map[hw.GUID]*Node{},
		confirmed:  map[ipKey]mono.Time{},
		recalledAt: map[*Endpoint]mono.Time{},
		names:      map[string]*Node{},
		ports:      map[hw.GUID]*Endpoint{},
		pools:      map[string]map[*Endpoint]struct{}{},
		changes:    changes,
	}
	x.unused.init()
	x.used.init()
}

// Size returns the entries of levels 1 and 2, and the number of endpoints.
func (x *Index) Size() (ips, nodes, endpoints int) { return len(x.level1), len(x.level2), x.endpoints }

// GUIDs returns the GUIDs of all nodes, in no order.
func (x *Index) GUIDs() []hw.GUID {
	guids := make([]hw.GUID, 0, len(x.level2))
	return slices.AppendSeq(guids, maps.Keys(x.level2))
}

// Nodes yields all nodes. The order is that of the eviction queues, so the same steps give the same order.
func (x *Index) Nodes() iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		for _, q := range []*queue{&x.unused, &x.used} {
			for n := q.head.newer; n != &q.head; n = n.newer {
				if !yield(n) {
					return
				}
			}
		}
	}
}

// Node returns the node that has a GUID, or nil.
func (x *Index) Node(guid hw.GUID) *Node { return x.level2[guid] }

// Named returns the node that has a name, or nil.
func (x *Index) Named(name string) *Node { return x.names[name] }

// Holder returns the endpoint that holds an IP, or nil.
func (x *Index) Holder(ip netip.Addr, partition hw.PKey) *Endpoint {
	guid, ok := x.level1[keyOf(ip, partition)]
	if !ok {
		return nil
	}
	for _, ep := range x.level2[guid].Endpoints {
		if ep.Partition == partition && ep.Holds(ip) {
			return ep
		}
	}
	return nil
}

// Confirmed returns when a kernel last answered for an IP, or was found silent for it. It may return zero.
func (x *Index) Confirmed(ip netip.Addr, partition hw.PKey) mono.Time {
	return x.confirmed[keyOf(ip, partition)]
}

// OnPort yields the endpoints on a port, whichever nodes they belong to.
func (x *Index) OnPort(port hw.GUID) iter.Seq[*Endpoint] {
	return func(yield func(*Endpoint) bool) {
		for ep := x.ports[port]; ep != nil; ep = ep.nextOnPort {
			if !yield(ep) {
				return
			}
		}
	}
}

// Endpoint returns the endpoint that has an address, or nil.
func (x *Index) Endpoint(addr hw.Addr, partition hw.PKey) *Endpoint {
	for ep := range x.OnPort(addr.GID.GUID()) {
		if ep.Partition == partition && ep.Addr().Same(addr) {
			return ep
		}
	}
	return nil
}

// alter notes that lookups would see an endpoint differently.
func (x *Index) alter(ep *Endpoint) {
	x.changes.Altered = append(x.changes.Altered, ep.Node.GUID, ep.Port())
}

// bind files an IP that the endpoint holds in level 1, with the time at which it was confirmed, or zero.
func (x *Index) bind(ep *Endpoint, ip netip.Addr, confirmed mono.Time) {
	key := keyOf(ip, ep.Partition)
	x.level1[key] = ep.Node.GUID
	if confirmed == 0 {
		delete(x.confirmed, key)
	} else {
		x.confirmed[key] = confirmed
	}
}

func (x *Index) unbind(ep *Endpoint, ip netip.Addr) {
	key := keyOf(ip, ep.Partition)
	delete(x.level1, key)
	delete(x.confirmed, key)
	x.changes.Unbound = append(x.changes.Unbound, ip)
}

// unconfirm forgets when the endpoint's IPs were confirmed.
func (x *Index) unconfirm(ep *Endpoint) {
	for _, ip := range ep.IPs {
		x.bind(ep, ip, 0)
	}
	x.alter(ep)
}

// hold gives an endpoint an IP that nobody holds.
func (x *Index) hold(ep *Endpoint, ip netip.Addr) {
	ep.IPs = append(ep.IPs, ip)
	x.bind(ep, ip, 0)
	x.alter(ep)
	x.changes.Bound = append(x.changes.Bound, ip)
}

// release takes an IP from an endpoint. Answers share the old slice, so it is not changed.
func (x *Index) release(ep *Endpoint, ip netip.Addr) {
	i := slices.Index(ep.IPs, ip)
	if i < int(ep.recorded) {
		ep.recorded--
	}
	if i == 0 {
		ep.IPs = ep.IPs[1:] // This spares a copy for each IP when all move in turn.
	} else {
		ep.IPs = slices.Concat(ep.IPs[:i], ep.IPs[i+1:])
	}
	x.unbind(ep, ip)
	x.alter(ep)
}

// releaseAll takes all its IPs from an endpoint. New ones go after the old in memory, which answers may share.
func (x *Index) releaseAll(ep *Endpoint) {
	for _, ip := range ep.IPs {
		x.unbind(ep, ip)
	}
	ep.IPs = ep.IPs[len(ep.IPs):]
	ep.recorded = 0
	x.alter(ep)
}

// ensureNode returns the node that has a GUID. If it adds one, the caller must give that an endpoint.
func (x *Index) ensureNode(guid hw.GUID) *Node {
	n := x.level2[guid]
	if n == nil {
		n = &Node{GUID: guid}
		n.Endpoints = n.inlineEndpoints[:0]
		n.records = n.inlineRecord[:0]
		x.level2[guid] = n
		x.unused.push(n)
	}
	return n
}

// setName gives a node a name that no other node has, or no name.
func (x *Index) setName(n *Node, name string) {
	delete(x.names, n.Name)
	n.Name = name
	if name != "" {
		x.names[name] = n
	}
	x.changes.Altered = append(x.changes.Altered, n.GUID)
}

func (x *Index) add(n *Node, addr hw.Addr, partition hw.PKey) *Endpoint {
	ep := &Endpoint{Node: n, GID: addr.GID, QPN: addr.QPN, Partition: partition}
	ep.IPs = ep.inlineIP[:0]
	ep.nextOnPort = x.ports[ep.Port()]
	x.ports[ep.Port()] = ep
	n.Endpoints = append(n.Endpoints, ep)
	x.endpoints++
	x.States[ep.state]++
	x.alter(ep)
	return ep
}

// move gives an endpoint, with its IPs, to another node.
func (x *Index) move(ep *Endpoint, to *Node) {
	if ep.Node.used {
		to.MarkUsed()
	}
	x.detach(ep)
	ep.Node = to
	to.Endpoints = append(to.Endpoints, ep)
	for _, ip := range ep.IPs {
		x.bind(ep, ip, x.Confirmed(ip, ep.Partition))
	}
	x.alter(ep)
}

func (x *Index) removeNode(n *Node) {
	for len(n.Endpoints) > 0 {
		x.remove(n.Endpoints[len(n.Endpoints)-1])
	}
}

func (x *Index) remove(ep *Endpoint) {
	x.releaseAll(ep)
	x.lids.remember(ep, 0)
	x.setServices(ep, nil)
	delete(x.recalledAt, ep)
	x.unlinkFromPort(ep)
	x.detach(ep)
	x.endpoints--
	x.States[ep.state]--
	for other := range x.OnPort(ep.Port()) {
		if other.GID == ep.GID && other.Partition == ep.Partition {
			return // The port's paths are still of use.
		}
	}
	x.changes.Gone = append(x.changes.Gone, ep)
}

func (x *Index) unlinkFromPort(ep *Endpoint) {
	port := ep.Port()
	switch {
	case x.ports[port] != ep:
		previous := x.ports[port]
		for previous.nextOnPort != ep {
			previous = previous.nextOnPort
		}
		previous.nextOnPort = ep.nextOnPort
	case ep.nextOnPort != nil:
		x.ports[port] = ep.nextOnPort
	default:
		delete(x.ports, port)
	}
	ep.nextOnPort = nil // A stray pointer to the endpoint then keeps nothing else alive.
}

// unlist makes an endpoint a legacy one that stands alone, under the GUID of its port.
func (x *Index) unlist(ep *Endpoint) {
	n := ep.Node
	ep.Listed = false
	ep.lingers = false
	x.setServices(ep, nil)
	x.lids.set(ep, 0)
	x.alter(ep)
	if n.GUID != ep.Port() {
		x.move(ep, x.ensureNode(ep.Port()))
	}
	x.dropNameIfUnlisted(n)
}

// dropNameIfUnlisted lets a node's name go with its last listed endpoint.
func (x *Index) dropNameIfUnlisted(n *Node) {
	if !n.IsListedIn(self.AnyPartition) {
		x.setName(n, "")
		n.records = n.records[:0]
	}
}

// detach takes an endpoint from its node. The node itself goes with its last endpoint.
func (x *Index) detach(ep *Endpoint) {
	x.alter(ep)
	n := ep.Node
	ep.Node = nil
	n.Endpoints = slices.DeleteFunc(n.Endpoints, func(other *Endpoint) bool { return other == ep })
	x.dropNameIfUnlisted(n)
	if len(n.Endpoints) == 0 {
		delete(x.level2, n.GUID)
		n.leaveQueue()
	}
}
