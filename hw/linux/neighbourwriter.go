package linux

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"slices"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/internal/state"
)

const (
	appSolicitFile = "kernel-arp-sysctls.json"
	// neighbourProtocol marks our entries, as routeProtocol does our routes. `ip neigh show protocol 73` lists them.
	neighbourProtocol = routeProtocol
	// ndaProtocol is NDA_PROTOCOL in linux/neighbour.h.
	ndaProtocol = 12
)

// A NeighbourWriter implements hw.NeighbourWriter. It knows its entries by their protocol, so it also
// finds those of a server that has crashed. Only one goroutine may use it at a time.
type NeighbourWriter struct {
	tuner *tuner
	// conn is nil until it is first needed.
	conn *netlink.Conn
	// intercepted has each interface of the last call to Intercept, and whether that was turned on.
	intercepted map[hw.InterfaceID]bool
}

var _ hw.NeighbourWriter = (*NeighbourWriter)(nil)

// NewNeighbourWriter returns a writer that notes in the folder which sysctls it has changed.
// It needs no privilege as long as it has nothing to write or to undo. The caller must close it.
func NewNeighbourWriter(folder *state.Folder) *NeighbourWriter {
	return &NeighbourWriter{tuner: newTuner(machineTree(), folder, appSolicitFile)}
}

// CheckNeighbourAccess returns nil if this process can write the neighbour table.
// Without CAP_NET_ADMIN, its error wraps os.ErrPermission.
func CheckNeighbourAccess() error {
	conn, err := dialRoute(0)
	if err != nil {
		return err
	}
	defer conn.Close()

	// The kernel checks the capability first. It then refuses the empty protocol if it knows
	// that attribute. Otherwise it gets as far as the interface, which does not exist.
	attrs := neighbourAttributes(netip.IPv4Unspecified())
	attrs.Bytes(ndaProtocol, nil)
	header := encodeStruct(unix.NdMsg{Family: unix.AF_INET, Ifindex: math.MaxInt32})
	err = requestChange(conn, unix.RTM_NEWNEIGH, netlink.Create, header, attrs)
	switch {
	case errors.Is(err, unix.EPERM):
		return needsCapability(fmt.Errorf("writing the neighbour table: %w", unix.EPERM), "CAP_NET_ADMIN")
	case errors.Is(err, unix.ENODEV):
		return errors.New("this kernel cannot mark neighbour entries with a protocol, as Linux 5.0 and later can")
	}
	return nil
}

// Close releases the writer's socket. It undoes nothing.
func (w *NeighbourWriter) Close() {
	if w.conn != nil {
		_ = w.conn.Close()
	}
}

func (w *NeighbourWriter) dial() (err error) {
	if w.conn == nil {
		w.conn, err = dialRoute(0)
	}
	return err
}

// Intercept implements hw.NeighbourWriter.
func (w *NeighbourWriter) Intercept(interfaces []hw.Interface, on bool) error {
	// Until this server has an interface, the saved settings may be those of another that is still running.
	if len(interfaces) == 0 && w.intercepted == nil {
		return nil
	}
	if err := w.dial(); err != nil {
		return err
	}
	w.tuner.load()
	w.tuner.followRenames(interfaces)

	var needed []setting
	if on {
		needed = w.appSolicitSettings(interfaces)
	}
	write := func(s setting) error { return writeSetting(w.conn, s) }
	restoreErr := w.tuner.restoreAllBut(needed, write)
	flushErr := w.flushChanged(interfaces, on)
	// An administrator's own value, which is for another such program, does just as well.
	unset := slices.DeleteFunc(needed, func(s setting) bool { return w.tuner.current(s) > 0 })
	setErr := w.tuner.set(unset, write)
	return errors.Join(restoreErr, flushErr, setErr)
}

func (w *NeighbourWriter) appSolicitSettings(interfaces []hw.Interface) []setting {
	var settings []setting
	for _, i := range interfaces {
		for _, name := range []string{appSolicitIPv4, appSolicitIPv6} {
			s := settingOn(&i, name, 1)
			if hasFamily := w.tuner.tree.text(s.path()) != ""; hasFamily {
				settings = append(settings, s)
			}
		}
	}
	return settings
}

// flushChanged removes our entries from each interface that is new, is gone, or is being turned on or off.
func (w *NeighbourWriter) flushChanged(interfaces []hw.Interface, on bool) error {
	before := w.intercepted
	w.intercepted = map[hw.InterfaceID]bool{}
	for _, i := range interfaces {
		w.intercepted[i.ID] = on
	}
	if maps.Equal(before, w.intercepted) {
		return nil
	}
	entries, err := listNeighbours()
	if err != nil {
		return err
	}
	for _, entry := range entries {
		wasOn, wasOurs := before[entry.Interface]
		isOn, isOurs := w.intercepted[entry.Interface]
		if entry.Supplied && (wasOn != isOn || wasOurs != isOurs) {
			err = cmp.Or(err, w.RemoveNeighbour(entry.Interface, entry.IP))
		}
	}
	return err
}

// WriteNeighbour implements hw.NeighbourWriter. An entry with extern_learn does not count against gc_thresh3.
func (w *NeighbourWriter) WriteNeighbour(on hw.InterfaceID, ip netip.Addr, addr hw.Addr) error {
	if err := w.dial(); err != nil {
		return err
	}
	raw := addr.Bytes()
	attrs := neighbourAttributes(ip)
	attrs.Bytes(unix.NDA_LLADDR, raw[:])
	attrs.Uint8(ndaProtocol, neighbourProtocol)
	header := unix.NdMsg{Family: familyOf(ip), Ifindex: int32(on), State: unix.NUD_REACHABLE, Flags: unix.NTF_EXT_LEARNED}
	err := requestChange(w.conn, unix.RTM_NEWNEIGH, netlink.Create|netlink.Replace, encodeStruct(header), attrs)
	if err != nil {
		return fmt.Errorf("writing the neighbour entry of %v: %w", ip, err)
	}
	return nil
}

// RemoveNeighbour implements hw.NeighbourWriter.
func (w *NeighbourWriter) RemoveNeighbour(on hw.InterfaceID, ip netip.Addr) error {
	if err := w.dial(); err != nil {
		return err
	}
	header := encodeStruct(unix.NdMsg{Family: familyOf(ip), Ifindex: int32(on)})
	err := requestChange(w.conn, unix.RTM_DELNEIGH, 0, header, neighbourAttributes(ip))
	if err = ignoring(err, unix.ENOENT, unix.ENODEV); err != nil {
		return fmt.Errorf("removing the neighbour entry of %v: %w", ip, err)
	}
	return nil
}

func neighbourAttributes(ip netip.Addr) *netlink.AttributeEncoder {
	attrs := netlink.NewAttributeEncoder()
	attrs.Bytes(unix.NDA_DST, ip.AsSlice())
	return attrs
}

func familyOf(ip netip.Addr) uint8 {
	if ip.Is4() {
		return unix.AF_INET
	}
	return unix.AF_INET6
}
