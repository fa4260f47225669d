package probe

import (
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// A node is junior while another node has an older claim to its name. It says so in each message, so
// that a host which hears it first does not give it the name. The older node answers each such message.
// When that answer fails to come, the older node is gone, and this one speaks again as the name's owner.

// A rank says whether this node is junior.
type rank struct {
	// outrankedClaim is when our claim began, if another node has an older one. A new name is a new claim.
	outrankedClaim mono.Time
	// seniorHeardAt is when that node last spoke.
	seniorHeardAt mono.Time
}

func (s *Sender) isJunior() bool {
	return s.rank.outrankedClaim != 0 && s.rank.outrankedClaim == s.self.ClaimedAt
}

func (s *Sender) noteSenior() { s.rank = rank{outrankedClaim: s.self.ClaimedAt, seniorHeardAt: s.now} }

// awaitDefence follows each message that a junior node sends to the group.
func (s *Sender) awaitDefence() {
	// The older node does not answer if it has only just defended its claim.
	earliest := s.now.Add(-timers.DefenceGap)
	s.agenda.At(s.now.Add(timers.DefenceWait), func() {
		if s.isJunior() && s.rank.seniorHeardAt < earliest {
			s.takeOverName()
		}
	})
}

func (s *Sender) takeOverName() {
	s.rank = rank{}
	for l := range s.self.Links.Working(self.AnyPartition) {
		s.replyLater(l, 0)
	}
}
