package probe

import (
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

const (
	// crowdedAskers is how many other nodes must be asking for the extended group to count as crowded.
	crowdedAskers = 32
	// busySpeakers is how many must be sending anything for it to count as busy.
	busySpeakers = 64
	// busyInquiries is how many questions of our own make it busy.
	busyInquiries = 64
)

func (r *requests) groupIsCrowded() bool { return r.askers.count(r.prober.now) >= crowdedAskers }

func (r *requests) groupIsBusy() bool {
	manySpeak := r.speakers.count(r.prober.now) >= busySpeakers
	return r.groupIsCrowded() || manySpeak || r.prober.Len() >= busyInquiries
}

// A nodeCounter counts the different nodes that were seen lately, up to busySpeakers.
// It counts nodes and not packets, because one node that asks much is no crowd.
type nodeCounter struct {
	// current has the nodes since periodStart, and previous their number in the period before.
	current     []hw.GUID
	previous    int
	periodStart mono.Time
}

func (c *nodeCounter) add(now mono.Time, node hw.GUID) {
	c.advance(now)
	if len(c.current) < busySpeakers && !slices.Contains(c.current, node) {
		c.current = append(c.current, node)
	}
}

func (c *nodeCounter) count(now mono.Time) int {
	c.advance(now)
	return max(len(c.current), c.previous)
}

// advance starts a new period if the current one is over.
func (c *nodeCounter) advance(now mono.Time) {
	age := now.Sub(c.periodStart)
	if age < timers.CrowdWindow {
		return
	}
	if age < 2*timers.CrowdWindow {
		c.previous = len(c.current)
		c.periodStart = c.periodStart.Add(timers.CrowdWindow)
	} else {
		c.previous = 0
		c.periodStart = now
	}
	c.current = c.current[:0]
}
