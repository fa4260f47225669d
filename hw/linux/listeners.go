package linux

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// From rdma/rdma_netlink.h, but for the state, which is rdma_cm's own.
const (
	listDevices     = 5<<10 | 1
	listCMIDs       = 5<<10 | 11
	attrDeviceIndex = 1
	attrState       = 27
	attrPID         = 28
	attrKernelName  = 29
	attrCMIDs       = 30
	attrSource      = 33
	stateListening  = 8
)

// A Listener is a program or a kernel module that awaits RDMA connections at one IP.
type Listener struct {
	Addr netip.AddrPort
	// Owner is a module's name, or "process" and its number.
	Owner string
}

// BoundListeners lists those that this process may see. It needs no privileges.
func BoundListeners() (listeners []Listener, err error) {
	conn, err := netlink.Dial(unix.NETLINK_RDMA, nil)
	if err != nil {
		return nil, fmt.Errorf("opening RDMA netlink: %w", err)
	}
	defer conn.Close()
	devices, err := dump(conn, listDevices, 0)
	if err != nil {
		return nil, fmt.Errorf("listing RDMA devices: %w", err)
	}
	for _, device := range devices {
		index := slices.DeleteFunc(attributes(device.Data), func(a netlink.Attribute) bool { return a.Type != attrDeviceIndex })
		request, _ := netlink.MarshalAttributes(index) // it has just been read
		replies, err := conn.Execute(netlink.Message{Header: netlink.Header{Type: listCMIDs, Flags: netlink.Request | netlink.Dump}, Data: request})
		if err != nil {
			return nil, fmt.Errorf("listing RDMA listeners: %w", err)
		}
		for _, reply := range replies {
			listeners = append(listeners, parseListeners(reply.Data)...)
		}
	}
	return listeners, nil
}

func parseListeners(body []byte) (listeners []Listener) {
	for _, table := range attributes(body) {
		if table.Type&^netlink.Nested != attrCMIDs {
			continue
		}
		for _, entry := range attributes(table.Data) {
			if l, listens := parseListener(entry.Data); listens && l.Addr.IsValid() && !l.Addr.Addr().IsUnspecified() {
				listeners = append(listeners, l)
			}
		}
	}
	return listeners
}

func parseListener(entry []byte) (l Listener, listens bool) {
	attrs, err := netlink.NewAttributeDecoder(entry)
	for err == nil && attrs.Next() {
		switch attrs.Type() {
		case attrState:
			listens = attrs.Uint8() == stateListening
		case attrPID:
			l.Owner = fmt.Sprint("process ", attrs.Uint32())
		case attrKernelName:
			l.Owner = attrs.String()
		case attrSource:
			l.Addr = parseSockaddr(attrs.Bytes())
		}
	}
	return l, listens
}

// parseSockaddr reads a sockaddr_storage.
func parseSockaddr(b []byte) netip.AddrPort {
	if len(b) < unix.SizeofSockaddrInet6 {
		return netip.AddrPort{}
	}
	switch port := binary.BigEndian.Uint16(b[2:]); binary.NativeEndian.Uint16(b) {
	case unix.AF_INET:
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(b[4:])), port)
	case unix.AF_INET6:
		return netip.AddrPortFrom(netip.AddrFrom16([16]byte(b[8:])), port)
	}
	return netip.AddrPort{}
}

func attributes(b []byte) []netlink.Attribute {
	attrs, _ := netlink.UnmarshalAttributes(b) // the kernel's are well formed
	return attrs
}
