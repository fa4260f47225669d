//go:build fabric

package host

import (
	"net"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

// Any user may join the IPv4 group that maps to the extended group, and other daemons listen for ARP too.
func TestOtherProgramsAreNotTakenForAServer(t *testing.T) {
	fabric, _ := rig.Start(t)
	host := fabric.Host("a")
	host.IB[0].Tap()
	rig.Must(t, unprivileged(host)(func() error {
		link, err := net.InterfaceByName("ib0")
		if err != nil {
			return err
		}
		member, err := net.ListenMulticastUDP("udp4", link, &net.UDPAddr{IP: net.ParseIP(rig.ExtendedGroup)})
		if err == nil {
			t.Cleanup(func() { member.Close() })
		}
		return err
	}))
	attach(t, host).awaitNames("ib0", "ib1")
}

func TestInterfaceGoesToTheServerOfItsNamespace(t *testing.T) {
	fabric, _ := rig.Start(t)
	hostA, hostB := fabric.Host("a"), fabric.Host("b")
	a, b := attach(t, hostA), attach(t, hostB)
	hostA.IP("link add link ib0 name child0 type ipoib")
	a.awaitNames("child0", "ib0", "ib1")

	hostA.IP("link set child0 netns b")
	t.Cleanup(func() { hostB.IP("link delete child0") })
	a.awaitNames("ib0", "ib1")
	b.awaitNames("child0", "ib0", "ib1")
	if a.log.Count("server")+b.log.Count("server") > 0 {
		t.Error("each took the other for a second server on its interfaces")
	}
}

func TestKernelThatCannotListPacketSockets(t *testing.T) {
	fabric, _ := rig.Start(t)
	host := fabric.Host("a")
	rig.Must(t, unix.DeleteModule("af_packet_diag", 0))
	t.Cleanup(func() { host.Run("/mnt/kernel/tools/modprobe", "-d", "/mnt/kernel/root", "af_packet_diag") })
	a := attach(t, host)
	a.awaitNames("ib0", "ib1")
	a.saysOnce("af_packet_diag")
}

func TestOneOfServersThatStartTogetherGetsEveryInterface(t *testing.T) {
	fabric, _ := rig.Start(t)
	host := fabric.Host("a")
	for range 3 {
		servers := make([]linuxNode, 4)
		var starting sync.WaitGroup
		for i := range servers {
			starting.Go(func() { servers[i] = attach(t, host) })
		}
		starting.Wait()

		oneHasAll := func() error {
			var counts []int
			for _, s := range servers {
				if count := len(s.currentInterfaces()); count > 0 {
					counts = append(counts, count)
				}
			}
			return unless(len(counts) == 1 && counts[0] == len(host.IB), "the servers on the fabric have %v interfaces", counts)
		}
		rig.Eventually(t, oneHasAll)
		rig.Throughout(t, quiet, oneHasAll)
		for _, s := range servers {
			rig.Must(t, s.host.Close())
		}
	}
}
