package linux

import (
	"encoding/binary"
	"net/netip"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/hw"
)

func (t tree) answersForSiblings(name string) bool {
	mode := t.setting(name, "arp_ignore")
	return mode != answerOwnAddresses && mode != answerOwnSubnets && mode != answerNever
}

// A route is an entry of the kernel's tables. The zero route is unknown.
type route struct {
	by   hw.InterfaceID
	bits int
}

// A router finds the route that a packet from one of an interface's IPs would take.
type router func(dev *netdev, from, to netip.Addr) route

// detours reports whether packets from an interface's IP to a subnet's other hosts leave by another interface.
func (routeOf router) detours(dev *netdev, ip netip.Addr, subnet netip.Prefix, local map[netip.Addr]bool) bool {
	peer := subnet.Addr().Next()
	for local[peer] {
		peer = peer.Next()
	}
	if !subnet.Contains(peer) {
		return false
	}
	// A narrower route says nothing of the rest of the subnet.
	back := routeOf(dev, ip, peer)
	return back.by != 0 && back.by != dev.id && back.bits <= subnet.Bits()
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

// markUnanswered finds the IPv4 addresses for which each interface's kernel ignores ARP.
// Where it cannot tell, it takes the kernel to answer.
func (t tree) markUnanswered(devs []netdev, routeOf router) {
	var all []netip.Prefix
	for _, dev := range devs {
		all = append(all, dev.prefixes...)
	}
	local := localIPs(devs)
	for i := range devs {
		dev := &devs[i]
		if !dev.carrier || len(dev.prefixes) == 0 {
			continue
		}
		mode := t.setting(dev.name, "arp_ignore")
		// Under either filter, it answers only those whom it would reach by the same interface.
		filters := t.setting(dev.name, "rp_filter") == strictPath || t.setting(dev.name, "arp_filter") != 0
		isFiltered := func(ip netip.Addr) bool { return routeOf.detours(dev, ip, subnetOf(ip, dev.prefixes, all), local) }
		for _, prefix := range dev.prefixes {
			ip := prefix.Addr()
			if ip.Is4() && (dev.noARP || mode == answerNever || mode == answerOwnSubnets && !subnetOf(ip, dev.prefixes).IsValid() || filters && isFiltered(ip)) {
				dev.unanswered = append(dev.unanswered, ip)
			}
		}
	}
}

// subnetOf returns the first subnet in the lists that has room for ip and another host.
func subnetOf(ip netip.Addr, lists ...[]netip.Prefix) netip.Prefix {
	for _, list := range lists {
		for _, prefix := range list {
			if !prefix.IsSingleIP() && prefix.Contains(ip) {
				return prefix.Masked()
			}
		}
	}
	return netip.Prefix{}
}

// kernelRouter asks for the way out, as the kernel's own filters do. To ask for the
// way in would have it log a martian each time.
func kernelRouter(conn *netlink.Conn) router {
	return func(dev *netdev, from, to netip.Addr) route {
		attrs := netlink.NewAttributeEncoder()
		attrs.Bytes(unix.RTA_SRC, from.AsSlice())
		attrs.Bytes(unix.RTA_DST, to.AsSlice())
		if dev.master != 0 {
			attrs.Uint32(unix.RTA_OIF, uint32(dev.master)) // a VRF has its own table
		}
		body, err := attrs.Encode()
		if err != nil {
			return route{}
		}
		header := native(unix.RtMsg{Family: unix.AF_INET, Src_len: 32, Dst_len: 32, Flags: unix.RTM_F_FIB_MATCH})
		replies, err := conn.Execute(netlink.Message{Header: netlink.Header{Type: unix.RTM_GETROUTE, Flags: netlink.Request}, Data: append(header, body...)})
		if err != nil || len(replies) != 1 {
			return route{}
		}
		return parseRoute(replies[0].Data)
	}
}

// parseRoute reads an rtmsg and its attributes. A route with several next hops has no one interface.
func parseRoute(body []byte) (r route) {
	var header unix.RtMsg
	n, err := binary.Decode(body, binary.NativeEndian, &header)
	if err != nil || header.Type != unix.RTN_UNICAST {
		return route{}
	}
	attrs, err := netlink.NewAttributeDecoder(body[n:])
	for err == nil && attrs.Next() {
		if attrs.Type() == unix.RTA_OIF {
			r = route{hw.InterfaceID(attrs.Uint32()), int(header.Dst_len)}
		}
	}
	return r
}
