package core

import (
	"cmp"
	"errors"

	"github.com/ibarp/coredns-ibarp/ibarp/internal/choose"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/directory"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/paths"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/probe"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/mono"
	"github.com/ibarp/coredns-ibarp/internal/view"
)

var errDeadline = errors.New("the query's deadline left the fabric no time to answer")

// A Lookup answers one query, in passes, and End follows the last. Each pass is one step of the Core: a call to
// Begin, and then to the method for what is wanted, such as Node. A pass reads the cache, starts
// the checks that are due, and may note one thing to wait for. The pass that notes none has the answer.
type Lookup struct {
	query.Query
	// Wait is what the last pass wants to wait for.
	Wait Wait

	core  *Core
	lease *view.Lease
	// firstPassAt is later than Began if the query goes on from an earlier lookup.
	firstPassAt mono.Time
	// through has the links of the scope, and links has all those in their partitions.
	through, links self.Links
	// passErr is this host's own reason, if it has one, for what this pass could not serve.
	passErr error
	// waitErr is why the inquiry that the lookup waited for was given up. One last pass then serves what there is.
	waitErr error
	// fetches has the path queries that the lookup has needed.
	fetches []*paths.Fetch
	// recalledUntil is how long a dead endpoint that the lookup has recalled may take to answer.
	recalledUntil mono.Time
	// hasSearched and hasWaited are set once the lookup has its place in the quota for that.
	hasSearched, hasWaited bool
}

// A Wait ends when the thing that it is on advances, or at Until. The zero Wait is no wait.
type Wait struct {
	On    Awaited
	Until mono.Time
}

// An Awaited is a question to the fabric, or a query of the SA. The zero Awaited never advances.
type Awaited struct {
	Inquiry    *probe.Inquiry
	Path       *paths.Fetch
	NodeRecord *directory.Fetch
}

func (c *Core) advance(on Awaited) { c.work.Advanced = append(c.work.Advanced, on) }

// NewLookup returns a lookup that has made no pass. Its passes narrow the lease.
func (c *Core) NewLookup(q query.Query, lease *view.Lease) *Lookup {
	lease.Follow(c.Versions)
	return &Lookup{Query: q, core: c, lease: lease}
}

// Begin starts a pass. It fails if the scope has no link.
func (l *Lookup) Begin() error {
	c := l.core
	if l.firstPassAt == 0 {
		l.firstPassAt = c.Now
		l.Began = cmp.Or(l.Began, c.Now)
		l.Deadline = min(cmp.Or(l.Deadline, mono.Never), l.Began.Add(timers.Lookup))
	}
	if inquiry := l.Wait.On.Inquiry; inquiry != nil && inquiry.Err != nil && !inquiry.Inconclusive {
		l.waitErr = inquiry.Err
	}
	l.restart()
	l.through = c.Self.Links.Within(l.Scope)
	l.links = c.Self.Links.InPartitionsOf(l.through)
	return c.Self.Links.CheckScope(l.Scope)
}

// End gives up the lookup's places in the quotas.
func (l *Lookup) End() {
	if l.hasSearched {
		l.core.searches.give(l.Asker)
	}
	if l.hasWaited {
		l.core.waits.give(l.Asker)
	}
}

// restart forgets what the pass has noted so far.
func (l *Lookup) restart() {
	l.Wait = Wait{}
	l.passErr = l.waitErr
}

// Waiting reports whether the pass has found something to wait for.
func (l *Lookup) Waiting() bool { return l.Wait != Wait{} }

// canWait reports whether the lookup may still wait until t.
func (l *Lookup) canWait(until mono.Time) bool {
	return l.waitErr == nil && l.core.Now < min(until, l.Deadline)
}

// waitFor makes the lookup wait, unless it is too late for that, or the pass has found something else to wait for.
func (l *Lookup) waitFor(on Awaited, until mono.Time) {
	l.lease.NoStore()
	if !l.canWait(until) || l.Waiting() {
		return
	}
	if !l.hasWaited && l.core.waits.isFull(l.Asker) {
		l.waitErr = query.ErrBusy
		l.passErr = query.ErrBusy
		return
	}
	if !l.hasWaited {
		l.hasWaited = true
		l.core.waits.take(l.Asker)
	}
	l.Wait = Wait{On: on, Until: min(until, l.Deadline)}
}

// sleepUntil makes the lookup wait for a time, if that has yet to come.
func (l *Lookup) sleepUntil(t mono.Time) {
	if l.core.Now < t {
		l.waitFor(Awaited{}, t)
	}
}

// ask has a question asked. An answer that calls for a question is not stored.
func (l *Lookup) ask(need neigh.Need) *probe.Inquiry {
	l.lease.NoStore()
	need.Insist = l.Recheck
	need.Asker = l.Asker
	isFirstSearch := need.Reason == neigh.Find && !l.hasSearched && l.core.Prober.Inquiry(need.Question) == nil
	need.MayNotStart = isFirstSearch && l.core.searches.isFull(l.Asker)
	inquiry := l.core.Prober.Ask(need)
	if isFirstSearch && inquiry.WorthWaitingFor() {
		l.hasSearched = true
		l.core.searches.take(l.Asker)
	}
	return inquiry
}

// await waits for an inquiry, or notes why it cannot. The inquiry is nil for a question that has just gone unanswered.
func (l *Lookup) await(inquiry *probe.Inquiry) {
	if inquiry == nil {
		return
	}
	if !inquiry.WorthWaitingFor() {
		l.passErr = cmp.Or(inquiry.Err, l.passErr)
		return
	}
	l.waitFor(Awaited{Inquiry: inquiry}, mono.Never)
	if l.core.Now < l.Deadline || l.waitErr != nil {
		return
	}
	// The lookup's time is up. If it had enough for a whole miss, the rate limits have held the question back.
	l.passErr = query.ErrBusy
	if l.Deadline.Sub(l.firstPassAt) < timers.Miss {
		l.passErr = errDeadline
	}
}

func (l *Lookup) isScoped() bool { return !l.Scope.IsZero() }

func (l *Lookup) scopeIsDown() bool { return l.isScoped() && !l.through.Any((*self.Link).IsActive) }

func (l *Lookup) wantsBarePorts() bool { return l.AllPorts || l.Survey }

// criteria describes this host to package choose.
func (c *Core) criteria() choose.Criteria {
	return choose.Criteria{Asker: c.Self.GUID, Now: c.Now, Links: c.Self.Links, Subnets: &c.Self.Subnets}
}

// criteria describes this host and the lookup to package choose.
func (l *Lookup) criteria() choose.Criteria {
	criteria := l.core.criteria()
	criteria.Target = l.Target
	if l.isScoped() {
		criteria.Links = l.links
		criteria.Through = l.through
	}
	return criteria
}
