// Package mono is the clock that the engine and its answers share.
package mono

import (
	"math"
	"math/rand/v2"
	"time"
)

// A Time is a reading of the monotonic clock. It is a third the size of a time.Time,
// and holds no pointer. The zero Time is longer ago than any timer runs.
type Time time.Duration

// Never is later than any reading.
const Never Time = math.MaxInt64

// origin is the reading at the program's start. It is large because the virtual time of tests begins decades ago.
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

// Jitter returns a random duration between half of d and one and a half times d.
func Jitter(random *rand.Rand, d time.Duration) time.Duration { return d/2 + Below(random, d) }

// Below returns a random duration that is shorter than limit.
func Below(random *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(limit)))
}
