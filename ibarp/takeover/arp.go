package takeover

import (
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
)

// requestHead starts a standard request for IPv4 over InfiniBand (RFC 4391, section 9.2).
var requestHead = []byte{0, 32, 8, 0, hw.AddrLen, 4, 0, 1}

const offAddrLen = 4

// arpRequest is a probe if senderIP is 0.0.0.0, and an announcement if it is target (RFC 5227).
func arpRequest(sender hw.Addr, senderIP, target netip.Addr) []byte {
	addr := sender.Bytes()
	return slices.Concat(requestHead, addr[:], senderIP.AsSlice(), make([]byte, hw.AddrLen), target.AsSlice())
}

// senderOf reads standard and extended ARP, whose addresses begin alike.
func senderOf(arp []byte) (sender hw.Addr, ip netip.Addr, ok bool) {
	if len(arp) < len(requestHead) || !slices.Equal(arp[:offAddrLen], requestHead[:offAddrLen]) {
		return sender, ip, false
	}
	addrLen, body := int(arp[offAddrLen]), arp[len(requestHead):]
	if addrLen < hw.AddrLen || len(body) < addrLen+4 {
		return sender, ip, false
	}
	sender = hw.AddrFrom([hw.AddrLen]byte(body))
	sender.Flags &^= hw.FlagAware // a kernel would take it for another address
	return sender, netip.AddrFrom4([4]byte(body[addrLen:])), !sender.IsMulticast()
}
