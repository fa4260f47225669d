package linux

import (
	"errors"
	"net/netip"
	"slices"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/hw"
)

const (
	// frontMetric puts an IPv6 copy's route before the dead port's route. Under IPv4 a
	// sysctl makes the kernel skip a dead route, but netlink cannot set that for IPv6.
	frontMetric = 1
	// routeProtocol is "I" in ASCII. It marks the routes of IPv6 copies.
	routeProtocol = 0x49
)

// putRoute adds or renews an IPv6 copy's route, with frontMetric or copyMetric. It removes the route with the other metric.
func putRoute(conn *netlink.Conn, cp hw.Copy, metric uint32) error {
	otherMetric := uint32(frontMetric)
	if metric == frontMetric {
		otherMetric = copyMetric
	}
	// Adding a route again renews it. Replacing it could remove another route of the same metric.
	errAdd := changeRoute(conn, unix.RTM_NEWROUTE, netlink.Create, cp, metric)
	errRemove := removeRoute(conn, cp, otherMetric)
	return errors.Join(ignoring(errAdd, unix.EEXIST), errRemove)
}

func removeRoute(conn *netlink.Conn, cp hw.Copy, metric uint32) error {
	err := changeRoute(conn, unix.RTM_DELROUTE, 0, cp, metric)
	return ignoring(err, unix.ESRCH, unix.ENODEV)
}

func changeRoute(conn *netlink.Conn, kind netlink.HeaderType, flags netlink.HeaderFlags, cp hw.Copy, metric uint32) error {
	header := unix.RtMsg{
		Family:   unix.AF_INET6,
		Dst_len:  uint8(cp.Prefix.Bits()),
		Table:    unix.RT_TABLE_MAIN,
		Protocol: routeProtocol,
		Type:     unix.RTN_UNICAST,
	}
	attrs := netlink.NewAttributeEncoder()
	attrs.Bytes(unix.RTA_DST, cp.Prefix.Masked().Addr().AsSlice())
	attrs.Uint32(unix.RTA_OIF, uint32(cp.On))
	attrs.Uint32(unix.RTA_PRIORITY, metric)
	attrs.Uint32(unix.RTA_EXPIRES, copySeconds)
	return requestChange(conn, kind, flags, encodeStruct(header), attrs)
}

func hasOwnIPv4(interfaces []hw.Interface, id hw.InterfaceID) bool {
	isIPv4 := func(p netip.Prefix) bool { return p.Addr().Is4() }
	for _, i := range interfaces {
		if i.ID == id {
			return slices.ContainsFunc(i.OwnPrefixes(), isIPv4)
		}
	}
	return false
}

var errWouldFlush = errors.New("the interface has routes or permanent neighbours but no IPv4 address, " +
	"and the kernel would delete them with the copy")

// checkNothingToFlush fails if the administrator has given an interface IPv4 routes or permanent
// neighbours. The kernel deletes those when the interface's last IPv4 address goes.
func checkNothingToFlush(conn *netlink.Conn, id hw.InterfaceID) error {
	routes, err := dump(conn, unix.RTM_GETROUTE, unix.SizeofRtMsg)
	if err != nil {
		return err
	}
	for _, m := range routes {
		header := decodeStruct[unix.RtMsg](m.Data)
		isConfigured := header.Protocol != unix.RTPROT_KERNEL && header.Flags&unix.RTM_F_CLONED == 0
		if header.Family == unix.AF_INET && isConfigured && parseRoute(m.Data).out == id {
			return errWouldFlush
		}
	}

	neighbours, err := dump(conn, unix.RTM_GETNEIGH, unix.SizeofNdMsg)
	if err != nil {
		return err
	}
	for _, m := range neighbours {
		header := decodeStruct[unix.NdMsg](m.Data)
		isPermanent := header.State&unix.NUD_PERMANENT != 0
		if header.Family == unix.AF_INET && isPermanent && hw.InterfaceID(header.Ifindex) == id {
			return errWouldFlush
		}
	}
	return nil
}
