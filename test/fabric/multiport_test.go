//go:build fabric

package fabric

import (
	"fmt"
	"testing"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

func TestCablePullFailsOverAndReplugFailsBack(t *testing.T) {
	p := awarePair(t, noRefresh)
	a, b := p.a, p.b
	a.Rping(b, b.Target()) // an unmodified program, through libc's resolver

	chosen, other := ranked(a, b, "aware")
	chosen.Port.Pull()
	a.AwaitTXT(b.Target(), other.Record("aware"))
	a.AwaitTXT(pathTo(b.Target()), other.Path())
	a.AwaitValue(chosen.Target(), dns.TypeA, other.IP)
	a.Rping(b, b.Target())

	chosen.Port.Plug()
	a.AwaitTXT(b.Target(), b.Records("aware")...)
	a.AwaitValue(b.Target(), dns.TypeA, chosen.IP)
	a.Rping(b, b.Target())
}

func TestLocalCablePull(t *testing.T) {
	p := awarePair(t, noRefresh)
	a, b := p.a, p.b

	a.Ports[0].Pull()
	want := b.Records("aware")
	a.AwaitTXT(b.Target(), want[0].With("via", "ib1"), want[1].With("via", "ib1"))
	a.AwaitTXT(pathTo(b.Target()), b.IB[0].Path().With("port", "2"), b.IB[1].Path().With("port", "2"))

	a.Ports[1].Pull()
	rig.Eventually(t, a.Answers(rig.IPTarget("10.0.0.99"), dns.RcodeServerFailure))

	a.Ports[0].Plug()
	a.AwaitTXT(b.Target(), want[0].With("via", "ib0"), want[1].With("via", "ib0"))
}

func TestPortIsNotServedUntilTheSMActivatesIt(t *testing.T) {
	p := awarePair(t, noRefresh)
	a, b := p.a, p.b
	onlyFirst := a.Serves(b.Target(), b.IB[0].Record("aware"))

	p.sm.Pause()
	b.Ports[1].Plug()
	rig.Eventually(t, onlyFirst)
	rig.Throughout(t, refresh, onlyFirst)
	if state := b.Ports[1].Sysfs("state"); state != "2: INIT" {
		t.Fatalf("the port's state is %s", state)
	}

	// The port must rejoin the extended group, because b then announces the loss of its first port through it.
	p.sm.Resume()
	a.AwaitTXT(b.Target(), b.Records("aware")...)
	b.Ports[0].Pull()
	a.AwaitTXT(b.Target(), b.IB[1].Record("aware"))
}

func TestTwoRailsWithTheSamePrefixAndLIDsStayApart(t *testing.T) {
	f := rig.New(t)
	first, second := f.Manager(1), f.Manager(2)
	for _, port := range f.Ports() {
		port.PlugInto(port.Number)
		if port.Number == 2 {
			second.LIDs[port]-- // the LID that the HCA's other port has on the first rail
		}
	}
	first.Start()
	second.Start()
	a, b, c := f.Host("a"), f.Host("b"), f.Host("c")
	if b.Ports[0].LID() != b.Ports[1].LID() {
		t.Fatal("the rails do not repeat their LIDs")
	}
	a.Serve(noRefresh)
	b.Serve(noRefresh)

	path := func(to *rig.Host, rail int) rig.Record {
		return a.SAQuery(a.Ports[rail], to.Ports[rail].GID(), "0xffff")
	}
	a.AwaitTXT(b.Target(), b.IB[0].Record("aware").With("via", "ib0"), b.IB[1].Record("aware").With("via", "ib1"))
	a.AwaitTXT(pathTo(b.Target()), path(b, 0), path(b, 1))
	for rail, link := range c.IB {
		a.AwaitTXT(link.Target(), link.Record("legacy").With("via", fmt.Sprint("ib", rail)))
		a.AwaitTXT(pathTo(link.Target()), path(c, rail))
	}

	// Host b must announce one rail's failure on the other rail.
	b.Ports[0].Pull()
	a.AwaitTXT(b.Target(), b.IB[1].Record("aware").With("via", "ib1"))
	a.AwaitTXT(pathTo(b.Target()), path(b, 1))
	a.Rping(b, b.Target())
}
