package sa

import (
	"time"

	"github.com/ibarp/coredns-ibarp/hw/internal/mad"
)

const (
	// slowAnswer is the round trip that narrows the window. The SA's queue also holds every
	// kernel's joins and path queries, which give up after a second.
	slowAnswer = 100 * time.Millisecond
	minWindow  = 4
)

// minPauses has the shortest pause after a query's first try, after its second, and after each later one.
var minPauses = [...]time.Duration{300 * time.Millisecond, 600 * time.Millisecond, 2 * time.Second}

// A pace is the client's flow control. It follows the SA's answers, to decide how
// many queries may be in flight and when one is lost.
type pace struct {
	// window is how many queries may await an answer.
	window, maxWindow int
	narrowedAt        time.Time
	// roundTrip and its variation are smoothed as in RFC 6298.
	roundTrip, variation time.Duration
	// newestAnswered is the most recently sent request that has been answered.
	newestAnswered mad.TID
	// heardAt is the time of the last answer.
	heardAt time.Time
}

func (p *pace) noteAnswer(now time.Time, tid mad.TID, a attempt, busy bool) {
	took := now.Sub(a.sentAt)
	p.noteRoundTrip(took)
	p.heardAt = now
	if !isBefore(tid, p.newestAnswered) {
		p.newestAnswered = tid
	}

	if took < slowAnswer && !busy {
		p.window = min(p.window+1, p.maxWindow)
		return
	}
	// A slow answer says nothing of the present window, unless the request was sent while that was in force and well used.
	if a.inFlight > p.window/2 && !a.sentAt.Before(p.narrowedAt) {
		p.window = max(p.window/2, min(minWindow, p.maxWindow))
		p.narrowedAt = now
	}
}

func (p *pace) noteRoundTrip(took time.Duration) {
	if p.heardAt.IsZero() {
		p.roundTrip = took
		p.variation = took / 2
	}
	p.variation += ((took - p.roundTrip).Abs() - p.variation) / 4
	p.roundTrip += (took - p.roundTrip) / 8
}

// isBefore reports whether request a was sent before b. It allows for TIDs that have wrapped around.
func isBefore(a, b mad.TID) bool { return int32(a-b) < 0 }

// retryAt returns when a query is to be sent again. It returns false if that is not yet known.
//
// The SA serves requests in order, and a repeat only adds to its work. So a request counts as
// lost once a later one has been answered. While none is, only the oldest query is repeated.
func (p *pace) retryAt(q *query, isOldest bool) (time.Time, bool) {
	minPause := minPauses[min(q.tries, len(minPauses))-1]
	lastTID := q.tids[len(q.tids)-1]
	if !isBefore(p.newestAnswered, lastTID) {
		// Answers that come together can be out of order. So even with its jitter, the pause is longer than a round trip.
		return q.sentAt.Add(q.jittered(max(minPause, p.roundTrip*3/2))), true
	}
	if !isOldest {
		return time.Time{}, false
	}
	silentSince := q.sentAt
	if p.heardAt.After(silentSince) {
		silentSince = p.heardAt
	}
	return silentSince.Add(q.jittered(max(minPause, p.timeout()))), true
}

// timeout returns how long the SA may be silent before a request counts as lost.
// It is at least two round trips, which leaves room for the jitter and for a queue that grows.
func (p *pace) timeout() time.Duration {
	timeout := max(p.roundTrip+4*p.variation, 2*p.roundTrip)
	return min(timeout, Lifetime/2)
}
