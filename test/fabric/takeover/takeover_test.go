//go:build fabric

package takeover

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

// awaitPairing waits until some of the host's ports have heard each other.
func awaitPairing(t testing.TB, h *rig.Host) {
	t.Helper()
	h.AwaitServing()
	rig.Eventually(t, func() error {
		if status := h.Run("ibarpctl", "status", "--json"); !strings.Contains(status, "stand_ins") {
			return errors.New(status)
		}
		return nil
	})
}

func requireText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

// configuration leaves out link-local routes, which wait for duplicate detection.
func configuration(h *rig.Host) string {
	return h.Run("sh", "-c", "ip -brief address; ip route show table all | grep -v fe80; ip rule")
}

func settings(h *rig.Host) string { return h.Run("sh", "-c", "grep -r . /proc/sys/net/ipv4/conf/ib*") }

func awaitSame(t *testing.T, h *rig.Host, read func(*rig.Host) string, before string) {
	t.Helper()
	rig.Eventually(t, func() error {
		if now := read(h); now != before {
			return fmt.Errorf("%s had\n%s\nand has\n%s", h.Name, before, now)
		}
		return nil
	})
}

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
	daemon := h.Serve("takeover")
	watch := h.Start("ibarpctl", "watch")
	watch.AwaitOutput("watching")
	ips := []string{"10.0.0.2", "10.0.0.50", "fd00::2", "10.1.0.2"}
	var verifications []func()
	for _, ip := range ips {
		echo := client.DialEcho(h, ip)
		verifications = append(verifications, func() { verifyEcho(t, echo) })
	}
	verify := func() {
		for _, verification := range verifications {
			verification()
		}
	}
	madeConfiguration, madeSettings := configuration(h), settings(h)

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

	// Neither a reload, a restart nor a new SM takes a copy away for a moment.
	removals := h.CountRemovals()
	daemon.Reload()
	daemon.Stop()
	daemon = h.Serve("takeover")
	sm.MoveLIDs(map[rig.Port]int{h.Ports[1]: 99})
	client.AwaitTXT(rig.IPTarget("10.0.0.2"), rig.Record{"lid": "99"})
	if n := removals(); n != 0 {
		t.Errorf("%d addresses were removed", n)
	}
	rig.Must(t, h.Holds(h.IB[1].IP, "ib1")())

	// The copy is now the primary address of its prefix on ib1, and the route back is by ib0 again.
	h.IP("addr add 10.0.0.60/24 dev ib1")
	h.Ports[0].Plug()
	h.IB[0].AwaitCarrier()
	rig.Eventually(t, func() error {
		if h.Setting("net/ipv4/conf/ib1/rp_filter") != "2" {
			return errors.New("the filter is still strict")
		}
		return nil
	})
	verify()
	rig.Eventually(t, h.Holds("10.0.0.2", "ib0"))
	rig.Must(t, h.Holds("10.0.0.60", "ib1")())
	h.IP("addr del 10.0.0.60/24 dev ib1")
	verify()
	client.AwaitTXT(rig.IPTarget("10.0.0.2"), h.IB[0].Record("aware").With("ip", "10.0.0.2,10.0.0.50,fd00::2"), h.IB[1].Record("aware"))
	awaitSame(t, h, configuration, madeConfiguration)
	if conflicts := client.Metric("conflicts_total"); conflicts != 0 {
		t.Errorf("the peer counted %v conflicts", conflicts)
	}

	// What the first process set, the second cannot know to restore.
	for _, harmless := range []string{"ib0/ignore_routes_with_linkdown", "ib0.8001/ignore_routes_with_linkdown", "ib1/promote_secondaries", "ib1.8001/promote_secondaries"} {
		h.Sysctl("net/ipv4/conf/"+harmless, "0")
	}
	awaitSame(t, h, settings, madeSettings)

	// One process restores all.
	h.Ports[1].Pull()
	rig.Eventually(t, h.Holds(h.IB[1].IP, "ib0", "ib1"))
	h.Corefile()
	daemon.Reload()
	rig.Eventually(t, h.Holds(h.IB[1].IP, "ib1"))
	awaitSame(t, h, settings, madeSettings)
}

func TestSecondFailureMovesOnToAnotherAdapter(t *testing.T) {
	f, _ := rig.Start(t)
	client := f.Host("a")
	h, links := f.WideHost()
	h.IP("route add 10.9.0.0/24 dev ib2", "addr add fd00::2/64 dev ib0 nodad", "addr add fd00::5/64 dev ib5 nodad metric 100")
	daemon := h.Launch("takeover")
	awaitPairing(t, h)
	bound := h.Listen("rping", "-s", "-a", h.IB[0].IP, "-p", "7002")
	doctor := h.Start("ibarpctl", "doctor")
	doctor.Wait()
	requireText(t, doctor.Output(), "ib1 (same adapter)", "could stand in for ib0", "listener 10.0.0.2:7002", "on another adapter")
	bound.Kill()

	echo := client.DialEcho(h, h.IB[0].IP)
	links[0].Port.Pull()
	rig.Eventually(t, h.Holds(h.IB[0].IP, "ib0", "ib1"))
	rig.Eventually(t, h.Holds("fd00::2", "ib0", "ib1"))
	requireText(t, h.IP("route get fd00::99"), "dev ib5", "src fd00::5")

	// A copy would take the route of ib2 with it in the end.
	h.Corefile("takeover", "interfaces ib[0-3]")
	daemon.Reload()
	links[1].Port.Pull()
	rig.Eventually(t, h.Holds(h.IB[0].IP, "ib0", "ib3"))
	client.Rping(h, h.IB[0].IP)
	verifyEcho(t, echo)

	h.Corefile("takeover", "interfaces ib[0-2]")
	daemon.Reload()
	rig.Eventually(t, func() error {
		if h.Setting("net/ipv4/conf/ib3/promote_secondaries") != "0" {
			return errors.New("ib3 is still set up for a copy")
		}
		return nil
	})
	rig.Must(t, h.Holds(h.IB[0].IP, "ib0")())
	requireText(t, h.IP("route show"), "10.9.0.0/24 dev ib2")
}

func TestWhatMustNotMove(t *testing.T) {
	f := rig.New(t)
	railed, rival, h := f.Ports()[1], f.Ports()[4], f.Ports()[2]
	first, second := f.Manager(1), f.Manager(2)
	railed.PlugInto(2)
	second.Port().PlugInto(2)
	second.LIDs[railed], second.LIDs[second.Port()] = first.LIDs[f.Ports()[0]], first.LIDs[first.Port()]
	first.Start()
	second.Start()
	a, b, c := f.Host("a"), f.Host("b"), f.Host("c")
	daemonA, daemonB := a.Launch("takeover"), b.Launch("takeover")

	// Host a's rails repeat the prefix and the LIDs.
	a.AwaitTXT(b.Target(), b.Records("aware")...)
	a.Ports[0].Pull()
	daemonA.AwaitOutput("10.0.0.1 of ib0 cannot move")
	a.AwaitMetric("takeover_stuck", "stranded")
	rig.Must(t, a.Holds(a.IB[0].IP, "ib0")())

	// Host c, which runs no ibarp, has been given b's IPs.
	b.IP("addr add fd00::2/64 dev ib0 nodad")
	c.IP("addr add 10.0.0.2/24 dev ib0", "addr add fd00::2/64 dev ib0 nodad")
	awaitPairing(t, b)
	h.Pull() // under emulation, its answer can come after the copy
	for _, ip := range []string{"10.0.0.2", "fd00::2"} {
		daemonB.AwaitOutput(ip + " of ib0 stays down: another host answers for it, from " + rival.GID())
		rig.Eventually(t, b.Holds(ip, "ib0"))
	}
}

// Each host is killed in another state, so that all wait for their copies to expire at once.
func TestAKilledServerLeavesNothingBehind(t *testing.T) {
	f, _ := rig.Start(t)
	hosts := []*rig.Host{f.Host("a"), f.Host("b"), f.Host("c")}
	hosts[2].ShareSubnet()
	var daemons []*rig.Process
	var made []string
	for n, h := range hosts {
		h.Sysctl("net/ipv6/route/gc_interval", "1") // an expired route is unused, but listed until then
		h.IP(fmt.Sprintf("addr add fd00::%d/64 dev ib0 nodad", n+1))
		daemons = append(daemons, h.Launch("takeover"))
	}
	for _, h := range hosts {
		awaitPairing(t, h)
		made = append(made, configuration(h))
	}
	for n, h := range hosts {
		h.Ports[0].Pull()
		rig.Eventually(t, h.Holds(h.IB[0].IP, "ib0", "ib1"))
		if n == 1 {
			h.Ports[0].Plug()
			h.IB[0].AwaitCarrier()
		}
		daemons[n].Kill()
	}
	rig.Throughout(t, 5*time.Second, hosts[2].Holds(hosts[2].IB[0].IP, "ib0", "ib1"))
	for n, h := range hosts {
		if n != 1 {
			h.Ports[0].Plug()
		}
		rig.Eventually(t, h.Holds(h.IB[0].IP, "ib0"))
	}
	for n, h := range hosts {
		awaitSame(t, h, configuration, made[n])
	}
}
