//go:build fabric

package takeover

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

func TestKernelARPCarriesStorageThroughFaults(t *testing.T) {
	f, sm := rig.Start(t)
	f.SendTraps()
	server, client := f.RootHost(), f.Host("b")
	clientState := "state " + t.TempDir()
	clientOptions := []string{"kernel_arp", "traps", clientState}
	server.Serve("kernel_arp", "kernel_paths", "takeover", "interfaces ib0 ib1")
	daemon := client.Serve(clientOptions...)
	client.AwaitTXT(server.Target(), server.Records("aware")...)

	ip := server.IB[0].IP
	s := newStorage(t, f, client, server)
	s.mountNFS()
	expectService := func(when string) {
		t.Helper()
		s.verify(when, server.Ports[:]...)
		client.Rping(server, ip)
		server.Rping(client, client.IB[0].IP)
	}
	leftovers := func() string {
		left := client.IP("neigh show")
		if !strings.Contains(left, "extern_learn") {
			left = ""
		}
		for _, name := range []string{"ipv4/neigh/ib0", "ipv6/neigh/ib0", "ipv4/neigh/ib1", "ipv6/neigh/ib1"} {
			if client.Setting("net/"+name+"/app_solicit") != "0" {
				left += " " + name
			}
		}
		return left
	}
	awaitNothingLeft := func(when string) {
		t.Helper()
		rig.Eventually(t, func() error {
			if left := leftovers(); left != "" {
				return fmt.Errorf("%s, this is left: %s", when, left)
			}
			return nil
		})
	}
	awaitPath := func() {
		t.Helper()
		client.AwaitTXT("_path."+server.Target(), server.IB[0].Path(), server.IB[1].Path())
		server.AwaitTXT("_path."+client.Target(), client.IB[0].Path(), client.IB[1].Path())
	}
	expectService("at first")

	sm.Kill()
	sm.Start()
	awaitPath()
	expectService("after an SM restart")

	daemon.Stop()
	if left := leftovers(); left != "" {
		t.Errorf("after a stop, this is left: %s", left)
	}
	expectService("after a stop")

	daemon = client.Serve(clientOptions...)
	client.IP("neigh flush dev ib0")
	expectService("after a start")
	daemon.Kill()
	if !strings.Contains(leftovers(), "extern_learn") {
		t.Fatalf("the crash has left no entry to clean up: %s", leftovers())
	}
	client.Rping(server, server.IB[1].IP)
	expectService("after a crash")
	daemon = client.Serve(clientState)
	awaitNothingLeft("after a start without the option")

	client.Corefile(clientOptions...)
	daemon.Reload()
	client.IP("neigh flush dev ib0")
	expectService("after a reload")
	server.Ports[0].Pull()
	server.AwaitMetric("takeover_moved")
	expectService("after a pull")

	server.Ports[0].Plug()
	sm.MoveLIDs(map[rig.Port]int{server.Ports[0]: 211, server.Ports[1]: 212})
	awaitPath()
	expectService("after a LID move")
}
