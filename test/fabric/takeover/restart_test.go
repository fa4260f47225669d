//go:build fabric

package takeover

import (
	"fmt"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

func TestAPortThatDiesWhileNoServerRuns(t *testing.T) {
	f := rig.New(t)
	startTwoRails(t, f)
	client, h := f.Host("a"), f.Host("b")
	ip := h.IB[0].IP
	state := newStateFolder(t)
	server := h.Launch("takeover", state.option())
	awaitPairing(t, h)
	state.awaitFile("takeover-pairs.json")
	server.Kill()

	t.Log("Its IP is copied to the port that an earlier server paired it with.")
	h.Ports[0].Pull()
	server = h.Serve("takeover", state.option())
	serving := time.Now()
	rig.Eventually(t, h.Holds(ip, "ib0", "ib1"))
	t.Logf("copied %v after the server first answered", time.Since(serving).Round(10*time.Millisecond))
	client.Rping(h, ip)

	t.Log("It is not, if that port has been moved to another rail meanwhile.")
	h.Corefile(state.option())
	server.Reload()
	rig.Eventually(t, h.Holds(ip, "ib0"))
	server.Stop()
	h.Ports[1].Pull()
	h.Ports[1].PlugInto(2)
	h.IB[1].AwaitCarrier()
	server = h.Serve("takeover", state.option())
	server.AwaitOutput(ip + " of ib0 cannot move")
	rig.Throughout(t, 5*time.Second, h.Holds(ip, "ib0"))
}

func TestALaterServerRestoresTheSysctls(t *testing.T) {
	f, _ := rig.Start(t)
	h, links := f.WideHost()
	ip := h.IB[0].IP
	// With ib2 in the IP's subnet, the route back from a copy on ib1 is by another port.
	h.IP("addr add 10.0.0.102/24 dev ib2")
	h.Sysctl("net/ipv4/conf/ib1/rp_filter", "1")
	original := sysctls(h)
	state := newStateFolder(t)
	server := h.Launch("takeover", state.option())
	awaitPairing(t, h)

	links[0].Port.Pull()
	rig.Eventually(t, h.Holds(ip, "ib0", "ib1"))
	awaitSysctl(t, h, "ib1/rp_filter", "2")
	awaitSysctl(t, h, "ib1/promote_secondaries", "1")
	awaitSysctl(t, h, "ib0/ignore_routes_with_linkdown", "1")
	state.awaitFile("takeover-sysctls.json")

	server.Kill()
	h.Serve("takeover", state.option())
	links[0].Port.Plug()
	rig.Eventually(t, h.Holds(ip, "ib0"))
	awaitSame(t, h, sysctls, original)
}

func TestAFullOrReadOnlyStateFolderStopsNothing(t *testing.T) {
	f, _ := rig.Start(t)
	for name, c := range map[string]struct{ mountOptions, cause string }{
		"a": {"nr_inodes=1", "no space left on device"},
		"b": {"ro", "read-only file system"},
	} {
		h, state := f.Host(name), newStateFolder(t)
		const script = `mount -t tmpfs -o "$0" state "$1" && exec coredns -conf "$2"`
		server := h.Start("sh", "-c", script, c.mountOptions, state.dir, h.Corefile("takeover", state.option()))
		awaitPairing(t, h)
		server.AwaitOutput(c.cause)
		h.Ports[0].Pull()
		rig.Eventually(t, h.Holds(h.IB[0].IP, "ib0", "ib1"))
		server.Stop()
	}
}

// Each host is killed in another state, so that they all wait for their copies to expire at the same time.
func TestAKilledServerLeavesNoCopyBehind(t *testing.T) {
	f, _ := rig.Start(t)
	moved, returning, sharing := f.Host("a"), f.Host("b"), f.Host("c")
	sharing.ShareSubnet()
	hosts := []*rig.Host{moved, returning, sharing}

	servers := map[*rig.Host]*rig.Process{}
	for n, h := range hosts {
		h.Sysctl("net/ipv6/route/gc_interval", "1") // An expired route is not used, but it is listed until it is collected.
		h.IP(fmt.Sprintf("addr add fd00::%d/64 dev ib0 nodad", n+1))
		servers[h] = h.Launch("takeover")
	}
	original := map[*rig.Host]string{}
	for _, h := range hosts {
		awaitPairing(t, h)
		original[h] = addressesAndRoutes(h)
	}

	for _, h := range hosts {
		h.Ports[0].Pull()
		rig.Eventually(t, h.Holds(h.IB[0].IP, "ib0", "ib1"))
		if h == returning {
			h.Ports[0].Plug()
			h.IB[0].AwaitCarrier()
		}
		servers[h].Kill()
	}
	rig.Throughout(t, 5*time.Second, sharing.Holds(sharing.IB[0].IP, "ib0", "ib1"))

	for _, h := range hosts {
		if h != returning {
			h.Ports[0].Plug()
		}
		rig.Eventually(t, h.Holds(h.IB[0].IP, "ib0"))
	}
	for _, h := range hosts {
		awaitSame(t, h, addressesAndRoutes, original[h])
	}
}
