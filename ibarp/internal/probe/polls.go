package probe

import (
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// A poll asks who publishes a service. Every host hears the answers, so anyone's poll serves everyone.

// maxPolls bounds the memory of polls. Past it, all are forgotten.
const maxPolls = 4096

type pollKey struct {
	service string
	link    self.LinkID
}

// Polls is a series of polls with no gap as long as twice the refresh period. It is zero if there has been none.
type Polls struct{ First, Last mono.Time }

func (p *Prober) notePoll(service string, on *self.Link) {
	if len(p.polls) >= maxPolls {
		clear(p.polls)
	}
	series := p.pollsOn(service, on)
	if series.First == 0 {
		series.First = p.now
	}
	series.Last = p.now
	p.polls[pollKey{service, on.Serial}] = series
}

func (p *Prober) pollsOn(service string, l *self.Link) Polls {
	series := p.polls[pollKey{service, l.Serial}]
	if series.Last < l.UpSince || p.now.Sub(series.Last) >= 2*p.Misses.Refresh {
		return Polls{}
	}
	return series
}

// ForgetPolls is for a cache that has lost their answers.
func (p *Prober) ForgetPolls() { clear(p.polls) }

// Polled returns since when, and how lately, every working link has heard a service being polled.
func (p *Prober) Polled(service string) Polls {
	all := Polls{Last: p.now}
	for l := range p.self.Links.Working(self.AnyPartition) {
		series := p.pollsOn(service, l)
		if series.Last == 0 {
			return Polls{}
		}
		all.First = max(all.First, series.First)
		all.Last = min(all.Last, series.Last)
	}
	return all
}
