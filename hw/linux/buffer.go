package linux

import (
	"encoding/binary"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// From linux/packet_diag.h.
const (
	packetShowMeminfo = 0x10
	packetDiagMeminfo = 6
)

// ReceiveBuffer returns the smallest buffer that the kernel has granted to the ARP socket of
// any Host in this network namespace, and the size that a Host asks for, in bytes. The first
// is zero if it sees no such socket. It needs no privileges.
func ReceiveBuffer() (granted, wanted int) {
	sockets, _ := packetSockets(packetShowMclist | packetShowMeminfo) // without sock_diag, it sees none
	for _, m := range sockets {
		groups := make(census)
		if groups.addSocket(m.Data); len(groups) == 0 {
			continue
		}
		if size := bufferOf(m.Data[packetDiagMsgLen:]); granted == 0 || size < granted {
			granted = size
		}
	}
	return granted, receiveBuffer
}

// bufferOf halves the kernel's figure, which is twice what it granted.
func bufferOf(attributes []byte) int {
	const offset = 4 * unix.SK_MEMINFO_RCVBUF
	decoder, err := netlink.NewAttributeDecoder(attributes)
	for err == nil && decoder.Next() {
		if b := decoder.Bytes(); decoder.Type() == packetDiagMeminfo && len(b) >= offset+4 {
			return int(binary.NativeEndian.Uint32(b[offset:]) / 2)
		}
	}
	return 0
}
