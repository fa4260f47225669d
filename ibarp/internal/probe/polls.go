package probe

import (
	"math/rand/v2"
	"time"

	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// A poll asks who publishes a service. All hear the answers, so anyone's poll serves everyone.

const (
	// pollSpread scatters the members' replies, so that a thousand overflow nobody's socket.
	pollSpread = 80 * time.Millisecond
	// PollTime covers them all.
	PollTime = 130 * time.Millisecond
	maxPolls = 4096
)

var pollPauses = append([]time.Duration{PollTime}, fullPauses[1:]...)

type pollKey struct {
	service string
	link    self.LinkID
}

// A Polls is a series with no gap of twice Refresh. It is zero if there has been none.
type Polls struct{ First, Last mono.Time }

func (p *Prober) notePoll(service string, on *self.Link) {
	if len(p.polls) >= maxPolls {
		clear(p.polls)
	}
	series := p.pollsOn(service, on)
	if series.Last = p.now; series.First == 0 {
		series.First = p.now
	}
	p.polls[pollKey{service, on.Serial}] = series
}

func (p *Prober) pollsOn(service string, l *self.Link) Polls {
	series := p.polls[pollKey{service, l.Serial}]
	if series.Last < l.UpSince || p.now.Sub(series.Last) >= 2*p.Refresh {
		return Polls{}
	}
	return series
}

// ForgetPolls is for a cache that has lost their answers.
func (p *Prober) ForgetPolls() { clear(p.polls) }

// Polled returns since when, and how lately, every working link has heard a service polled.
func (p *Prober) Polled(now mono.Time, service string) Polls {
	p.now = now
	all := Polls{Last: now}
	for l := range p.self.Links.Working(self.AnyPartition) {
		series := p.pollsOn(service, l)
		if series.Last == 0 {
			return Polls{}
		}
		all = Polls{max(all.First, series.First), min(all.Last, series.Last)}
	}
	return all
}

// answerPoll multicasts our record in its turn, unless the link has spoken by then.
func (s *sender) answerPoll(l *self.Link) {
	d, owedSince := s.debtOf(l), s.now
	if d.polled {
		return
	}
	d.polled = true
	s.agenda.At(max(s.now.Add(rand.N(pollSpread)), d.repliedAt.Add(replyGap)), func() {
		if d.polled = false; d.spokeAt < owedSince && s.debts[l] == d {
			d.reply, d.repliedAt = true, s.now
			s.multicast(l, wire.Reply, nil)
		}
	})
}
