package linux

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A netdev is an IPoIB interface, or a bond of them, as rtnetlink describes it.
type netdev struct {
	id, master      hw.InterfaceID
	name            string
	addr, broadcast hw.Addr
	carrier, child  bool
	disabled        bool
	carrierChanges  uint32
	noARP           bool
	prefixes        []netip.Prefix // the administrator's
	copies          []netip.Prefix
	unanswered      []netip.Addr
}

func dialRoute(groups uint32) (*netlink.Conn, error) {
	conn, err := netlink.Dial(unix.NETLINK_ROUTE, &netlink.Config{Groups: groups})
	if err != nil {
		return nil, fmt.Errorf("opening rtnetlink: %w", err)
	}
	return conn, nil
}

// dumpNetdevs asks the kernel, and not /sys/class/net, which shows the network
// namespace of whoever mounted it.
func dumpNetdevs() ([]netdev, error) {
	conn, err := dialRoute(0)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	links, err := dump(conn, unix.RTM_GETLINK, unix.SizeofIfInfomsg)
	if err != nil {
		return nil, fmt.Errorf("listing interfaces: %w", err)
	}
	addrs, err := dump(conn, unix.RTM_GETADDR, unix.SizeofIfAddrmsg)
	if err != nil {
		return nil, fmt.Errorf("listing IP addresses: %w", err)
	}
	devs := parseNetdevs(links, addrs)
	machineTree().markUnanswered(devs, kernelRouter(conn))
	return devs, nil
}

func dump(conn *netlink.Conn, kind netlink.HeaderType, headerLen int) ([]netlink.Message, error) {
	request := netlink.Message{Header: netlink.Header{Type: kind, Flags: netlink.Request | netlink.Dump}, Data: make([]byte, headerLen)}
	// A dump that a change interrupted can lack an entry, which would look like a removal.
	const attempts = 10
	for range attempts {
		messages, err := conn.Execute(request)
		if err != nil || !interrupted(messages) {
			return messages, err
		}
	}
	return nil, fmt.Errorf("the list changed during each of %d readings", attempts)
}

func interrupted(messages []netlink.Message) bool {
	for _, m := range messages {
		if m.Header.Flags&netlink.DumpInterrupted != 0 {
			return true
		}
	}
	return false
}

func parseNetdevs(links, addrs []netlink.Message) []netdev {
	var usable []address
	for _, m := range addrs {
		if a, ok := parseAddress(m.Data); ok {
			usable = append(usable, a)
		}
	}
	// The primary address must lead. The kernel lists IPv4's so, but IPv6's newest first.
	slices.SortStableFunc(usable, func(a, b address) int { return cmp.Compare(a.ipv6Since, b.ipv6Since) })
	prefixes, copies := make(map[hw.InterfaceID][]netip.Prefix), make(map[hw.InterfaceID][]netip.Prefix)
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
			dev.prefixes, dev.copies = prefixes[dev.id], copies[dev.id]
			devs = append(devs, dev)
		}
	}
	return devs
}

// subjectOf reads the interface index, which ifinfomsg and ifaddrmsg keep in the same place.
func subjectOf(body []byte) hw.InterfaceID {
	if len(body) < unix.SizeofIfAddrmsg {
		return 0
	}
	return hw.InterfaceID(binary.NativeEndian.Uint32(body[4:]))
}

func isIPoIB(link []byte) bool {
	return len(link) >= unix.SizeofIfInfomsg && binary.NativeEndian.Uint16(link[2:]) == unix.ARPHRD_INFINIBAND
}

// parseLink reads an ifinfomsg and its attributes. It refuses every link but
// those with InfiniBand's type and its 20-byte addresses.
func parseLink(body []byte) (netdev, bool) {
	if !isIPoIB(body) {
		return netdev{}, false
	}
	attrs, err := netlink.NewAttributeDecoder(body[unix.SizeofIfInfomsg:])
	if err != nil {
		return netdev{}, false
	}
	const running = unix.IFF_UP | unix.IFF_LOWER_UP
	flags := binary.NativeEndian.Uint32(body[8:])
	dev := netdev{id: subjectOf(body), carrier: flags&running == running, disabled: flags&unix.IFF_UP == 0, noARP: flags&unix.IFF_NOARP != 0}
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
			dev.child = dev.child || hw.InterfaceID(attrs.Uint32()) != dev.id
		case unix.IFLA_LINK_NETNSID:
			dev.child = true
		}
	}
	if attrs.Err() != nil || len(addr) != hw.AddrLen || len(broadcast) != hw.AddrLen {
		return netdev{}, false
	}
	dev.addr, dev.broadcast = hw.AddrFrom([hw.AddrLen]byte(addr)), hw.AddrFrom([hw.AddrLen]byte(broadcast))
	return dev, true
}

type address struct {
	on     hw.InterfaceID
	prefix netip.Prefix
	// ipv6Since is when an IPv6 address was added, in hundredths of a second from boot.
	ipv6Since uint32
	isCopy    bool
}

// parseAddress reads an ifaddrmsg and its attributes. It refuses addresses that
// peers cannot use: unconfirmed ones, and IPv6's link-local ones.
func parseAddress(body []byte) (address, bool) {
	if len(body) < unix.SizeofIfAddrmsg {
		return address{}, false
	}
	bits, flags := int(body[1]), body[2]
	attrs, err := netlink.NewAttributeDecoder(body[unix.SizeofIfAddrmsg:])
	if err != nil || flags&(unix.IFA_F_TENTATIVE|unix.IFA_F_DADFAILED) != 0 {
		return address{}, false
	}
	var ip netip.Addr
	var times unix.IfaCacheinfo
	var isCopy bool
	for attrs.Next() {
		switch kind := attrs.Type(); {
		// Beside IFA_LOCAL, IFA_ADDRESS is the far end of a point-to-point link.
		case kind == unix.IFA_LOCAL || kind == unix.IFA_ADDRESS && !ip.IsValid():
			ip, _ = netip.AddrFromSlice(attrs.Bytes())
		case kind == unix.IFA_CACHEINFO && ip.Is6():
			_, _ = binary.Decode(attrs.Bytes(), binary.NativeEndian, &times) // without them, the kernel's order stands
		case kind == unix.IFA_RT_PRIORITY:
			isCopy = attrs.Uint32() == copyMetric && flags&unix.IFA_F_PERMANENT == 0
		}
	}
	prefix := netip.PrefixFrom(ip, bits)
	return address{subjectOf(body), prefix, times.Cstamp, isCopy}, prefix.IsValid() && (ip.Is4() || !ip.IsLinkLocalUnicast())
}
