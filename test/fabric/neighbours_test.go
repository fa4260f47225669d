//go:build fabric

package fabric

import (
	"fmt"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

// misdirect gives a host's kernel another interface's address for an IP, in a state of ip(8).
func misdirect(h *rig.Host, ip string, wrong *rig.Interface, state string) {
	h.IP(fmt.Sprintf("neigh replace %s dev ib0 lladdr %s nud %s", ip, wrong.HardwareAddr(), state))
}

func hasEntry(h *rig.Host, ip string, want *rig.Interface) func() error {
	return func() error {
		entry := h.IP("neigh show " + ip + " dev ib0")
		if !strings.Contains(entry, want.HardwareAddr()) {
			return fmt.Errorf("the kernel has %q, want %s", entry, want.HardwareAddr())
		}
		return nil
	}
}

func TestRpingConnectsAfterALookupAlthoughTheKernelHadAWrongEntry(t *testing.T) {
	const peerIPv6 = "fd00::2"
	f, _ := rig.Start(t)
	a, b, c := f.Host("a"), f.Host("b"), f.Host("c")
	peer := b.IB[0]
	a.IP("addr add fd00::1/64 dev ib0 nodad")
	b.IP("addr add " + peerIPv6 + "/64 dev ib0 nodad")
	b.Serve()
	misdirect(a, peer.IP, c.IB[0], "stale")
	misdirect(a, peerIPv6, c.IB[0], "stale")
	startUnit(t, a, readPackageFile(t, "Corefile"), "")

	a.AwaitValue("b.ib0.via."+rig.Zone, dns.TypeA, peer.IP)
	rig.Eventually(t, hasEntry(a, peer.IP, peer))
	rig.Eventually(t, hasEntry(a, peerIPv6, peer))
	a.Rping(b, peer.IP)
	a.Rping(b, peerIPv6)
}

func TestAnAnnouncementMendsTheKernelsEntriesButNotAPermanentOne(t *testing.T) {
	const fixedIP = "10.0.0.22"
	f, _ := rig.Start(t)
	a, b, c := f.Host("a"), f.Host("b"), f.Host("c")
	peer := b.IB[0]
	b.IP("addr add " + fixedIP + "/24 dev ib0")
	a.Serve()
	misdirect(a, peer.IP, c.IB[0], "stale")
	misdirect(a, fixedIP, c.IB[0], "permanent")

	b.Serve()
	rig.Eventually(t, hasEntry(a, peer.IP, peer))
	a.AwaitMetric("kernel_neighbours_total", "mended")
	a.AwaitMetric("kernel_neighbours_total", "permanent")
	rig.Must(t, hasEntry(a, fixedIP, c.IB[0])())
	a.Rping(b, peer.IP)
}
