//go:build fabric

package fabric

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

const supplied = "extern_learn"

// broadcastsFor counts the standard requests for an IP that a bystander has heard.
func broadcastsFor(bystander *rig.Tap, ip string) int {
	count := 0
	for _, packet := range bystander.Packets() {
		if !packet.Extended() && packet.Asks(ip) {
			count++
		}
	}
	return count
}

func awaitIntercepted(t testing.TB, h *rig.Host, link string) {
	t.Helper()
	rig.Eventually(t, func() error {
		for _, family := range []string{"ipv4", "ipv6"} {
			if h.Setting("net/"+family+"/neigh/"+link+"/app_solicit") != "1" {
				return fmt.Errorf("the kernel does not ask ibarp for %s on %s", family, link)
			}
		}
		return nil
	})
}

// awaitSupplied waits until an entry is one of ibarp's, with an interface's address.
func awaitSupplied(t testing.TB, h *rig.Host, ip string, want *rig.Interface) {
	t.Helper()
	rig.Eventually(t, func() error {
		entry := h.IP("neigh show " + ip)
		if !strings.Contains(entry, want.HardwareAddr()) || !strings.Contains(entry, supplied) {
			return fmt.Errorf("the kernel has %q, want %s from ibarp", entry, want.HardwareAddr())
		}
		return nil
	})
}

// cachePeer has a host's daemon fetch the record and the paths of a peer.
func cachePeer(a, peer *rig.Host) {
	a.AwaitTXT(pathTo(peer.Target()), peer.IB[0].Path(), peer.IB[1].Path())
}

// The simulator's TestTheCostOfAFirstConnection expects the same counts.
func TestKernelARPSparesTheBroadcastAndTheSA(t *testing.T) {
	f, sm := rig.Start(t)
	a, b, c := f.RootHost(), f.Host("b"), f.Host("c")
	bystander := f.Host("d").IB[0].Tap()
	expectCost := func(what string, from, to *rig.Host, wantBroadcasts, wantQueries int) {
		t.Helper()
		before := sm.PathQueries(from) + sm.PathQueries(to)
		from.Rping(to, to.IB[0].IP)
		queries := sm.PathQueries(from) + sm.PathQueries(to) - before
		if broadcasts := broadcastsFor(bystander, to.IB[0].IP); broadcasts != wantBroadcasts || queries != wantQueries {
			t.Errorf("%s cost %d broadcasts and %d SA queries, want %d and %d", what, broadcasts, queries, wantBroadcasts, wantQueries)
		}
	}
	expectCost("the kernel alone", a, b, 1, 2)
	expectCost("the way back", b, a, 0, 1)

	a.Serve(noRefresh, "kernel_arp", "kernel_paths", "interfaces ib0 ib1")
	c.Serve(noRefresh)
	awaitIntercepted(t, a, "ib0")
	cachePeer(a, c)
	expectCost("a cached peer", a, c, 0, 0)
	awaitSupplied(t, a, c.IB[0].IP, c.IB[0])
	a.AwaitMetric("kernel_arp_requests_total", "answered")
	a.AwaitMetric("kernel_arp_entries")
}

func TestKernelARPServesEachKindOfPeerAndInterface(t *testing.T) {
	f := rig.New(t)
	sm := f.Manager(1)
	sm.Partitions += "\ntenant=0x8001, ipoib: ALL=full;"
	sm.Start()
	a, aware, legacy, bonded := f.Host("a"), f.Host("b"), f.Host("c"), f.Host("d")
	for n, h := range []*rig.Host{a, aware, legacy} {
		h.IP(fmt.Sprintf("addr add fd00::%d/64 dev ib0 nodad", n+1))
	}
	bond := bonded.Bond("10.0.0.4/24")
	a.Serve("kernel_arp")
	aware.Serve()
	bonded.Serve("kernel_arp")
	a.Child("ib0.8001", "0x8001", "10.0.8.1/24")
	child := aware.Child("ib0.8001", "0x8001", "10.0.8.2/24")
	awaitIntercepted(t, a, "ib0.8001")
	awaitIntercepted(t, bonded, "bond0")

	for _, c := range []struct {
		from, to *rig.Host
		ip       string
		holder   *rig.Interface
	}{
		{a, aware, "fd00::2", aware.IB[0]},
		{a, legacy, "fd00::3", legacy.IB[0]},
		{a, legacy, legacy.IB[1].IP, legacy.IB[1]},
		{a, aware, child.IP, child},
		{a, bonded, bond.IP, bond},
		{bonded, aware, aware.IB[0].IP, aware.IB[0]},
	} {
		c.from.Rping(c.to, c.ip)
		awaitSupplied(t, c.from, c.ip, c.holder)
	}
	if report := a.Run("sh", "-c", "ibarpctl status; ibarpctl doctor; true"); !strings.Contains(report, "Kernel ARP") || !strings.Contains(report, "the kernel asks ibarp") {
		t.Errorf("ibarpctl says:\n%s", report)
	}
}

func TestKernelARPFollowsAMovedIPAndNeedsNoLargerTable(t *testing.T) {
	const peerIPs, moving, fixed = 48, "10.0.0.100", "10.0.0.101"
	f, _ := rig.Start(t)
	a, b, c := f.RootHost(), f.Host("b"), f.Host("c")
	for _, threshold := range []string{"gc_thresh1", "gc_thresh2", "gc_thresh3"} {
		name := "net/ipv4/neigh/default/" + threshold
		before := a.Setting(name)
		a.Sysctl(name, "16")
		t.Cleanup(func() { a.Sysctl(name, before) })
	}
	var add []string
	for n := range peerIPs {
		add = append(add, fmt.Sprintf("addr add 10.0.0.%d/24 dev ib0", 100+n))
	}
	b.IP(add...)
	misdirect(a, fixed, c.IB[0], "permanent")
	t.Cleanup(func() { a.IP("neigh del " + fixed + " dev ib0") })
	a.Serve("kernel_arp", "interfaces ib0 ib1")
	b.Serve()
	c.Serve()
	awaitIntercepted(t, a, "ib0")

	a.Run("sh", "-ec", fmt.Sprintf("for n in 100 $(seq 102 %d); do ping -c 1 -W 5 10.0.0.$n; done", 99+peerIPs))
	if entries := strings.Count(a.IP("neigh show protocol 73"), supplied); entries != peerIPs-1 {
		t.Errorf("the table has %d of ibarp's entries, want %d", entries, peerIPs-1)
	}
	b.IP("addr del " + moving + "/24 dev ib0")
	c.IP("addr add " + moving + "/24 dev ib0")
	rig.Eventually(t, func() error {
		if entry := a.IP("neigh show " + moving); strings.Contains(entry, b.IB[0].HardwareAddr()) {
			return fmt.Errorf("the kernel still has %q", entry)
		}
		return nil
	})
	a.Rping(c, moving)
	rig.Must(t, hasEntry(a, fixed, c.IB[0])())
}

// BenchmarkFirstConnection times the client of a first rping by IP, with the kernel alone and with ibarp's answers, in turn.
func BenchmarkFirstConnection(b *testing.B) {
	const rounds = 7
	f, _ := rig.Start(b)
	a, peer := f.RootHost(), f.Host("b")
	peer.Serve()
	daemon := a.Serve("interfaces ib0 ib1")
	timeWith := func(options ...string) time.Duration {
		a.Corefile(append(options, "interfaces ib0 ib1")...)
		daemon.Reload()
		// The peer's kernel forgets its path to this host only when its interface goes down.
		peer.IP("link set ib0 down", "link set ib0 up")
		peer.IB[0].AwaitCarrier()
		server := peer.Listen("rping", "-s", "-a", "0.0.0.0")
		defer server.Kill()
		time.Sleep(settle)
		a.IP("neigh flush dev ib0")
		cachePeer(a, peer)

		start := time.Now()
		a.Start("rping", "-c", "-a", peer.IB[0].IP, "-C", "1").Wait()
		return time.Since(start)
	}

	var alone, answered []time.Duration
	for range rounds {
		alone = append(alone, timeWith())
		answered = append(answered, timeWith("kernel_arp", "kernel_paths"))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(milliseconds(median(alone)), "ms-alone")
	b.ReportMetric(milliseconds(median(answered)), "ms-ibarp")
}
