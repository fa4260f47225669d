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
	// NeighboursListed gives every entry that has an address or is Supplied. It is called again whenever changes have been missed.
	NeighboursListed([]NeighbourEntry)
	// NeighbourChanged gives an entry that is new, has changed or is gone.
	NeighbourChanged(NeighbourEntry)
	// NeighbourWanted gives the kernel's request for an IP's address, on an interface that is intercepted.
	// If no entry is written within a second, the kernel broadcasts.
	NeighbourWanted(on InterfaceID, ip netip.Addr)
}

// A NeighbourWriter answers for the kernel. Only one goroutine may use it at a time.
type NeighbourWriter interface {
	// Intercept takes all of a server's interfaces. If on is set, their kernel asks the NeighbourObserver before it
	// broadcasts. Wherever that ends, and on an interface that is new to it, it removes the Supplied entries.
	// It puts back the settings that are no longer needed, also those of a server that has crashed.
	Intercept(interfaces []Interface, on bool) error
	// WriteNeighbour adds or replaces an entry, and makes it a Supplied one.
	WriteNeighbour(on InterfaceID, ip netip.Addr, addr Addr) error
	// RemoveNeighbour removes an entry, if there is one.
	RemoveNeighbour(on InterfaceID, ip netip.Addr) error
}

// A NeighbourEntry is what the kernel holds for one IP on one interface.
type NeighbourEntry struct {
	Interface InterfaceID
	IP        netip.Addr
	// Addr is zero if the entry is gone, or the kernel is still asking or has given up.
	// The kernel then asks before it next uses the IP.
	Addr Addr
	// Permanent is set for an entry that an administrator has fixed, or that another program keeps.
	Permanent bool
	// Supplied is set for an entry that a NeighbourWriter has written. Packets still change
	// such an entry, but it does not count against the table's size, and the kernel never drops it.
	Supplied bool
	// InUse is set while the entry has lately been written or confirmed, or the kernel is checking it.
	InUse bool
}

// HasAddr reports whether the kernel would use the entry without asking.
func (e NeighbourEntry) HasAddr() bool { return e.Addr != Addr{} }
