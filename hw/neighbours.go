package hw

import (
	"context"
	"net/netip"
)

// A NeighbourTable is the kernel's own table of its peers' hardware addresses. IP and rdma_cm
// take a peer's address from there. The table is that of one network namespace.
type NeighbourTable interface {
	// WatchNeighbours calls the observer, from one goroutine, until ctx ends. It then returns nil.
	// Its first call lists the table.
	WatchNeighbours(ctx context.Context, o NeighbourObserver) error
	// SolicitAt is Solicit for one endpoint, from one of the interface's IPv6 addresses.
	// If the endpoint has the IP, its answer replaces the address in the table.
	SolicitAt(from InterfaceID, to Addr, source, ip netip.Addr) error
}

// A NeighbourObserver follows the entries of IPoIB interfaces in a NeighbourTable.
type NeighbourObserver interface {
	// NeighboursListed gives every entry that has an address. It is called again whenever changes have been missed.
	NeighboursListed([]NeighbourEntry)
	// NeighbourChanged gives an entry that is new, has changed or is gone.
	NeighbourChanged(NeighbourEntry)
}

// A NeighbourEntry is what the kernel holds for one IP on one interface.
type NeighbourEntry struct {
	Interface InterfaceID
	IP        netip.Addr
	// Addr is zero if the entry is gone, or the kernel is still asking or has given up.
	// The kernel then asks before it next uses the IP.
	Addr Addr
	// Permanent is set for an entry that an administrator has fixed. No packet changes it.
	Permanent bool
}

// HasAddr reports whether the kernel would use the entry without asking.
func (e NeighbourEntry) HasAddr() bool { return e.Addr != Addr{} }
