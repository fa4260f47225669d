package ibarp

import (
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
)

// The cache has two levels, and two more ways into the second. Its methods keep
// all four in step, and decide nothing.
type cache struct {
	level1 map[ipKey]binding
	level2 map[hw.GUID]*node
	names  map[string]*node
	// ports leads to the first endpoint on each port, and that to the next.
	ports     map[hw.GUID]*endpoint
	endpoints int
	// Nodes join unasked, and eviction moves those that were asked for to asked.
	unasked, asked queue
}

type ipKey struct {
	ip        [16]byte
	partition hw.PKey
}

func keyOf(ip netip.Addr, partition hw.PKey) ipKey { return ipKey{ip.As16(), partition} }

// A binding is an entry of level 1.
type binding struct {
	guid hw.GUID
	// confirmed is for legacy holders, which vouch for one IP at a time.
	confirmed instant
}

func (c *cache) init() {
	c.level1, c.level2 = map[ipKey]binding{}, map[hw.GUID]*node{}
	c.names, c.ports = map[string]*node{}, map[hw.GUID]*endpoint{}
	c.unasked.init()
	c.asked.init()
}

// holder returns the endpoint that holds an IP, or nil.
func (c *cache) holder(ip netip.Addr, partition hw.PKey) *endpoint {
	b, ok := c.level1[keyOf(ip, partition)]
	if !ok {
		return nil
	}
	for _, ep := range c.level2[b.guid].endpoints {
		if ep.partition == partition && slices.Contains(ep.ips, ip) {
			return ep
		}
	}
	return nil
}

func (c *cache) confirmed(ip netip.Addr, partition hw.PKey) instant {
	return c.level1[keyOf(ip, partition)].confirmed
}

// setConfirmed dates an IP that the endpoint holds.
func (c *cache) setConfirmed(ep *endpoint, ip netip.Addr, t instant) {
	c.level1[keyOf(ip, ep.partition)] = binding{ep.node.guid, t}
}

// hold gives an endpoint an IP that nobody holds.
func (c *cache) hold(ep *endpoint, ip netip.Addr) {
	ep.ips = append(ep.ips, ip)
	c.setConfirmed(ep, ip, 0)
}

func (c *cache) release(ep *endpoint, ip netip.Addr) {
	if i := slices.Index(ep.ips, ip); i == 0 {
		ep.ips = ep.ips[1:] // which spares a copy for each when all move in turn
	} else {
		ep.ips = slices.Concat(ep.ips[:i], ep.ips[i+1:])
	}
	delete(c.level1, keyOf(ip, ep.partition))
}

func (c *cache) releaseAll(ep *endpoint) {
	for _, ip := range ep.ips {
		delete(c.level1, keyOf(ip, ep.partition))
	}
	ep.ips = ep.ips[len(ep.ips):]
}

// node returns the node with this GUID. One that it adds must be given an endpoint.
func (c *cache) node(guid hw.GUID) *node {
	n := c.level2[guid]
	if n == nil {
		n = &node{guid: guid}
		n.endpoints = n.usualEndpoints[:0]
		c.level2[guid] = n
		c.unasked.push(n)
	}
	return n
}

// setName gives a node a name that no other has, or none.
func (c *cache) setName(n *node, name string) {
	delete(c.names, n.name)
	if n.name = name; name != "" {
		c.names[name] = n
	}
}

func (c *cache) removeNode(n *node) {
	for len(n.endpoints) > 0 {
		c.removeEndpoint(n.endpoints[len(n.endpoints)-1])
	}
}

// onPort yields the endpoints on a port, whichever nodes they belong to.
func (c *cache) onPort(port hw.GUID) func(yield func(*endpoint) bool) {
	return func(yield func(*endpoint) bool) {
		for ep := c.ports[port]; ep != nil; ep = ep.nextOnPort {
			if !yield(ep) {
				return
			}
		}
	}
}

func (c *cache) allEndpoints(yield func(*endpoint) bool) {
	for _, n := range c.level2 {
		for _, ep := range n.endpoints {
			if !yield(ep) {
				return
			}
		}
	}
}

// endpoint returns the endpoint with this address, or nil.
func (c *cache) endpoint(addr hw.Addr, partition hw.PKey) *endpoint {
	for ep := range c.onPort(addr.GID.GUID()) {
		if ep.partition == partition && ep.addr().Same(addr) {
			return ep
		}
	}
	return nil
}

func (c *cache) addEndpoint(n *node, addr hw.Addr, partition hw.PKey) *endpoint {
	ep := &endpoint{node: n, gid: addr.GID, qpn: addr.QPN, partition: partition, nextOnPort: c.ports[addr.GID.GUID()]}
	ep.ips, ep.pairs = ep.firstIP[:0], ep.firstPair[:0]
	c.ports[ep.port()] = ep
	n.endpoints = append(n.endpoints, ep)
	c.endpoints++
	return ep
}

// moveEndpoint gives an endpoint, with its IPs, to another node.
func (c *cache) moveEndpoint(ep *endpoint, to *node) {
	if ep.node.asked {
		to.markAsked()
	}
	c.detach(ep)
	ep.node = to
	to.endpoints = append(to.endpoints, ep)
	for _, ip := range ep.ips {
		c.setConfirmed(ep, ip, c.confirmed(ip, ep.partition))
	}
}

func (c *cache) removeEndpoint(ep *endpoint) {
	c.releaseAll(ep)
	switch first := c.ports[ep.port()]; {
	case first != ep:
		for first.nextOnPort != ep {
			first = first.nextOnPort
		}
		first.nextOnPort = ep.nextOnPort
	case ep.nextOnPort != nil:
		c.ports[ep.port()] = ep.nextOnPort
	default:
		delete(c.ports, ep.port())
	}
	c.detach(ep)
	ep.nextOnPort = nil // so that a stray pointer to it keeps nothing else alive
	c.endpoints--
}

// detach takes an endpoint from its node. A name goes with the last listed
// endpoint, and the node with the last of all.
func (c *cache) detach(ep *endpoint) {
	n := ep.node
	ep.node = nil
	n.endpoints = slices.DeleteFunc(n.endpoints, func(other *endpoint) bool { return other == ep })
	if !n.hasListed() {
		c.setName(n, "")
		n.records = nil
	}
	if len(n.endpoints) == 0 {
		delete(c.level2, n.guid)
		n.leaveQueue()
	}
}
