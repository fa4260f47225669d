package probe

import (
	"time"

	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

const (
	// A question that goes unanswered rests for firstRest, and each further time for three times as long.
	firstRest = time.Second
	// recallTime follows a longer rest. Whoever comes in it is answered from memory, while the question is asked once more.
	recallTime = 2 * time.Second
	maxMisses  = 16384
)

// A miss is the memory of a question that went unanswered.
type miss struct {
	// since is the first time of several in a row, and at the last.
	since, at mono.Time
	rest      time.Duration
	// err is set if we could not have heard an answer.
	err error
	// sharedAt is when another node has since asked the extended group the same.
	sharedAt mono.Time
}

// misses remembers them in two generations, so that a flood cannot outgrow it.
type misses struct {
	// Refresh is the engine's option. No miss stands for longer than twice that, or a minute.
	Refresh       time.Duration
	recent, older map[neigh.Question]miss
	mendedAt      mono.Time
}

func (m *misses) last(q neigh.Question) miss {
	found, ok := m.recent[q]
	if !ok {
		found = m.older[q]
	}
	if found.at < m.mendedAt {
		found.rest = min(found.rest, firstRest)
	}
	return found
}

// EndRests has each miss stand no longer than a first one, as the fabric may have been mended.
func (m *misses) EndRests(now mono.Time) { m.mendedAt = now }

// Missed returns when a question last went unanswered, or zero, and why that proves nothing, if it does not.
func (m *misses) Missed(q neigh.Question) (mono.Time, error) {
	last := m.last(q)
	return last.at, last.err
}

// ForgetMisses lets every question be asked again at once.
func (m *misses) ForgetMisses() { m.recent, m.older = map[neigh.Question]miss{}, nil }

func (m *misses) forget(q neigh.Question) {
	delete(m.recent, q)
	delete(m.older, q)
}

func (m *misses) share(now mono.Time, q neigh.Question) {
	if last, ok := m.recent[q]; ok {
		last.sharedAt = now
		m.recent[q] = last
	}
}

func (m *misses) note(now mono.Time, q neigh.Question, err error) miss {
	longest := min(time.Minute, 2*m.Refresh)
	next := miss{since: now, at: now, rest: firstRest, err: err}
	if last := m.last(q); last.at != 0 && err == nil && last.err == nil && now.Sub(last.at) < last.rest+longest {
		next.since, next.rest = last.since, max(firstRest, min(3*last.rest, longest-recallTime-MissTime))
	}
	if len(m.recent) >= maxMisses {
		m.recent, m.older = map[neigh.Question]miss{}, m.recent
	}
	m.recent[q] = next
	return next
}
