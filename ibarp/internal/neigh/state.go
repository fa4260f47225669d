package neigh

import (
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// A State is what we know of an endpoint's life, in the words of RFC 4861, section 7.3.2.
//
//	             doubted          asked           ignored
//	Reachable ────────────▶ Stale ───────▶ Probe ─────────▶ Unreachable
//
// From any state, confirmed leads to Reachable, ignored to Unreachable and reportedDown to Down.
type State uint8

const (
	// Reachable has been heard, and is served. It stays so during a check that starts in good time.
	Reachable State = iota
	// Stale may be alive, but was heard too long ago or before something cast doubt
	// on it. A lookup has it checked, and waits.
	Stale
	// Probe was Stale, has been asked, and has not answered yet.
	Probe
	// Unreachable has ignored a check.
	Unreachable
	// Down is down by its own node's record.
	Down
)

type evidence uint8

const (
	confirmed evidence = iota
	doubted
	asked
	ignored
	reportedDown
)

func (s State) String() string {
	return [...]string{"reachable", "stale", "probe", "unreachable", "down"}[s]
}

// State returns the endpoint's state.
func (ep *Endpoint) State() State { return ep.state }

// Live reports whether nothing has shown the endpoint to be dead.
func (ep *Endpoint) Live() bool { return ep.state < Unreachable }

// InDoubt reports whether the endpoint must answer a check before it is served.
func (ep *Endpoint) InDoubt() bool { return ep.state == Stale || ep.state == Probe }

func (ep *Endpoint) liveSince(t mono.Time) bool { return ep.Node != nil && ep.Live() && ep.Heard >= t }

// transition is the only function that changes an endpoint's state.
func (c *Cache) transition(ep *Endpoint, why evidence) {
	old, wasLive, everHeard := ep.state, ep.Live(), ep.Heard != 0
	switch {
	case why == confirmed:
		ep.state, ep.Heard = Reachable, c.now
	case why == ignored:
		ep.state, ep.Heard = Unreachable, c.now
	case why == reportedDown:
		ep.state, ep.Heard = Down, c.now
	case why == doubted && old == Reachable:
		ep.state = Stale
	case why == asked && old == Stale:
		ep.state = Probe
	}

	// A legacy endpoint vouches for one IP at a time, and may come back with others.
	back := ep.Live() && !wasLive
	if (ep.Kind != Aware || len(ep.IPs) > int(ep.recorded)) && ep.Node != c.Local && (back || why == doubted && old != Stale && old != Probe) {
		c.Index.unconfirm(ep)
	}
	if ep.state != old && ep.Node != c.Local {
		c.Index.States[old]--
		c.Index.States[ep.state]++
		c.Index.alter(ep)
	}
	switch {
	case back:
		ep.HeldUntil = c.now.Add(self.HoldDown)
		c.narrateEndpoint(restored, ep)
		c.changes.worthAsking(ep)
	case wasLive && !ep.Live() && everHeard:
		c.narrateEndpoint(withdrawn, ep)
		c.changes.Gone = append(c.changes.Gone, ep)
	}
}

// Age makes an endpoint Stale once it has not been heard for twice Refresh. Nothing
// runs while nobody looks up, so this happens when someone does.
// It returns when the endpoint's record stops lingering.
func (c *Cache) Age(now mono.Time, ep *Endpoint) (until mono.Time) {
	c.now = now
	if ep.state == Reachable && now.Sub(ep.Heard) >= 2*c.Refresh {
		c.transition(ep, doubted)
	}
	if ep.Kind == Unidentified && now.Sub(ep.Invited) >= 2*c.Refresh {
		ep.Kind = Legacy
		c.Index.alter(ep)
	}
	if ep.lingers {
		if now < ep.Node.lingersUntil {
			return ep.Node.lingersUntil
		}
		c.dropRecord(ep)
	}
	return mono.Never
}
