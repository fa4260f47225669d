//go:build fabric

package fabric

import (
	"testing"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

func TestKilledDaemonsHostIsServedAsLegacy(t *testing.T) {
	p := awarePair(t, shortRefresh)
	a, b := p.a, p.b
	legacy := b.Records("legacy")
	guid := b.Ports[0].GUID()

	p.daemonB.Kill()
	a.AwaitTXT(b.Target(), legacy[0].With("guid", guid), legacy[1].With("guid", guid))

	// Host b cannot announce a failure now. Only a's checks find that b's ports are gone.
	b.Ports[0].Pull()
	a.AwaitTXT(b.Target(), legacy[1])
	b.Ports[1].Pull()
	a.AwaitTXT(b.Target())
}

func TestGoodbyeAndRestart(t *testing.T) {
	p := awarePair(t, noRefresh)
	a, b := p.a, p.b

	p.daemonB.Stop()
	a.AwaitTXT(b.Target(), b.Records("legacy")...)

	b.Serve()
	a.AwaitTXT(b.Target(), b.Records("aware")...)
	requireNoConflicts(t, a)
}

func TestAddressAndInterfaceChangesAreAnnounced(t *testing.T) {
	p := awarePair(t, noRefresh)
	a, b := p.a, p.b
	first, second := b.IB[0].Record("aware"), b.IB[1].Record("aware")

	b.IP("addr delete 10.0.0.2/24 dev ib0", "addr add 10.0.0.42/24 dev ib0")
	first["ip"] = "10.0.0.42"
	a.AwaitTXT(b.Target(), first, second)
	rig.Eventually(t, a.Answers(b.IB[0].Target(), dns.RcodeNameError))

	b.IP("link set ib1 down")
	// The interface's port is still active, so it is served as a bare port.
	bare := rig.Record{"gid": second["gid"], "lid": second["lid"], "qpn": rig.Absent, "ip": rig.Absent}
	a.AwaitTXT(b.Target(), first, bare)
	b.IP("link set ib1 up")
	a.AwaitTXT(b.Target(), first, second)
}

func TestHCAGoesAndComesBack(t *testing.T) {
	p := awarePair(t, shortRefresh)
	a, b := p.a, p.b
	b.AwaitTXT(pathTo(a.Target()), a.IB[0].Path(), a.IB[1].Path())

	b.RemoveHCA()
	a.AwaitTXT(b.Target())
	rig.Eventually(t, b.Answers(a.Target(), dns.RcodeServerFailure))

	b.AddHCA()
	a.AwaitTXT(b.Target(), b.Records("aware")...)
	b.AwaitTXT(pathTo(a.Target()), a.IB[0].Path(), a.IB[1].Path())
	requireNoConflicts(t, a)
}

func TestReloadKeepsTheCacheAndTheSockets(t *testing.T) {
	p := legacyPair(t, noRefresh)
	a, b := p.a, p.b
	want := b.IB[0].Record("legacy")
	a.AwaitTXT(b.IB[0].Target(), want)

	b.Ports[0].Pull() // from here on, only the cache has this port
	p.daemonA.Reload()
	a.AwaitTXT(b.IB[0].Target(), want)
	a.AwaitTXT(b.IB[1].Target(), b.IB[1].Record("legacy"))
}

func TestDaemonWaitsForAnInterface(t *testing.T) {
	f, _ := rig.Start(t)
	a, b := f.Host("a"), f.Host("b")
	daemon := a.Launch("interfaces late*", "guid 0200000000aa0001")
	daemon.AwaitOutput("interfaces none")
	rig.Eventually(t, a.Answers(rig.IPTarget("10.2.0.2"), dns.RcodeServerFailure))

	b.IP("addr add 10.2.0.2/24 dev ib0")
	a.Child("late0", "0xffff", "10.2.0.1/24")
	a.AwaitTXT(rig.IPTarget("10.2.0.2"), b.IB[0].Record("legacy").With("ip", "10.2.0.2").With("via", "late0"))
}

func requireNoConflicts(t *testing.T, h *rig.Host) {
	t.Helper()
	if n := h.Metric("conflicts"); n != 0 {
		t.Errorf("%s counted %v conflicts", h.Name, n)
	}
}
