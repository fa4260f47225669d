// Package probe decides what to ask, answer and announce, and when. It merges
// questions, repeats them, and keeps to the rate limits. It is told the time and what is
// needed or was heard, and lists the Work to do. It does not look into the cache.
package probe

import (
	"math/rand/v2"

	"golang.org/x/time/rate"

	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// recallRate is the most silent endpoints that are asked in a second. Any more wait for their next lookup.
const recallRate = 500

// A Prober asks one node's questions.
type Prober struct {
	// Sender makes the packets, and also replies and announces.
	Sender
	Misses Misses

	inquiries map[neigh.Question]*Inquiry
	// searches counts the inquiries that are not checks.
	searches int

	broadcasts, unicasts, strangers gate
	requests                        requests
	relay                           relay
	// earlyRetries is the budget for cutting rests short, which other nodes draw on too.
	earlyRetries *rate.Limiter
	// recalls limits the packets to silent endpoints.
	recalls *rate.Limiter
	polls   map[pollKey]Polls
}

// Work is what a Prober wants done.
type Work struct {
	Packets []Packet
	// Advanced has the inquiries whose lookups should look again.
	Advanced []*Inquiry
	// Unanswered has the questions whose silence may say something about the peer.
	Unanswered []*neigh.Need
	// TrySA has the links on which silence would say something only if their SA is well.
	TrySA []*self.Link
}

// New returns a Prober with nothing to do.
func New(local *self.Node, random *rand.Rand) *Prober {
	p := &Prober{
		Sender:       Sender{self: local, random: random, links: map[*self.Link]*linkState{}},
		Misses:       Misses{recent: map[neigh.Question]miss{}},
		inquiries:    map[neigh.Question]*Inquiry{},
		earlyRetries: rate.NewLimiter(earlyRetryRate, earlyRetryRate),
		recalls:      rate.NewLimiter(recallRate, recallRate),
		polls:        map[pollKey]Polls{},
	}
	p.broadcasts = newBroadcastGate(p)
	p.unicasts = newUnicastGate(p, unicastRate)
	p.strangers = newUnicastGate(p, identifyRate)
	p.requests = requests{prober: p, waiting: newFairQueue(p)}
	p.relay = relay{sender: &p.Sender}
	return p
}

// SetTime comes before each step.
func (p *Prober) SetTime(now mono.Time) { p.now = now }

// Work returns what has come up since the last call.
func (p *Prober) Work() Work {
	work := p.work
	p.work = Work{}
	return work
}

// Due returns when Tick next has work.
func (p *Prober) Due() mono.Time { return p.agenda.Next() }

// Tick does one piece of the work that is due.
func (p *Prober) Tick() { p.agenda.RunNext(p.now) }

// Inquiry returns the inquiry that is asking a question, or nil.
func (p *Prober) Inquiry(q neigh.Question) *Inquiry { return p.inquiries[q] }

// Len implements neigh.Pending.
func (p *Prober) Len() int { return len(p.inquiries) }

// Open implements neigh.Pending.
func (p *Prober) Open(q neigh.Question) *neigh.Need {
	if inquiry := p.inquiries[q]; inquiry != nil {
		return &inquiry.Need
	}
	return nil
}

// Follow acts on what has happened to the cache.
func (p *Prober) Follow(changes *neigh.Changes) {
	for _, question := range changes.ClearMisses {
		p.Misses.forget(question)
	}
	for _, question := range changes.Answered {
		p.Misses.forget(question)
		p.answered(question)
	}
	for _, question := range changes.Advanced {
		p.work.Advanced = append(p.work.Advanced, p.inquiries[question])
	}
	for _, question := range changes.Prolonged {
		if inquiry := p.inquiries[question]; inquiry != nil && !inquiry.prolonged {
			inquiry.prolonged = true
			inquiry.pauses = timers.FullPauses
		}
	}
	for _, need := range changes.Needs {
		p.Ask(need)
	}
	for _, recall := range changes.Recalls {
		p.recall(recall)
	}
	for _, l := range changes.Defend {
		p.defend(l)
	}
	if changes.Outranked {
		p.noteSenior()
	}
}

func (p *Prober) recall(r neigh.Recall) {
	if allowed := p.recalls.AllowN(p.now.Std(), 1); !allowed {
		return
	}
	if r.AsksEngine {
		p.askEngine(r.Unicast)
	}
	if r.IP.IsValid() {
		p.askKernel(r.Unicast, r.IP)
	}
}

func (p *Prober) answered(question neigh.Question) {
	inquiry := p.inquiries[question]
	if inquiry == nil {
		return
	}
	if inquiry.isPoll() {
		inquiry.pollIsAnswered = true
		return
	}
	p.finish(inquiry, nil)
	if inquiry.broadcastsSent > 0 {
		p.broadcasts.refund()
	}
}
