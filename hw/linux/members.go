package linux

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/hw"
)

// These are from linux/packet_diag.h.
const (
	// packet_diag_req, and the details that it can ask for.
	packetDiagReqLen  = 20
	offPacketDiagShow = 8
	packetShowMclist  = 0x02
	packetShowMeminfo = 0x10

	// packet_diag_msg, and the attributes that follow it.
	packetDiagMsgLen  = 16
	packetDiagMclist  = 1
	packetDiagMeminfo = 6

	// packet_diag_mclist, which describes one membership.
	mclistLen        = 44
	offMclistIndex   = 0
	offMclistAddrLen = 10
	offMclistAddr    = 12
)

// memberCounts has, for each interface, the number of packet sockets that keep it in an extended group.
type memberCounts map[hw.InterfaceID]int

func countMembers() (memberCounts, error) {
	sockets, err := listPacketSockets(packetShowMclist)
	if err != nil {
		return nil, err
	}
	members := make(memberCounts)
	for _, m := range sockets {
		for _, id := range extendedMemberships(m.Data) {
			members[id]++
		}
	}
	return members, nil
}

// listPacketSockets lists the packet sockets of this network namespace. It needs no privileges.
func listPacketSockets(show uint32) ([]netlink.Message, error) {
	conn, err := netlink.Dial(unix.NETLINK_SOCK_DIAG, nil)
	if err != nil {
		return nil, fmt.Errorf("opening sock_diag: %w", err)
	}
	defer conn.Close()
	body := make([]byte, packetDiagReqLen)
	body[0] = unix.AF_PACKET
	binary.NativeEndian.PutUint32(body[offPacketDiagShow:], show)
	sockets, err := request(conn, unix.SOCK_DIAG_BY_FAMILY, netlink.Dump, body)
	if err != nil {
		return nil, fmt.Errorf("listing packet sockets: %w", err)
	}
	return sockets, nil
}

// socketAttribute returns one attribute of a packet_diag_msg, or nil.
func socketAttribute(message []byte, kind uint16) []byte {
	if len(message) < packetDiagMsgLen {
		return nil
	}
	for _, attr := range parseAttributes(message[packetDiagMsgLen:]) {
		if attr.Type&^netlink.Nested == kind {
			return attr.Data
		}
	}
	return nil
}

// extendedMemberships returns the interfaces that a packet socket keeps in an extended group.
func extendedMemberships(message []byte) []hw.InterfaceID {
	var ids []hw.InterfaceID
	for entry := range slices.Chunk(socketAttribute(message, packetDiagMclist), mclistLen) {
		if len(entry) < mclistLen || binary.NativeEndian.Uint16(entry[offMclistAddrLen:]) != hw.AddrLen {
			continue
		}
		// The group of any partition counts, because a server may be about to follow a change of P_Key.
		group := hw.AddrFrom([hw.AddrLen]byte(entry[offMclistAddr:]))
		if group == hw.ExtendedGroup(group) {
			ids = append(ids, hw.InterfaceID(binary.NativeEndian.Uint32(entry[offMclistIndex:])))
		}
	}
	return ids
}
