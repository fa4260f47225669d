package neigh

import (
	"slices"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
)

// arpRequest is a kernel's broadcast request, which claims an IP but is no answer.
func arpRequest(port hw.GUID, ip byte) step {
	return hear(hw.Broadcast, wire.Message{Kind: wire.Request, Sender: portAddr(port), SenderIP: ipOf(ip)})
}

// find opens the question of a lookup for an IP that the cache lacks.
func find(ip byte) step {
	return func(r *rig) { r.changes.need(Need{Question: WhoHas(ipOf(ip), pkey), Reason: Find}) }
}

func after(first []step, more ...step) []step { return slices.Concat(first, more) }

// Each of these tests is one row of standardRules.

func TestAnIPThatItsLiveSenderHolds(t *testing.T) {
	staleLegacy := []step{arp(0x10, 1), wait(2 * refresh), use(1)}
	staleAware := []step{one.speaks, wait(2 * refresh), use(1)}
	kernelAsked := []step{two.speaks, check(1), two.speaks, silence}
	unrecordedAsked := []step{one.speaks, arp(0x10, 9), checkIP(9)}
	tell(t, []story{
		{"a legacy answer confirms it", after(staleLegacy, arp(0x10, 1)), "10=(10 legacy [.1])"},
		{"a legacy request does not", after(staleLegacy, arpRequest(0x10, 1)), "10=(10 legacy [.1] stale)"},
		{"an aware kernel's answer leaves the record stale", after(staleAware, arp(0x10, 1)), "a0=a(10 aware [.1] stale)"},
		{"an aware kernel that we asked confirms its endpoint", after(kernelAsked, arp(0x20, 2)), twoHeld},
		{"its request does not", after(kernelAsked, arpRequest(0x20, 2)), "a0=a(10 aware [.1], 20 aware [.2] probe) ask:kernel:.2"},
		{"an answer confirms an unrecorded IP", after(unrecordedAsked, arp(0x10, 9)), proxying},
		{"a request does not", after(unrecordedAsked, arpRequest(0x10, 9)), proxying + " ask:ip:.9"},
	})
}

func TestAnIPThatItsDeadSenderHolds(t *testing.T) {
	deadLegacy := []step{arp(0x10, 1), check(1), silence}
	unreachable := []step{two.speaks, check(1), two.speaks, silence, silence}
	reportedDown := []step{two.next(up(0x10, 1), down(0x20, 2)).speaks, use(1)}
	tell(t, []story{
		{"a legacy answer revives the sender", after(deadLegacy, arp(0x10, 1)), "10=(10 legacy [.1])"},
		{"a legacy request does not", after(deadLegacy, arpRequest(0x10, 1)), "10=(10 legacy [.1] unreachable)"},
		{"an aware kernel's answer has the node checked", after(unreachable, arp(0x20, 2)), "a0=a(10 aware [.1], 20 aware [.2] unreachable) ask:node:a0"},
		{"its request does not", after(unreachable, arpRequest(0x20, 2)), "a0=a(10 aware [.1], 20 aware [.2] unreachable)"},
		{"a request from a port that is down does", after(reportedDown, arpRequest(0x20, 2)), "a0=a(10 aware [.1], 20 aware [.2] down) ask:node:a0"},
	})

	for ip, steps := range map[byte][]step{1: after(deadLegacy, arpRequest(0x10, 1)), 2: after(unreachable, arpRequest(0x20, 2))} {
		r := newRig()
		for _, s := range steps {
			r.do(s)
		}
		if !slices.Contains(r.last.ClearMisses, WhoHas(ipOf(ip), pkey)) {
			t.Errorf("after a request, the check of %v is not due: %v", ipOf(ip), r)
		}
	}
}

func TestAnIPThatNobodyHolds(t *testing.T) {
	tell(t, []story{
		{"a legacy answer binds it", []step{arp(0x10, 1)}, "10=(10 legacy [.1])"},
		{"a legacy request binds it", []step{arpRequest(0x10, 1)}, "10=(10 legacy [.1])"},
		{"an aware kernel's answer binds it as unrecorded", []step{one.speaks, arp(0x10, 9)}, proxying},
		{"its request does not", []step{one.speaks, arpRequest(0x10, 9)}, oneHeld},
		{"if we asked, the node is checked too", []step{one.speaks, find(9), arp(0x10, 9)}, "a0=a(10 aware [.1 .9] probe) ask:node:a0"},
	})
}

func TestAnIPThatAnotherEndpointHolds(t *testing.T) {
	liveHolder := []step{arp(0x30, 3), use(3)}
	deadHolder := []step{arp(0x30, 3), check(3), silence}
	takeover := two.next(up(0x10, 1), down(0x20, 2))
	tell(t, []story{
		{"a legacy claim has a live holder asked", after(liveHolder, arp(0x10, 3)), "10=(10 legacy [] stale) 30=(30 legacy [.3]) ask:afresh:.3"},
		{"a legacy claim takes it from a dead holder", after(deadHolder, arp(0x10, 3)), "10=(10 legacy [.3])"},
		{"an aware kernel's answer has a live holder asked", after(liveHolder, one.speaks, arp(0x10, 3)), "30=(30 legacy [.3]) " + oneHeld + " ask:afresh:.3"},
		{"it takes it from a dead holder", after(deadHolder, one.speaks, arp(0x10, 3)), "a0=a(10 aware [.1 .3])"},
		{"its request claims nothing", after(liveHolder, one.speaks, arpRequest(0x10, 3), wait(time.Second)), "30=(30 legacy [.3]) " + oneHeld},
		{"a sibling's answer is ARP flux", []step{two.speaks, arp(0x10, 2)}, twoHeld + " conflict:flux"},
		{"in a takeover it is not", []step{takeover.speaks, arp(0x10, 2)}, "a0=a(10 aware [.1], 20 aware [.2] down)"},
	})
}
