package neigh

import (
	"net/netip"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

const maxContests = 1024

// A contest runs while the holder of something is asked whether it is still there.
// If the holder answers, it keeps the thing, and the conflict is reported. If not, the rival gets it.
type contest struct {
	holder *Endpoint
	rival  hw.Addr
	// openedAt is when the holder's time to answer last began.
	openedAt mono.Time
	// decided is set once the holder has won. The contest then rests before it ends.
	decided bool
	// askedTwice is set once the holder has been asked a second time.
	askedTwice bool
}

func (cs *claims) isContested(ip netip.Addr, partition hw.PKey) bool {
	return cs.contests[claimToIP(ip, partition)] != nil
}

// contest takes a packet whose sender claims what a holder has.
func (cs *claims) contest(disputed claim, holder *Endpoint, a Arrival) {
	c := cs.cache
	if running := cs.contests[disputed]; running != nil {
		cs.repeatClaim(disputed, running, holder, a)
		return
	}
	// Every aware node hears a broadcast claim. Only those that use the holder ask it
	// now, and the others do so if they ever look it up.
	canWait := !a.Extended && !holder.Node.used
	if canWait || len(cs.contests) >= maxContests {
		c.transition(holder, doubted)
		return
	}
	cs.contests[disputed] = &contest{holder: holder, rival: a.Sender}
	cs.askHolder(disputed, holder)
	cs.open(disputed)
}

// repeatClaim takes a rival's further packet for an IP that is being contested.
func (cs *claims) repeatClaim(disputed claim, running *contest, holder *Endpoint, a Arrival) {
	if disputed.what != IP {
		return
	}
	c := cs.cache
	// A reply may only answer our own check. Anything else is a new claim.
	if a.Kind != wire.Reply {
		c.transition(holder, doubted)
	}
	if c.pending.Open(disputed.Question) != nil {
		running.rival = a.Sender
		cs.open(disputed)
	}
}

func (cs *claims) askHolder(disputed claim, holder *Endpoint) {
	c := cs.cache
	ip := disputed.Target.IP
	if disputed.what != IP || holder.engineVouchesFor(ip) {
		c.Checks.start(holder)
		return
	}
	need := c.Checks.IP(holder, ip)
	need.Holder = nil // The question is broadcast, so that the rival hears it too.
	c.changes.need(need)
}

// open starts the holder's time to answer.
func (cs *claims) open(disputed claim) {
	running := cs.contests[disputed]
	running.openedAt = cs.cache.now
	running.decided = false
	cs.after(disputed, timers.Contest, func() {
		if !running.decided {
			cs.decide(disputed)
		}
	})
}

// after does something later, unless the contest has ended or been opened anew by then.
func (cs *claims) after(disputed claim, delay time.Duration, do func()) {
	running := cs.contests[disputed]
	openedAt := running.openedAt
	cs.cache.agenda.At(cs.cache.now.Add(delay), func() {
		if cs.contests[disputed] == running && running.openedAt == openedAt {
			do()
		}
	})
}

// decide ends a contest, if there is one.
func (cs *claims) decide(disputed claim) {
	running := cs.contests[disputed]
	if running == nil {
		return
	}
	holder := running.holder
	hasAnswered := cs.holdsSince(disputed, holder, running.openedAt)
	switch {
	case hasAnswered && holder.InDoubt() && !running.askedTwice:
		// The rival has spoken since. What we took for an answer may have been a dead holder's last packet.
		running.askedTwice = true
		cs.askHolder(disputed, holder)
		cs.open(disputed)
	case hasAnswered:
		running.decided = true
		cs.report(disputed, holder, running.rival)
		cs.after(disputed, timers.ContestRest, func() { delete(cs.contests, disputed) })
	case cs.holdsSince(disputed, holder, 0):
		// The check could not tell. The holder keeps the thing, but is not served until it answers.
		delete(cs.contests, disputed)
		cs.cache.transition(holder, doubted)
	default:
		delete(cs.contests, disputed)
		cs.askRival(disputed, holder)
	}
}

// askRival asks once more for what the holder has lost, so that the rival answers and takes it over.
func (cs *claims) askRival(disputed claim, loser *Endpoint) {
	c := cs.cache
	question := disputed.Question
	if disputed.what != IP {
		question.Partition = self.AnyPartition
	} else if c.Index.Holder(question.Target.IP, question.Partition) == loser {
		c.transition(loser, doubted) // Lookups then wait for the rival.
	}
	c.changes.clearMiss(question)
	c.changes.need(Need{Question: question, Reason: Find})
}

// holdsSince reports whether the holder still has what is claimed, and has shown since t that it lives.
func (cs *claims) holdsSince(disputed claim, holder *Endpoint, t mono.Time) bool {
	index := &cs.cache.Index
	subject, n := disputed.Target, holder.Node
	switch {
	case n == nil:
		return false
	case holder.Unrecorded(subject.IP):
		return holder.Live() && index.Confirmed(subject.IP, disputed.Partition) >= t
	case disputed.what == IP:
		return index.Holder(subject.IP, disputed.Partition) == holder && holder.liveSince(t)
	case !holder.IsAware():
		return false
	case disputed.what == Name && n.Name != subject.Name:
		return false
	case disputed.what == Interface && n.OnPort(subject.GUID, disputed.Partition) == nil:
		return false
	}
	return n.Any(self.AnyPartition, func(ep *Endpoint) bool { return ep.liveSince(t) })
}
