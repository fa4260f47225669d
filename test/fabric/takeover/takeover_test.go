//go:build fabric

package takeover

import (
	"net"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

func TestEveryIPMovesAndComesBack(t *testing.T) {
	f := rig.New(t)
	sm := f.Manager(1)
	sm.Partitions += "\nStorage=0x0001, ipoib: ALL=full;"
	sm.Start()
	client, h := f.Host("a"), f.Host("b")
	h.Sysctl("net/ipv4/conf/all/rp_filter", "1")
	h.IP("addr add 10.0.0.50/32 dev ib0", "addr add fd00::2/64 dev ib0 nodad")
	client.IP("addr add fd00::1/64 dev ib0 nodad")
	client.Child("ib0.8001", "0x8001", "10.1.0.1/24")
	h.Child("ib0.8001", "0x8001", "10.1.0.2/24")
	h.ChildOf(h.IB[1], "ib1.8001", "0x8001", "10.1.1.2/24")
	client.Launch()
	state := newStateFolder(t)
	daemon := h.Serve("takeover", state.option())
	watch := h.Start("ibarpctl", "watch")
	watch.AwaitOutput("watching")
	ips := []string{"10.0.0.2", "10.0.0.50", "fd00::2", "10.1.0.2"}
	var connections []net.Conn
	for _, ip := range ips {
		connections = append(connections, client.DialEcho(h, ip))
	}
	verify := func() {
		for _, connection := range connections {
			verifyEcho(t, connection)
		}
	}
	originalRoutes, originalSysctls := addressesAndRoutes(h), sysctls(h)

	// Every IP of the port moves, and open connections go on.
	h.Ports[0].Pull()
	verify()
	client.Rping(h, "10.0.0.50")
	client.Rping(h, "10.1.0.2")
	client.Rping(h, "fd00::2")
	client.AwaitValue(h.Target(), dns.TypeA, h.IB[1].IP)
	client.AwaitTXT(rig.IPTarget("10.0.0.2"), rig.Record{"gid": h.Ports[1].GID(), "lid": h.Ports[1].LID()})
	client.AwaitValue(rig.IPTarget("10.0.0.2"), dns.TypeA, "10.0.0.2")
	requireText(t, h.Run("ibarpctl", "status"), "10.0.0.2 of ib0 has moved to ib1", "10.1.0.2 of ib0.8001 has moved to ib1.8001")
	watch.AwaitOutput("ib1.8001 holds the moved 10.1.0.2")
	h.AwaitMetric("takeover_moved", `ip="fd00::2"`, `to="ib1"`)

	// A reload, a restart and a new SM each leave the copies in place.
	removals := h.CountRemovals()
	daemon.Reload()
	daemon.Stop()
	daemon = h.Serve("takeover", state.option())
	sm.MoveLIDs(map[rig.Port]int{h.Ports[1]: 99})
	client.AwaitTXT(rig.IPTarget("10.0.0.2"), rig.Record{"lid": "99"})
	if n := removals(); n != 0 {
		t.Errorf("%d addresses were removed", n)
	}
	rig.Must(t, h.Holds(h.IB[1].IP, "ib1")())

	// Failback meets two traps. An address that was added after the copy would be removed with it.
	// And during the hold-down the route back is by ib0 again, which a strict rp_filter on ib1 would not allow.
	h.IP("addr add 10.0.0.60/24 dev ib1")
	h.Ports[0].Plug()
	h.IB[0].AwaitCarrier()
	awaitSysctl(t, h, "ib1/rp_filter", "2")
	verify()
	rig.Eventually(t, h.Holds("10.0.0.2", "ib0"))
	rig.Must(t, h.Holds("10.0.0.60", "ib1")())
	h.IP("addr del 10.0.0.60/24 dev ib1")
	verify()
	home := h.IB[0].Record("aware").With("ip", "10.0.0.2,10.0.0.50,fd00::2")
	client.AwaitTXT(rig.IPTarget("10.0.0.2"), home, h.IB[1].Record("aware"))
	awaitSame(t, h, addressesAndRoutes, originalRoutes)
	awaitSame(t, h, sysctls, originalSysctls)
	if conflicts := client.Metric("conflicts_total"); conflicts != 0 {
		t.Errorf("the peer counted %v conflicts", conflicts)
	}

	// A reload without takeover removes the copy, and restores the sysctls.
	h.Ports[1].Pull()
	rig.Eventually(t, h.Holds(h.IB[1].IP, "ib0", "ib1"))
	h.Corefile()
	daemon.Reload()
	rig.Eventually(t, h.Holds(h.IB[1].IP, "ib1"))
	awaitSame(t, h, sysctls, originalSysctls)
}

func TestSecondFailureMovesOnToAnotherAdapter(t *testing.T) {
	f, _ := rig.Start(t)
	client := f.Host("a")
	h, links := f.WideHost()
	h.IP("route add 10.9.0.0/24 dev ib2", "addr add fd00::2/64 dev ib0 nodad", "addr add fd00::5/64 dev ib5 nodad metric 100")
	daemon := h.Launch("takeover")
	awaitPairing(t, h)
	bound := h.Listen("rping", "-s", "-a", h.IB[0].IP, "-p", "7002")
	requireText(t, doctor(h), "ib1 (same adapter)", "could stand in for ib0", "listener 10.0.0.2:7002", "on another adapter")
	bound.Kill()

	echo := client.DialEcho(h, h.IB[0].IP)
	links[0].Port.Pull()
	rig.Eventually(t, h.Holds(h.IB[0].IP, "ib0", "ib1"))
	rig.Eventually(t, h.Holds("fd00::2", "ib0", "ib1"))
	requireText(t, h.IP("route get fd00::99"), "dev ib5", "src fd00::5")

	// ib2 gets no copy, because removing that would make the kernel delete ib2's route.
	h.Corefile("takeover", "interfaces ib[0-3]")
	daemon.Reload()
	links[1].Port.Pull()
	rig.Eventually(t, h.Holds(h.IB[0].IP, "ib0", "ib3"))
	client.Rping(h, h.IB[0].IP)
	verifyEcho(t, echo)

	h.Corefile("takeover", "interfaces ib[0-2]")
	daemon.Reload()
	awaitSysctl(t, h, "ib3/promote_secondaries", "0")
	rig.Must(t, h.Holds(h.IB[0].IP, "ib0")())
	requireText(t, h.IP("route show"), "10.9.0.0/24 dev ib2")
}

func TestOnlyTheNamedIPsMoveAndOnlyToTheNamedInterfaces(t *testing.T) {
	f, _ := rig.Start(t)
	client := f.Host("a")
	h, links := f.WideHost()
	const nfs = "10.0.0.50"
	h.IP("addr add " + nfs + "/24 dev ib0")
	h.Launch("takeover " + nfs + " on ib[3-4]")
	awaitPairing(t, h)

	// Without the option, both IPs would go to ib1, which is on the same adapter.
	links[0].Port.Pull()
	rig.Eventually(t, h.Holds(nfs, "ib0", "ib3"))
	client.Rping(h, nfs)
	links[3].Port.Pull()
	rig.Eventually(t, h.Holds(nfs, "ib0", "ib4"))
	links[4].Port.Pull()
	rig.Eventually(t, h.Holds(nfs, "ib0"))
	rig.Throughout(t, 2*time.Second, h.Holds(nfs, "ib0"))
	rig.Must(t, h.Holds(h.IB[0].IP, "ib0")())
}

// startTwoRails starts an SM on each switch, and moves the given ports to the second.
// Both rails have the same prefix, and both SMs the same LID.
func startTwoRails(t *testing.T, f *rig.Fabric, onSecond ...rig.Port) {
	t.Helper()
	first, second := f.Manager(1), f.Manager(2)
	second.Port().PlugInto(2)
	second.LIDs[second.Port()] = first.LIDs[first.Port()]
	for _, port := range onSecond {
		port.PlugInto(2)
		second.LIDs[port] = first.LIDs[f.Ports()[0]]
	}
	first.Start()
	second.Start()
}

func TestAnIPNeverMovesToAnotherRail(t *testing.T) {
	f := rig.New(t)
	startTwoRails(t, f, f.Ports()[1]) // Host a's two ports then have the same LID too.
	h, peer := f.Host("a"), f.Host("b")
	state := newStateFolder(t)
	server := h.Launch("takeover", state.option())
	peer.Launch()
	h.AwaitTXT(peer.Target(), peer.Records("aware")...)

	h.Ports[0].Pull()
	server.AwaitOutput("10.0.0.1 of ib0 cannot move")
	h.AwaitMetric("takeover_stuck", "stranded")
	rig.Must(t, h.Holds(h.IB[0].IP, "ib0")())

	server.Stop()
	h.Serve("takeover", state.option())
	rig.Throughout(t, 3*time.Second, h.Holds(h.IB[0].IP, "ib0"))
}
