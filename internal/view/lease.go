package view

import (
	"math"
	"slices"

	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// A Lease says how long an answer is good. Each layer that has a part in the answer narrows it.
type Lease struct {
	versions *Versions
	terms
}

// terms is the part of a lease that a Table stores with each answer.
type terms struct {
	// began is the last version from before anything was read for the answer.
	began uint64
	until mono.Time
	// slots has room for a host with eight ports, and used says how many are in use.
	slots [10]slot
	used  uint8
	// overflowed is set if the answer depends on more keys than fit. Any change then ends it.
	overflowed bool
	// hits has the cache hits that each use of the answer stands for.
	hits [Levels]uint8
}

// NewLease returns a lease that nothing has narrowed. Call it before reading anything for the answer.
func NewLease() *Lease {
	return &Lease{terms: terms{began: lastVersion.Load(), until: mono.Never}}
}

// Follow makes the lease subject to an engine's changes.
func (l *Lease) Follow(v *Versions) { l.versions = v }

// DependOn ends the lease when a key changes.
func (l *Lease) DependOn(key Key) {
	if slices.Contains(l.slots[:l.used], key.slot()) {
		return
	}
	if int(l.used) == len(l.slots) {
		l.overflowed = true
		return
	}
	l.slots[l.used] = key.slot()
	l.used++
}

// EndBy ends the lease at t, if not before.
func (l *Lease) EndBy(t mono.Time) { l.until = min(l.until, t) }

// NoStore keeps the answer from being used again.
func (l *Lease) NoStore() { l.until = 0 }

// CountHit notes that the answer stands for one more hit in a level of the cache, up to 255.
func (l *Lease) CountHit(level Level) {
	if l.hits[level] < math.MaxUint8 {
		l.hits[level]++
	}
}

// Holds reports whether the answer is still good.
func (l *Lease) Holds() bool { return l.holdUnder(l.versions) }

// holdUnder takes the Versions that the lease follows, or nil.
func (t *terms) holdUnder(v *Versions) bool {
	if v != nil && t.hasChanged(v) {
		return false
	}
	return mono.Now() < t.until
}

func (t *terms) hasChanged(v *Versions) bool {
	if v.latest.Load() <= t.began {
		return false
	}
	if t.overflowed || v.all.Load() > t.began {
		return true
	}
	for _, s := range t.slots[:t.used] {
		if v.slots[s].Load() > t.began {
			return true
		}
	}
	return false
}
