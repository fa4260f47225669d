package self

import (
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// RejoinTime is how long ports may take to rejoin their groups after an SM restart.
// Each keeps its carrier meanwhile, and discards every packet.
const RejoinTime = 30 * time.Second

const (
	// joinPause covers IPoIB's longest pause between attempts, once the SM takes ports back.
	joinPause = 17 * time.Second
	// firstTrial leaves room for that within RejoinTime.
	firstTrial, trialGap = 8 * time.Second, 5 * time.Second
	// smPatience is how long a new SM is waited for if there is no sign of its work.
	smPatience = 2 * time.Minute
)

// Hearing says when a link could have heard an answer. At other times, silence is no evidence.
type Hearing struct {
	// HeardExtended counts packets on the extended group, and HeardAt is the last.
	HeardExtended uint64
	HeardAt       mono.Time
	// JoinedAt is when it last had to join its groups, and Joined is set once it has heard one since.
	JoinedAt mono.Time
	Joined   bool
	// RejoiningUntil is when its subnet should be whole again.
	RejoiningUntil mono.Time
	// From a restart until the new SM shows itself at work, awaitedUntil is set, and
	// TrialAt is when its SA should next be tried.
	awaitedUntil, TrialAt mono.Time
	SA                    SAStanding
}

// An SAStanding is how a link's SA has been answering.
type SAStanding struct {
	// Unheard is set if it has not since JoinedAt, and Behind while it is slow or silent.
	Unheard, Behind bool
}

// Count notes a packet that the link has heard.
func (h *Hearing) Count(now mono.Time, by hw.Delivery) {
	if by != hw.Unicast {
		h.SMWorks(now)
	}
	if by == hw.Multicast {
		h.HeardExtended++
		h.Joined, h.HeardAt = true, now
	}
}

// SMWorks notes a sign that the SM takes ports back. Others may be a pause behind ours.
func (h *Hearing) SMWorks(now mono.Time) {
	if now < h.awaitedUntil {
		h.RejoiningUntil = max(h.RejoiningUntil, now.Add(joinPause))
	}
	h.awaitedUntil, h.TrialAt = 0, 0
}

// Tried moves TrialAt on.
func (h *Hearing) Tried(now mono.Time) {
	if h.TrialAt = now.Add(mono.Jitter(trialGap)); h.TrialAt >= h.awaitedUntil {
		h.TrialAt = 0
	}
}

// SMReturned notes that the SA, without which no port can join, was silent until t.
func (h *Hearing) SMReturned(t mono.Time) {
	if !h.Joined {
		h.RejoiningUntil = max(h.RejoiningUntil, t.Add(RejoinTime))
	}
}

func (h *Hearing) follow(now mono.Time, old, l *Link) {
	active := l.Port.State == hw.PortActive
	// A pulled cable cancels the memberships too, but leaves the rest of the subnet alone.
	restarted := active && old.Port.State == hw.PortActive && old.Port.Reregistrations != l.Port.Reregistrations
	newSM := active && old.Port.SMLID != l.Port.SMLID
	firstSM := active && l.UpSince == 0 && (old.Port.State == hw.PortInit || old.Port.State == hw.PortArmed)
	if restarted || newSM || firstSM {
		h.RejoiningUntil = now.Add(RejoinTime)
	}
	if restarted || newSM {
		h.awaitedUntil, h.TrialAt = now.Add(smPatience), now.Add(mono.Jitter(firstTrial))
	}
	if restarted || newSM || l.Up() && !old.Up() {
		h.JoinedAt, h.Joined = now, false
	}
}

// Rejoining reports whether ports of the link's subnet, ours perhaps, may be out of their groups.
func (h *Hearing) Rejoining(now mono.Time) bool { return now < max(h.RejoiningUntil, h.awaitedUntil) }

// CouldHear reports whether an answer to what was asked at t would have come.
func (h *Hearing) CouldHear(t mono.Time) bool {
	return t >= h.JoinedAt && !h.Rejoining(t) && (h.Joined || !h.SA.Unheard)
}
