package linux

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// ReceiveBuffer returns two sizes in bytes: the smallest receive buffer that the kernel has granted
// to a Host's ARP socket in this network namespace, and the size that a Host asks for. The first is
// zero if there is no such socket, or the kernel cannot list them. It needs no privileges.
func ReceiveBuffer() (granted, wanted int) {
	sockets, _ := listPacketSockets(packetShowMclist | packetShowMeminfo)
	for _, m := range sockets {
		if len(extendedMemberships(m.Data)) == 0 {
			continue
		}
		if size := receiveBufferOf(m.Data); granted == 0 || size < granted {
			granted = size
		}
	}
	return granted, receiveBuffer
}

func receiveBufferOf(message []byte) int {
	const offset = 4 * unix.SK_MEMINFO_RCVBUF
	meminfo := socketAttribute(message, packetDiagMeminfo)
	if len(meminfo) < offset+4 {
		return 0
	}
	// The kernel reports twice the size that it granted.
	return int(binary.NativeEndian.Uint32(meminfo[offset:]) / 2)
}
