//go:build fabric

package fabric

import (
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

func TestSixPortsWithOneIP(t *testing.T) {
	f, _ := rig.Start(t)
	a := f.Host("a")
	wide, links := f.WideHost()
	var records, paths []rig.Record
	for _, link := range links {
		records = append(records, link.Record("aware"))
		paths = append(paths, link.Path())
	}
	// The wide host has no route to a's other IP.
	peer := a.IB[0]

	wide.Serve(noRefresh)
	wide.AwaitTXT(peer.Target(), peer.Record("legacy").With("via", "ib0"))

	a.Serve(noRefresh)
	a.AwaitTXT(wide.Target(), records...)
	a.AwaitTXT(pathTo(wide.Target()), paths...)
	a.AwaitValue(wide.Target(), dns.TypeA, links[0].IP)
	a.Rping(wide, wide.Target())
	wide.AwaitTXT(a.Target(), a.Records("aware")...)
	wide.AwaitValue(a.Target(), dns.TypeA, peer.IP)
	wide.Rping(a, a.Target())

	// With its only IP gone, the host is still there for programs that use GIDs and paths.
	links[0].Port.Pull()
	a.AwaitTXT(wide.Target(), records[1:]...)
	a.AwaitTXT(pathTo(wide.Target()), paths[1:]...)
	rig.Eventually(t, a.Gives(wide.Target(), dns.TypeA))
	wide.AwaitTXT(pathTo(a.Target()), a.IB[0].Path(), a.IB[1].Path())

	links[0].Port.Plug()
	a.AwaitTXT(wide.Target(), records...)
	a.AwaitValue(wide.Target(), dns.TypeA, links[0].IP)
	a.Rping(wide, wide.Target())
}

func TestGPUHostsNeedNoIP(t *testing.T) {
	f, _ := rig.Start(t)
	a, b := f.Host("a"), f.Host("b")
	for _, h := range []*rig.Host{a, b} {
		h.IP("address flush dev ib0", "address flush dev ib1", "link set ib1 down")
		h.Launch()
	}
	awaitOutput(t, a, `(?m)^b +\w+/1@40 +\w+/2@40$`, "ibarpctl", "rails", "--expect", "2x40", "b")
	awaitOutput(t, a, "^ok: 2 active ports", "ibarpctl", "health", "--expect", "2x40")
	awaitOutput(t, a, `NCCL_IB_HCA='=\w+:1,\w+:2'`, "ibarpctl", "env", "nccl", "b")
	if output := a.Run("ibarpctl", "doctor"); strings.Contains(output, "FAIL") {
		t.Errorf("doctor finds a fault:\n%s", output)
	}

	b.Ports[1].Pull()
	awaitOutput(t, a, `b: \w+/2 is dead`, "ibarpctl", "rails", "b")
	awaitOutput(t, a, `(?m)^b +\w+/2 `, "ibarpctl", "flaps")
}
