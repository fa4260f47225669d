package linux

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/internal/state"
)

const (
	// copyMetric is "IB" in ASCII. An address with this metric and a lifetime is a copy.
	// Under IPv4, the metric also puts the copy's route behind the administrator's.
	copyMetric = 0x4942
	// copySeconds is the lifetime of a copy and of its route, as the kernel takes it.
	copySeconds = uint32(hw.CopyLifetime / time.Second)
)

// A Copier adds and removes copies of IPs. It knows a copy by its metric, so it takes over
// an earlier server's copies, and never touches another address. Only one goroutine may use it.
type Copier struct {
	tuner *tuner
	// known holds every interface that Keep has been given. Copies on any other are another server's.
	known map[hw.InterfaceID]bool
}

// NewCopier returns a Copier that notes in the folder which sysctls it has changed.
// Without CAP_NET_ADMIN it fails, with an error that wraps os.ErrPermission.
func NewCopier(folder *state.Folder) (*Copier, error) {
	conn, err := dialRoute(0)
	if err != nil {
		return nil, err
	}
	defer conn.Close()

	// No interface has the index 0, but the kernel checks the capability before it finds that out.
	trial := hw.Copy{On: 0, Prefix: netip.PrefixFrom(netip.IPv4Unspecified(), 0)}
	if err := deleteAddress(conn, trial); errors.Is(err, unix.EPERM) {
		return nil, needsCapability(fmt.Errorf("changing IP addresses: %w", unix.EPERM), "CAP_NET_ADMIN")
	}
	return &Copier{tuner: newTuner(machineTree(), folder, copySysctlsFile), known: map[hw.InterfaceID]bool{}}, nil
}

// Keep adds or renews the wanted copies, and removes any other from the interfaces. It sets the
// sysctls that these copies need, and restores the rest. It returns the copies that it could not add.
func (c *Copier) Keep(interfaces []hw.Interface, wanted []hw.Copy) (refused []hw.Copy, err error) {
	conn, err := dialRoute(0)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	for _, i := range interfaces {
		c.known[i.ID] = true
	}
	present, err := c.listCopies(conn)
	if err != nil {
		return nil, err
	}

	// The sysctls come first, because a new address also flushes the routes that connections have cached.
	write := func(s setting) error { return writeSetting(conn, s) }
	settings := c.tuner.needed(interfaces, wanted)
	errSet := c.tuner.set(settings, write)
	refused, errPut := putCopies(conn, interfaces, wanted, present)
	if err := removeCopies(conn, wanted, present); err != nil {
		return refused, errors.Join(errSet, errPut, err) // The copy that is left still needs its sysctls.
	}
	errRestore := c.tuner.restoreAllBut(settings, write)
	return refused, errors.Join(errSet, errPut, errRestore)
}

func (c *Copier) listCopies(conn *netlink.Conn) ([]hw.Copy, error) {
	messages, err := dump(conn, unix.RTM_GETADDR, unix.SizeofIfAddrmsg)
	if err != nil {
		return nil, fmt.Errorf("listing IP addresses: %w", err)
	}
	var copies []hw.Copy
	for _, m := range messages {
		a, ok := parseAddress(m.Data)
		if ok && a.isCopy && c.known[a.on] {
			copies = append(copies, hw.Copy{On: a.on, Prefix: a.prefix})
		}
	}
	return copies, nil
}

// putCopies adds or renews each wanted copy, and returns those that it could not add.
func putCopies(conn *netlink.Conn, interfaces []hw.Interface, wanted, present []hw.Copy) ([]hw.Copy, error) {
	var refused []hw.Copy
	var errs []error
	for _, cp := range wanted {
		put := putIPv6Copy
		if cp.Prefix.Addr().Is4() {
			put = putIPv4Copy
		}
		exists := slices.Contains(present, cp)
		err := put(conn, interfaces, cp, exists)
		if err == nil {
			continue
		}
		errs = append(errs, fmt.Errorf("copying %v: %w", cp.Prefix, err))
		if !exists {
			refused = append(refused, cp)
		}
	}
	return refused, errors.Join(errs...)
}

func putIPv4Copy(conn *netlink.Conn, interfaces []hw.Interface, cp hw.Copy, exists bool) error {
	if !exists && !hasOwnIPv4(interfaces, cp.On) {
		if err := checkNothingToFlush(conn, cp.On); err != nil {
			return err
		}
	}
	return putAddress(conn, cp, exists, copySeconds)
}

// putIPv6Copy yields to a working interface that has an IP in the same subnet.
// That interface's address stays the source of new connections, and its route stays the way out.
func putIPv6Copy(conn *netlink.Conn, interfaces []hw.Interface, cp hw.Copy, exists bool) error {
	preferredSeconds := copySeconds
	metric := uint32(frontMetric)
	for _, i := range interfaces {
		if !i.Carrier || !slices.ContainsFunc(i.OwnPrefixes(), cp.Prefix.Overlaps) {
			continue
		}
		preferredSeconds = 0
		if i.ID != cp.On {
			metric = copyMetric
		}
	}
	if err := putAddress(conn, cp, exists, preferredSeconds); err != nil {
		return err
	}
	return putRoute(conn, cp, metric)
}

// removeCopies removes each present copy that is not wanted. It stops at the first error.
func removeCopies(conn *netlink.Conn, wanted, present []hw.Copy) error {
	for _, cp := range present {
		if slices.Contains(wanted, cp) {
			continue
		}
		if err := removeCopy(conn, cp, wanted); err != nil {
			return fmt.Errorf("removing the copy of %v: %w", cp.Prefix, err)
		}
	}
	return nil
}

func removeCopy(conn *netlink.Conn, cp hw.Copy, staying []hw.Copy) error {
	err := ignoring(deleteAddress(conn, cp), unix.EADDRNOTAVAIL, unix.ENODEV)
	if cp.Prefix.Addr().Is4() {
		return err // The kernel removes an IPv4 address's route itself.
	}
	sharesRoute := func(other hw.Copy) bool { return other.On == cp.On && other.Prefix.Masked() == cp.Prefix.Masked() }
	if slices.ContainsFunc(staying, sharesRoute) {
		return err
	}
	errFront := removeRoute(conn, cp, frontMetric)
	errBack := removeRoute(conn, cp, copyMetric)
	return errors.Join(err, errFront, errBack)
}

// putAddress adds or renews a copy's address. With no preferred time, it is not chosen as a source.
func putAddress(conn *netlink.Conn, cp hw.Copy, exists bool, preferredSeconds uint32) error {
	flags := netlink.Create | netlink.Excl
	if exists {
		flags = netlink.Replace
	}
	header, attrs := describeAddress(cp)
	lifetimes := unix.IfaCacheinfo{Valid: copySeconds, Prefered: preferredSeconds} //nolint:misspell // The kernel spells it so.
	attrs.Bytes(unix.IFA_CACHEINFO, encodeStruct(lifetimes))
	return requestChange(conn, unix.RTM_NEWADDR, flags, header, attrs)
}

func deleteAddress(conn *netlink.Conn, cp hw.Copy) error {
	header, attrs := describeAddress(cp)
	return requestChange(conn, unix.RTM_DELADDR, 0, header, attrs)
}

// describeAddress returns the ifaddrmsg and the attributes of a copy.
func describeAddress(cp hw.Copy) ([]byte, *netlink.AttributeEncoder) {
	ip := cp.Prefix.Addr()
	header := unix.IfAddrmsg{Family: unix.AF_INET, Prefixlen: uint8(cp.Prefix.Bits()), Index: uint32(cp.On)}
	attrs := netlink.NewAttributeEncoder()
	if ip.Is6() {
		header.Family = unix.AF_INET6
		// The kernel's own prefix route would outlive the address, and could replace the administrator's.
		attrs.Uint32(unix.IFA_FLAGS, unix.IFA_F_NODAD|unix.IFA_F_NOPREFIXROUTE)
	}
	attrs.Bytes(unix.IFA_LOCAL, ip.AsSlice())
	attrs.Bytes(unix.IFA_ADDRESS, ip.AsSlice())
	attrs.Uint32(unix.IFA_RT_PRIORITY, copyMetric)
	return encodeStruct(header), attrs
}
