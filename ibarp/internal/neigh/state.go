package neigh

import (
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// A State is what we know of an endpoint's life, in the words of RFC 4861, section 7.3.2.
//
//	             doubted          asked           ignored
//	Reachable ────────────▶ Stale ───────▶ Probe ─────────▶ Unreachable
//
// From any state, confirmed leads to Reachable, ignored to Unreachable, and reportedDown to Down.
type State uint8

const (
	// Reachable has been heard, and is served. It stays so during a check that starts in good time.
	Reachable State = iota
	// Stale may be alive, but was heard too long ago, or before something cast doubt on it.
	// A lookup has it checked, and waits.
	Stale
	// Probe was Stale, has been asked, and has not answered yet.
	Probe
	// Unreachable has ignored a check.
	Unreachable
	// Down is down according to its own node's record.
	Down
)

func (s State) String() string {
	return [...]string{"reachable", "stale", "probe", "unreachable", "down"}[s]
}

// An evidence is something that has been found out about an endpoint.
type evidence uint8

const (
	confirmed evidence = iota
	doubted
	asked
	ignored
	reportedDown
)

// settles reports whether the evidence says for certain how the endpoint is now.
func (e evidence) settles() bool { return e != doubted && e != asked }

func (s State) after(e evidence) State {
	switch {
	case e == confirmed:
		return Reachable
	case e == ignored:
		return Unreachable
	case e == reportedDown:
		return Down
	case e == doubted && s == Reachable:
		return Stale
	case e == asked && s == Stale:
		return Probe
	}
	return s
}

// State returns the endpoint's state.
func (ep *Endpoint) State() State { return ep.state }

// Live reports whether nothing has shown the endpoint to be dead.
func (ep *Endpoint) Live() bool { return ep.state < Unreachable }

// InDoubt reports whether the endpoint must answer a check before it is served.
func (ep *Endpoint) InDoubt() bool { return ep.state == Stale || ep.state == Probe }

// liveSince reports whether the endpoint is in the cache, is alive, and has been heard since t.
func (ep *Endpoint) liveSince(t mono.Time) bool { return ep.Node != nil && ep.Live() && ep.Heard >= t }

// transition is the only function that changes an endpoint's state.
func (c *Cache) transition(ep *Endpoint, e evidence) {
	old := *ep
	ep.state = old.state.after(e)
	if e.settles() {
		ep.Heard = c.now
		ep.isSuspect = false
	}
	if ep.Node == c.Local {
		return
	}
	cameBack := ep.Live() && !old.Live()
	died := old.Live() && !ep.Live() && old.Heard != 0
	newlyDoubted := e == doubted && !old.InDoubt()

	// A kernel vouches for one IP at a time, and may come back with other IPs.
	if ep.hasKernelIPs() && (cameBack || newlyDoubted) {
		c.Index.unconfirm(ep)
	}
	if ep.state != old.state {
		c.Index.States[old.state]--
		c.Index.States[ep.state]++
		c.Index.alter(ep)
	}
	if cameBack {
		ep.HeldUntil = c.now.Add(timers.HoldDown)
		c.changes.clearMissesOf(ep)
	}
	if cameBack && old.state == Unreachable {
		c.observe.endpoint(query.PortsUp, ep, query.ByAnswer)
	}
	if died && e == ignored {
		c.observe.loss(ep, query.ByAnswer)
	}
	if died {
		c.changes.Gone = append(c.changes.Gone, ep)
		c.changes.Unbound = append(c.changes.Unbound, ep.IPs...)
	}
}

// makeDue has the next lookup check a dead endpoint that has given a sign of life.
func (c *Cache) makeDue(ep *Endpoint) {
	ep.Heard = min(ep.Heard, c.now.Add(-c.Refresh))
	c.Index.unconfirm(ep)
	c.changes.clearMissesOf(ep)
}

// ApplyAgeing applies to an endpoint what the passing of time alone does. No timer runs for
// an endpoint that nobody uses, so whoever reads its state calls this first.
//
// It returns when the endpoint's record stops lingering, or mono.Never.
func (c *Cache) ApplyAgeing(ep *Endpoint) mono.Time {
	if ep.state == Reachable && c.now.Sub(ep.Heard) >= c.staleAge() {
		c.transition(ep, doubted)
	}
	if ep.Kind == query.Unidentified && c.now.Sub(ep.EngineAskedAt) >= c.staleAge() {
		ep.Kind = query.Legacy
		c.Index.alter(ep)
	}
	if !ep.lingers {
		return mono.Never
	}
	until := ep.Node.ensureAftermath().lingersUntil
	if c.now < until {
		return until
	}
	c.dropRecord(ep)
	return mono.Never
}
