package core

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/choose"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/paths"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/probe"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/internal/mono"
	"github.com/ibarp/coredns-ibarp/internal/view"
)

// Why a lookup has no answer, besides the errors of self, probe and the SA.
var (
	ErrNotFound = errors.New("nobody answered")
	ErrOffLink  = errors.New("no IPoIB interface is on that link")
	ErrPathsOff = errors.New("paths are off")
	errDeadline = errors.New("the query's deadline left the fabric no time to answer")
)

// A Query is an ibarp.Query.
type Query struct {
	Target                        wire.Question
	Group                         Group
	GroupOf                       func(wire.Question) (Group, bool)
	LIDs, Routes, Recheck         bool
	PrimaryOnly, AllPorts, Survey bool
	Scope                         self.Scope
	Pool                          string
}

// A Group is an ibarp.Group.
type Group struct {
	Name      string
	GUID      hw.GUID
	IPs       []netip.Addr
	Ports     []hw.GUID
	Endpoints []*neigh.Endpoint
}

// A Lookup is made in passes. Each reads the cache, starts whatever checks are
// due, and notes one thing to wait for. The pass that notes none has the answer.
type Lookup struct {
	Query
	Core  *Core
	Lease *view.Lease
	// Deadline is when the waiting ends.
	Deadline mono.Time
	Wait     Wait

	// through has the links of the scope, and links all those in their partitions.
	through, links self.Links
	// member is the node of a pool that is being looked at.
	member *neigh.Node
	// began is the first pass. Whatever has been settled since then is good enough.
	began mono.Time
	// trouble is our own reason, if any, for what this pass could not serve.
	trouble error
	// failure is why an inquiry that it waited for was given up. One last pass then
	// serves whatever else there is.
	failure error
	// fetches has the queries of the SA that it has needed.
	fetches []*paths.Fetch
}

// A Wait ends when what it is on advances, or at Until. The zero Wait is none.
type Wait struct {
	On    Awaited
	Until mono.Time
}

// Awaited is either a question to the fabric or a query of the SA.
type Awaited struct {
	Inquiry *probe.Inquiry
	Fetch   *paths.Fetch
}

// An Answer is a node's endpoints, best first. They belong to the cache.
type Answer struct {
	GUID      hw.GUID
	Name      string
	Endpoints []choose.Choice
	// LIDs has the LID of each endpoint, from the SA where nobody advertises it.
	LIDs   []hw.LID
	Routes []Route
	// A survey also has the endpoints that are dead, and those that are out of reach.
	Dead, Unreached []choose.Choice
	Surveyed        bool
	// Proxied is set if the target may be another machine than the node that answers for it.
	Proxied bool
}

// Begin starts a pass.
func (l *Lookup) Begin() error {
	if l.began == 0 {
		l.began, l.Deadline = l.Core.Now, min(l.Deadline, l.Core.Now.Add(probe.Deadline))
	}
	if q := l.Wait.On.Inquiry; q != nil && q.Err != nil && !q.Excused {
		l.failure = q.Err
	}
	l.Wait, l.trouble = Wait{}, l.failure
	l.Lease.Follow(l.Core.Board)
	l.through = l.Core.Self.Links.Within(l.Scope)
	l.links = l.Core.Self.Links.Beside(l.through)
	return l.Core.CheckScope(l.Scope, l.through)
}

// CheckScope returns why there is nothing to be found through the links of a scope, if there is not.
func (c *Core) CheckScope(s self.Scope, through self.Links) error {
	switch {
	case len(through) > 0:
		return nil
	case len(c.Self.Links.Within(self.Scope{Among: s.Among})) == 0:
		return self.ErrNoInterface
	}
	return ErrOffLink
}

// Waiting reports whether the pass has found something to wait for.
func (l *Lookup) Waiting() bool { return l.Wait != Wait{} }

// waitFor makes the lookup wait, unless it is too late for that. It reports whether it will.
func (l *Lookup) waitFor(on Awaited, until mono.Time) bool {
	l.Lease.Void()
	if until = min(until, l.Deadline); l.failure != nil || l.Core.Now >= until {
		return false
	}
	if !l.Waiting() {
		l.Wait = Wait{on, until}
	}
	return true
}

// ask has a question asked. An answer that calls for that is not one to keep.
func (l *Lookup) ask(need neigh.Need) *probe.Inquiry {
	l.Lease.Void()
	need.Insist = l.Recheck
	return l.Core.Prober.Ask(l.Core.Now, need)
}

// await waits for an inquiry. It is nil for a question that has just gone unanswered.
func (l *Lookup) await(q *probe.Inquiry) {
	switch {
	case q == nil:
	case q.Finished || q.Recalled:
		l.trouble = cmp.Or(q.Err, l.trouble)
	case l.waitFor(Awaited{Inquiry: q}, mono.Never) || l.failure != nil:
	case l.Deadline.Sub(l.began) < probe.MissTime:
		l.trouble = errDeadline
	default:
		l.trouble = probe.ErrBusy
	}
}

// Scope describes this host to choose, as it asks for a node.
func (c *Core) Scope(node hw.GUID, target wire.Question) choose.Scope {
	return choose.Scope{Asker: c.Self.GUID, Node: node, Links: c.Self.Links, Now: c.Now, IP: target.IP, Port: target.GUID}
}

func (l *Lookup) scope(node hw.GUID) choose.Scope {
	s := l.Core.Scope(node, l.Target)
	if l.scoped() {
		s.Links, s.Through, s.Together = l.links, l.through, l.Core.Prober.HasHeard
	}
	return s
}

// Find makes a pass for the Query.
func (l *Lookup) Find() (Answer, error) {
	switch {
	case l.Survey && l.Pool == "" && l.Target == wire.Question{} && len(l.Group.IPs)+len(l.Group.Ports) == 0:
		return l.ownPorts(), nil
	case l.scopeIsDown():
		return Answer{}, self.ErrLinkDown
	case l.Pool == "":
		return l.findNode()
	}
	members, err := l.Members(false)
	if len(members) == 0 {
		return Answer{}, err
	}
	return members[0], nil
}

func (l *Lookup) findNode() (a Answer, err error) {
	g := new(gathering)
	g.gather(l)
	var served []*neigh.Endpoint
	reached := false
	for _, ep := range g.members {
		if via := choose.Via(ep, l.scope(0)); l.confirm(ep, via, g) {
			served, reached = append(served, ep), reached || via != nil
		}
	}
	l.seek(g, len(served) > 0)
	l.seekOnEachLink(g, served)
	if !reached && g.fromFiles() && !g.askable && errors.Is(l.trouble, self.ErrLinkDown) {
		served, l.trouble = nil, nil // ARP has no IP to ask for, so the files stand while our link is down
	}
	if a.GUID, a.Name = g.identity(served); g.isProxied() {
		a.Name, a.Proxied = l.Group.Name, true
	}
	var filed []*neigh.Endpoint
	if !l.Waiting() && (reached || l.trouble == nil) { // or the fabric may yet speak for them
		filed = l.staticEndpoints(g, served)
	}

	if l.Pool != "" {
		served = slices.DeleteFunc(served, func(ep *neigh.Endpoint) bool { return !ep.Serves(l.Pool) })
	}

	var until mono.Time
	scope := g.scope(a.GUID)
	a.Endpoints, until = choose.Rank(slices.Concat(served, filed, l.barePorts(g, served)), scope)
	l.Lease.EndBy(until)
	if l.Survey && g.owner == g.cache.Local {
		l.pairOwnPorts(a.Endpoints)
	}
	failure := l.pairBySA(a.Endpoints, scope)
	l.narrow(&a, g, failure)
	switch {
	case failure != nil && (len(a.Endpoints) == 0 || l.Survey && !errors.Is(failure, hw.ErrNoSAAccess)):
		err = failure
	case reached:
	case l.trouble != nil:
		err = l.trouble
	case len(g.members)+len(filed) > 0:
	case g.askable:
		err = ErrNotFound
	case l.scoped() && l.Core.Self.Links.For(l.Target.IP) != nil: // it may well exist, in another partition
	default:
		err = ErrOffLink
	}
	return a, l.addPaths(&a, err, failure)
}
