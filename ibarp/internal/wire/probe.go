package wire

import (
	"encoding/binary"

	"github.com/ibarp/coredns-ibarp/hw"
)

// AnswersProbe reports whether a packet is a standard reply to a request from 0.0.0.0.
// Only a host that has the IP sends one. A host with proxy_arp does not.
func AnswersProbe(packet []byte) bool {
	const (
		offAddrLen  = 4
		offOpcode   = 6
		offTargetIP = fixedLen + hw.AddrLen + ipv4Len + hw.AddrLen
	)
	if len(packet) < offTargetIP+ipv4Len || packet[offAddrLen] != hw.AddrLen {
		return false
	}
	isReply := binary.BigEndian.Uint16(packet[offOpcode:]) == opReply
	return isReply && binary.BigEndian.Uint32(packet[offTargetIP:]) == 0
}
