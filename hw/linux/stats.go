package linux

import (
	"sync/atomic"

	"github.com/ibarp/coredns-ibarp/hw/sa"
)

// Stats counts what a Host has done since it was opened.
type Stats struct {
	// Drops counts lost packets. It always holds every reason: receive_overflow,
	// bad_frame, bad_advertisement and send_failed.
	Drops map[string]uint64
	// SA sums the clients of all ports.
	SA sa.Stats
}

// A reason is why something was dropped or declined, as metrics spell it.
type reason string

const (
	dropOverflow         reason = "receive_overflow"
	dropBadFrame         reason = "bad_frame"
	dropBadAdvertisement reason = "bad_advertisement"
	dropSendFailed       reason = "send_failed"
)

// counters holds a count for each reason. Its keys never change, so it needs no lock.
type counters map[reason]*atomic.Uint64

func newCounters(reasons ...reason) counters {
	c := make(counters)
	for _, r := range reasons {
		c[r] = new(atomic.Uint64)
	}
	return c
}

func (c counters) count(r reason) { c[r].Add(1) }

func (c counters) snapshot() map[string]uint64 {
	counts := make(map[string]uint64, len(c))
	for r, n := range c {
		counts[string(r)] = n.Load()
	}
	return counts
}

// Stats returns the counts so far.
func (h *Host) Stats() Stats {
	h.mu.RLock()
	defer h.mu.RUnlock()
	stats := Stats{Drops: h.drops.snapshot()}
	for _, port := range h.saPorts {
		s := port.client.Stats()
		stats.SA.Sent += s.Sent
		stats.SA.Retries += s.Retries
		stats.SA.Merged += s.Merged
		stats.SA.Timeouts += s.Timeouts
		stats.SA.Malformed += s.Malformed
		stats.SA.Late += s.Late
	}
	return stats
}
