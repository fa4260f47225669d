package e2e

import (
	"testing"

	"github.com/ibarp/coredns-ibarp/resolver/control/api"
	"github.com/ibarp/coredns-ibarp/test/loopback"
)

const upstreamFailed = "SERVFAIL 22: upstream DNS failed"

// The site calls the legacy node08 "storage", and has given the name node03 to
// node05's address. It knows node02 only on a management network.
func siteZone(t *testing.T) string {
	return "file " + writeFile(t,
		"site.example. 60 IN SOA ns hostmaster 1 7200 1800 86400 60",
		"storage.site.example. 60 IN A 10.0.0.8",
		"archive.site.example. 60 IN CNAME storage",
		"six.site.example. 60 IN AAAA fd00::6",
		"node03.site.example. 60 IN A 10.0.0.5",
		"node02.site.example. 60 IN A 192.168.0.2",
	) + " site.example"
}

const siteHosts = "hosts {\n10.0.0.8 storage.site.example archive.site.example\nfd00::6 six.site.example\n" +
	"10.0.0.5 node03.site.example\n192.168.0.2 node02.site.example\n}"

// wantHost requires that a name leads to both ports of host n.
func (s *server) wantHost(name string, n int) {
	s.t.Helper()
	got := s.addresses(name)
	if len(got) != 2 || got[0].GUID != cluster().Node(n).GUID {
		s.t.Errorf("%s is %v, not host %d", name, got, n)
	}
}

func TestUpstream(t *testing.T) {
	ours := ibarpWith("simulate", "upstream site.example")
	other := loopback.Port(t)
	for name, corefile := range map[string]string{
		"file":               block("ib.internal", ours) + block("site.example", siteZone(t)),
		"file in one block":  block(".", ours, siteZone(t)),
		"hosts":              block("ib.internal", ours) + block("other.example site.example", siteHosts),
		"hosts in one block": block(".", ours, siteHosts),
		"forward, then cache": block("ib.internal", ours) +
			block(".", "cache", "forward . 127.0.0.1:"+other) +
			block("site.example:"+other, siteZone(t)),
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, corefile)
			s.want("TXT storage", address(8, 0, 0), address(8, 1, 1))
			s.want("A archive", "10.0.0.8")
			s.want("TXT node02", node02...)
			s.wantHost("node03", 5)
			s.wantHost("node06", 6)

			addIPv6(1, 6)
			s.await("AAAA node06", "fd00::6")
			s.want("AAAA six", "fd00::6")
		})
	}
}

func TestUpstreamWithoutAFabric(t *testing.T) {
	s := start(t, block(".", ibarpWith("interfaces none", "upstream site.example"), siteZone(t)))
	s.want("A storage", "10.0.0.8")
	s.want("A nobody", "NXDOMAIN")
}

func TestInventoryBeatsUpstream(t *testing.T) {
	s := start(t, block(".", ibarpWith("simulate", "upstream site.example", "inventory "+writeFile(t, "10.0.0.7 storage")), siteZone(t)))
	got := s.addresses("storage")
	if len(got) == 0 || got[0].GUID != cluster().Node(7).GUID {
		t.Errorf("storage is %v, not node07", got)
	}
}

func TestUpstreamThatNobodyServes(t *testing.T) {
	s := start(t, simulation("upstream site.example"))
	wantContains(t, logged.Take(), "no server block on port "+s.port+" serves site.example.")
	s.want("A node02", upstreamFailed)
	s.want("A node04", "10.0.0.4")
	s.want("A 10-0-0-2.ip", "10.0.0.2")
}

func TestUpstreamThatFailsIsNotAbsence(t *testing.T) {
	broken := loopback.Port(t)
	s := start(t, block(".", ibarpWith("simulate", "upstream site.example"), "forward . 127.0.0.1:"+broken)+block(".:"+broken, "errors"))
	s.want("A node02", upstreamFailed)
}

func TestUpstreamThatLeadsBackToUs(t *testing.T) {
	const rewrite = "rewrite name suffix .site.example. .ib.internal. answer auto"
	ours := ibarpWith("simulate", "upstream site.example")

	s := start(t, block(".", rewrite, ours))
	s.want("TXT node02", node02...)

	check(t, s.reload(block(".", rewrite, ours, "hosts {\n10.0.0.8 storage.ib.internal\n}")))
	s.want("A storage", "10.0.0.8")
	s.want("TXT node02", node02...)

	// A query that comes back over the network cannot be recognised as the plugin's own.
	// The lookup then waits for itself, until it times out.
	check(t, s.reload(block("ib.internal", ours)+block("site.example", rewrite, "forward . "+s.address())))
	s.want("A node03", upstreamFailed)
}

func TestUpstreamServesTheControlSocketToo(t *testing.T) {
	socket := socketPath(t)
	s := start(t, block(".", ibarpWith("simulate", "upstream site.example", "control "+socket), siteZone(t)))
	s.want("A storage", "10.0.0.8")
	flushed := 0
	request := api.Request{Op: api.OpFlush, Target: "storage"}
	check(t, api.Call(t.Context(), socket, request, func(reply api.Reply) error {
		flushed += *reply.Flushed
		return nil
	}))
	if flushed != 2 {
		t.Errorf("flushed %d nodes, not one for each port of the legacy host", flushed)
	}
}

func TestAReloadKeepsUpstreamsLastAnswers(t *testing.T) {
	ours := ibarpWith("simulate", "upstream site.example")
	s := start(t, block(".", ours, siteZone(t)))
	s.want("A storage", "10.0.0.8")
	s.want("TXT node06", address(6, 0, 0), address(6, 1, 1))

	broken := loopback.Port(t)
	failing := "forward . 127.0.0.1:" + broken
	check(t, s.reload(block(".", ours, failing)+block(".:"+broken, "errors")))
	s.want("A storage", "10.0.0.8")
	s.want("TXT node06", address(6, 0, 0), address(6, 1, 1))

	// An upstream that works is asked anew, and another suffix has answers of its own.
	check(t, s.reload(block(".", ours, "hosts {\n10.0.0.12 storage.site.example\n}")))
	s.want("A storage", "10.0.0.12")
	check(t, s.reload(block(".", ibarpWith("simulate", "upstream other.example"), failing)+block(".:"+broken, "errors")))
	s.want("A storage", upstreamFailed)
}
