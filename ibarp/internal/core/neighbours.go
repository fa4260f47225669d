package core

import (
	"net/netip"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// This file says what the kernel's neighbour table should hold. It never asks the fabric.

// A Neighbour is the confirmed holder of an IP, as one of our links sees it.
type Neighbour struct {
	// Addr has the flags that the holder's kernel uses.
	Addr hw.Addr
	// HeardAt is when the holder last vouched for the IP.
	HeardAt mono.Time
	// Interface is the link's name.
	Interface string
	// Sender is the link's own address, and SenderIP the IP from which to ask the
	// holder. SenderIP is unset if the link has no suitable one.
	Sender   hw.Addr
	SenderIP netip.Addr
}

// Neighbour returns the holder of an IP, if an interface reaches it and a lookup could serve it without a new answer.
func (c *Core) Neighbour(on hw.InterfaceID, ip netip.Addr) (Neighbour, bool) {
	link := c.Self.Links.ByID(on)
	if link == nil || !link.Up() {
		return Neighbour{}, false
	}
	holder := c.Cache.Index.Holder(ip, link.Partition)
	if holder == nil || !holder.Contact(link).Reaches() {
		return Neighbour{}, false
	}
	if c.Cache.HasRival(holder, ip) || holder.IsSuspect() {
		return Neighbour{}, false // The IP may be moving, and the kernel may already have its next holder.
	}

	// The facts are graded as for a lookup that begins now.
	lookup := Lookup{core: c, links: c.Self.Links}
	lookup.Began = c.Now
	f := lookup.endpointFact(holder, link)
	if !holder.IsAware() || holder.Unrecorded(ip) {
		f = lookup.ipFact(holder, link, ip)
	}
	if lookup.gradeOf(f) >= expired {
		return Neighbour{}, false
	}
	addr := holder.Addr()
	addr.Flags = holder.Traits().Flags
	return Neighbour{Addr: addr, HeardAt: f.settledAt, Interface: link.Name, Sender: link.Addr, SenderIP: senderIP(link, ip)}, true
}

// MayHold reports whether, as far as the cache knows, an address still has an IP and is alive. The cache's word may be old.
func (c *Core) MayHold(on hw.InterfaceID, ip netip.Addr, addr hw.Addr) bool {
	link := c.Self.Links.ByID(on)
	if link == nil {
		return false
	}
	holder := c.Cache.Index.Holder(ip, link.Partition)
	return holder != nil && holder.Addr().Same(addr) && holder.Live() && !holder.IsSuspect()
}

// senderIP returns the link's IP in the target's subnet, or else its first of the target's family, or the zero Addr.
func senderIP(link *self.Link, target netip.Addr) netip.Addr {
	var first netip.Addr
	for _, prefix := range link.Prefixes {
		if prefix.Contains(target) {
			return prefix.Addr()
		}
		if !first.IsValid() && prefix.Addr().Is4() == target.Is4() {
			first = prefix.Addr()
		}
	}
	return first
}

// noteClaims lists the IPs that have found or lost a holder, and those that a new record gives to an active port.
func (c *Core) noteClaims(changes *neigh.Changes) {
	if !c.ListClaims {
		return
	}
	c.work.Claimed = append(c.work.Claimed, changes.Bound...)
	c.work.Claimed = append(c.work.Claimed, changes.Unbound...)
	for _, advertised := range changes.Advertised {
		c.work.Claimed = append(c.work.Claimed, advertised.IPs...)
	}
}
