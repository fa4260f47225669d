package ibarp

import (
	"net/netip"
	"time"

	"golang.org/x/time/rate"

	"github.com/ibarp/coredns-ibarp/hw"
)

const (
	// lookupDeadline bounds a lookup, and an inquiry that the rate limits hold back.
	lookupDeadline = 2 * time.Second
	missMemory     = time.Second
	// maxInquiries bounds searches, and checks apart from them, so that a flood of
	// absent names cannot keep cached ones from being checked.
	maxInquiries = 8192
	maxMisses    = 16384

	// Standard and unicast requests a second, for searches and again for checks.
	requestRate  = 250
	requestBurst = 256

	// The extended group's head start over the standard one.
	quietHeadStart = 10 * time.Millisecond
	busyHeadStart  = 300 * time.Millisecond
	retryPause     = 100 * time.Millisecond
)

// The pauses that follow an inquiry's tries. A miss takes under a second, also
// where a short inquiry follows a node's check or a long head start.
var (
	fullPauses  = []time.Duration{retryPause, 200 * time.Millisecond, 250 * time.Millisecond, 330 * time.Millisecond}
	shortPauses = fullPauses[:3]
	checkPauses = []time.Duration{retryPause, 120 * time.Millisecond, 130 * time.Millisecond}
)

// A question is what an inquiry wants to know.
type question struct {
	Target
	partition hw.PKey
	purpose   purpose
}

type purpose uint8

const (
	// toFind asks who has an IP, a name or a GUID.
	toFind purpose = iota
	// toCheck asks an aware node, by GUID, to answer from each of its endpoints.
	toCheck
	// toIdentify asks a flagged endpoint, by its port GUID, for its node record.
	toIdentify
)

func ipQuestion(ip netip.Addr, partition hw.PKey) question {
	return question{Target{IP: ip}, partition, toFind}
}

// An inquiry asks one question until it is answered or its tries run out.
// Everyone who wants the answer shares it.
type inquiry struct {
	question
	// The ways in which it asks. With both, the extended group gets a head start.
	extended, standard bool
	unicast            func() []*endpoint
	headStart          bool
	// endpointOnly is set where an aware node has answered, but not from this IP's endpoint.
	endpointOnly bool
	// lane holds the limits that it counts against.
	lane               *lane
	opened             instant
	pauses             []time.Duration
	prepaid, prolonged bool

	// queued is set while it waits for the next extended request. If pause is not
	// zero, the next step comes that long after the request.
	queued bool
	pause  time.Duration

	// progress is closed, and replaced, whenever waiting lookups should look again.
	progress chan struct{}
	finished bool
	err      error
}

// A lane is a share of the engine's capacity to ask.
type lane struct {
	open    int
	limiter *rate.Limiter
	// queue holds the inquiries that wait for the next extended request.
	queue []*inquiry
}

// asking holds the questions that are open, and those that went unanswered.
type asking struct {
	inquiries        map[question]*inquiry
	searches, checks lane
	// When misses is full it becomes olderMisses.
	misses, olderMisses map[question]instant
}

func newAsking() asking {
	return asking{
		inquiries: map[question]*inquiry{},
		misses:    map[question]instant{},
		searches:  lane{limiter: rate.NewLimiter(requestRate, requestBurst)},
		checks:    lane{limiter: rate.NewLimiter(requestRate, requestBurst)},
	}
}

// missed returns when a question last went unanswered, or zero.
func (a *asking) missed(q question) instant { return max(a.misses[q], a.olderMisses[q]) }

func (a *asking) noteMiss(q question, now instant) {
	if len(a.misses) >= maxMisses {
		a.misses, a.olderMisses = map[question]instant{}, a.misses
	}
	a.misses[q] = now
}

func (a *asking) forgetMiss(q question) {
	delete(a.misses, q)
	delete(a.olderMisses, q)
}

func (a *asking) forgetMisses() {
	clear(a.misses)
	a.olderMisses = nil
}

// open returns the inquiry that is asking q's question, starting q if there is
// none. It returns nil if the question has just gone unanswered.
func (e *Engine) open(q *inquiry) *inquiry {
	if running := e.asking.inquiries[q.question]; running != nil {
		return running
	}
	switch {
	case e.now.since(e.asking.missed(q.question)) < missMemory:
		return nil
	case q.lane.open >= maxInquiries:
		return &inquiry{finished: true, err: ErrBusy}
	}
	q.lane.open++
	q.opened, q.progress = e.now, make(chan struct{})
	e.asking.inquiries[q.question] = q
	if q.headStart {
		e.askExtended(q, quietHeadStart)
	} else {
		e.step(q)
	}
	return q
}

// step makes an inquiry's next try.
func (e *Engine) step(q *inquiry) {
	switch {
	case q.finished:
	case !e.local.canSpeak(q.partition):
		e.finish(q, ErrLinkDown)
	case q.headStart && e.groupIsBusy() && e.now.since(q.opened) < busyHeadStart:
		q.pauses = shortPauses
		e.askExtended(q, retryPause)
	case len(q.pauses) == 0:
		e.conclude(q)
	case !q.standard && q.unicast == nil:
		e.askExtended(q, q.nextPause())
	case e.pay(q):
		e.askDirectly(q)
	}
}

// askDirectly makes a try that does not wait for an extended request.
func (e *Engine) askDirectly(q *inquiry) {
	if q.unicast != nil {
		for _, ep := range q.unicast() {
			e.askByUnicast(ep)
		}
	} else {
		e.askStandard(q.IP, q.partition)
	}
	if q.extended && !q.headStart {
		e.askExtended(q, 0)
	}
	q.headStart = false
	e.stepAfter(q, q.nextPause())
}

// prolong gives an inquiry, once, enough tries to outlast a node's check.
func (q *inquiry) prolong() {
	if !q.prolonged {
		q.prolonged, q.pauses = true, fullPauses
	}
}

func (q *inquiry) nextPause() time.Duration {
	pause := q.pauses[0]
	q.pauses = q.pauses[1:]
	return pause
}

func (e *Engine) stepAfter(q *inquiry, pause time.Duration) { e.after(pause, func() { e.step(q) }) }

// pay reports whether the rate limit allows a try now. If not, the inquiry comes
// back when its turn has come, or fails if that would be too late.
func (e *Engine) pay(q *inquiry) bool {
	if q.prepaid {
		q.prepaid = false
		return true
	}
	turn := q.lane.limiter.ReserveN(e.time(), 1)
	switch wait := turn.DelayFrom(e.time()); {
	case wait == 0:
		return true
	case e.now.add(wait).since(q.opened) >= lookupDeadline:
		turn.CancelAt(e.time())
		e.finish(q, ErrBusy)
	default:
		q.prepaid = true
		e.stepAfter(q, wait)
	}
	return false
}

func (q *inquiry) notify() {
	close(q.progress)
	q.progress = make(chan struct{})
}

func (e *Engine) finish(q *inquiry, err error) {
	if q.finished {
		return
	}
	q.finished, q.err = true, err
	q.lane.open--
	delete(e.asking.inquiries, q.question)
	close(q.progress)
}
