package linux

import (
	"net/netip"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A route is an entry of the kernel's routing tables. The zero route is unknown.
type route struct {
	// out is the interface by which packets leave.
	out hw.InterfaceID
	// bits is the length of the route's prefix.
	bits int
}

// A router finds the route that a packet from one of an interface's IPv4 addresses would take.
type router func(dev *netdev, from, to netip.Addr) route

// leavesByAnother reports whether packets from an interface's IP to the other hosts of
// a subnet leave by another interface. The set local holds this host's own IPs.
func (routeOf router) leavesByAnother(dev *netdev, ip netip.Addr, subnet netip.Prefix, local map[netip.Addr]bool) bool {
	peer := subnet.Addr().Next()
	for local[peer] {
		peer = peer.Next()
	}
	if !subnet.Contains(peer) {
		return false
	}
	r := routeOf(dev, ip, peer)
	// A route with a longer prefix says nothing of the rest of the subnet.
	coversSubnet := r.out != 0 && r.bits <= subnet.Bits()
	return coversSubnet && r.out != dev.id
}

func localIPs(devs []netdev) map[netip.Addr]bool {
	local := map[netip.Addr]bool{}
	for _, dev := range devs {
		for _, prefix := range dev.prefixes {
			local[prefix.Addr()] = true
		}
	}
	return local
}

// kernelRouter asks the kernel for the route of an outgoing packet, as its own filters do.
// Asking about an incoming packet would make it log a martian each time.
func kernelRouter(conn *netlink.Conn) router {
	return func(dev *netdev, from, to netip.Addr) route {
		attrs := netlink.NewAttributeEncoder()
		attrs.Bytes(unix.RTA_SRC, from.AsSlice())
		attrs.Bytes(unix.RTA_DST, to.AsSlice())
		if dev.master != 0 {
			attrs.Uint32(unix.RTA_OIF, uint32(dev.master)) // A VRF has its own table.
		}
		encoded, err := attrs.Encode()
		if err != nil {
			return route{}
		}
		header := encodeStruct(unix.RtMsg{Family: unix.AF_INET, Src_len: 32, Dst_len: 32, Flags: unix.RTM_F_FIB_MATCH})
		replies, err := request(conn, unix.RTM_GETROUTE, 0, append(header, encoded...))
		if err != nil || len(replies) != 1 {
			return route{}
		}
		return parseRoute(replies[0].Data)
	}
}

// parseRoute reads an rtmsg and its attributes. A route with several next hops has no single interface, and is unknown.
func parseRoute(body []byte) route {
	header := decodeStruct[unix.RtMsg](body)
	if header.Type != unix.RTN_UNICAST {
		return route{}
	}
	attrs, err := netlink.NewAttributeDecoder(body[unix.SizeofRtMsg:])
	if err != nil {
		return route{}
	}
	for attrs.Next() {
		if attrs.Type() == unix.RTA_OIF {
			return route{out: hw.InterfaceID(attrs.Uint32()), bits: int(header.Dst_len)}
		}
	}
	return route{}
}
