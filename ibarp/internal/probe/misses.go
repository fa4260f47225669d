package probe

import (
	"time"

	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// maxMisses bounds one generation of Misses.
const maxMisses = 16384

// A miss is the memory of a question that went unanswered.
type miss struct {
	at mono.Time
	// rest is how long the question is then not asked.
	rest time.Duration
	// err is set if we could not have heard an answer.
	err error
	// wantedAt is when a lookup last wanted the answer.
	wantedAt mono.Time
	// overheardAt is when another node has since asked the same on the extended group.
	overheardAt mono.Time
}

func (m miss) restsUntil() mono.Time { return m.at.Add(m.rest) }

// Misses remembers the questions that went unanswered. It has two generations, and
// drops the older one when the newer is full, so that a flood cannot outgrow it.
type Misses struct {
	// Refresh is the engine's option. No miss stands for longer than twice that.
	Refresh time.Duration

	recent, older map[neigh.Question]miss
	// restsEndedAt is the last call to EndRests.
	restsEndedAt mono.Time
}

// last returns the zero miss if there is none.
func (m *Misses) last(q neigh.Question) miss {
	found, ok := m.recent[q]
	if !ok {
		found = m.older[q]
	}
	if found.at < m.restsEndedAt {
		found.rest = min(found.rest, timers.FirstRest)
	}
	return found
}

// Last returns when a question last went unanswered, or zero. If that silence proves nothing, the error says why.
func (m *Misses) Last(q neigh.Question) (at mono.Time, inconclusive error) {
	last := m.last(q)
	return last.at, last.err
}

// EndRests lets each miss stand no longer than a first miss does, as the fabric may have been mended.
func (m *Misses) EndRests(now mono.Time) { m.restsEndedAt = now }

// Clear lets every question be asked again at once.
func (m *Misses) Clear() {
	m.recent = map[neigh.Question]miss{}
	m.older = nil
}

func (m *Misses) forget(q neigh.Question) {
	delete(m.recent, q)
	delete(m.older, q)
}

func (m *Misses) want(now mono.Time, q neigh.Question) {
	if last, ok := m.recent[q]; ok {
		last.wantedAt = now
		m.recent[q] = last
	}
}

func (m *Misses) overhear(now mono.Time, q neigh.Question) {
	if last, ok := m.recent[q]; ok {
		last.overheardAt = now
		m.recent[q] = last
	}
}

// note remembers that a question has gone unanswered. Each miss in a row rests three times as long as the last.
func (m *Misses) note(now mono.Time, q neigh.Question, inconclusive error) {
	longest := min(timers.LongestRest, 2*m.Refresh)
	next := miss{at: now, wantedAt: now, rest: timers.FirstRest, err: inconclusive}

	last := m.last(q)
	bothAreConclusive := inconclusive == nil && last.err == nil
	isInARow := last.at != 0 && now < last.restsUntil().Add(longest)
	if bothAreConclusive && isInARow {
		// The miss also stands for a while after its rest, and until the next try has ended.
		longestRest := longest - timers.CachedMiss - timers.Miss
		next.rest = max(timers.FirstRest, min(3*last.rest, longestRest))
	}

	if len(m.recent) >= maxMisses {
		m.older = m.recent
		m.recent = map[neigh.Question]miss{}
	}
	m.recent[q] = next
}
