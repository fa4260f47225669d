package takeover

import (
	"net/netip"
	"testing"

	"github.com/ibarp/coredns-ibarp/hw"
)

func TestAMalformedPacketMakesNoRival(t *testing.T) {
	ip := netip.MustParseAddr(firstIP)
	for name, spoil := range map[string]func([]byte) []byte{
		"a wrong opcode":          func(b []byte) []byte { b[7] = 9; return b },
		"a wrong protocol length": func(b []byte) []byte { b[5] = 16; return b },
		"a cut packet":            func(b []byte) []byte { return b[:40] },
		"QPN 0":                   func(b []byte) []byte { b[11] = 0; return b },
	} {
		run(t, name, twoPorts, func(w *world) {
			w.keeper.Received(hw.Packet{Interface: 2, Delivery: hw.Broadcast, ARP: spoil(arpAnnouncement(rivalAddr, ip))})
			w.pull(0)
			w.want(onIB1)
		})
	}
}
