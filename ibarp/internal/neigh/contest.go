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
// If the holder answers, it keeps the thing, and the conflict is reported. If it does
// not, whatever the reason, the rival gets the thing with its own next answer.
type contest struct {
	holder *Endpoint
	rival  hw.Addr
	// openedAt is when the holder's time to answer last began.
	openedAt mono.Time
	// kernelAnsweredAt is when the holder's kernel last answered for a contested IP.
	kernelAnsweredAt mono.Time
	// decided is set once the holder's time is over. The contest then rests before it ends.
	decided bool
	// forfeited is set if the holder has not answered in that time, although nothing shows that it is dead.
	forfeited bool
	// askedTwice is set once the holder has been asked a second time.
	askedTwice bool
}

// HasRival reports whether another endpoint has lately claimed an IP from its holder.
func (c *Cache) HasRival(holder *Endpoint, ip netip.Addr) bool {
	running := c.claims.contests[claimToIP(ip, holder.Partition)]
	return running != nil && running.holder == holder
}

func (cs *claims) isContested(ip netip.Addr, partition hw.PKey) bool {
	return cs.contests[claimToIP(ip, partition)] != nil
}

// contest takes a packet whose sender claims what a holder has. It reports whether the sender has won.
func (cs *claims) contest(disputed claim, holder *Endpoint, a Arrival) bool {
	running := cs.contests[disputed]
	switch {
	case running == nil, running.forfeited && running.holder.Node != holder.Node:
		cs.start(disputed, holder, a)
	case running.forfeited:
		holderIsBack := cs.holderHasAnswered(disputed)
		if a.isAnswer() && !holderIsBack {
			delete(cs.contests, disputed)
			return true
		}
	default:
		cs.repeatClaim(disputed, running, holder, a)
	}
	return false
}

func (cs *claims) start(disputed claim, holder *Endpoint, a Arrival) {
	// Every aware node hears a broadcast claim. Only those that use the holder ask it
	// now, and the others do so if they ever look it up.
	canWait := !a.Extended && !holder.Node.used
	if canWait || len(cs.contests) >= maxContests {
		cs.cache.transition(holder, doubted)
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
	if c.pending.Open(disputed.Question) == nil {
		return
	}
	// The holder is being asked again, and may have gone since it last answered.
	running.rival = a.Sender
	if cs.holderHasAnswered(disputed) {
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
	hasAnswered := cs.holderHasAnswered(disputed)
	switch {
	case hasAnswered && holder.InDoubt() && !running.askedTwice:
		// The rival has spoken since. What we took for an answer may have been a dead holder's last packet.
		running.askedTwice = true
		cs.askHolder(disputed, holder)
		cs.open(disputed)
	case hasAnswered:
		cs.report(disputed, holder, running.rival)
		cs.rest(disputed)
	case cs.stillHolds(disputed, holder):
		// The check could not tell. The holder is not served until it answers, and the rival may answer first.
		running.forfeited = true
		cs.cache.transition(holder, doubted)
		cs.askRival(disputed, holder)
		cs.rest(disputed)
	default:
		delete(cs.contests, disputed)
		cs.askRival(disputed, holder)
	}
}

func (cs *claims) rest(disputed claim) {
	cs.contests[disputed].decided = true
	cs.after(disputed, timers.ContestRest, func() { delete(cs.contests, disputed) })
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

// noteAnswer takes a kernel's answer for an IP.
func (cs *claims) noteAnswer(ep *Endpoint, ip netip.Addr) {
	running := cs.contests[claimToIP(ip, ep.Partition)]
	if running != nil && running.holder == ep {
		running.kernelAnsweredAt = cs.cache.now
	}
}

// holderHasAnswered reports whether a contest's holder has answered for what is claimed, since its time began.
func (cs *claims) holderHasAnswered(disputed claim) bool {
	running := cs.contests[disputed]
	holder := running.holder
	switch {
	case !cs.stillHolds(disputed, holder):
		return false
	case disputed.what != IP:
		return holder.Node.Any(self.AnyPartition, func(ep *Endpoint) bool { return ep.liveSince(running.openedAt) })
	case holder.engineVouchesFor(disputed.Target.IP):
		return holder.liveSince(running.openedAt)
	}
	return running.kernelAnsweredAt >= running.openedAt
}

// stillHolds reports whether the holder still has what is claimed, and is not known to be dead.
func (cs *claims) stillHolds(disputed claim, holder *Endpoint) bool {
	subject, n := disputed.Target, holder.Node
	switch {
	case n == nil:
		return false
	case disputed.what == IP:
		return holder.Holds(subject.IP) && holder.Live()
	case !holder.IsAware():
		return false
	case disputed.what == Name && n.Name != subject.Name:
		return false
	case disputed.what == Interface && n.OnPort(subject.GUID, disputed.Partition) == nil:
		return false
	}
	return n.Any(self.AnyPartition, (*Endpoint).Live)
}
