//go:build fabric

package fabric

import (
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
