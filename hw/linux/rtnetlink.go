package linux

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A netdev is an IPoIB interface, or a bond of them, as rtnetlink describes it.
type netdev struct {
	id   hw.InterfaceID
	name string
	// master is the bond or VRF that it belongs to, or 0.
	master          hw.InterfaceID
	addr, broadcast hw.Addr
	carrier         bool
	carrierChanges  uint32
	child           bool
	disabled        bool
	noARP           bool
	// prefixes holds the administrator's IPs, and copies holds takeover's.
	prefixes, copies []netip.Prefix
	// unanswered holds the IPs for which the kernel ignores ARP on this interface.
	unanswered []netip.Addr
}

// dumpNetdevs lists the IPoIB interfaces. It asks the kernel, because /sys/class/net
// shows the network namespace of whoever mounted it.
func dumpNetdevs() ([]netdev, error) {
	conn, err := dialRoute(0)
	if err != nil {
		return nil, err
	}
	defer conn.Close()

	// A network manager removes the IPs just after the carrier goes. Reading the addresses
	// first makes sure that such an IP never seems to have left an interface with carrier.
	addrs, err := dump(conn, unix.RTM_GETADDR, unix.SizeofIfAddrmsg)
	if err != nil {
		return nil, fmt.Errorf("listing IP addresses: %w", err)
	}
	links, err := dump(conn, unix.RTM_GETLINK, unix.SizeofIfInfomsg)
	if err != nil {
		return nil, fmt.Errorf("listing interfaces: %w", err)
	}
	devs := parseNetdevs(links, addrs)
	machineTree().markUnanswered(devs, kernelRouter(conn))
	return devs, nil
}

func parseNetdevs(links, addrs []netlink.Message) []netdev {
	var usable []address
	for _, m := range addrs {
		if a, ok := parseAddress(m.Data); ok {
			usable = append(usable, a)
		}
	}
	// The primary address must come first. The kernel lists IPv4 addresses in that order, but IPv6 ones newest first.
	slices.SortStableFunc(usable, func(a, b address) int { return cmp.Compare(a.ipv6Since, b.ipv6Since) })

	prefixes := make(map[hw.InterfaceID][]netip.Prefix)
	copies := make(map[hw.InterfaceID][]netip.Prefix)
	for _, a := range usable {
		if a.isCopy {
			copies[a.on] = append(copies[a.on], a.prefix)
		} else {
			prefixes[a.on] = append(prefixes[a.on], a.prefix)
		}
	}

	var devs []netdev
	for _, m := range links {
		if dev, ok := parseLink(m.Data); ok {
			dev.prefixes = prefixes[dev.id]
			dev.copies = copies[dev.id]
			devs = append(devs, dev)
		}
	}
	return devs
}

// interfaceOf returns the interface that a link or address event is about. An
// ifinfomsg and an ifaddrmsg keep the index in the same place.
func interfaceOf(body []byte) hw.InterfaceID {
	return hw.InterfaceID(decodeStruct[unix.IfAddrmsg](body).Index)
}

// isIPoIB reports whether an ifinfomsg has InfiniBand's link type.
func isIPoIB(body []byte) bool {
	return decodeStruct[unix.IfInfomsg](body).Type == unix.ARPHRD_INFINIBAND
}

// parseLink reads an ifinfomsg and its attributes. It accepts only a link
// with InfiniBand's type and its 20-byte addresses.
func parseLink(body []byte) (netdev, bool) {
	header := decodeStruct[unix.IfInfomsg](body)
	if header.Type != unix.ARPHRD_INFINIBAND {
		return netdev{}, false
	}
	attrs, err := netlink.NewAttributeDecoder(body[unix.SizeofIfInfomsg:])
	if err != nil {
		return netdev{}, false
	}

	const running = unix.IFF_UP | unix.IFF_LOWER_UP
	dev := netdev{
		id:       hw.InterfaceID(header.Index),
		carrier:  header.Flags&running == running,
		disabled: header.Flags&unix.IFF_UP == 0,
		noARP:    header.Flags&unix.IFF_NOARP != 0,
	}
	var addr, broadcast []byte
	for attrs.Next() {
		switch attrs.Type() {
		case unix.IFLA_IFNAME:
			dev.name = attrs.String()
		case unix.IFLA_ADDRESS:
			addr = attrs.Bytes()
		case unix.IFLA_BROADCAST:
			broadcast = attrs.Bytes()
		case unix.IFLA_CARRIER_CHANGES:
			dev.carrierChanges = attrs.Uint32()
		case unix.IFLA_MASTER:
			dev.master = hw.InterfaceID(attrs.Uint32())
		case unix.IFLA_LINK:
			if parent := hw.InterfaceID(attrs.Uint32()); parent != dev.id {
				dev.child = true
			}
		case unix.IFLA_LINK_NETNSID:
			dev.child = true // Its parent is in another namespace, and may have the same index there.
		}
	}
	if attrs.Err() != nil || len(addr) != hw.AddrLen || len(broadcast) != hw.AddrLen {
		return netdev{}, false
	}
	dev.addr = hw.AddrFrom([hw.AddrLen]byte(addr))
	dev.broadcast = hw.AddrFrom([hw.AddrLen]byte(broadcast))
	return dev, true
}

// An address is an IP on an interface, as rtnetlink describes it.
type address struct {
	on     hw.InterfaceID
	prefix netip.Prefix
	// ipv6Since is when an IPv6 address was added, in hundredths of a second from boot.
	ipv6Since uint32
	isCopy    bool
}

// parseAddress reads an ifaddrmsg and its attributes. It refuses the addresses that peers
// cannot use: those that have not passed duplicate detection, and IPv6's link-local ones.
func parseAddress(body []byte) (address, bool) {
	if len(body) < unix.SizeofIfAddrmsg {
		return address{}, false
	}
	header := decodeStruct[unix.IfAddrmsg](body)
	attrs, err := netlink.NewAttributeDecoder(body[unix.SizeofIfAddrmsg:])
	if err != nil || header.Flags&(unix.IFA_F_TENTATIVE|unix.IFA_F_DADFAILED) != 0 {
		return address{}, false
	}

	var local, other netip.Addr
	var createdAt, metric uint32
	for attrs.Next() {
		switch attrs.Type() {
		case unix.IFA_LOCAL:
			local, _ = netip.AddrFromSlice(attrs.Bytes())
		case unix.IFA_ADDRESS:
			other, _ = netip.AddrFromSlice(attrs.Bytes())
		case unix.IFA_CACHEINFO:
			createdAt = decodeStruct[unix.IfaCacheinfo](attrs.Bytes()).Cstamp
		case unix.IFA_RT_PRIORITY:
			metric = attrs.Uint32()
		}
	}
	// Where there is an IFA_LOCAL, IFA_ADDRESS may be the far end of a point-to-point link.
	ip := cmp.Or(local, other)

	a := address{
		on:     hw.InterfaceID(header.Index),
		prefix: netip.PrefixFrom(ip, int(header.Prefixlen)),
		isCopy: metric == copyMetric && header.Flags&unix.IFA_F_PERMANENT == 0,
	}
	if ip.Is6() {
		a.ipv6Since = createdAt
	}
	isIPv6LinkLocal := ip.Is6() && ip.IsLinkLocalUnicast()
	return a, a.prefix.IsValid() && !isIPv6LinkLocal
}
