package self

import (
	"math/rand/v2"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// Hearing says when a link could have heard an answer. At other times, a peer's silence proves nothing.
//
// After a restart of the subnet manager (SM), every port keeps its carrier but is out of its
// multicast groups. The new SM first has to take the ports back, and each then joins in its own time.
type Hearing struct {
	// HeardExtended counts the packets on the extended group, and HeardAt is the time of the last.
	HeardExtended uint64
	HeardAt       mono.Time
	// JoiningSince is when the link last had to join its groups.
	JoiningSince mono.Time
	// Joined is set once the link has heard the extended group since then.
	Joined bool
	// RejoiningUntil is when all the ports of its subnet should be back in their groups.
	RejoiningUntil mono.Time
	// TrialAt is when to ask the SA, to see whether the new SM is at work. It is zero if no SM is awaited.
	TrialAt mono.Time

	// awaitsSMUntil is set from a restart until the new SM shows itself at work.
	awaitsSMUntil mono.Time
}

// NotePacket notes a packet that the link has heard.
func (h *Hearing) NotePacket(now mono.Time, by hw.Delivery) {
	if by == hw.Unicast {
		return
	}
	h.SMWorks(now)
	if by == hw.Multicast {
		h.HeardExtended++
		h.HeardAt = now
		h.Joined = true
	}
}

// SMWorks notes a sign that the SM takes ports back. Other ports may join a pause later than ours.
func (h *Hearing) SMWorks(now mono.Time) {
	if now < h.awaitsSMUntil {
		h.RejoiningUntil = max(h.RejoiningUntil, now.Add(timers.JoinPause))
	}
	h.awaitsSMUntil = 0
	h.TrialAt = 0
}

// ScheduleNextTrial moves TrialAt on, or clears it once the SM has been awaited for long enough.
func (h *Hearing) ScheduleNextTrial(now mono.Time, random *rand.Rand) {
	h.TrialAt = now.Add(mono.Jitter(random, timers.SATrialGap))
	if h.TrialAt >= h.awaitsSMUntil {
		h.TrialAt = 0
	}
}

// SAWasSilentUntil notes that the SA was away until t. No port can join a group without it.
func (h *Hearing) SAWasSilentUntil(t mono.Time) {
	if !h.Joined {
		h.RejoiningUntil = max(h.RejoiningUntil, t.Add(timers.Rejoin))
	}
}

// Rejoining reports whether ports of the link's subnet, perhaps ours, may be out of their groups.
func (h *Hearing) Rejoining(now mono.Time) bool {
	return now < h.RejoiningUntil || now < h.awaitsSMUntil
}

// MayBeOutOfGroups reports whether the link has heard neither the extended group nor the SA since it had to join.
func (l *Link) MayBeOutOfGroups() bool { return !l.Joined && l.SA.MayBeAway() }

// CouldHear reports whether an answer would have come to a question that was asked at t.
func (l *Link) CouldHear(t mono.Time) bool {
	return t >= l.JoiningSince && !l.Rejoining(t) && !l.MayBeOutOfGroups()
}

// followSM looks in a link's new state for signs that an SM has started.
func (l *Link) followSM(now mono.Time, old *Link, random *rand.Rand) {
	isActive := l.Port.State == hw.PortActive
	stayedActive := isActive && old.Port.State == hw.PortActive
	// A port also registers again after its cable was pulled, but that leaves the rest of the subnet alone.
	smRestarted := stayedActive && l.Port.Reregistrations != old.Port.Reregistrations
	smReplaced := isActive && l.Port.SMLID != old.Port.SMLID
	waitedForSM := old.Port.State == hw.PortInit || old.Port.State == hw.PortArmed
	isFirstSM := isActive && waitedForSM && l.UpSince == 0
	cameUp := l.Up() && !old.Up()

	if smRestarted || smReplaced {
		l.awaitsSMUntil = now.Add(timers.SMPatience)
		l.TrialAt = now.Add(mono.Jitter(random, timers.FirstSATrial))
	}
	if smRestarted || smReplaced || isFirstSM {
		l.RejoiningUntil = now.Add(timers.Rejoin)
	}
	if smRestarted || smReplaced || cameUp {
		l.JoiningSince = now
		l.Joined = false
	}
}
