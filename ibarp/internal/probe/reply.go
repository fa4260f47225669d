package probe

import (
	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// A replyState times one link's replies. Each link replies for itself, which shows the
// asker that it can both hear and send.
type replyState struct {
	sentAt mono.Time
	// owed is set while a reply waits for its turn, and owedToPoll while an answer to a poll does.
	owed, owedToPoll bool
	// lastRequest tells the copies of one request, which come from several ports, from a new request.
	lastRequest requestID
}

type requestID struct {
	incarnation wire.Incarnation
	serial      uint16
}

// reply multicasts our record, now or as soon as its turn comes.
func (s *Sender) reply(request neigh.Arrival, crowded bool) {
	state := s.stateOf(request.Link)
	id := requestID{request.Record.Incarnation, request.Serial}
	isCopy := id == state.replies.lastRequest
	state.replies.lastRequest = id
	if isCopy || state.replies.owed {
		return
	}
	state.replies.owed = true
	last := state.replies.sentAt
	if crowded {
		last = state.spokeAt // The asker has probably yet to read the record in our own last request.
	}
	askedAt := s.now
	s.agenda.At(last.Add(timers.ReplyGap), func() { s.replyUnlessSpoken(request.Link, askedAt) })
}

// answerPoll multicasts our record at a random time, since all members answer.
func (s *Sender) answerPoll(l *self.Link) {
	replies := &s.stateOf(l).replies
	if replies.owedToPoll {
		return
	}
	replies.owedToPoll = true
	askedAt := s.now
	turn := s.now.Add(mono.Below(s.random, timers.PollSpread))
	earliest := replies.sentAt.Add(timers.ReplyGap)
	s.agenda.At(max(turn, earliest), func() {
		replies.owedToPoll = false
		s.replyUnlessSpoken(l, askedAt)
	})
}

// replyUnlessSpoken sends nothing if the link is gone, or has sent our record since it was asked.
func (s *Sender) replyUnlessSpoken(l *self.Link, askedAt mono.Time) {
	state := s.links[l]
	if state == nil || state.spokeAt >= askedAt {
		return
	}
	state.replies.owed = true
	state.replies.sentAt = s.now
	s.multicast(l, wire.Reply, nil)
}

// replyTo sends our record to the asker alone.
func (s *Sender) replyTo(request neigh.Arrival) {
	asker := hw.Addr{GID: request.Sender.GID, QPN: request.Sender.QPN}
	s.sendWithRecord(request.Link, asker, s.extended(request.Link, wire.Reply))
}
