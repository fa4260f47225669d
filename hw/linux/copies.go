package linux

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/hw"
)

const (
	// copyMetric ("IB") marks a copy, together with a lifetime. Under IPv4 it also
	// puts the copy's route behind the administrator's.
	copyMetric = 0x4942
)

// A Copier adds and removes copies. It knows them by their mark, so it takes over those
// of an earlier process, and never touches another address. It is for one goroutine.
type Copier struct {
	tuner tuner
	// known has every interface that Keep has been given.
	known map[hw.InterfaceID]bool
}

// NewCopier fails without CAP_NET_ADMIN, with an error that wraps os.ErrPermission.
func NewCopier() (*Copier, error) {
	conn, err := dialRoute(0)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	// The kernel checks the capability before it finds that there is no interface 0.
	if err := sendCopy(conn, unix.RTM_DELADDR, 0, hw.Copy{Prefix: netip.PrefixFrom(netip.IPv4Unspecified(), 0)}, true); errors.Is(err, unix.EPERM) {
		return nil, needsCapability(fmt.Errorf("changing IP addresses: %w", unix.EPERM), "CAP_NET_ADMIN")
	}
	return &Copier{tuner{tree: machineTree(), before: map[knobOf]uint8{}}, map[hw.InterfaceID]bool{}}, nil
}

// Keep adds or renews the wanted copies, removes any other from the interfaces, and sets or
// restores the sysctls that copies need. It returns the copies that the kernel would not add.
func (c *Copier) Keep(interfaces []hw.Interface, wanted []hw.Copy) (refused []hw.Copy, err error) {
	conn, err := dialRoute(0)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	for _, i := range interfaces {
		c.known[i.ID] = true
	}
	present, err := c.dump(conn)
	if err != nil {
		return nil, err
	}
	// The sysctls come first, since a new address also clears the routes that connections have cached.
	knobs := c.tuner.needed(interfaces, wanted)
	errs := []error{c.tuner.set(conn, knobs)}
	for _, cp := range wanted {
		exists := slices.Contains(present, cp)
		if err := putCopy(conn, cp, exists, interfaces); err != nil {
			if errs = append(errs, fmt.Errorf("copying %v: %w", cp.Prefix, err)); !exists {
				refused = append(refused, cp)
			}
		}
	}
	for _, cp := range present {
		if !slices.Contains(wanted, cp) {
			if err := removeCopy(conn, cp, wanted); err != nil {
				return refused, errors.Join(append(errs, fmt.Errorf("removing the copy of %v: %w", cp.Prefix, err))...)
			}
		}
	}
	return refused, errors.Join(append(errs, c.tuner.restore(conn, knobs))...)
}

func (c *Copier) dump(conn *netlink.Conn) (copies []hw.Copy, err error) {
	messages, err := dump(conn, unix.RTM_GETADDR, unix.SizeofIfAddrmsg)
	if err != nil {
		return nil, fmt.Errorf("listing IP addresses: %w", err)
	}
	for _, m := range messages {
		if a, ok := parseAddress(m.Data); ok && a.isCopy && c.known[a.on] {
			copies = append(copies, hw.Copy{On: a.on, Prefix: a.prefix})
		}
	}
	return copies, nil
}

func putCopy(conn *netlink.Conn, cp hw.Copy, exists bool, interfaces []hw.Interface) error {
	how := netlink.Create | netlink.Excl
	if exists {
		how = netlink.Replace
	}
	if cp.Prefix.Addr().Is4() {
		if !exists {
			if err := checkUnnumbered(conn, cp.On, interfaces); err != nil {
				return err
			}
		}
		return sendCopy(conn, unix.RTM_NEWADDR, how, cp, true)
	}
	// Where a working interface has the prefix, its address stays the source, and its route the way out.
	owners := workingOwners(interfaces, cp.Prefix)
	if err := sendCopy(conn, unix.RTM_NEWADDR, how, cp, len(owners) == 0); err != nil {
		return err
	}
	return putRoute(conn, cp, !slices.ContainsFunc(owners, func(id hw.InterfaceID) bool { return id != cp.On }))
}

func removeCopy(conn *netlink.Conn, cp hw.Copy, staying []hw.Copy) error {
	err := except(sendCopy(conn, unix.RTM_DELADDR, 0, cp, true), unix.EADDRNOTAVAIL, unix.ENODEV)
	sharesRoute := func(other hw.Copy) bool { return other.On == cp.On && other.Prefix.Masked() == cp.Prefix.Masked() }
	if cp.Prefix.Addr().Is4() || slices.ContainsFunc(staying, sharesRoute) {
		return err
	}
	return errors.Join(err, removeRoute(conn, cp, frontMetric), removeRoute(conn, cp, copyMetric))
}

func sendCopy(conn *netlink.Conn, kind netlink.HeaderType, how netlink.HeaderFlags, cp hw.Copy, preferred bool) error {
	ip, seconds := cp.Prefix.Addr(), uint32(hw.CopyLifetime/time.Second)
	header := unix.IfAddrmsg{Family: unix.AF_INET, Prefixlen: uint8(cp.Prefix.Bits()), Index: uint32(cp.On)}
	attrs := netlink.NewAttributeEncoder()
	if ip.Is6() {
		// The kernel's own route would outlive the address, and could replace the administrator's.
		header.Family = unix.AF_INET6
		attrs.Uint32(unix.IFA_FLAGS, unix.IFA_F_NODAD|unix.IFA_F_NOPREFIXROUTE)
	}
	attrs.Bytes(unix.IFA_LOCAL, ip.AsSlice())
	attrs.Bytes(unix.IFA_ADDRESS, ip.AsSlice())
	attrs.Uint32(unix.IFA_RT_PRIORITY, copyMetric)
	times := unix.IfaCacheinfo{Valid: seconds}
	if preferred {
		times.Prefered = seconds //nolint:misspell // the kernel's spelling
	}
	attrs.Bytes(unix.IFA_CACHEINFO, native(times))
	return change(conn, kind, how, native(header), attrs)
}

func change(conn *netlink.Conn, kind netlink.HeaderType, how netlink.HeaderFlags, header []byte, attrs *netlink.AttributeEncoder) error {
	body, err := attrs.Encode()
	if err == nil {
		_, err = conn.Execute(netlink.Message{Header: netlink.Header{Type: kind, Flags: netlink.Request | netlink.Acknowledge | how}, Data: append(header, body...)})
	}
	return err
}

func native[T unix.IfAddrmsg | unix.IfaCacheinfo | unix.IfInfomsg | unix.RtMsg](value T) []byte {
	b, _ := binary.Append(nil, binary.NativeEndian, value) // each has a fixed size
	return b
}

func except(err error, harmless ...error) error {
	if slices.ContainsFunc(harmless, func(h error) bool { return errors.Is(err, h) }) {
		return nil
	}
	return err
}
