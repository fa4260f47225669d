package linux

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/hw"
)

const (
	// frontMetric puts an IPv6 copy's route before a dead port's, which netlink cannot have ignored.
	frontMetric   = 1
	routeProtocol = 0x49
)

// workingOwners returns the interfaces with carrier that the administrator has given an IP in a subnet.
func workingOwners(interfaces []hw.Interface, subnet netip.Prefix) (owners []hw.InterfaceID) {
	for _, i := range interfaces {
		if i.Carrier && slices.ContainsFunc(i.OwnPrefixes(), subnet.Overlaps) {
			owners = append(owners, i.ID)
		}
	}
	return owners
}

func putRoute(conn *netlink.Conn, cp hw.Copy, inFront bool) error {
	metric, other := uint32(copyMetric), uint32(frontMetric)
	if inFront {
		metric, other = other, metric
	}
	// Adding a route again renews it. Replacing could take another of the same metric.
	return errors.Join(except(sendRoute(conn, unix.RTM_NEWROUTE, netlink.Create, cp, metric), unix.EEXIST), removeRoute(conn, cp, other))
}

func removeRoute(conn *netlink.Conn, cp hw.Copy, metric uint32) error {
	return except(sendRoute(conn, unix.RTM_DELROUTE, 0, cp, metric), unix.ESRCH, unix.ENODEV)
}

func sendRoute(conn *netlink.Conn, kind netlink.HeaderType, how netlink.HeaderFlags, cp hw.Copy, metric uint32) error {
	attrs := netlink.NewAttributeEncoder()
	attrs.Bytes(unix.RTA_DST, cp.Prefix.Masked().Addr().AsSlice())
	attrs.Uint32(unix.RTA_OIF, uint32(cp.On))
	attrs.Uint32(unix.RTA_PRIORITY, metric)
	attrs.Uint32(unix.RTA_EXPIRES, uint32(hw.CopyLifetime/time.Second))
	return change(conn, kind, how, native(unix.RtMsg{
		Family: unix.AF_INET6, Dst_len: uint8(cp.Prefix.Bits()), Table: unix.RT_TABLE_MAIN, Protocol: routeProtocol, Type: unix.RTN_UNICAST,
	}), attrs)
}

var errWouldFlush = errors.New("the interface has routes or permanent neighbours but no IPv4 address, and the kernel would delete them with the copy")

// checkUnnumbered fails for an interface that would lose anything with its last IPv4 address.
func checkUnnumbered(conn *netlink.Conn, id hw.InterfaceID, interfaces []hw.Interface) error {
	isNumbered := func(i hw.Interface) bool {
		return i.ID == id && slices.ContainsFunc(i.OwnPrefixes(), func(p netip.Prefix) bool { return p.Addr().Is4() })
	}
	if slices.ContainsFunc(interfaces, isNumbered) {
		return nil
	}
	routes, routesErr := dump(conn, unix.RTM_GETROUTE, unix.SizeofRtMsg)
	neighbours, err := dump(conn, unix.RTM_GETNEIGH, unix.SizeofNdMsg)
	if slices.ContainsFunc(routes, func(m netlink.Message) bool {
		r := headerOf[unix.RtMsg](m)
		return r.Family == unix.AF_INET && r.Protocol != unix.RTPROT_KERNEL && r.Flags&unix.RTM_F_CLONED == 0 && parseRoute(m.Data).by == id
	}) || slices.ContainsFunc(neighbours, func(m netlink.Message) bool {
		n := headerOf[unix.NdMsg](m)
		return n.Family == unix.AF_INET && n.State&unix.NUD_PERMANENT != 0 && hw.InterfaceID(n.Ifindex) == id
	}) {
		return errWouldFlush
	}
	return errors.Join(routesErr, err)
}

func headerOf[T unix.RtMsg | unix.NdMsg](m netlink.Message) (header T) {
	_, _ = binary.Decode(m.Data, binary.NativeEndian, &header) // a short one is of no family
	return header
}
