package takeover

import (
	"net/netip"
	"sync"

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

// A hearing is what takeover learns from one received packet.
type hearing struct {
	on     hw.InterfaceID
	sender hw.Addr
	// ip is the IP that the sender claims to have. It is unset if the packet claims none.
	ip           netip.Addr
	answersProbe bool
}

// An arpReader decodes every packet that the host receives, so it reuses one message.
type arpReader struct {
	mu      sync.Mutex
	message wire.Message
}

// read reads a standard or an extended packet. It returns false for a malformed one.
func (r *arpReader) read(p hw.Packet) (hearing, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	m := &r.message
	if err := m.Decode(p.ARP); err != nil {
		return hearing{}, false
	}
	heard := hearing{on: p.Interface, sender: m.Sender, ip: m.SenderIP, answersProbe: wire.AnswersProbe(p.ARP)}
	// Takeover may announce this address, and a kernel would take it for another if it had the flag.
	heard.sender.Flags &^= hw.FlagAware

	// A host with proxy_arp replies to all but probes, announcements included. Such a reply claims nothing.
	isKernelReply := !m.Extended && m.Kind != wire.Request && p.Delivery == hw.Unicast
	if isKernelReply && !heard.answersProbe {
		heard.ip = netip.Addr{}
	}
	return heard, true
}
