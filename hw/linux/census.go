package linux

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/hw"
)

// From linux/packet_diag.h.
const (
	packetDiagReqLen    = 20
	packetDiagMsgLen    = 16
	packetDiagMclistLen = 44
	packetShowMclist    = 2
	packetDiagMclist    = 1
)

// A census counts, for each interface, the packet sockets that keep it in an extended group.
type census map[hw.InterfaceID]int

func takeCensus() (census, error) {
	sockets, err := packetSockets(packetShowMclist)
	if err != nil {
		return nil, err
	}
	members := make(census)
	for _, m := range sockets {
		members.addSocket(m.Data)
	}
	return members, nil
}

// packetSockets covers this network namespace, and needs no privileges.
func packetSockets(show uint32) ([]netlink.Message, error) {
	conn, err := netlink.Dial(unix.NETLINK_SOCK_DIAG, nil)
	if err != nil {
		return nil, fmt.Errorf("opening sock_diag: %w", err)
	}
	defer conn.Close()
	request := make([]byte, packetDiagReqLen)
	request[0] = unix.AF_PACKET
	binary.NativeEndian.PutUint32(request[8:], show)
	sockets, err := conn.Execute(netlink.Message{
		Header: netlink.Header{Type: unix.SOCK_DIAG_BY_FAMILY, Flags: netlink.Request | netlink.Dump},
		Data:   request,
	})
	if err != nil {
		return nil, fmt.Errorf("listing packet sockets: %w", err)
	}
	return sockets, nil
}

func (c census) addSocket(message []byte) {
	if len(message) < packetDiagMsgLen {
		return
	}
	attributes, err := netlink.NewAttributeDecoder(message[packetDiagMsgLen:])
	for err == nil && attributes.Next() {
		if attributes.Type() == packetDiagMclist {
			for entry := range slices.Chunk(attributes.Bytes(), packetDiagMclistLen) {
				c.addMembership(entry)
			}
		}
	}
}

// addMembership reads a packet_diag_mclist: index, count, type, length and address.
func (c census) addMembership(entry []byte) {
	if len(entry) < packetDiagMclistLen || binary.NativeEndian.Uint16(entry[10:]) != hw.AddrLen {
		return
	}
	// Any P_Key will do: a server may be about to follow a change of it.
	if group := hw.AddrFrom([hw.AddrLen]byte(entry[12:])); group == hw.ExtendedGroup(group) {
		c[hw.InterfaceID(binary.NativeEndian.Uint32(entry))]++
	}
}
