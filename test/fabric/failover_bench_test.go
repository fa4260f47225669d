//go:build fabric

package fabric

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

const (
	trials = 5
	// settle is the pause after a trial. Its announcements end meanwhile, and so cannot help the next trial.
	settle = 4 * time.Second
	// timeLimit is how long an answer is given to become right.
	timeLimit = 30 * time.Second
	// Asking more often than this would slow the emulated hosts that are being timed.
	dnsInterval, acmInterval = 5 * time.Millisecond, 500 * time.Millisecond
)

// A fault hits the port that the asker prefers.
type fault struct {
	name string
	// begin starts the fault without waiting, and returns the LID that is right from then on.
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

// BenchmarkFailover times how long an asker's answer stays wrong. The clock starts
// when the peer's kernel reports the loss of its carrier, which both faults cause.
func BenchmarkFailover(b *testing.B) {
	for _, fault := range faults {
		b.Run(fault.name+"/ibarp", fault.timeIbarp)
		b.Run(fault.name+"/ibacm", fault.timeIbacm)
	}
}

func (f fault) timeIbarp(b *testing.B) {
	p := awarePair(b)
	served := func() (lids []string) {
		records, _ := p.a.TXT(p.b.Target()) // a failed query counts as an answer with no LID
		for _, r := range records {
			lids = append(lids, r["lid"])
		}
		return lids
	}

	var right, usable, outages []time.Duration
	for range trials {
		chosen, other := ranked(p.a, p.b, "aware")
		result := f.runTrial(b, p.sm, chosen, other, served, dnsInterval)
		if result.right == 0 {
			b.Fatalf("the answer is still wrong after %v", timeLimit)
		}
		right = append(right, result.right)
		usable = append(usable, result.usable)
		outages = append(outages, result.outage)

		f.repair(p.sm, chosen)
		p.a.AwaitTXT(p.b.Target(), p.b.Records("aware")...)
		time.Sleep(settle)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(milliseconds(median(right)), "ms-median")
	b.ReportMetric(milliseconds(slices.Max(right)), "ms-worst")
	if median(outages) > 0 {
		b.Logf("right after %v; naming only working ports after %v; the port had no carrier for %v", right, usable, outages)
	}
}

func (f fault) timeIbacm(b *testing.B) {
	fabric, sm := rig.Start(b)
	asker, peer := fabric.Host("a"), fabric.Host("b")
	peer.StartACM()
	acm := asker.StartACM()
	served := func() []string {
		lid, _ := acm.LID(peer)
		return strings.Fields(lid)
	}

	chosen, other := peer.IB[0], peer.IB[1]
	rig.Eventually(b, func() error {
		lid, err := acm.LID(peer)
		if lid == other.Port.LID() {
			chosen, other = other, chosen
		}
		return err
	})

	result := f.runTrial(b, sm, chosen, other, served, acmInterval)
	b.ReportMetric(0, "ns/op")
	if result.right != 0 {
		b.ReportMetric(milliseconds(result.right), "ms")
	} else {
		b.ReportMetric(milliseconds(timeLimit), "ms-and-still-wrong")
		b.Logf("ibacm serves LID %q; the peer's ports have %s (%s) and %s", served(),
			chosen.Port.LID(), chosen.Port.Sysfs("state"), other.Port.LID())
	}
}

// A trial holds times since the kernel's event. A time is zero if its event did not happen.
type trial struct {
	// An answer is usable once it has a port but not the old LID, and right once it also has the right LID.
	usable, right time.Duration
	// outage ends when the port has its carrier back.
	outage time.Duration
}

// runTrial starts the fault, and asks until the answer is right or the time limit has passed.
func (f fault) runTrial(b *testing.B, sm *rig.Manager, chosen, other *rig.Interface,
	served func() []string, interval time.Duration,
) (result trial) {
	lost, back := chosen.NextOutage()
	old := chosen.Port.LID()
	want := f.begin(sm, chosen, other)
	var event time.Time
	select {
	case event = <-lost:
	case <-time.After(timeLimit):
		b.Fatal("the peer's kernel reported no event")
	}
	// since never returns zero, which stands for an event that did not happen.
	since := func(t time.Time) time.Duration {
		return max(t.Sub(event).Round(time.Millisecond), time.Millisecond)
	}

	for ; time.Since(event) < timeLimit; time.Sleep(interval) {
		lids := served()
		if len(lids) == 0 || slices.Contains(lids, old) {
			continue
		}
		if result.usable == 0 {
			result.usable = since(time.Now())
		}
		if slices.Contains(lids, want) {
			result.right = since(time.Now())
			break
		}
	}
	if len(back) > 0 {
		result.outage = since(<-back)
	}
	return result
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
