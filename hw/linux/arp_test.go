package linux

import (
	"bytes"
	"errors"
	"net"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/hw"
)

// Loopback stands in for Omni-Path, as a driver whose link header is not IPoIB's 24 bytes.
func TestARPIsFoundBehindAnyLinkHeader(t *testing.T) {
	lo, err := net.InterfaceByName("lo")
	if err != nil || lo.Flags&net.FlagUp == 0 {
		t.Skip("needs loopback")
	}
	s := &arpSocket{id: hw.InterfaceID(lo.Index)}
	s.listener, err = listenARP(s.id)
	if errors.Is(err, os.ErrPermission) {
		t.Skip("needs CAP_NET_RAW")
	}
	sender, errSender := openSender()
	if err := errors.Join(err, errSender); err != nil {
		t.Fatal(err)
	}
	defer sender.close()

	arp := bytes.Repeat([]byte("an ARP. "), 7)
	ethernetHeader := unhex("000000000000 000000000000 0806")
	same(t, "sending", sender.sendTo(append(ethernetHeader, arp...), linkEndpoint(s.id, unix.ETH_P_ARP)), nil)
	var got []byte
	stop := time.AfterFunc(time.Minute, s.listener.close)
	s.read(newCounters(dropBadFrame), func(p hw.Packet) {
		if stop.Stop() {
			got = bytes.Clone(p.ARP)
			s.listener.close()
		}
	})
	same(t, "the packet", string(got), string(arp))
}
