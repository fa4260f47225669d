package probe

import (
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// Where several of our links are on one subnet, the first asks and announces for all. It does
// so only while the others go on hearing it, so a link that has gone mute is soon replaced.

// An echo is what one of our links has heard of another.
type echo struct {
	heardAt mono.Time
	// awaitedSince is when the other link first sent after that, or zero.
	awaitedSince mono.Time
}

// Echo notes that one of our links has heard another on the extended group.
func (s *Sender) Echo(sender, receiver *self.Link) {
	s.stateOf(sender).echoes[receiver] = echo{heardAt: s.now}
}

// awaitEchoes notes that the link has just sent a packet that its siblings should hear.
func (state *linkState) awaitEchoes(now mono.Time) {
	for receiver, e := range state.echoes {
		if e.awaitedSince == 0 {
			e.awaitedSince = now
			state.echoes[receiver] = e
		}
	}
}

// isSpokenFor reports whether an earlier link reaches all the peers that this one does.
func (s *Sender) isSpokenFor(l *self.Link) bool {
	for speaker := range s.self.Links.Working(l.Partition) {
		if speaker == l {
			return false
		}
		e := s.stateOf(speaker).echoes[l]
		wasHeard := e.heardAt > max(speaker.UpSince, l.UpSince)
		isOverdue := e.awaitedSince != 0 && s.now.Sub(e.awaitedSince) >= timers.Echo
		if wasHeard && !isOverdue {
			return true
		}
	}
	return false
}
