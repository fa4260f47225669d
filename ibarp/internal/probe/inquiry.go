// Package probe decides what to ask, answer and announce, and when: it merges
// questions, retries them and keeps to the budgets. It is told the time and what
// is needed or was heard, and lists the Work to do. It knows nothing of the cache's insides.
package probe

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

const (
	// Deadline bounds a lookup, and an inquiry that the budgets hold back.
	Deadline = 2 * time.Second
	// MissTime covers all the tries of a question that nothing holds back.
	MissTime = time.Second

	// Searches have these budgets, and checks have them again, so that a flood of
	// absent names cannot keep cached ones from being checked. The rate is of
	// standard and unicast requests a second.
	maxInquiries = 8192
	requestRate  = 250
	requestBurst = 256
	// holderRate is of unicast checks, which trouble no other host.
	holderRate = 500

	// The extended group's head start over the standard one.
	quietHeadStart = 10 * time.Millisecond
	busyHeadStart  = 300 * time.Millisecond
	retryPause     = 100 * time.Millisecond
)

// Why an inquiry can end with nothing found out.
var (
	ErrBusy      = errors.New("too many lookups are waiting for the fabric")
	ErrRejoining = errors.New("ports may be out of their groups until the SM has taken them back")
	errSABehind  = fmt.Errorf("%w in time for a peer's kernel to reply", hw.ErrSASilent)
)

// A plan is how a question is asked.
type plan struct {
	// The groups on which it asks. With headStart, the standard one has to wait.
	extended, standard, headStart bool
	// pauses follow its tries.
	pauses []time.Duration
}

// A miss takes under a second, also where short pauses follow a node's check or a long head start.
var (
	fullPauses  = []time.Duration{retryPause, 200 * time.Millisecond, 250 * time.Millisecond, 330 * time.Millisecond}
	shortPauses = fullPauses[:3]
	// holderPauses has more tries in the same time, as checks are frequent and a false death is costly.
	holderPauses = []time.Duration{50 * time.Millisecond, retryPause, retryPause, 150 * time.Millisecond, 200 * time.Millisecond, 280 * time.Millisecond}

	plans = [...]plan{
		neigh.Find:         {extended: true, standard: true, headStart: true, pauses: fullPauses},
		neigh.CheckNode:    {extended: true, pauses: []time.Duration{retryPause, 120 * time.Millisecond, 130 * time.Millisecond}},
		neigh.CheckIP:      {standard: true, pauses: fullPauses},
		neigh.CheckAfresh:  {extended: true, standard: true, headStart: true, pauses: fullPauses},
		neigh.CheckKernel:  {standard: true, pauses: shortPauses},
		neigh.CheckDemoted: {extended: true, standard: true, pauses: shortPauses},
		neigh.Identify:     {pauses: fullPauses},
		neigh.Invite:       {extended: true},
	}
)

// An Inquiry asks one question until it is answered or its tries run out.
// Everyone who wants the answer shares it.
type Inquiry struct {
	neigh.Need
	Finished bool
	// Err says why it has found nothing out.
	Err error
	// Excused is set if it had its tries, and Err is why we could not have heard an answer.
	Excused bool
	// Recalled is set if the last miss stands meanwhile, with its Err, so that nobody need wait.
	Recalled bool

	plan
	budget             *budget
	prepaid, prolonged bool
	unicasts           int
	// answered is set for a poll, which goes on until all members have had their turn.
	answered bool
	// shared is set if another node has asked the extended group since our last miss. All would have heard the answer.
	shared bool
	// queued is set while it waits for the next extended request. If pause is not
	// zero, the next step comes that long after the request.
	queued bool
	pause  time.Duration
}

// A budget is a share of the capacity to ask.
type budget struct {
	open    int
	limiter *rate.Limiter
	// queue holds the inquiries that wait for the next extended request.
	queue []*Inquiry
}

// Work is what a Prober wants done.
type Work struct {
	Packets []Packet
	// Advanced has the inquiries whose lookups should look again.
	Advanced []*Inquiry
	// Unanswered has those whose silence says something.
	Unanswered []*neigh.Need
	// Doubtful has the links on which silence would say something only if their SA is well.
	Doubtful []*self.Link
}

// A Prober speaks for one node.
type Prober struct {
	sender
	inquiries        map[neigh.Question]*Inquiry
	searches, checks budget
	holders          *rate.Limiter
	misses
	requests requests
	polls    map[pollKey]Polls
}

// New returns a Prober with nothing to do.
func New(local *self.Node) *Prober {
	return &Prober{
		sender:    sender{self: local, debts: map[*self.Link]*debt{}},
		polls:     map[pollKey]Polls{},
		inquiries: map[neigh.Question]*Inquiry{},
		misses:    misses{recent: map[neigh.Question]miss{}},
		holders:   rate.NewLimiter(holderRate, holderRate),
		searches:  budget{limiter: rate.NewLimiter(requestRate, requestBurst)},
		checks:    budget{limiter: rate.NewLimiter(requestRate, requestBurst)},
	}
}

// Work returns what has come up since the last call.
func (p *Prober) Work() (work Work) {
	work, p.work = p.work, Work{}
	return work
}

// Due returns when Tick next has work.
func (p *Prober) Due() mono.Time { return p.agenda.Next() }

// Tick does one piece of the work that is due.
func (p *Prober) Tick(now mono.Time) {
	p.now = now
	p.agenda.RunNext(now)
}

// Len returns the number of open questions.
func (p *Prober) Len() int { return len(p.inquiries) }

// Inquiry returns the one that is asking a question, or nil.
func (p *Prober) Inquiry(q neigh.Question) *Inquiry { return p.inquiries[q] }

// Open implements neigh.Pending.
func (p *Prober) Open(q neigh.Question) *neigh.Need {
	if open := p.inquiries[q]; open != nil {
		return &open.Need
	}
	return nil
}

// Follow acts on what has happened to the cache.
func (p *Prober) Follow(now mono.Time, changes *neigh.Changes) {
	for _, q := range changes.WorthAsking {
		p.forget(q)
	}
	for _, q := range changes.Answered {
		p.forget(q)
		if open := p.inquiries[q]; open != nil && q.Target.Service != "" {
			open.answered = true
		} else {
			p.finish(open, nil)
		}
	}
	for _, q := range changes.Advanced {
		p.work.Advanced = append(p.work.Advanced, p.inquiries[q])
	}
	for _, q := range changes.Prolonged {
		if open := p.inquiries[q]; open != nil && !open.prolonged {
			open.prolonged, open.pauses = true, fullPauses
		}
	}
	for _, need := range changes.Needs {
		p.Ask(now, need)
	}
}

// Ask returns the inquiry that is asking a question, which it starts if there is
// none. It returns nil if the question has just gone unanswered.
func (p *Prober) Ask(now mono.Time, need neigh.Need) *Inquiry {
	if running := p.inquiries[need.Question]; running != nil {
		running.Recalled = running.Recalled && !need.Insist
		return running
	}
	p.now, need.Since = now, now
	q := &Inquiry{Need: need, plan: plans[need.Reason], budget: &p.checks}
	switch {
	case need.Only != nil:
		q.extended = false
	case need.Target.Service != "":
		q.budget, q.plan = &p.searches, plan{extended: true, pauses: pollPauses}
	case need.Reason == neigh.Find:
		q.budget, q.standard = &p.searches, p.self.Links.CanAsk(need.Target.IP, need.Partition)
		q.headStart = q.standard
	case need.Reason == neigh.Invite:
		p.enqueue(q, 0) // once, and nobody waits
		return nil
	}
	last := p.last(q.Question)
	if need.Insist {
		last.rest = firstRest
	}
	switch rested := now.Sub(last.at) - last.rest; {
	case last.at != 0 && rested < 0 && last.err == nil:
		return nil
	case last.at != 0 && rested < 0:
		return &Inquiry{Finished: true, Err: last.err}
	case q.budget.open >= maxInquiries:
		return &Inquiry{Finished: true, Err: ErrBusy}
	case rested < recallTime && last.rest > firstRest:
		q.Recalled, q.pauses = true, fullPauses[len(fullPauses)-1:]
		q.shared = last.sharedAt != 0 && now.Sub(last.sharedAt) < last.rest/2
	case rested < recallTime && last.err != nil && need.Reason != neigh.Find && p.excuse(q) != nil:
		q.Recalled, q.Err = true, last.err
	case need.Holder != nil && len(q.pauses) == len(fullPauses):
		q.pauses = holderPauses
	}
	q.budget.open++
	p.inquiries[q.Question] = q
	if q.headStart {
		p.enqueue(q, quietHeadStart)
	} else {
		p.step(q)
	}
	return q
}

// step makes an inquiry's next try.
func (p *Prober) step(q *Inquiry) {
	if !q.Finished && len(q.pauses) > 0 {
		p.doubtSilence(q)
	}
	switch {
	case q.Finished:
	case !p.self.Links.CanSend(q.Partition):
		p.finish(q, self.ErrLinkDown)
	case q.answered:
		p.finish(q, nil)
	case q.headStart && q.Holder == nil && !q.Recalled && p.groupIsBusy() && p.now.Sub(q.Since) < busyHeadStart:
		q.pauses = shortPauses
		p.enqueue(q, retryPause)
	case len(q.pauses) == 0:
		p.giveUp(q)
	case q.extended && !q.standard:
		p.enqueue(q, q.nextPause())
	case p.pay(q):
		p.askDirectly(q)
		if q.extended && !q.headStart {
			p.enqueue(q, 0)
		}
		q.headStart = false
		p.stepAfter(q, q.nextPause())
	}
}

// asksHolder reports whether the next try is by unicast. The last is for all to hear,
// in case the IP has moved or its holder has a new address. So are all but the first
// while the SA is behind, since our kernel may have no path.
func (q *Inquiry) asksHolder() bool {
	return q.Holder != nil && q.Holder.From.Up() && q.Target.IP.Is4() && len(q.pauses) > 1 && (q.unicasts == 0 || !q.Holder.From.SA.Behind)
}

func (q *Inquiry) nextPause() (pause time.Duration) {
	pause, q.pauses = q.pauses[0], q.pauses[1:]
	return pause
}

func (p *Prober) stepAfter(q *Inquiry, pause time.Duration) {
	p.agenda.At(p.now.Add(pause), func() { p.step(q) })
}

// pay reports whether the rate limit allows a try now. If not, the inquiry comes
// back when its turn has come, or fails if that would be too late.
func (p *Prober) pay(q *Inquiry) bool {
	if q.prepaid {
		q.prepaid = false
		return true
	}
	limiter := q.budget.limiter
	if q.asksHolder() {
		limiter = p.holders
	}
	turn := limiter.ReserveN(p.now.Std(), 1)
	switch wait := turn.DelayFrom(p.now.Std()); {
	case wait == 0:
		return true
	case p.now.Add(wait).Sub(q.Since) >= Deadline:
		turn.CancelAt(p.now.Std())
		p.finish(q, ErrBusy)
	default:
		q.prepaid = true
		p.stepAfter(q, wait)
	}
	return false
}

func (p *Prober) finish(q *Inquiry, err error) {
	if q != nil && !q.Finished {
		q.Finished, q.Err = true, err
		q.budget.open--
		delete(p.inquiries, q.Question)
		p.work.Advanced = append(p.work.Advanced, q)
	}
}
