package takeover

import (
	"net/netip"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

const (
	// holdDown is how long a port must stay up to get its IPs back.
	holdDown = 10 * time.Second
	// probeWait gives another holder of an IP the time to get a path to us, and answer.
	probeWait = 20 * time.Millisecond
	// beat is the longest time between the probes, and the announcements, of a moved IP.
	beat = 10 * time.Second
	// rivalMemory outlasts one lost probe.
	rivalMemory = 2*beat + time.Second
	// Announcements start firstGap apart. At home they go on for long enough to outlast an SM restart.
	firstGap, homeAnnouncing = 100 * time.Millisecond, time.Minute
)

// An address is one of the administrator's IPs.
type address struct {
	prefix netip.Prefix
	// home has it from the administrator. standIn has its copy, or is nil.
	home, standIn *link
	// subnet is where it was last served.
	subnet *subnet
	// ignored is set if its kernel was not answering for it.
	ignored bool
	// displaced is set from its first copy until it is home again.
	displaced bool
	// refusals has the time at which each link's kernel last refused a copy.
	refusals map[*link]time.Time

	// askedSince is the first probe of the present search for a stand-in.
	askedSince, probedAt time.Time
	rival                hw.Addr
	rivalAt              time.Time

	herald herald
}

func (a *address) ip() netip.Addr { return a.prefix.Addr() }

func (a *address) isContested(now time.Time) bool { return now.Sub(a.rivalAt) < rivalMemory }

func (a *address) isUnserved() bool { return a.standIn == nil && !a.home.Up() && !a.ignored }

func (a *address) wantsStandIn() bool { return a.isUnserved() && (a.home.failed || a.displaced) }

// release drops a copy that has had its day.
func (a *address) release(now time.Time, plan *plan) {
	switch {
	case a.standIn == nil:
	case a.isContested(now):
		// Our announcements may have drawn the rival's peers away.
		plan.announce(a.standIn, a.ip(), a.rival)
		a.standIn = nil
	case a.standIn.failed, a.home.isSettled(now):
		a.standIn = nil
	}
	if a.standIn == nil && a.home.Up() {
		a.subnet, a.ignored = a.home.subnet, !a.displaced && slices.Contains(a.home.Unanswered, a.ip())
		a.displaced = false
	}
	if !a.isUnserved() {
		a.askedSince = time.Time{}
	}
}

// move copies the address to a survivor, which may be nil, once a probe has gone unanswered.
// The probe goes out when the carrier does, while the port's state is still being read.
func (a *address) move(now time.Time, survivor *link, plan *plan) {
	if survivor == nil {
		a.askedSince = time.Time{}
		return
	}
	if a.askedSince.IsZero() {
		a.askedSince, a.probedAt = now, time.Time{}
	}
	a.probe(now, survivor, plan)
	if plan.reached(now, a.askedSince.Add(probeWait)) && plan.reached(now, a.rivalAt.Add(rivalMemory)) && a.wantsStandIn() {
		a.standIn, a.displaced, a.herald.owes = survivor, true, true
		a.askedSince = time.Time{}
	}
}

func (a *address) probe(now time.Time, from *link, plan *plan) {
	if plan.reached(now, a.probedAt.Add(beat)) {
		plan.probes, a.probedAt = append(plan.probes, notice{from.Interface, a.ip(), from.Addr}), now
		plan.wakeAt(now.Add(beat))
	}
}

// announce keeps peers pointed at the copy, or else at home. rdma_cm never checks a stale neighbour.
func (a *address) announce(now time.Time, plan *plan) {
	h, speaker := &a.herald, a.home
	if a.standIn != nil {
		speaker = a.standIn
	}
	// A home port that comes or goes calls for them too: while it is up, its kernel claims the IP.
	if c := (cue{speaker, speaker.since, a.home.since}); c != h.cue {
		wasCopied := h.cue.speaker != nil && h.cue.speaker != a.home
		h.cue, h.began, h.next, h.gap, h.spoke = c, now, now, firstGap, false
		if speaker == a.home && !wasCopied {
			a.probedAt, h.next = time.Time{}, now.Add(probeWait) // it may have been given away meanwhile
		}
	}
	switch {
	case !speaker.Up() || a.ignored:
	case speaker == a.home && (a.isContested(now) || now.Sub(h.began) > homeAnnouncing):
		if h.spoke && a.isContested(now) {
			plan.announce(speaker, a.ip(), a.rival)
		}
		h.began, h.spoke, h.owes = time.Time{}, false, false
	default:
		a.probe(now, speaker, plan)
		if plan.reached(now, h.next) {
			plan.announce(speaker, a.ip(), speaker.Addr)
			h.next, h.gap, h.spoke = now.Add(h.gap), min(2*h.gap, beat), true
			plan.wakeAt(h.next)
		}
	}
}

// A herald times an address's announcements, which start afresh at each cue.
type herald struct {
	cue         cue
	began, next time.Time
	gap         time.Duration
	// spoke is set while they are under way, and owes while peers may still point at a copy.
	spoke, owes bool
}

type cue struct {
	speaker                 *link
	speakerSince, homeSince time.Time
}
