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
	trials = 7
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
		chosen.Port.Pull()
		return other.Port.LID()
	},
	repair: func(_ *rig.Manager, chosen *rig.Interface) { chosen.Port.Plug() },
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
	preferred, other := ranked(p.a, p.b, "aware")
	served := func() string {
		if records, _ := p.a.TXT(p.b.Target()); len(records) > 0 {
			return records[0]["lid"]
		}
		return ""
	}

	var times []time.Duration
	for range trials {
		took, right := f.time(b, p.sm, preferred, other, served, dnsInterval)
		if !right {
			b.Fatalf("the answer is still wrong after %v", took)
		}
		times = append(times, took)

		f.repair(p.sm, preferred)
		preferred.AwaitCarrier()
		other.AwaitCarrier()
		p.b.Run("ibarpctl", "flush")
		p.a.Run("ibarpctl", "flush") // or the repaired port's hold-down would have to be waited out
		p.a.AwaitTXT(p.b.Target(), preferred.Record("aware").With("pref", "0"), other.Record("aware"))
	}
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(milliseconds(times[trials/2]), "ms-median")
	b.ReportMetric(milliseconds(times[trials-1]), "ms-worst")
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

	took, right := f.time(b, sm, chosen, other, served, acmInterval)
	b.ReportMetric(0, "ns/op")
	if right {
		b.ReportMetric(milliseconds(took), "ms")
	} else {
		b.ReportMetric(milliseconds(took), "ms-and-still-wrong")
		b.Logf("ibacm serves LID %q; the peer's ports have %s (%s) and %s", served(),
			chosen.Port.LID(), chosen.Port.Sysfs("state"), other.Port.LID())
	}
}

// time brings the fault about, and asks until the right LID is served or the watch is over.
func (f fault) time(b *testing.B, sm *rig.Manager, chosen, other *rig.Interface,
	served func() string, interval time.Duration,
) (took time.Duration, right bool) {
	loss := chosen.CarrierLoss()
	want := f.begin(sm, chosen, other)
	var event time.Time
	select {
	case event = <-loss:
	case <-time.After(watch):
		b.Fatal("the peer's kernel reported no event")
	}
	for ; time.Since(event) < watch; time.Sleep(interval) {
		if served() == want {
			return time.Since(event), true
		}
	}
	return time.Since(event), false
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
