//go:build fabric

package fabric

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

const standingBy = "another ibarp server"

// uses returns a check that a daemon is on exactly these of its host's interfaces.
func uses(h *rig.Host, names ...string) func() error {
	return func() error {
		var used []string
		for _, link := range h.IB {
			if h.Metric("port_up", `interface="`+link.Name+`"`) > 0 {
				used = append(used, link.Name)
			}
		}
		if !slices.Equal(used, names) {
			return fmt.Errorf("the daemon at %s uses %v, not %v", h.DNS, used, names)
		}
		return nil
	}
}

// requireStandby requires that a daemon says why it is off the fabric, and has sent nothing.
func requireStandby(t *testing.T, h *rig.Host, daemon *rig.Process) {
	t.Helper()
	daemon.AwaitOutput(standingBy)
	rig.Eventually(t, h.Answers(h.IB[0].Target(), dns.RcodeServerFailure))
	rig.Throughout(t, refresh, uses(h))
	if sent := h.Metric("arp_messages", `direction="out"`); sent != 0 {
		t.Errorf("the second server has sent %v messages", sent)
	}
}

func TestSecondServerStandsByUntilTheFirstStops(t *testing.T) {
	p := awarePair(t, noRefresh)
	a, b, second := p.a, p.b, p.b.Twin("second")
	daemon := startAsNobody(second, "+net_raw")
	requireStandby(t, second, daemon)
	failed := doctor(t, second)
	if !slices.ContainsFunc(failed, func(d diagnosis) bool { return strings.Contains(d.Fix, "another server") }) {
		t.Error("doctor does not suggest another server")
	}

	// After a reload, the first server still serves and the second still stands by.
	p.daemonB.Reload()
	daemon.Reload()
	rig.Throughout(t, refresh, func() error {
		return errors.Join(uses(b, "ib0", "ib1")(), uses(second)(), a.Serves(b.Target(), b.Records("aware")...)())
	})
	if strings.Contains(p.daemonB.Output(), standingBy) {
		t.Error("the first server says that it stands by")
	}
	if n := strings.Count(daemon.Output(), standingBy); n != 1 {
		t.Errorf("the second server said %d times that it stands by", n)
	}

	p.daemonB.Stop()
	daemon.AwaitOutput("the other server has gone")
	a.AwaitTXT(second.Target(), b.Records("aware")...)
	requireNoConflicts(t, a)

	// A server that is killed frees its interfaces too.
	requireStandby(t, b, b.Launch())
	daemon.Kill()
	rig.Eventually(t, uses(b, "ib0", "ib1"))
}

func TestServersWithOverlappingInterfaces(t *testing.T) {
	f, _ := rig.Start(t)
	first := f.Host("a")
	second := first.Twin("second")
	first.Serve("interfaces ib1")

	// The second server leaves the free ib0 alone too. With only that, it would be a second node on the host.
	daemon := second.Launch("interfaces ib*")
	requireStandby(t, second, daemon)

	second.Corefile("interfaces ib0")
	daemon.Reload()
	rig.Eventually(t, uses(second, "ib0"))

	// When it asks for ib1 again, it keeps ib0.
	said := strings.Count(daemon.Output(), standingBy)
	second.Corefile("interfaces ib*")
	daemon.Reload()
	rig.Eventually(t, func() error {
		if strings.Count(daemon.Output(), standingBy) == said {
			return errors.New("the second server has not said that ib1 is taken")
		}
		return nil
	})
	rig.Throughout(t, refresh, func() error { return errors.Join(uses(first, "ib1")(), uses(second, "ib0")()) })
}

func TestServerStandsByForOneOfTheRelease(t *testing.T) {
	f, _ := rig.Start(t)
	first := f.Host("a")
	second := first.Twin("second")
	first.UseRelease()
	old := first.Serve()
	requireStandby(t, second, second.Launch())

	old.Stop()
	rig.Eventually(t, uses(second, "ib0", "ib1"))
}

func TestPackagedUnitStandsBy(t *testing.T) {
	f, _ := rig.Start(t)
	a := f.Host("a")
	first := a.Twin("first").Serve()

	launchUnit(t, a, readPackageFile(t, "Corefile"), "")
	offFabric := a.Answers(a.Target(), dns.RcodeServerFailure)
	rig.Eventually(t, offFabric)
	rig.Throughout(t, refresh, offFabric)

	first.Stop()
	a.AwaitTXT(a.Target(), a.Records("aware")...)
}
