package takeover

// A candidate is a link that could stand in for an IP, with the facts that rank it.
type candidate struct {
	link *link
	// sameAdapter counts for most. An RDMA listener that is bound to the IP follows it only within an adapter.
	sameAdapter bool
	settled     bool
	// copies is the number of copies that the link's port has already.
	copies int
}

func (c candidate) isBetterThan(other candidate) bool {
	if c.sameAdapter != other.sameAdapter {
		return c.sameAdapter
	}
	if c.settled != other.settled {
		return c.settled
	}
	return c.copies < other.copies
}

// standIns returns the links that could take a copy of an IP now.
func (p *planner) standIns(a *address) []*link {
	var links []*link
	for _, l := range p.links {
		if l.canStandIn(a.home, a.subnet) && p.policy.mayHoldCopies(l) {
			links = append(links, l)
		}
	}
	return links
}

// bestStandIn returns the best link for a copy of an IP, or nil if there is none.
func (p *planner) bestStandIn(plan *plan, a *address) *link {
	var best candidate
	for _, l := range p.standIns(a) {
		if retryAt := a.refusedAt[l].Add(refusalPause); !plan.isDue(retryAt) {
			plan.stepAt(retryAt)
			continue
		}
		c := candidate{
			link:        l,
			sameAdapter: l.Port.ID.Device == a.home.Port.ID.Device,
			settled:     l.isSettled(plan.now),
			copies:      p.copiesOnPortOf(l),
		}
		if best.link == nil || c.isBetterThan(best) {
			best = c
		}
	}
	return best.link
}

func (p *planner) copiesOnPortOf(l *link) int {
	copies := 0
	for _, a := range p.addresses {
		if a.standIn != nil && a.standIn.Port.ID == l.Port.ID {
			copies++
		}
	}
	return copies
}
