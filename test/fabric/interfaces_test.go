//go:build fabric

package fabric

import (
	"fmt"
	"testing"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

func TestPartitionsWithLimitedMembers(t *testing.T) {
	f := rig.New(t)
	sm := f.Manager(1)
	firstPortOfA := f.Ports()[0]
	sm.Partitions += "\nStorage=0x0123, ipoib: ALL=limited, 0x" + firstPortOfA.GUID() + "=full;"
	sm.Start()
	a, b, c := f.Host("a"), f.Host("b"), f.Host("c")
	full := a.Child("storage", "0x8123", "10.1.0.1/24")
	aware := b.Child("storage", "0x8123", "10.1.0.2/24")
	legacy := c.Child("storage", "0x8123", "10.1.0.3/24")
	if pkey := b.Ports[0].Sysfs("pkeys/1"); pkey != "0x0123" {
		t.Fatalf("b's table holds %s, not the limited P_Key", pkey)
	}
	a.Serve()
	b.Serve()

	// Asked by IP, a node shows only its endpoints in that IP's partition.
	a.AwaitTXT(aware.Target(), aware.Record("aware").With("via", "storage"))
	a.AwaitTXT(legacy.Target(), legacy.Record("legacy").With("via", "storage"))
	a.AwaitTXT(pathTo(legacy.Target()), legacy.Path().With("pkey", "0x8123"))
	b.AwaitTXT(full.Target(), full.Record("aware").With("via", "storage"))
	b.AwaitTXT(pathTo(full.Target()), full.Path().With("pkey", "0x8123"))

	// Limited members cannot hear each other.
	rig.Eventually(t, b.Answers(legacy.Target(), dns.RcodeNameError))

	// A daemon outside the partition learns nothing of it.
	d := f.Host("d")
	d.Serve()
	d.AwaitTXT(b.Target(), b.Records("aware")...)
	rig.Eventually(t, d.Answers(aware.Target(), dns.RcodeNameError))
}

func TestContainersOnOnePortAreNotSiblings(t *testing.T) {
	p := legacyPair(t)
	a, b := p.a, p.b
	x := b.Container("x", "10.0.0.101/24")
	y := b.Container("y", "10.0.0.102/24")
	links := []*rig.Interface{b.IB[0], x.IB[0], y.IB[0]}
	for range 2 { // the second time, all of them are in the cache
		for _, link := range links {
			a.AwaitTXT(link.Target(), link.Record("legacy"))
		}
	}
	requireNoConflicts(t, a)
}

func TestDaemonInAContainer(t *testing.T) {
	const guid = "0200000000aa0001"
	p := awarePair(t)
	x := p.b.Container("x", "10.0.0.101/24")
	x.Serve("guid " + guid)

	p.a.AwaitTXT(x.Target(), x.IB[0].Record("aware").With("guid", guid))
	p.a.AwaitTXT(p.b.Target(), p.b.Records("aware")...)
	x.AwaitTXT(pathTo(p.a.Target()), p.a.IB[0].Path(), p.a.IB[1].Path())
	requireNoConflicts(t, p.a)
}

func TestSamePortWithANewQPNIsAReboot(t *testing.T) {
	p := legacyPair(t, shortRefresh)
	a, b := p.a, p.b
	b.IP("addr flush dev ib0")
	before := b.Child("boot1", "0xffff", "10.0.0.2/24")
	a.AwaitTXT(before.Target(), before.Record("legacy"))

	b.IP("link delete boot1")
	after := b.Child("boot2", "0xffff", "10.0.0.2/24")
	a.AwaitTXT(after.Target(), after.Record("legacy").With("guid", b.Ports[0].GUID()))
	requireNoConflicts(t, a)
}

func TestBondMovesItsAddress(t *testing.T) {
	for _, kind := range []string{"aware", "legacy"} {
		t.Run(kind, func(t *testing.T) {
			p := legacyPair(t, shortRefresh)
			a, b := p.a, p.b
			bond := b.Bond("10.0.0.5/24")
			if kind == "aware" {
				b.Serve()
			}
			awaitActivePort := func(active int) {
				t.Helper()
				want := b.IB[active].Record(kind).With("ip", bond.IP)
				a.AwaitTXT(bond.Target(), want)
				a.AwaitTXT(pathTo(bond.Target()), b.IB[active].Path())
			}
			awaitActivePort(0)
			b.Ports[0].Pull()
			awaitActivePort(1)
			b.Ports[0].Plug()
			awaitActivePort(0)
			a.Rping(b, bond.Target())
		})
	}
}

func TestConnectedMode(t *testing.T) {
	f, _ := rig.Start(t)
	a, b, c := f.Host("a"), f.Host("b"), f.Host("c")
	for _, h := range []*rig.Host{a, b, c} {
		h.IP("link set ib0 type ipoib mode connected", "link set ib0 mtu 65520")
		t.Cleanup(func() { h.IP("link set ib0 type ipoib mode datagram") })
	}
	a.Serve("mark")
	b.Serve("mark")

	a.AwaitTXT(b.Target(), b.Records("aware")...)
	a.AwaitTXT(c.IB[0].Target(), c.IB[0].Record("legacy"))
	for _, peer := range []*rig.Host{b, c} {
		a.Ping(peer.IB[0].IP, "-s", "30000") // one packet, which only a connection can carry
	}
	rig.Must(t, a.Serves(b.Target(), b.Records("aware")...)())
	requireNoConflicts(t, a)
}

func TestIPv6(t *testing.T) {
	p := awarePair(t)
	a, b, c := p.a, p.b, p.fabric.Host("c")
	a.IP("addr add fd00::1/64 dev ib0 nodad")
	b.IP("addr add fd00::2/64 dev ib0 nodad")
	c.IP("addr add fd00::3/64 dev ib0 nodad")

	a.AwaitTXT(rig.IPTarget("fd00::2"), b.IB[0].Record("aware").With("ip", "fd00::2,10.0.0.2"), b.IB[1].Record("aware"))
	a.AwaitValue(b.Target(), dns.TypeAAAA, "fd00::2")
	reverse, err := dns.ReverseAddr("fd00::2")
	rig.Must(t, err)
	a.AwaitValue(reverse, dns.TypePTR, dns.Fqdn(b.Target()))

	a.AwaitTXT(rig.IPTarget("fd00::3"), c.IB[0].Record("legacy").With("ip", "fd00::3"))
	rig.Eventually(t, a.Answers(rig.IPTarget("fd00::99"), dns.RcodeNameError))
}

func TestNodeRecordInSeveralParts(t *testing.T) {
	const addresses = 600 // 2,400 bytes, where a message holds 1,020
	f, _ := rig.Start(t)
	a, b := f.Host("a"), f.Host("b")
	a.IP("addr add 10.8.255.1/16 dev ib0")
	commands := []string{"link set ib0 mtu 1500", "link set ib1 mtu 1500"}
	for i := range addresses {
		commands = append(commands, fmt.Sprintf("addr add 10.8.%d.%d/16 dev ib0", i/200, 1+i%200))
	}
	b.IP(commands...)
	a.Serve()
	b.Serve()

	for _, ip := range []string{"10.8.0.1", "10.8.2.200", b.IB[1].IP} {
		a.AwaitValue(rig.IPTarget(ip), dns.TypePTR, dns.Fqdn(b.Target()))
		a.AwaitValue(rig.IPTarget(ip), dns.TypeA, ip)
	}
}

func TestAPatternThatMatchesNothingListsTheInterfaces(t *testing.T) {
	f, _ := rig.Start(t)
	a := f.Host("a")
	const complaint = "`interfaces ibp0` matches no interface: choose among ib0, ib1"
	a.Launch("interfaces ibp0").AwaitOutput(complaint)
	if status := awaitOutput(t, a, "FAIL +interfaces +"+complaint, "ibarpctl", "doctor"); status != 1 {
		t.Errorf("doctor gave status %d", status)
	}
}
