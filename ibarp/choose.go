package ibarp

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

// holdDown is how long a port that has come back is ranked last, so that one that
// flaps does not drag its peers back and forth.
const holdDown = 5 * time.Second

// A tier orders a node's endpoints before their scores do. Lower is better.
type tier uint8

const (
	tierAskedFor tier = iota
	// tierRouted has an IP that the kernel will send to over the same link.
	tierRouted
	tierRoutedHeld
	// tierHeard is reached on the fabric, but not by any of its IPs.
	tierHeard
	tierHeardHeld
	tierUnreached
)

type rank struct {
	tier  tier
	score float64
}

// Affinity is the score by which an asker ranks a node's ports: the highest wins.
//
// It is a weighted rendezvous hash. Askers spread over the ports in proportion to
// their rates, and a port that fails moves only its own askers.
func Affinity(asker, node, port hw.GUID, rate hw.Rate) float64 {
	const assumedRate = 100 * hw.Gbps
	hash := mix(mix(mix(uint64(asker))^uint64(node)) ^ uint64(port))
	uniform := (float64(hash>>12) + 0.5) / (1 << 52)
	return -float64(cmp.Or(rate, assumedRate)) / math.Log(uniform)
}

// mix is the finalizer of SplitMix64. GUIDs differ in few bits, and it spreads those over all.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// bestPair returns the pair through which to reach an endpoint, or nil.
func (e *Engine) bestPair(ep *endpoint) (best *pair) {
	for i := range ep.pairs {
		if p := &ep.pairs[i]; p.link.up && p.reaches() && (best == nil || e.prefers(p, best, ep)) {
			best = p
		}
	}
	return best
}

func (e *Engine) prefers(p, over *pair, ep *endpoint) bool {
	held, overHeld := e.now < p.link.heldUntil, e.now < over.link.heldUntil
	switch {
	case p.covers != over.covers:
		return p.covers
	case p.heard != over.heard:
		return p.heard // two rails can share an IP prefix
	case held != overHeld:
		return overHeld
	}
	score := func(l *link) float64 { return Affinity(ep.port(), e.local.node.guid, l.Addr.GID.GUID(), l.Port.Rate) }
	return score(p.link) > score(over.link)
}

func (e *Engine) tierOf(m *member) tier {
	if m.via == nil {
		return tierUnreached
	}
	t := tierHeard
	if m.via.covers {
		t = tierRouted
	}
	if e.now < max(m.heldUntil, m.via.link.heldUntil) {
		t++
	}
	return t
}

// rank sorts the members, best first.
func (s *survey) rank(g *gathering, node hw.GUID) {
	if len(s.members) < 2 {
		return
	}
	anyRouted := false
	for i := range s.members {
		m := &s.members[i]
		m.rank = rank{s.tierOf(m), Affinity(s.local.node.guid, node, m.port(), m.rate)}
		anyRouted = anyRouted || m.tier <= tierRoutedHeld
	}
	for i := range s.members {
		// The holder leads, unless our own link to it is down and another will do.
		m := &s.members[i]
		cutOff := m.via == nil && m.cutOff() || anyRouted && m.endpoint == g.holder && m.tier > tierRoutedHeld
		if (m.endpoint == g.holder || m.port() == g.holderPort) && !cutOff {
			m.tier = tierAskedFor
		}
	}
	slices.SortFunc(s.members, func(a, b member) int {
		if a.tier != b.tier {
			return cmp.Compare(a.tier, b.tier)
		}
		if a.score != b.score {
			return cmp.Compare(b.score, a.score)
		}
		return cmp.Or(cmp.Compare(b.partition, a.partition), cmp.Compare(a.qpn, b.qpn))
	})
}
