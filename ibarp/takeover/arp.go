package takeover

import (
	"net/netip"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// arpProbe asks from 0.0.0.0 who has an IP (RFC 5227, section 2.1).
func arpProbe(sender hw.Addr, ip netip.Addr) []byte {
	m := wire.Message{Kind: wire.Request, Sender: sender, Questions: []query.Target{{IP: ip}}}
	return m.Append(nil)
}

// arpAnnouncement tells every host who has an IP (RFC 5227, section 2.3).
func arpAnnouncement(holder hw.Addr, ip netip.Addr) []byte {
	m := wire.Message{Kind: wire.Announcement, Sender: holder, SenderIP: ip}
	return m.Append(nil)
}

// senderOf reads standard and extended ARP.
func senderOf(arp []byte) (sender hw.Addr, ip netip.Addr, ok bool) {
	var m wire.Message
	if err := m.Decode(arp); err != nil {
		return hw.Addr{}, netip.Addr{}, false
	}
	m.Sender.Flags &^= hw.FlagAware // a kernel would take it for another address
	return m.Sender, m.SenderIP, true
}
