package neigh

import (
	"iter"
	"maps"
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// An Index is the two levels, and four more ways into the second. Its methods keep
// them all in step, note what they alter, and decide nothing.
type Index struct {
	level1 map[ipKey]hw.GUID
	// confirmed dates the IPs of legacy holders, which vouch for one at a time.
	confirmed map[ipKey]mono.Time
	level2    map[hw.GUID]*Node
	names     map[string]*Node
	// ports leads to the first endpoint on each port, and that to the next.
	ports     map[hw.GUID]*Endpoint
	lids      lidIndex
	pools     map[string]map[*Endpoint]struct{}
	endpoints int
	// States counts the endpoints in each.
	States [Down + 1]int
	// Nodes join unused, and eviction moves those that were looked up to used.
	unused, used queue
	changes      *Changes
}

type ipKey struct {
	ip        [16]byte
	partition hw.PKey
}

func keyOf(ip netip.Addr, partition hw.PKey) ipKey { return ipKey{ip.As16(), partition} }

func (x *Index) init(changes *Changes) {
	x.level1, x.level2 = map[ipKey]hw.GUID{}, map[hw.GUID]*Node{}
	x.names, x.ports, x.changes = map[string]*Node{}, map[hw.GUID]*Endpoint{}, changes
	x.confirmed, x.pools = map[ipKey]mono.Time{}, map[string]map[*Endpoint]struct{}{}
	x.unused.init()
	x.used.init()
}

// Size returns the entries of levels 1 and 2, and the number of endpoints.
func (x *Index) Size() (ips, nodes, endpoints int) { return len(x.level1), len(x.level2), x.endpoints }

// GUIDs returns those of all nodes.
func (x *Index) GUIDs() []hw.GUID {
	return slices.AppendSeq(make([]hw.GUID, 0, len(x.level2)), maps.Keys(x.level2))
}

// Nodes yields them all, in a map's order, which is as good as random.
func (x *Index) Nodes() iter.Seq[*Node] { return maps.Values(x.level2) }

// Node returns the node with this GUID, or nil.
func (x *Index) Node(guid hw.GUID) *Node { return x.level2[guid] }

// Named returns the node with this name, or nil.
func (x *Index) Named(name string) *Node { return x.names[name] }

// Holder returns the endpoint that holds an IP, or nil.
func (x *Index) Holder(ip netip.Addr, partition hw.PKey) *Endpoint {
	if guid, ok := x.level1[keyOf(ip, partition)]; ok {
		for _, ep := range x.level2[guid].Endpoints {
			if ep.Partition == partition && slices.Contains(ep.IPs, ip) {
				return ep
			}
		}
	}
	return nil
}

// Confirmed returns when a legacy endpoint last showed that it holds an IP, or does not answer for it.
func (x *Index) Confirmed(ip netip.Addr, partition hw.PKey) mono.Time {
	return x.confirmed[keyOf(ip, partition)]
}

// OnPort yields the endpoints on a port, whichever nodes they belong to.
func (x *Index) OnPort(port hw.GUID) func(yield func(*Endpoint) bool) {
	return func(yield func(*Endpoint) bool) {
		for ep := x.ports[port]; ep != nil && yield(ep); {
			ep = ep.nextOnPort
		}
	}
}

// Endpoint returns the endpoint with this address, or nil.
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

// bind dates an IP that the endpoint holds.
func (x *Index) bind(ep *Endpoint, ip netip.Addr, confirmed mono.Time) {
	key := keyOf(ip, ep.Partition)
	x.level1[key] = ep.Node.GUID
	if delete(x.confirmed, key); confirmed != 0 {
		x.confirmed[key] = confirmed
	}
}

func (x *Index) unbind(ep *Endpoint, ip netip.Addr) {
	delete(x.level1, keyOf(ip, ep.Partition))
	delete(x.confirmed, keyOf(ip, ep.Partition))
}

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

func (x *Index) release(ep *Endpoint, ip netip.Addr) {
	i := slices.Index(ep.IPs, ip)
	if i < int(ep.recorded) {
		ep.recorded--
	}
	if i == 0 {
		ep.IPs = ep.IPs[1:] // which spares a copy for each when all move in turn
	} else {
		ep.IPs = slices.Concat(ep.IPs[:i], ep.IPs[i+1:])
	}
	x.unbind(ep, ip)
	x.alter(ep)
}

func (x *Index) releaseAll(ep *Endpoint) {
	for _, ip := range ep.IPs {
		x.unbind(ep, ip)
	}
	ep.IPs, ep.recorded = ep.IPs[len(ep.IPs):], 0
	x.alter(ep)
}

// ensureNode returns the node with this GUID. One that it adds must be given an endpoint.
func (x *Index) ensureNode(guid hw.GUID) *Node {
	n := x.level2[guid]
	if n == nil {
		n = &Node{GUID: guid}
		n.Endpoints = n.usualEndpoints[:0]
		x.level2[guid] = n
		x.unused.push(n)
	}
	return n
}

// setName gives a node a name that no other has, or none.
func (x *Index) setName(n *Node, name string) {
	delete(x.names, n.Name)
	n.Name = name
	if name != "" {
		x.names[name] = n
	}
	x.changes.Altered = append(x.changes.Altered, n.GUID)
}

func (x *Index) add(n *Node, addr hw.Addr, partition hw.PKey) *Endpoint {
	ep := &Endpoint{Node: n, GID: addr.GID, QPN: addr.QPN, Partition: partition, nextOnPort: x.ports[addr.GID.GUID()]}
	ep.IPs = ep.firstIP[:0]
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
	ep.Node, to.Endpoints = to, append(to.Endpoints, ep)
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
	switch first := x.ports[ep.Port()]; {
	case first != ep:
		for first.nextOnPort != ep {
			first = first.nextOnPort
		}
		first.nextOnPort = ep.nextOnPort
	case ep.nextOnPort != nil:
		x.ports[ep.Port()] = ep.nextOnPort
	default:
		delete(x.ports, ep.Port())
	}
	x.detach(ep)
	ep.nextOnPort = nil // so that a stray pointer to it keeps nothing else alive
	x.endpoints--
	x.States[ep.state]--
	for other := range x.OnPort(ep.Port()) {
		if other.GID == ep.GID && other.Partition == ep.Partition {
			return
		}
	}
	x.changes.Gone = append(x.changes.Gone, ep)
}

// detach takes an endpoint from its node. A name goes with the last listed
// endpoint, and the node with the last of all.
func (x *Index) detach(ep *Endpoint) {
	x.alter(ep)
	n := ep.Node
	ep.Node = nil
	n.Endpoints = slices.DeleteFunc(n.Endpoints, func(other *Endpoint) bool { return other == ep })
	if !n.HasListed() {
		x.setName(n, "")
		n.records = nil
	}
	if len(n.Endpoints) == 0 {
		delete(x.level2, n.GUID)
		n.leaveQueue()
	}
}
