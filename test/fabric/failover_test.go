//go:build fabric

package fabric

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

const (
	trials = 5
	// settle lets one trial's announcements end, so that they cannot help the next.
	settle = 4 * time.Second
	// watch is how long an answer is given to become right.
	watch = 30 * time.Second
	// Asking more often than this would slow the emulated hosts that are being timed.
	dnsInterval, acmInterval = 5 * time.Millisecond, 500 * time.Millisecond
)

// A fault befalls the port that the asker was given.
type fault struct {
	name string
	// begin starts it without waiting, and returns the LID that is right from then on.
	begin func(sm *rig.Manager, chosen, other *rig.Interface) (lid string)
	// repair returns when the fabric is whole again.
	repair func(sm *rig.Manager, chosen *rig.Interface)
}

var faults = []fault{{
	name: "cable-pull",
	begin: func(_ *rig.Manager, chosen, other *rig.Interface) string {
		lid := other.Port.LID()
		chosen.Port.Pull()
		return lid
	},
	repair: func(_ *rig.Manager, chosen *rig.Interface) {
		chosen.Port.Plug()
		chosen.AwaitCarrier()
	},
}, {
	name: "lid-move",
	begin: func(sm *rig.Manager, chosen, _ *rig.Interface) string {
		sm.Kill()
		sm.LIDs[chosen.Port] += 100
		sm.Launch()
		return fmt.Sprint(sm.LIDs[chosen.Port])
	},
	repair: func(sm *rig.Manager, _ *rig.Interface) { sm.AwaitSubnetUp() },
}}

// BenchmarkFailover times how long an asker's answer stays wrong, from the peer's
// own kernel event, which for both faults is the loss of its carrier.
func BenchmarkFailover(b *testing.B) {
	for _, fault := range faults {
		b.Run(fault.name+"/ibarp", fault.timeIbarp)
		b.Run(fault.name+"/ibacm", fault.timeIbacm)
	}
}

func (f fault) timeIbarp(b *testing.B) {
	p := awarePair(b)
	served := func() string {
		if records, _ := p.a.TXT(p.b.Target()); len(records) > 0 {
			return records[0]["lid"]
		}
		return ""
	}

	var times, outages []time.Duration
	for range trials {
		chosen, other := ranked(p.a, p.b, "aware")
		result := f.time(b, p.sm, chosen, other, served, dnsInterval)
		if !result.right {
			b.Fatalf("the answer is still wrong after %v", result.took)
		}
		times = append(times, result.took)
		if result.outage != 0 {
			outages = append(outages, result.outage)
		}

		f.repair(p.sm, chosen)
		p.a.AwaitTXT(p.b.Target(), p.b.Records("aware")...)
		time.Sleep(settle)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(milliseconds(median(times)), "ms-median")
	b.ReportMetric(milliseconds(slices.Max(times)), "ms-worst")
	if len(outages) > 0 {
		b.ReportMetric(milliseconds(median(outages)), "ms-without-carrier")
		b.Logf("the trials took %v; the port had no carrier for %v of that", times, outages)
	}
}

func (f fault) timeIbacm(b *testing.B) {
	fabric, sm := rig.Start(b)
	asker, peer := fabric.Host("a"), fabric.Host("b")
	peer.StartACM()
	acm := asker.StartACM()
	served := func() string {
		lid, _ := acm.LID(peer)
		return lid
	}

	chosen, other := peer.IB[0], peer.IB[1]
	rig.Eventually(b, func() error {
		lid, err := acm.LID(peer)
		if lid == other.Port.LID() {
			chosen, other = other, chosen
		}
		return err
	})

	result := f.time(b, sm, chosen, other, served, acmInterval)
	b.ReportMetric(0, "ns/op")
	if result.right {
		b.ReportMetric(milliseconds(result.took), "ms")
	} else {
		b.ReportMetric(milliseconds(result.took), "ms-and-still-wrong")
		b.Logf("ibacm serves LID %q; the peer's ports have %s (%s) and %s", served(),
			chosen.Port.LID(), chosen.Port.Sysfs("state"), other.Port.LID())
	}
}

type trial struct {
	right bool
	took  time.Duration
	// outage is how long the port had no carrier, if it got it back within the trial.
	outage time.Duration
}

// time brings the fault about, and asks until the right LID is served or the watch is over.
func (f fault) time(b *testing.B, sm *rig.Manager, chosen, other *rig.Interface,
	served func() string, interval time.Duration,
) (result trial) {
	lost, back := chosen.NextOutage()
	want := f.begin(sm, chosen, other)
	var event time.Time
	select {
	case event = <-lost:
	case <-time.After(watch):
		b.Fatal("the peer's kernel reported no event")
	}

	for {
		result.right = served() == want
		result.took = time.Since(event).Round(time.Millisecond)
		if result.right || result.took >= watch {
			break
		}
		time.Sleep(interval)
	}
	if len(back) > 0 {
		result.outage = (<-back).Sub(event).Round(time.Millisecond)
	}
	return result
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
