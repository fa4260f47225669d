// Package mono is the clock that the engine and its answers share.
package mono

import (
	"container/heap"
	"math"
	"math/rand/v2"
	"time"
)

// A Time is a reading of the monotonic clock, a third the size of a time.Time.
// Zero is longer ago than any timer runs.
type Time time.Duration

// Never is later than any reading.
const Never Time = math.MaxInt64

// origin leaves room for the virtual time of tests, which begins decades ago.
const origin = Time(150 * 365 * 24 * time.Hour)

var start = time.Now()

// Now reads the clock.
func Now() Time { return origin.Add(time.Since(start)) }

// Add returns the time d after t.
func (t Time) Add(d time.Duration) Time { return t + Time(d) }

// Sub returns the time from u to t.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t - u) }

// Std returns t for libraries that measure with a time.Time.
func (t Time) Std() time.Time { return start.Add(t.Sub(origin)) }

// Jitter spreads d evenly over half of it to one and a half.
func Jitter(d time.Duration) time.Duration { return d/2 + rand.N(d) }

// An Agenda holds work for later, and runs it only when told the time. Nothing
// is ever cancelled: a task sees for itself whether it is still needed.
type Agenda struct{ tasks tasks }

// At adds a task.
func (a *Agenda) At(due Time, do func()) { heap.Push(&a.tasks, task{due, do}) }

// Next returns when the first task is due.
func (a *Agenda) Next() Time {
	if len(a.tasks) == 0 {
		return Never
	}
	return a.tasks[0].due
}

// RunNext runs the first task, if it is due.
func (a *Agenda) RunNext(now Time) {
	if a.Next() <= now {
		heap.Pop(&a.tasks).(task).do()
	}
}

type task struct {
	due Time
	do  func()
}

type tasks []task

func (t tasks) Len() int           { return len(t) }
func (t tasks) Less(i, j int) bool { return t[i].due < t[j].due }
func (t tasks) Swap(i, j int)      { t[i], t[j] = t[j], t[i] }
func (t *tasks) Push(next any)     { *t = append(*t, next.(task)) }

func (t *tasks) Pop() any {
	last := len(*t) - 1
	popped := (*t)[last]
	(*t)[last], *t = task{}, (*t)[:last]
	return popped
}
