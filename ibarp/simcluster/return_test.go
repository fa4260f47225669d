package simcluster_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// These tests hold that a host which comes back without a word is soon served again.

// longestDenial is how long after its return a host may still be denied.
const longestDenial = 5 * time.Second

// expectReturn asks for a target once in a period. It cuts a host off for a time, and fails if the host is denied for too long afterwards.
func (h *host) expectReturn(peer *host, target query.Target, period, outage time.Duration, meanwhile func()) {
	h.lab.t.Helper()
	peer.cutOff(true)
	returnsAt := time.Now().Add(outage)
	time.AfterFunc(outage, func() {
		meanwhile()
		peer.cutOff(false)
	})
	for ; time.Since(returnsAt) < 2*time.Minute; pass(period) {
		since := time.Since(returnsAt)
		node, err := h.query(query.Query{Target: target})
		if since >= longestDenial && (err != nil || len(node.Endpoints) == 0) {
			h.lab.t.Fatalf("%v is denied %v after an outage of %v: %v", target, since, outage, err)
		}
	}
}

var outages = []time.Duration{2 * time.Second, 20 * time.Second, 50 * time.Second, 10 * time.Minute}

func TestAHostThatWasCutOffIsSoonServedAgain(t *testing.T) {
	for _, period := range []time.Duration{time.Second, 7 * time.Second} {
		t.Run(fmt.Sprint("asked every ", period), func(t *testing.T) {
			forEachKind(t, func(_ *testing.T, l *lab, add func() *host) {
				a, b := l.aware(), add()
				pass(announcing)
				a.find(byIP(b.ip(0)))
				for _, outage := range outages {
					a.expectReturn(b, byIP(b.ip(0)), period, outage, func() {})
					if b.engine != nil {
						a.expectReturn(b, byName(b), period, outage, func() {})
						a.expect(byName(b), query.Aware, b.ib...)
					}
				}
			})
		})
	}
}

// So many misses leave no room to ask everyone again, so only a question to the host itself can find it.
func TestItIsSoAlsoAmongManyDeadHosts(t *testing.T) {
	forEachKind(t, func(_ *testing.T, l *lab, add func() *host) {
		a, b, dead := l.aware(), add(), many(40, add)
		stop := use([]*host{a}, append(dead, b), time.Second, nil)
		defer stop()
		pass(announcing)
		for _, h := range dead {
			h.powerOff()
		}
		a.expectReturn(b, byIP(b.ip(0)), time.Second, 50*time.Second, func() {})
	})
}

func TestAHostThatIsNotKnownAsItIsNowIsSoonServedToo(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, rebooted := l.aware(), l.legacy()
		a.find(byIP(rebooted.ip(0)))
		a.expectReturn(rebooted, byIP(rebooted.ip(0)), time.Second, 50*time.Second, func() { rebooted.ib[0].SetQPN(0x208, hw.FlagConnected) })

		unheard := l.legacy()
		a.expectReturn(unheard, byIP(unheard.ip(0)), time.Second, 50*time.Second, func() {})

		stranger := l.strangers(1, ibarp.Config{})[0]
		a.expectReturn(stranger, byName(stranger), 7*time.Second, 50*time.Second, func() {})
	})
}

func TestAPoolsAskersReturnToAMemberThatWasAway(t *testing.T) {
	absences := map[string]func(*host, time.Duration){
		"cut off": func(h *host, d time.Duration) {
			h.cutOff(true)
			time.AfterFunc(d, func() { h.cutOff(false) })
		},
		"stalled": func(h *host, d time.Duration) { h.Stall(d) },
	}
	for name, leave := range absences {
		for _, outage := range []time.Duration{2 * time.Second, 4 * time.Second, 40 * time.Second} {
			t.Run(fmt.Sprint(name, " for ", outage), func(t *testing.T) {
				inLab(t, func(t *testing.T, l *lab) {
					p, askers := l.coldPool(2, 8)
					usual := l.choices(askers)
					if !slices.Contains(usual, p.members[0].name) {
						t.Fatalf("no asker has %s: %v", p.members[0].name, usual)
					}
					leave(p.members[0], outage)
					for returnsAt := time.Now().Add(outage); time.Since(returnsAt) < time.Minute; pass(time.Second) {
						since := time.Since(returnsAt)
						if chosen := l.choices(askers); since >= longestDenial && !slices.Equal(chosen, usual) {
							t.Fatalf("%v after its return the askers have %v, want %v", since, chosen, usual)
						}
					}
				})
			})
		}
	}
}
