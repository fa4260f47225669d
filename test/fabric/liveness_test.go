//go:build fabric

package fabric

import (
	"errors"
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

// window is how long a peer is served after its last answer, whatever refresh is.
const window = 3 * time.Second

func TestNoHostIsDeniedWhileTheSMIsPausedThroughAReregistration(t *testing.T) {
	p := awarePair(t, noRefresh)
	a, b, c := p.a, p.b, p.fabric.Host("c")
	want := b.Records("aware")
	cached := func() error {
		got, err := a.TXT(b.Target())
		if err != nil || len(got) != len(want) {
			return fmt.Errorf("want %d records, got %v, %w", len(want), got, err)
		}
		for _, record := range want {
			// While neither b nor the SA can confirm a port's LID, the new SM may have moved it, and the record leaves it out.
			isServed := func(r rig.Record) bool {
				return r["gid"] == record["gid"] && r["kind"] == record["kind"] && r["qpn"] == record["qpn"] &&
					r["ip"] == record["ip"] && (r["lid"] == record["lid"] || r["lid"] == rig.Absent)
			}
			if !slices.ContainsFunc(got, isServed) {
				return fmt.Errorf("want %v among %v", record, got)
			}
		}
		return nil
	}

	p.sm.Pause()
	for _, h := range []*rig.Host{a, b, c} {
		for _, port := range h.Ports {
			port.Reregister()
		}
	}
	rig.Eventually(t, func() error {
		if n := a.Metric("port_rejoining"); n != 2 {
			return fmt.Errorf("%v ports are rejoining", n)
		}
		return nil
	})
	rig.Throughout(t, 3*window, func() error {
		return errors.Join(cached(), a.Answers(c.IB[0].Target(), dns.RcodeServerFailure)())
	})

	p.sm.Resume()
	rig.Eventually(t, func() error {
		rig.Must(t, cached())
		if a.Answers(c.IB[0].Target(), dns.RcodeNameError)() == nil {
			t.Fatal("a live host is denied")
		}
		return a.Serves(c.IB[0].Target(), c.IB[0].Record("legacy"))()
	})
}

func TestALegacyHostIsNotDeniedWhileItsReplyWaitsForTheSA(t *testing.T) {
	p := awarePair(t, noRefresh)
	c := p.fabric.Host("c")
	p.sm.Pause()
	rig.Throughout(t, window, p.a.Answers(c.IB[0].Target(), dns.RcodeServerFailure))
	p.sm.Resume()
	p.a.AwaitTXT(c.IB[0].Target(), c.IB[0].Record("legacy"))
}

func TestADaemonStoppedByASignalLosesNothing(t *testing.T) {
	p := awarePair(t, noRefresh)
	a, b := p.a, p.b
	b.ListenTCP(":7174")
	application := b.Start("ibarpctl", "publish", "store", "--port", "7174", "--interface", "ib1")
	application.AwaitOutput("published")
	service := a.Serves("_store._rdma."+b.Target(), rig.Record{"port": "7174"})
	rig.Eventually(t, service)
	nothingLost := func() error {
		return errors.Join(service(), a.Serves(b.Target(), b.Records("aware")...)())
	}

	p.daemonB.Signal(syscall.SIGSTOP)
	func() {
		defer p.daemonB.Signal(syscall.SIGCONT)
		rig.Throughout(t, window+time.Second, nothingLost)
	}()
	rig.Throughout(t, window, nothingLost)
}

func TestAHostThatLosesBothCablesIsLeftOutWithinTheWindow(t *testing.T) {
	for kind, start := range map[string]func(testing.TB, ...string) pair{"aware": awarePair, "legacy": legacyPair} {
		t.Run(kind, func(t *testing.T) {
			p := start(t, noRefresh)
			target := p.b.IB[0].Target()
			p.a.AwaitValue(target, dns.TypeA, p.b.IB[0].IP)
			p.b.Ports[0].Pull()
			p.b.Ports[1].Pull()
			time.Sleep(window)            // this wait is the bound that the test checks
			records, _ := p.a.TXT(target) // a failed query has no records either
			if len(records) > 0 {
				t.Errorf("it is still served: %v", records)
			}
			p.b.Ports[0].Plug()
			p.a.AwaitValue(target, dns.TypeA, p.b.IB[0].IP)
		})
	}
}

func TestALegacyHostInUseIsCheckedByUnicast(t *testing.T) {
	p := legacyPair(t, noRefresh)
	link := p.b.IB[0]
	bystander := p.fabric.Host("c")
	serves := p.a.Serves(link.Target(), link.Record("legacy"))
	rig.Eventually(t, serves)
	// asked counts the standard requests for the legacy host's IP.
	asked := func(tap *rig.Tap) (requests int) {
		for _, packet := range tap.Packets() {
			if !packet.Extended() && packet.Asks(link.IP) {
				requests++
			}
		}
		return requests
	}
	holder := link.Tap()
	others := bystander.IB[0].Tap()
	rig.Throughout(t, 2*window, serves)
	if asked(holder) == 0 || asked(others) > 0 {
		t.Errorf("its holder heard %d requests for the IP, and another host %d", asked(holder), asked(others))
	}
}

func TestACablePullIsAnnouncedWhereEachRailHasItsOwnPKey(t *testing.T) {
	f := rig.New(t)
	sm := f.Manager(1)
	sm.Partitions += "\nFirst=0x0101, ipoib: ALL=full;\nSecond=0x0102, ipoib: ALL=full;"
	sm.Start()
	a, b := f.Host("a"), f.Host("b")
	var rails [2]*rig.Interface // after the loop, these are b's
	for n, h := range []*rig.Host{a, b} {
		for rail := range rails {
			pkey := fmt.Sprint("0x810", rail+1)
			prefix := fmt.Sprintf("10.9.%d.%d/24", rail, n+1)
			rails[rail] = h.ChildOf(h.IB[rail], fmt.Sprint("rail", rail), pkey, prefix)
		}
		h.Serve("interfaces rail*", fmt.Sprintf("guid %016x", n+1), noRefresh)
	}
	const guid = "0000000000000002"
	a.AwaitTXT(b.Target(), rails[0].Record("aware").With("guid", guid), rails[1].Record("aware").With("guid", guid))

	// No lookup runs meanwhile, so a checks nothing. Only b's announcement can mark the port as down.
	b.Ports[0].Pull()
	a.AwaitMetric("peer_endpoints", `state="down"`)
	a.AwaitTXT(b.Target(), rails[1].Record("aware").With("guid", guid))
}
