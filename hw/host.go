package hw

import (
	"context"
	"net/netip"
	"syscall"
)

// MaxARPLen is the largest ARP packet that fits a datagram at the usual MTU of 2,048.
const MaxARPLen = 2044

// ErrMTU is wrapped by Send's error for a packet that is larger than the interface's MTU.
var ErrMTU error = syscall.EMSGSIZE

// A Host is one machine's attachment to the fabric. Its methods may be called
// from many goroutines.
type Host interface {
	Watcher
	Link
	Neighbours
	SA
}

// A Watcher reports what happens on a host's interfaces.
type Watcher interface {
	// Watch calls the observer until ctx ends, and then returns nil. Its first call
	// reports the interfaces, even if there are none. While Watch runs, each interface
	// is a member of its extended group. The observer is not called after Watch returns.
	Watch(ctx context.Context, o Observer) error
}

// An Observer takes a host's reports. They may come from several goroutines, but
// never from within a call to the Host, and InterfacesChanged calls never overlap.
type Observer interface {
	// InterfacesChanged gives all interfaces, up or down, whenever one of them has
	// changed. The observer may keep the slice.
	InterfacesChanged([]Interface)
	// Received gives an ARP packet, whose bytes are valid only during the call.
	Received(Packet)
	// NeighbourAnswered gives a fresh answer to Solicit.
	NeighbourAnswered(Neighbour)
}

// A Link sends ARP.
type Link interface {
	// Send sends an ARP packet to an endpoint or a group, without blocking and
	// without keeping arp. Success does not mean delivery.
	Send(from InterfaceID, to Addr, arp []byte) error
}

// Neighbours finds the IPv6 addresses of hosts that do not run the engine.
type Neighbours interface {
	// Solicit asks once, without blocking, who has ip. Only a host that answers
	// now is reported, and never one from the kernel's neighbour table.
	Solicit(from InterfaceID, ip netip.Addr) error
}

// An SA is the subnet administrator, as reached from a host's ports.
type SA interface {
	// QueryPath blocks until the SA answers, its retries run out or ctx ends. Its
	// errors wrap ErrNoPath, ErrSASilent, ErrNoSAAccess or the context's. If ctx has no
	// deadline, it waits for under two seconds. With a later one, it can outwait an overloaded SA.
	QueryPath(ctx context.Context, q PathQuery) (Path, error)
	// QueryPathTable asks for a port's paths to all ports, and blocks as QueryPath does. The table also has
	// the port itself, switches and alias GUIDs. The query is sent only once, and a hardened SA may drop it.
	// The error is ErrSADeclined if the SA refuses it, or has more than MaxTablePaths.
	QueryPathTable(ctx context.Context, q TableQuery) ([]Path, error)
	// QueryLID asks which port has a LID, and blocks as QueryPath does. ErrNoPath
	// means that no port on that subnet has it. The port may be a switch's.
	QueryLID(ctx context.Context, from PortID, lid LID) (NodeRecord, error)
}

// A Delivery is how a packet was addressed. IPoIB tells a receiver no more than this.
type Delivery uint8

const (
	// Unicast is a packet for this interface alone.
	Unicast Delivery = iota
	// Broadcast is a packet on the standard group.
	Broadcast
	// Multicast is a packet on any other group, which for ARP is the extended one.
	Multicast
)

// A Packet is one received ARP packet.
type Packet struct {
	Interface InterfaceID
	Delivery  Delivery
	ARP       []byte
}

// A Neighbour is an answer to IPv6 neighbour discovery.
type Neighbour struct {
	Interface InterfaceID
	IP        netip.Addr
	Addr      Addr
}
