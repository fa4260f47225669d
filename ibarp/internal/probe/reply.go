package probe

import (
	"time"

	"golang.org/x/time/rate"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// These limits are in requests a second.
const (
	fewAskersRate    = 8
	unicastReplyRate = 250
)

// A replyState times one link's replies. Each link replies for itself, which shows the
// asker that it can both hear and send.
type replyState struct {
	sentAt mono.Time
	// owed is set while a reply waits for its turn, and owedLater while one that is delayed on purpose does.
	owed, owedLater bool
	defendedAt      mono.Time
	// These count the requests that come by unicast. Past the first limit many hosts want this link, and past the second too many.
	fewAskers, unicasts *rate.Limiter
	// lastRequest tells the copies of one request, which come from several ports, from a new request.
	lastRequest requestID
}

func newReplyState() replyState {
	return replyState{
		fewAskers: rate.NewLimiter(fewAskersRate, fewAskersRate),
		unicasts:  rate.NewLimiter(unicastReplyRate, unicastReplyRate),
	}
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

// replyLater multicasts our record after a delay.
func (s *Sender) replyLater(l *self.Link, delay time.Duration) {
	replies := &s.stateOf(l).replies
	if replies.owedLater {
		return
	}
	replies.owedLater = true
	askedAt := s.now
	earliest := replies.sentAt.Add(timers.ReplyGap)
	s.agenda.At(max(s.now.Add(delay), earliest), func() {
		replies.owedLater = false
		s.replyUnlessSpoken(l, askedAt)
	})
}

// defend multicasts our record in answer to a rival's.
func (s *Sender) defend(l *self.Link) {
	replies := &s.stateOf(l).replies
	if s.now.Sub(replies.defendedAt) >= timers.DefenceGap {
		replies.defendedAt = s.now
		s.replyLater(l, 0)
	}
}

// replyUnlessSpoken sends nothing if the link is gone, or has sent our record since it was asked.
func (s *Sender) replyUnlessSpoken(l *self.Link, askedAt mono.Time) {
	state := s.links[l]
	if state == nil || state.spokeAt >= askedAt {
		return
	}
	state.replies.owed = true
	state.replies.sentAt = s.now
	s.multicast(l, wire.Message{Kind: wire.Reply})
}

// answerUnicast answers by unicast, since the asker may not hear the extended
// group. Where many hosts ask so, one reply to the group serves them all.
func (s *Sender) answerUnicast(request neigh.Arrival) {
	state := s.stateOf(request.Link)
	hasFewAskers := state.replies.fewAskers.AllowN(s.now.Std(), 1)
	isWithinLimit := state.replies.unicasts.AllowN(s.now.Std(), 1)
	mayShare := !hasFewAskers && s.now.Sub(state.spokeAt) >= timers.SharedReplyGap
	if mayShare || !isWithinLimit {
		s.replyLater(request.Link, 0)
	}
	if isWithinLimit {
		asker := hw.Addr{GID: request.Sender.GID, QPN: request.Sender.QPN}
		s.sendWithRecord(request.Link, asker, wire.Message{Kind: wire.Reply})
	}
}
