//go:build fabric

package fabric

import (
	"strings"
	"testing"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

// steadyPort waits until a target has one legacy endpoint. It returns the endpoint's GID,
// and a check that the target still has that endpoint and no other.
func steadyPort(t *testing.T, asker *rig.Host, target string) (gid string, check func() error) {
	t.Helper()
	records := asker.AwaitTXT(target, rig.Record{"kind": "legacy"})
	gid = records[0]["gid"]
	return gid, asker.Serves(target, rig.Record{"gid": gid})
}

func TestARPFluxIsReportedAndDoesNotFlipTheAnswer(t *testing.T) {
	p := legacyPair(t, shortRefresh)
	a, b := p.a, p.b
	b.Sysctl("net/ipv4/conf/all/arp_ignore", "0")
	b.IP("addr flush dev ib1", "addr add 10.0.0.12/24 dev ib1")

	_, steady := steadyPort(t, a, b.IB[0].Target())
	rig.Throughout(t, 3*refresh, steady)
	p.daemonA.AwaitOutput("arp_ignore")
	a.AwaitMetric("conflicts", "flux")
}

func TestOwnARPIgnoreIsWarnedAboutOnce(t *testing.T) {
	f, _ := rig.Start(t)
	a := f.Host("a")
	a.Sysctl("net/ipv4/conf/all/arp_ignore", "0")
	daemon := a.Serve()
	daemon.AwaitOutput("arp_ignore=1")

	a.Ports[1].Pull()
	a.AwaitTXT(a.Target(), a.IB[0].Record("aware"))
	if n := strings.Count(daemon.Output(), "arp_ignore=1"); n != 1 {
		t.Errorf("the fix was given %d times", n)
	}
}

func TestTwoHostsWithOneIP(t *testing.T) {
	const ip = "10.0.0.9"
	p := legacyPair(t, shortRefresh)
	a, holder, rival := p.a, p.b, p.fabric.Host("c")
	for _, h := range []*rig.Host{holder, rival} {
		h.IP("addr flush dev ib0", "addr add "+ip+"/24 dev ib0")
	}

	gid, steady := steadyPort(t, a, rig.IPTarget(ip))
	rig.Throughout(t, 2*refresh, steady)
	a.AwaitMetric("conflicts")
	p.daemonA.AwaitOutput(ip)

	if gid != holder.Ports[0].GID() {
		holder, rival = rival, holder
	}
	holder.IP("addr flush dev ib0")
	a.AwaitTXT(rig.IPTarget(ip), rival.IB[0].Record("legacy").With("ip", ip))
}

func TestSecondClaimantOfANameIsNotBelieved(t *testing.T) {
	p := awarePair(t)
	a, b, c := p.a, p.b, p.fabric.Host("c")
	c.Start("coredns", "-conf", p.fabric.File("Corefile.c", ". {\nbind 127.0.0.1\nibarp {\nname b\n}\n}\n"))

	a.AwaitMetric("conflicts", "name")
	rig.Must(t, a.Serves(b.Target(), b.Records("aware")...)())
	a.AwaitTXT(c.IB[0].Target(), c.Records("aware")...)
}
