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

// BoundListeners lists the RDMA listeners that are bound to one IP, as far as this process
// may see them. It needs no privileges.
func BoundListeners() ([]Listener, error) {
	conn, err := netlink.Dial(unix.NETLINK_RDMA, nil)
	if err != nil {
		return nil, fmt.Errorf("opening RDMA netlink: %w", err)
	}
	defer conn.Close()
	devices, err := dump(conn, listDevices, 0)
	if err != nil {
		return nil, fmt.Errorf("listing RDMA devices: %w", err)
	}
	var listeners []Listener
	for _, device := range devices {
		replies, err := request(conn, listCMIDs, netlink.Dump, deviceIndexOf(device.Data))
		if err != nil {
			return nil, fmt.Errorf("listing RDMA listeners: %w", err)
		}
		for _, reply := range replies {
			listeners = append(listeners, parseListeners(reply.Data)...)
		}
	}
	isWildcard := func(l Listener) bool { return l.Addr.Addr().IsUnspecified() }
	return slices.DeleteFunc(listeners, isWildcard), nil
}

// deviceIndexOf returns the attribute that identifies a device, ready to be the body of a request.
func deviceIndexOf(device []byte) []byte {
	index := slices.DeleteFunc(parseAttributes(device), func(a netlink.Attribute) bool { return a.Type != attrDeviceIndex })
	encoded, _ := netlink.MarshalAttributes(index) // What has just been decoded can be encoded.
	return encoded
}

// parseListeners returns the rdma_cm IDs in a reply that listen at an IP.
func parseListeners(body []byte) []Listener {
	var listeners []Listener
	for _, table := range parseAttributes(body) {
		if table.Type&^netlink.Nested != attrCMIDs {
			continue
		}
		for _, entry := range parseAttributes(table.Data) {
			l, isListening := parseListener(entry.Data)
			if isListening && l.Addr.IsValid() {
				listeners = append(listeners, l)
			}
		}
	}
	return listeners
}

func parseListener(entry []byte) (l Listener, isListening bool) {
	attrs, err := netlink.NewAttributeDecoder(entry)
	if err != nil {
		return Listener{}, false
	}
	for attrs.Next() {
		switch attrs.Type() {
		case attrState:
			isListening = attrs.Uint8() == stateListening
		case attrPID:
			l.Owner = fmt.Sprint("process ", attrs.Uint32())
		case attrKernelName:
			l.Owner = attrs.String()
		case attrSource:
			l.Addr = parseSockaddr(attrs.Bytes())
		}
	}
	return l, isListening
}

// parseSockaddr reads a sockaddr_storage.
func parseSockaddr(b []byte) netip.AddrPort {
	if len(b) < unix.SizeofSockaddrInet6 {
		return netip.AddrPort{}
	}
	family := binary.NativeEndian.Uint16(b)
	port := binary.BigEndian.Uint16(b[2:])
	switch family {
	case unix.AF_INET:
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(b[4:])), port)
	case unix.AF_INET6:
		return netip.AddrPortFrom(netip.AddrFrom16([16]byte(b[8:])), port)
	}
	return netip.AddrPort{}
}
