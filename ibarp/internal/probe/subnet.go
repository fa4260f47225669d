package probe

import (
	"time"

	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// Links that hear each other share a subnet, and the first of them asks and announces
// for all. It does so only while they go on hearing it, so a mute one is soon replaced.

// echoTime is shorter than retryPause, so that a question's second try does not go the way of its first.
const echoTime = 80 * time.Millisecond

// An echo is what one of our links has heard of another.
type echo struct {
	heardAt mono.Time
	// awaitedSince is the first packet after that, or zero.
	awaitedSince mono.Time
}

// Echo notes that a link has heard another of ours on the extended group.
func (s *sender) Echo(now mono.Time, from, on *self.Link) {
	s.debtOf(from).echoes[on] = echo{heardAt: now}
}

func (d *debt) awaitEchoes(now mono.Time) {
	for l, e := range d.echoes {
		if e.awaitedSince == 0 {
			d.echoes[l] = echo{e.heardAt, now}
		}
	}
}

// isSpokenFor reports whether an earlier link reaches all whom this one does.
func (s *sender) isSpokenFor(l *self.Link) bool {
	for speaker := range s.self.Links.Working(l.Partition) {
		if speaker == l {
			break
		}
		e := s.debtOf(speaker).echoes[l]
		if e.heardAt > max(speaker.UpSince, l.UpSince) && (e.awaitedSince == 0 || s.now.Sub(e.awaitedSince) < echoTime) {
			return true
		}
	}
	return false
}

// HasHeard reports whether one of our links has heard another since both came up.
func (s *sender) HasHeard(a, b *self.Link) bool {
	return a.Up() && b.Up() && max(s.debtOf(a).echoes[b].heardAt, s.debtOf(b).echoes[a].heardAt) > max(a.UpSince, b.UpSince)
}
