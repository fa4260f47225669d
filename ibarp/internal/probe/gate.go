package probe

import (
	"time"

	"golang.org/x/time/rate"

	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// These limits are in packets a second.
const (
	// silentRate bounds the broadcasts that nobody answers, after a burst of broadcastBurst.
	silentRate     = 250
	broadcastBurst = 256
	// broadcastRate bounds all broadcasts, so that they overflow no host's queue.
	broadcastRate = 2000
	// unicastRate bounds the checks by unicast, which trouble no other host.
	unicastRate = 500
	// identifyRate bounds the unicasts to strangers that are flagged as aware. Any packet can call for those.
	identifyRate = 250
)

// A gate holds one sort of try to its rate limits.
type gate struct {
	prober *Prober
	// all limits every try. If unanswered is set, it limits them too, but each answer gives a token back.
	all, unanswered *rate.Limiter
	waiting         fairQueue
	// opensAt is when the gate next looks at its queue, or zero.
	opensAt mono.Time
}

func newUnicastGate(p *Prober, perSecond int) gate {
	return gate{prober: p, waiting: newFairQueue(p), all: rate.NewLimiter(rate.Limit(perSecond), perSecond)}
}

func newBroadcastGate(p *Prober) gate {
	return gate{
		prober:     p,
		waiting:    newFairQueue(p),
		all:        rate.NewLimiter(broadcastRate, broadcastBurst),
		unanswered: rate.NewLimiter(silentRate, broadcastBurst),
	}
}

// enter has an inquiry's next try made, now or when its turn comes.
func (g *gate) enter(q *Inquiry, isRetry bool) {
	g.waiting.push(q, isRetry)
	g.open()
}

// refund takes back the charge for a try that has been answered.
func (g *gate) refund() {
	g.unanswered.ReserveN(g.prober.now.Std(), -1)
	g.open()
}

// open lets through as many tries as the limits allow.
func (g *gate) open() {
	p := g.prober
	for !g.waiting.isEmpty() {
		q := g.waiting.next()
		if isOver := p.endIfLate(q); isOver {
			g.waiting.pop()
			continue
		}
		if wait := max(g.timeToToken(g.all), g.timeToToken(g.unanswered)); wait > 0 {
			g.openAt(p.now.Add(wait))
			return
		}
		g.takeToken(g.all)
		g.takeToken(g.unanswered)
		g.waiting.pop()
		p.tryDirectly(q)
	}
}

func (g *gate) openAt(at mono.Time) {
	if g.opensAt != 0 && g.opensAt <= at {
		return
	}
	g.opensAt = at
	g.prober.agenda.At(at, func() {
		if g.opensAt == at {
			g.opensAt = 0
			g.open()
		}
	})
}

// timeToToken takes nil for no limit.
func (g *gate) timeToToken(limiter *rate.Limiter) time.Duration {
	if limiter == nil {
		return 0
	}
	missing := 1 - limiter.TokensAt(g.prober.now.Std())
	return time.Duration(missing / float64(limiter.Limit()) * float64(time.Second))
}

func (g *gate) takeToken(limiter *rate.Limiter) {
	if limiter != nil {
		limiter.ReserveN(g.prober.now.Std(), 1)
	}
}
