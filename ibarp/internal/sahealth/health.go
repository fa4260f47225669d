// Package sahealth judges the subnet administrator (SA) as one local port sees it.
// It is told of every query and every outcome, and nothing else passes that judgement.
package sahealth

import (
	"errors"
	"math/rand/v2"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// A State says how the SA has been answering.
type State uint8

const (
	// OK means that it answers promptly, or has not been asked.
	OK State = iota
	// Slow means that an answer is overdue, or that the last one came late.
	Slow
	// Silent means that it answered nothing during the whole life of a query.
	Silent
	// NoAccess means that this process cannot ask it at all.
	NoAccess
)

// Health is what one local port knows of its SA.
type Health struct {
	// Off is set while the engine asks the SA for nothing. The SA is then taken to be well.
	Off bool
	// SMRestartedAt is the last sign that the subnet manager has restarted, and so may have moved LIDs.
	SMRestartedAt mono.Time
	// RoundTrip is the time that queries have lately taken, with their wait for a turn.
	RoundTrip time.Duration

	random *rand.Rand

	// open counts the queries that have no outcome yet. They have waited for any answer since waitingSince.
	open         int
	waitingSince mono.Time

	answeredAt mono.Time
	lastTook   time.Duration

	// failure is the last query's error, and failingSince the start of the first query in a row that failed.
	failure      error
	failingSince mono.Time
	retryAt      mono.Time
}

// New returns the Health of an SA that has not been asked.
func New(random *rand.Rand) *Health { return &Health{random: random} }

// State judges the SA.
func (h *Health) State(now mono.Time) State {
	isOverdue := h.open > 0 && now.Sub(h.waitingSince) >= timers.SASlow
	wasLate := h.lastTook >= timers.SASlow && now.Sub(h.answeredAt) < timers.SASlowMemory
	switch {
	case errors.Is(h.failure, hw.ErrNoSAAccess):
		return NoAccess
	case h.failure != nil:
		return Silent
	case isOverdue || wasLate:
		return Slow
	}
	return OK
}

// DelaysKernels reports whether a kernel that needs a path, ours or a peer's, may be kept waiting.
func (h *Health) DelaysKernels(now mono.Time) bool {
	state := h.State(now)
	return !h.Off && (state == Slow || state == Silent)
}

// MayBeAway reports whether the SA has yet to answer since the last sign of a restart.
// It reports false if we have no way to find out.
func (h *Health) MayBeAway() bool {
	canFindOut := !h.Off && !errors.Is(h.failure, hw.ErrNoSAAccess)
	return canFindOut && h.answeredAt < h.SMRestartedAt
}

// NeedsTrial reports whether a query would tell more of the SA than is known.
func (h *Health) NeedsTrial(now mono.Time) bool {
	hasJustAnswered := now.Sub(h.answeredAt) < timers.SATrialRest && h.answeredAt >= h.SMRestartedAt
	return !h.Off && !hasJustAnswered
}

// Failure returns the error of a Silent SA, or of one to which we have NoAccess, and when
// the first query that failed was sent. It returns nil in the other states.
func (h *Health) Failure() (since mono.Time, err error) { return h.failingSince, h.failure }

// MayAsk reports false for a moment after each failure, so that the SA is left alone.
func (h *Health) MayAsk(now mono.Time) bool { return now >= h.retryAt }

// SMRestarted notes a sign of a restart. The new SM's SA may be asked at once.
func (h *Health) SMRestarted(now mono.Time) {
	h.SMRestartedAt = max(h.SMRestartedAt, now)
	h.retryAt = 0
}

// ForgetFailure gives the SA a fresh start.
func (h *Health) ForgetFailure() {
	h.failure = nil
	h.failingSince = 0
	h.retryAt = 0
}

// Opened notes that a query is on its way. Closed must follow it.
func (h *Health) Opened(now mono.Time) {
	if h.open == 0 {
		h.waitingSince = now
	}
	h.open++
}

// Closed notes that a query has its outcome, or is no longer wanted.
func (h *Health) Closed() { h.open-- }

// News is what one outcome has shown of the SA.
type News struct {
	// Answered is set if the SA gave a record, or said that it has none.
	Answered bool
	// FellSilent and SpokeAgain are set when it becomes Silent, and when it ceases to be.
	FellSilent, SpokeAgain bool
	// SilentUntil is how long an SA that speaks again is known to have been away.
	SilentUntil mono.Time
}

// Record takes the outcome of a query that was made at askedAt.
func (h *Health) Record(now, askedAt mono.Time, err error) News {
	answeredOthers := h.answeredAt > askedAt
	switch {
	case err == nil || errors.Is(err, hw.ErrNoPath):
		return h.recordAnswer(now, now.Sub(askedAt))
	case errors.Is(err, hw.ErrSADeclined):
		return News{} // A refusal concerns that one query.
	case errors.Is(err, hw.ErrSASilent) && answeredOthers:
		return News{} // That one query was lost.
	}
	return h.recordFailure(now, askedAt, err)
}

func (h *Health) recordAnswer(now mono.Time, took time.Duration) News {
	news := News{Answered: true, SpokeAgain: errors.Is(h.failure, hw.ErrSASilent)}
	if news.SpokeAgain {
		// An SA that was away may be a new one.
		h.SMRestartedAt = max(h.SMRestartedAt, h.failingSince)
		news.SilentUntil = min(now, h.retryAt.Add(hw.SAQueryLifetime))
	}
	h.ForgetFailure()
	h.answeredAt = now
	h.waitingSince = now
	h.lastTook = took
	if h.RoundTrip == 0 {
		h.RoundTrip = took
	}
	h.RoundTrip += (took - h.RoundTrip) / 8
	return news
}

func (h *Health) recordFailure(now, askedAt mono.Time, err error) News {
	var news News
	if h.failure == nil {
		h.failingSince = askedAt
		news.FellSilent = errors.Is(err, hw.ErrSASilent)
	}
	h.failure = err
	h.retryAt = now.Add(mono.Jitter(h.random, timers.SABackoff))
	return news
}
