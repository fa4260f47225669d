package neighbours

import (
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// This file says what is done about a wrong entry, and when.

const (
	// The kernel ignores replies for a second after an entry has changed. The tries outlast that.
	maxTries   = 6
	retryPause = 250 * time.Millisecond
	// restPause is the least time between further requests. Each of those needs a new reason for a review.
	restPause = 5 * time.Second

	// Entries that no lookup has asked for are limited to this many requests a second. Every host
	// hears a rack come back at once, and each request can cost the SA a query at either end.
	unwantedRate  = 20
	unwantedBurst = 32
)

// A repair is the Mender's work to give an entry one address.
type repair struct {
	goal  hw.Addr
	tries int
	// notBefore is when the entry's own pace allows the next request.
	notBefore mono.Time
	// turn is when the limit for unwanted entries allows it. It is zero until the entry has joined that queue.
	turn mono.Time
	// isReported is set once the Mender has said that it cannot mend the entry.
	isReported bool
}

// A verdict is what a review has found to do, or to make known.
type verdict uint8

const (
	leave verdict = iota
	askHolder
	mended
	failed
	permanent
)

// judge decides what to do about an entry that should have an address, and schedules the next review if one is needed.
func (m *Mender) judge(e *entry, goal hw.Addr) verdict {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !e.repair.goal.Same(goal) {
		e.repair = repair{goal: goal}
	}
	switch {
	case !e.HasAddr():
		return leave
	case e.Addr.Same(goal):
		return e.judgeRight()
	case e.Permanent:
		return e.repair.reportOnce(permanent)
	}
	return m.judgeWrong(e)
}

func (e *entry) judgeRight() verdict {
	wasAskedFor := e.repair.tries > 0
	e.isWanted = false
	e.repair = repair{}
	if wasAskedFor {
		return mended
	}
	return leave
}

func (m *Mender) judgeWrong(e *entry) verdict {
	r := &e.repair
	now := mono.Now()
	if now < r.notBefore {
		m.schedule(e, r.notBefore)
		return leave
	}
	if r.tries == maxTries && !r.isReported {
		r.notBefore = now.Add(restPause)
		return r.reportOnce(failed)
	}
	if turn := m.turnOf(e, now); now < turn {
		m.schedule(e, turn)
		return leave
	}

	r.tries++
	r.turn = 0
	if r.tries > maxTries {
		r.notBefore = now.Add(restPause)
		return askHolder
	}
	r.notBefore = now.Add(retryPause)
	m.schedule(e, r.notBefore)
	return askHolder
}

// turnOf returns when the limit for all entries allows a request. An entry that a lookup has asked for does not queue.
func (m *Mender) turnOf(e *entry, now mono.Time) mono.Time {
	if e.isWanted {
		return now
	}
	if e.repair.turn == 0 {
		reservation := m.unwanted.ReserveN(now.Std(), 1)
		e.repair.turn = now.Add(reservation.DelayFrom(now.Std()))
	}
	return e.repair.turn
}

func (r *repair) reportOnce(v verdict) verdict {
	if r.isReported {
		return leave
	}
	r.isReported = true
	return v
}
