package neigh

import (
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// Where two engines claim one name or GUID and both answer, the older claim wins on every host.
// Each message says how old its sender's claim is, so the hosts need no common clock.

// A seniority orders two engines' claims.
type seniority struct {
	// since is when the claim began, by our own clock. It is zero for an engine that does not say.
	since       mono.Time
	incarnation wire.Incarnation
}

func (a Arrival) seniority(now mono.Time) seniority {
	s := seniority{incarnation: a.Record.Incarnation}
	if a.ClaimAge > 0 {
		s.since = now.Add(-a.ClaimAge)
	}
	return s
}

func (c *Cache) ownSeniority() seniority { return seniority{c.self.ClaimedAt, c.self.Incarnation} }

func (n *Node) seniority() seniority { return seniority{n.claimedAt, n.incarnation} }

// outranks reports false if the age of either claim is unknown. The claimant that was heard first then wins.
func (s seniority) outranks(other seniority) bool {
	if s.since == 0 || other.since == 0 {
		return false
	}
	lead := other.since.Sub(s.since)
	if lead.Abs() < timers.SameAge {
		return s.incarnation < other.incarnation
	}
	return lead > 0
}

// noteClaimAge keeps the earliest start that a node's messages have shown, since a late packet shows too late a start.
func (n *Node) noteClaimAge(since mono.Time) {
	if n.claimedAt == 0 || since < n.claimedAt {
		n.claimedAt = since
	}
}

// defend takes a rival's claim to our own name or GUID. Hosts that have heard
// only the rival would believe it, so the one with the older claim speaks up.
func (cs *claims) defend(disputed claim, a Arrival) {
	c := cs.cache
	cs.report(disputed, c.Local.Endpoints[0], a.Sender)
	if a.seniority(c.now).outranks(c.ownSeniority()) {
		c.changes.Outranked = true
	} else {
		c.changes.Defend = append(c.changes.Defend, a.Link)
	}
}
