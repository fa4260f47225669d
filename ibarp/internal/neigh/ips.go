package neigh

import (
	"net/netip"
	"slices"
)

// A kernel answers ARP for more than its node's record lists: for the hosts that it is
// a proxy for, and for the IPs of other interfaces. An aware endpoint holds those as a
// legacy one would, and they are checked one at a time.

// Recorded returns the IPs that a record has given the endpoint, in its order.
func (ep *Endpoint) Recorded() []netip.Addr { return ep.IPs[:ep.recorded:ep.recorded] }

// Unrecorded reports whether an aware endpoint has an IP by its kernel's word alone.
func (ep *Endpoint) Unrecorded(ip netip.Addr) bool {
	return ep.Kind == Aware && slices.Contains(ep.IPs[ep.recorded:], ip)
}

// engineVouchesFor reports whether one of the endpoint's IPs stands or falls with its record.
func (ep *Endpoint) engineVouchesFor(ip netip.Addr) bool {
	return ep.Kind == Aware && !ep.Unrecorded(ip)
}

// hearUnrecorded takes an aware endpoint's standard reply, in case it is for such an IP.
func (c *Cache) hearUnrecorded(sender, holder *Endpoint, a Arrival) {
	switch ip := a.SenderIP; {
	case !ip.IsValid():
	case holder != nil && holder.Node == sender.Node && !sender.Unrecorded(ip) && (holder.Live() || holder.engineVouchesFor(ip)):
		// Its record has it, or this is ARP flux.
	case holder == sender || c.claims.ip(ip, holder, sender, a):
		q := WhoHas(ip, sender.Partition)
		c.Index.bind(sender, ip, c.now)
		c.changes.WorthAsking = append(c.changes.WorthAsking, q)
		c.found(q, sender.Node)
	}
}
