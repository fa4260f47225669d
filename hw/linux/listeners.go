package linux

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// These are from rdma/rdma_netlink.h, except stateListening, which is private to rdma_cm.
const (
	listDevices     = 5<<10 | 1
	getCMIDs        = 5<<10 | 11
	attrDeviceIndex = 1
	attrPortIndex   = 3
	attrState       = 27
	attrPID         = 28
	attrKernelName  = 29
	attrCMIDs       = 30
	attrSource      = 33
	attrCMIDNumber  = 63
	stateListening  = 8
)

// A Listener is a program or a kernel module that awaits RDMA connections at one IP.
type Listener struct {
	Addr netip.AddrPort
	// Owner is a module's name, or "process" and its number.
	Owner string
}

// A cmID is one of rdma_cm's IDs. A listener at every IP has one on each device.
type cmID struct {
	Listener
	device, number uint32
	isListening    bool
}

// BoundListeners lists the RDMA listeners that are bound to one IP, as far as this process
// may see them. It needs no privileges.
func BoundListeners() ([]Listener, error) {
	conn, devices, err := openRDMA()
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	ids, err := listCMIDs(conn, devices)
	if err != nil {
		return nil, err
	}
	var listeners []Listener
	for _, id := range ids {
		isBound := id.Addr.IsValid() && !id.Addr.Addr().IsUnspecified()
		if id.isListening && isBound {
			listeners = append(listeners, id.Listener)
		}
	}
	return listeners, nil
}

// openRDMA opens RDMA netlink, and returns the index of each device.
func openRDMA() (conn *netlink.Conn, devices []uint32, err error) {
	conn, err = netlink.Dial(unix.NETLINK_RDMA, nil)
	if err != nil {
		return nil, nil, fmt.Errorf("opening RDMA netlink: %w", err)
	}
	replies, err := dump(conn, listDevices, 0)
	if err != nil {
		conn.Close()
		return nil, nil, fmt.Errorf("listing RDMA devices: %w", err)
	}
	for _, reply := range replies {
		for _, attr := range parseAttributes(reply.Data) {
			if attr.Type == attrDeviceIndex && len(attr.Data) == 4 {
				devices = append(devices, binary.NativeEndian.Uint32(attr.Data))
			}
		}
	}
	return conn, devices, nil
}

func listCMIDs(conn *netlink.Conn, devices []uint32) ([]cmID, error) {
	var ids []cmID
	for _, device := range devices {
		replies, err := request(conn, getCMIDs, netlink.Dump, numberAttribute(attrDeviceIndex, device))
		if err != nil {
			return nil, fmt.Errorf("listing RDMA listeners: %w", err)
		}
		for _, reply := range replies {
			ids = append(ids, parseCMIDs(reply.Data, device)...)
		}
	}
	return ids, nil
}

// findCMID returns nil if an ID exists, and ENOENT if it does not.
func findCMID(conn *netlink.Conn, device, number uint32) error {
	// The kernel insists on a port, and says EAGAIN if the ID is on another or on none.
	const anyPort = 1
	body := slices.Concat(numberAttribute(attrDeviceIndex, device), numberAttribute(attrPortIndex, anyPort), numberAttribute(attrCMIDNumber, number))
	_, err := request(conn, getCMIDs, 0, body)
	return ignoring(err, unix.EAGAIN)
}

func numberAttribute(kind uint16, value uint32) []byte {
	attr := netlink.Attribute{Type: kind, Data: binary.NativeEndian.AppendUint32(nil, value)}
	encoded, _ := netlink.MarshalAttributes([]netlink.Attribute{attr}) // This fails only for a wrong length.
	return encoded
}

func parseCMIDs(body []byte, device uint32) []cmID {
	var ids []cmID
	for _, table := range parseAttributes(body) {
		if table.Type&^netlink.Nested != attrCMIDs {
			continue
		}
		for _, entry := range parseAttributes(table.Data) {
			ids = append(ids, parseCMID(entry.Data, device))
		}
	}
	return ids
}

func parseCMID(entry []byte, device uint32) cmID {
	id := cmID{device: device}
	attrs, err := netlink.NewAttributeDecoder(entry)
	if err != nil {
		return id
	}
	for attrs.Next() {
		switch attrs.Type() {
		case attrCMIDNumber:
			id.number = attrs.Uint32()
		case attrState:
			id.isListening = attrs.Uint8() == stateListening
		case attrPID:
			id.Owner = fmt.Sprint("process ", attrs.Uint32())
		case attrKernelName:
			id.Owner = attrs.String()
		case attrSource:
			id.Addr = parseSockaddr(attrs.Bytes())
		}
	}
	return id
}

// parseSockaddr reads a sockaddr_storage. An InfiniBand address has no IP, so it is given the unspecified one.
func parseSockaddr(b []byte) netip.AddrPort {
	// The port of a sockaddr_ib is the end of its service ID.
	const offIBPort = 30
	if len(b) < offIBPort+2 {
		return netip.AddrPort{}
	}
	family := binary.NativeEndian.Uint16(b)
	port := binary.BigEndian.Uint16(b[2:])
	switch family {
	case unix.AF_INET:
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(b[4:])), port)
	case unix.AF_INET6:
		return netip.AddrPortFrom(netip.AddrFrom16([16]byte(b[8:])).Unmap(), port)
	case unix.AF_IB:
		return netip.AddrPortFrom(netip.IPv6Unspecified(), binary.BigEndian.Uint16(b[offIBPort:]))
	}
	return netip.AddrPort{}
}
