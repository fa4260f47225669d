package sa

import (
	"time"

	"github.com/ibarp/coredns-ibarp/hw/internal/mad"
)

const (
	// slowAnswer narrows the window. The SA's queue is shared with every kernel's
	// joins and path queries, which give up after a second.
	slowAnswer = 100 * time.Millisecond
	narrowest  = 4
)

// pauses are the least that follow a flight's first attempt, its second, and the rest.
var pauses = [...]time.Duration{300 * time.Millisecond, 600 * time.Millisecond, 2 * time.Second}

// A pace is what the SA's answers have shown of its queue.
type pace struct {
	// window is how many queries may await an answer.
	window, widest int
	narrowedAt     time.Time
	// roundTrip and spread are smoothed as in RFC 6298.
	roundTrip, spread time.Duration
	// reached is the latest request that has been answered, and heardAt the time of the last answer.
	reached mad.TID
	heardAt time.Time
}

func (p *pace) answered(tid mad.TID, a attempt, busy bool) {
	now := time.Now()
	took := now.Sub(a.sentAt)
	if p.heardAt.IsZero() {
		p.roundTrip, p.spread = took, took/2
	}
	p.spread += ((took - p.roundTrip).Abs() - p.spread) / 4
	p.roundTrip += (took - p.roundTrip) / 8
	if p.heardAt = now; !isBefore(tid, p.reached) {
		p.reached = tid
	}
	switch {
	case took < slowAnswer && !busy:
		p.window = min(p.window+1, p.widest)
	case a.among > p.window/2 && !a.sentAt.Before(p.narrowedAt): // or it says nothing of the present window
		p.window, p.narrowedAt = max(p.window/2, min(narrowest, p.widest)), now
	}
}

// isBefore allows for TIDs that have wrapped around.
func isBefore(a, b mad.TID) bool { return int32(a-b) < 0 }

// retryAt returns when a flight is to be sent again, or the zero time for not yet.
//
// The SA serves in order, and a repeat is only more work for it. So a request counts
// as lost once a later one has been answered. While nothing is, the oldest asks for all.
func (p *pace) retryAt(f *flight, oldest bool) time.Time {
	least := pauses[min(len(f.tids), len(pauses))-1]
	switch overtaken := !isBefore(p.reached, f.tids[len(f.tids)-1]); {
	case overtaken:
		return f.sentAt.Add(f.jittered(max(least, p.roundTrip)))
	case !oldest:
		return time.Time{}
	case p.heardAt.After(f.sentAt):
		return p.heardAt.Add(f.jittered(max(least, p.timeout())))
	}
	return f.sentAt.Add(f.jittered(max(least, p.timeout())))
}

// timeout has room for the jitter, and for a queue that grows.
func (p *pace) timeout() time.Duration {
	return min(max(p.roundTrip+4*p.spread, 2*p.roundTrip), Lifetime/2)
}

func (f *flight) jittered(d time.Duration) time.Duration { return time.Duration(float64(d) * f.jitter) }
