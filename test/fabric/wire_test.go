//go:build fabric

package fabric

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

func TestMarkedHostIsUnidentifiedThenIdentified(t *testing.T) {
	f, sm := rig.Start(t)
	f.BlockMulticast(true)
	a, b := f.Host("a"), f.Host("b")
	a.Serve(noRefresh)
	// Broadcasts need no SA, but the kernel holds a's unicast question until it has a
	// path. b's first announcements already prompt that question.
	sm.Pause()
	b.Serve(noRefresh, "mark")
	want := b.Records("aware")
	unidentified := want[0].With("kind", "unidentified").With("guid", rig.Absent).With("lid", rig.Absent)

	rig.Eventually(t, func() error {
		_, err := b.Query(rig.IPTarget("10.0.0.99"), dns.TypeA) // makes b send a marked request
		return errors.Join(err, a.Serves(b.IB[0].Target(), unidentified)())
	})

	sm.Resume()
	guid := b.Ports[0].GUID()
	a.AwaitTXT(b.IB[0].Target(), want[0].With("guid", guid), want[1].With("guid", guid))
	a.AwaitTXT(b.Target(), want...)
}

// overhear has the legacy host c join the extended group. It returns the packets that c receives
// while a and b start their daemons and a looks c up.
func overhear(t *testing.T) (a, b, c *rig.Host, packets []rig.ARP) {
	f, _ := rig.Start(t)
	a, b, c = f.Host("a"), f.Host("b"), f.Host("c")
	c.IP("addr add " + rig.ExtendedGroup + "/32 dev ib0 autojoin")
	tap := c.IB[0].Tap()
	daemons := []*rig.Process{a.Serve(), b.Serve()}
	a.AwaitTXT(b.Target(), b.Records("aware")...)
	a.AwaitTXT(c.IB[0].Target(), c.IB[0].Record("legacy"))
	for _, daemon := range daemons {
		daemon.Stop()
	}

	packets = tap.Packets()
	for _, extended := range []bool{true, false} {
		asksForC := func(p rig.ARP) bool { return p.Extended() == extended && p.Asks(c.IB[0].IP) }
		if !slices.ContainsFunc(packets, asksForC) {
			t.Fatalf("none of %d packets asks for c with extended=%v", len(packets), extended)
		}
	}
	return a, b, c, packets
}

func TestLegacyKernelLearnsNothingFromExtendedMessages(t *testing.T) {
	a, b, c, packets := overhear(t)

	// Host c has rightly learned of a from the standard request. So c's table is flushed,
	// and only the extended packets are sent again.
	c.Sysctl("net/ipv4/conf/all/arp_accept", "1")
	c.IP("neigh flush all nud all")
	sender, receiver := a.IB[0].Tap(), c.IB[0].Tap()
	extended := slices.DeleteFunc(packets, func(p rig.ARP) bool { return !p.Extended() })
	for _, packet := range extended {
		sender.Broadcast(packet)
	}
	b.Ping(c.IB[0].IP) // when c answers, it has handled all the earlier packets

	if heard := len(receiver.Packets()); heard <= len(extended) {
		t.Fatalf("c heard %d packets, of %d extended ones and b's request", heard, len(extended))
	}
	neighbours := strings.TrimSpace(c.Run("ip", "-4", "neigh"))
	if !strings.HasPrefix(neighbours, b.IB[0].IP+" ") || strings.Contains(neighbours, "\n") {
		t.Errorf("c should know only b, from its ping:\n%s", neighbours)
	}
}

func TestTsharkDecodesOurMessages(t *testing.T) {
	_, _, c, packets := overhear(t)
	capture := filepath.Join(t.TempDir(), "arp.pcap")
	rig.Must(t, os.WriteFile(capture, rig.Pcap(packets), 0o600))

	tshark := c.Start("tshark", "-n", "-r", capture, "-T", "fields", "-E", "separator=;",
		"-e", "frame.protocols", "-e", "arp.hw.type", "-e", "arp.hw.size", "-e", "_ws.malformed")
	tshark.WaitFor(5 * time.Minute) // it loads thousands of dissectors
	var decoded []string
	for word := range strings.FieldsSeq(tshark.Succeed()) {
		if strings.Contains(word, ";") { // the rest is tshark's warnings
			decoded = append(decoded, word)
		}
	}

	var want []string
	for _, packet := range packets {
		want = append(want, fmt.Sprintf("ipoib:arp;32;%d;", packet.AddressLen()))
	}
	if !slices.Equal(decoded, want) {
		t.Errorf("tshark decoded\n%q\nwant\n%q", decoded, want)
	}
}
