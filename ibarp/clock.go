package ibarp

import (
	"container/heap"
	"math/rand/v2"
	"time"
)

// An instant is a reading of the engine's clock, a third the size of a time.Time.
// Zero is longer ago than any timer runs.
type instant time.Duration

const firstInstant = instant(100 * 365 * 24 * time.Hour)

func (t instant) add(d time.Duration) instant   { return t + instant(d) }
func (t instant) since(u instant) time.Duration { return time.Duration(t - u) }

// A clock is read once each time the engine's lock is taken. No two readings are
// equal, so instants also tell which of two events came first.
type clock struct {
	epoch time.Time
	now   instant
}

func (c *clock) read() { c.now = max(c.now+1, firstInstant.add(time.Since(c.epoch))) }

func (c *clock) time() time.Time { return c.epoch.Add(c.now.since(firstInstant)) }

// jitter spreads d evenly over half of it to one and a half.
func jitter(d time.Duration) time.Duration { return d/2 + rand.N(d) }

// An agenda holds work for later, soonest first. Nothing is ever cancelled: a
// task sees for itself whether it is still needed.
type agenda []task

type task struct {
	due instant
	do  func()
}

func (a agenda) Len() int           { return len(a) }
func (a agenda) Less(i, j int) bool { return a[i].due < a[j].due }
func (a agenda) Swap(i, j int)      { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(t any)        { *a = append(*a, t.(task)) }

func (a *agenda) Pop() any {
	last := len(*a) - 1
	t := (*a)[last]
	(*a)[last], *a = task{}, (*a)[:last]
	return t
}

// at has Run's goroutine call do, under the lock, once due has come.
func (e *Engine) at(due instant, do func()) {
	if len(e.agenda) == 0 || due < e.agenda[0].due {
		e.wake()
	}
	heap.Push(&e.agenda, task{due, do})
}

func (e *Engine) after(d time.Duration, do func()) { e.at(e.now.add(d), do) }

// runDueTasks stops after a batch, so that lookups get the lock in between.
func (e *Engine) runDueTasks() {
	const batch = 64
	for n := 0; n < batch && len(e.agenda) > 0 && e.agenda[0].due <= e.now; n++ {
		heap.Pop(&e.agenda).(task).do()
	}
}

// A meter counts recent events, over one to two windows.
type meter struct {
	current, previous int
	since             instant
}

const meterWindow = 200 * time.Millisecond

func (m *meter) add(now instant) {
	m.recent(now)
	m.current++
}

func (m *meter) recent(now instant) int {
	switch age := now.since(m.since); {
	case age >= 2*meterWindow:
		*m = meter{since: now}
	case age >= meterWindow:
		*m = meter{previous: m.current, since: m.since.add(meterWindow)}
	}
	return m.current + m.previous
}
