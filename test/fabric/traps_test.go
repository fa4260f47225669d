//go:build fabric

package fabric

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

func awaitSubscriptions(t testing.TB, sm *rig.Manager, want int) {
	t.Helper()
	rig.Eventually(t, func() error {
		if got := sm.Subscriptions(); got != want {
			return fmt.Errorf("the SA has %d subscriptions, want %d", got, want)
		}
		return nil
	})
}

// legacyInventory returns the option that names both of a legacy host's IPs.
func legacyInventory(f *rig.Fabric, h *rig.Host) string {
	return "inventory " + f.File("hosts", fmt.Sprintf("%s %s\n%s %s\n", h.IB[0].IP, h.Name, h.IB[1].IP, h.Name))
}

func TestTrapsReachOtherHostsAndOutlastAnSMRestart(t *testing.T) {
	f, sm := rig.Start(t)
	f.SendTraps()
	a, legacy, subscriber := f.Host("a"), f.Host("b"), f.Host("c")
	a.Serve(legacyInventory(f, legacy), "traps on c")
	daemon := subscriber.Serve("traps on c")
	// Both of its ports are on one subnet, so one subscribes, to two traps.
	awaitSubscriptions(t, sm, 2)

	sm.Kill()
	sm.Start()
	awaitSubscriptions(t, sm, 2)
	subscriber.AwaitMetric("traps_subscribed")

	chosen, other := ranked(a, legacy, "legacy")
	before := a.Metric("trap_reports_total", "peer")
	chosen.Port.Pull()
	a.AwaitValue(legacy.Target(), dns.TypeA, other.IP)
	rig.Eventually(t, func() error {
		if a.Metric("trap_reports_total", "peer") == before {
			return errors.New("no report has been passed on")
		}
		return nil
	})

	daemon.Stop()
	awaitSubscriptions(t, sm, 0)
}

func TestTrapsThatAnotherProgramTakesAreDoneWithout(t *testing.T) {
	f, sm := rig.Start(t)
	a := f.Host("a")
	a.Serve("traps", "interfaces ib0")
	awaitSubscriptions(t, sm, 2)

	pod := a.Container("pod", "10.0.0.50/24")
	pod.Serve("traps").AwaitOutput("another program takes the SM's reports")
	if report := pod.Run("sh", "-c", "ibarpctl doctor; true"); !strings.Contains(report, "not subscribed") {
		t.Errorf("doctor says:\n%s", report)
	}
}

// BenchmarkLegacyFailover times how long after a pull a legacy host's name gives its other port.
func BenchmarkLegacyFailover(b *testing.B) {
	for name, option := range map[string]string{"window": "", "traps": "traps"} {
		b.Run(name, func(b *testing.B) {
			f, _ := rig.Start(b)
			f.SendTraps()
			a, legacy := f.Host("a"), f.Host("b")
			a.Serve(legacyInventory(f, legacy), option)

			var times []time.Duration
			for range trials {
				time.Sleep(2 * settle) // This lets the port's hold-down end, and keeps OpenSM listening to the switch.
				chosen, other := ranked(a, legacy, "legacy")
				givesOther := a.Gives(legacy.Target(), dns.TypeA, other.IP)
				start := time.Now()
				chosen.Port.Pull()
				for givesOther() != nil && time.Since(start) < timeLimit {
					time.Sleep(dnsInterval)
				}
				times = append(times, time.Since(start))
				chosen.Port.Plug()
				chosen.AwaitCarrier()
				ranked(a, legacy, "legacy")
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(milliseconds(median(times)), "ms-median")
			b.ReportMetric(milliseconds(slices.Max(times)), "ms-worst")
		})
	}
}
