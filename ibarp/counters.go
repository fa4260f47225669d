package ibarp

import (
	"errors"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
)

// A dropReason says why a packet was discarded. Empty means that it was not.
type dropReason string

const (
	dropMalformed    dropReason = "malformed"
	dropVersion      dropReason = "version"
	dropNotReady     dropReason = "not_ready"
	dropOwn          dropReason = "own"
	dropUnidentified dropReason = "unidentified"
	dropOutdated     dropReason = "outdated"
	dropContested    dropReason = "contested"
	dropLimit        dropReason = "limit"
	dropSendFailed   dropReason = "send_failed"
)

type direction uint8

const (
	inbound direction = iota
	outbound
)

var (
	directionNames = [...]string{inbound: "in", outbound: "out"}
	groupNames     = [...]string{"standard", "extended"}
)

// counters backs Stats. Every key is there from the start, so that a rate can be
// taken over its first step.
type counters struct {
	level1, level2 LevelStats
	evictions      uint64
	messages       [len(groupNames)][len(directionNames)][wire.Goodbye + 1]uint64
	drops          map[dropReason]uint64
	conflicts      map[claimed]uint64
	pathQueries    map[string]uint64
	pathLatency    Histogram
}

func newCounters() counters {
	var bounds []time.Duration
	for bound := 125 * time.Microsecond; bound < 3*time.Second; bound *= 2 {
		bounds = append(bounds, bound)
	}
	return counters{
		drops: zeroed(dropMalformed, dropVersion, dropNotReady, dropOwn, dropUnidentified,
			dropOutdated, dropContested, dropLimit, dropSendFailed),
		conflicts:   zeroed(claimedIP, claimedName, claimedGUID, claimedEndpoint, conflictFlux),
		pathQueries: zeroed("ok", "no_path", "silent", "no_access"),
		pathLatency: Histogram{Bounds: bounds, Counts: make([]uint64, len(bounds))},
	}
}

func zeroed[K ~string](keys ...K) map[K]uint64 {
	counts := map[K]uint64{}
	for _, key := range keys {
		counts[key] = 0
	}
	return counts
}

func byName[K ~string](counts map[K]uint64) map[string]uint64 {
	named := map[string]uint64{}
	for key, n := range counts {
		named[string(key)] = n
	}
	return named
}

func (c *counters) message(m *wire.Message, d direction) {
	group := 0
	if m.Extended {
		group = 1
	}
	c.messages[group][d][m.Kind]++
}

func (c *counters) pathQuery(err error, took time.Duration) {
	switch {
	case err == nil:
		c.pathQueries["ok"]++
	case errors.Is(err, hw.ErrNoPath):
		c.pathQueries["no_path"]++
	case errors.Is(err, hw.ErrNoSAAccess):
		c.pathQueries["no_access"]++
		return
	default:
		c.pathQueries["silent"]++
	}
	c.pathLatency.observe(took)
}

// Stats returns a copy of the engine's counters.
func (e *Engine) Stats() Stats {
	e.mu.Lock()
	defer e.mu.Unlock()
	c := &e.counters
	stats := Stats{
		Level1: c.level1, Level2: c.level2, Endpoints: e.cache.endpoints, Evictions: c.evictions,
		Pending: len(e.asking.inquiries), Services: len(e.local.services), Messages: map[MessageClass]uint64{},
		Drops: byName(c.drops), Conflicts: byName(c.conflicts), PathQueries: byName(c.pathQueries), PathLatency: c.pathLatency,
	}
	stats.Level1.Entries, stats.Level2.Entries = len(e.cache.level1), len(e.cache.level2)
	stats.PathLatency.Bounds, stats.PathLatency.Counts = slices.Clone(c.pathLatency.Bounds), slices.Clone(c.pathLatency.Counts)
	for group, directions := range c.messages {
		for d, kinds := range directions {
			for kind, n := range kinds {
				if group == 1 || wire.Kind(kind) != wire.Goodbye {
					stats.Messages[MessageClass{groupNames[group], directionNames[d], wire.Kind(kind).String()}] = n
				}
			}
		}
	}
	return stats
}
