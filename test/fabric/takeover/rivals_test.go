//go:build fabric

package takeover

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

func TestAnIPThatAnotherHostHasStaysDown(t *testing.T) {
	f, _ := rig.Start(t)
	h, rival := f.Host("b"), f.Host("c")
	server := h.Launch("takeover")
	h.IP("addr add fd00::2/64 dev ib0 nodad")
	rival.IP("addr add 10.0.0.2/24 dev ib0", "addr add fd00::2/64 dev ib0 nodad")
	awaitPairing(t, h)

	// Under emulation the rival's answer can come after the copy, which must then go again.
	h.Ports[0].Pull()
	for _, ip := range []string{"10.0.0.2", "fd00::2"} {
		server.AwaitOutput(ip + " of ib0 stays down: another host answers for it, from " + rival.Ports[0].GID())
		rig.Eventually(t, h.Holds(ip, "ib0"))
	}
}

// requireNoRival requires that an IP moves and stays, and that the server has never believed in a rival.
func requireNoRival(t *testing.T, h *rig.Host, server *rig.Process) {
	t.Helper()
	moved := h.Holds(h.IB[0].IP, "ib0", "ib1")
	pulled := time.Now()
	h.Ports[0].Pull()
	rig.Eventually(t, moved)
	t.Logf("copied after %v", time.Since(pulled).Round(10*time.Millisecond))
	rig.Throughout(t, 5*time.Second, moved)
	if strings.Contains(server.Output(), "another host answers") {
		t.Error("the server has taken another host for the IP's holder")
	}
}

func TestAHostThatClaimedAnIPAndIsGoneIsNoRival(t *testing.T) {
	f, _ := rig.Start(t)
	h, other := f.Host("b"), f.Host("c")
	server := h.Launch("takeover")
	awaitPairing(t, h)

	// The other host's kernel asks once for an absent IP, with this host's IP as the sender's.
	other.Sysctl("net/ipv4/neigh/ib0/mcast_solicit", "1")
	other.IP("addr flush dev ib0", "addr add "+h.IB[0].IP+"/24 dev ib0")
	other.Start("busybox", "ping", "-c", "1", "-W", "1", "10.0.0.99").Wait()
	other.IP("addr flush dev ib0")

	time.Sleep(4 * time.Second)
	requireNoRival(t, h, server)
}

func TestAHostWithProxyARPIsNoRival(t *testing.T) {
	f, _ := rig.Start(t)
	client, h, proxy := f.Host("a"), f.Host("b"), f.Host("c")

	// The proxy is set up as a pod is by ipoib-cni: its own IP subnet, and a default route by another interface.
	proxy.IP("addr flush dev ib0", "addr add 10.7.0.3/24 dev ib0", "route add default dev ib1")
	proxy.Sysctl("net/ipv4/ip_forward", "1")
	proxy.Sysctl("net/ipv4/conf/ib0/proxy_arp", "1")
	requireText(t, doctor(proxy), "net/ipv4/conf/ib0/proxy_arp=0")
	const absent = "10.0.0.99"
	rig.Eventually(t, func() error {
		client.Start("busybox", "ping", "-c", "1", "-W", "1", absent).Wait()
		if !strings.Contains(client.IP("neigh show "+absent), "lladdr") {
			return errors.New("the proxy does not answer for an absent IP")
		}
		return nil
	})

	server := h.Launch("takeover")
	awaitPairing(t, h)
	requireNoRival(t, h, server)
}
