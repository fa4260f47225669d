//go:build fabric

package fabric

import (
	"testing"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

func TestLegacyHostsFromAHostsFileAndIbnetdiscover(t *testing.T) {
	f, _ := rig.Start(t)
	a, b, c := f.Host("a"), f.Host("b"), f.Host("c")
	b.Describe("b HCA-1")
	c.Describe("c HCA-1")
	hosts := f.File("hosts", "10.0.0.2 b\n10.0.1.2 b\n10.0.0.3 c\n")
	dump := f.File("fabric", a.Run("ibnetdiscover"))
	a.Serve(shortRefresh, "inventory "+hosts+" "+dump)

	want := b.Records("legacy")
	guid := b.Ports[0].GUID()
	a.AwaitTXT(b.Target(), want[0].With("guid", guid), want[1].With("guid", guid))

	// No file gives the IP of c's second port, so ARP cannot ask for it.
	static := c.IB[1].Record("static").With("ip", rig.Absent).With("qpn", rig.Absent)
	delete(static, "pkey")
	a.AwaitTXT(c.Target(), c.IB[0].Record("legacy"), static)

	chosen, other := ranked(a, b, "legacy")
	chosen.Port.Pull()
	a.AwaitTXT(b.Target(), other.Record("legacy"))
	a.Rping(b, b.Target())

	chosen.Port.Plug()
	a.AwaitValue(b.Target(), dns.TypeA, chosen.IP)
}

func TestNeighbourDumpWithOtherLinkTypes(t *testing.T) {
	f, _ := rig.Start(t)
	a, b, c := f.Host("a"), f.Host("b"), f.Host("c")
	b.Ping(c.IB[0].IP)
	b.IP("link add bond0 type bond", "neigh add 192.0.2.1 lladdr 02:00:00:00:00:01 dev bond0", "neigh add 192.0.2.2 nud failed dev bond0")
	dump := f.File("neighbours", b.Run("ip", "neigh", "show", "nud", "all"))

	// Host a's daemon uses no interface, so all that it knows comes from the dump.
	a.Launch("interfaces none", "inventory "+dump)
	want := c.IB[0].Record("static").With("lid", rig.Absent)
	delete(want, "pkey")
	a.AwaitTXT(c.IB[0].Target(), want)
}
