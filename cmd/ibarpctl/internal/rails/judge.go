package rails

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A Fault is what is wrong with a port.
type Fault string

// The faults.
const (
	Dead      Fault = "dead"
	Missing   Fault = "missing"
	Slow      Fault = "slow"
	Miscabled Fault = "miscabled"
)

// A Cell is what one of our ports finds on a host.
type Cell struct {
	From string `json:"from"`
	// To is the host's port. It is "legacy" if the port has no name, and "" if there is no port.
	To    string  `json:"to,omitempty"`
	Rate  hw.Rate `json:"rate_mbps,omitzero"`
	Fault Fault   `json:"fault,omitempty"`
	// Assumed is set if the two ports are paired by their names alone, because the SA could not be asked.
	Assumed bool `json:"assumed,omitempty"`
}

// A Verdict has a host's cell for each of our ports, and its faults in words.
type Verdict struct {
	Cells    []Cell   `json:"rails"`
	Problems []string `json:"problems,omitempty"`
}

// addProblem adds the description of a fault, unless the verdict has it already. It returns the fault.
func (v *Verdict) addProblem(f Fault, format string, args ...any) Fault {
	text := fmt.Sprintf(format, args...)
	if !slices.Contains(v.Problems, text) {
		v.Problems = append(v.Problems, text)
	}
	return f
}

// A hostJudge works out the verdict on one host.
//
// Each of our ports has a namesake on the host, which is the port of the same name, and a
// partner, which is the port that it is paired with. Usually they are the same port.
type hostJudge struct {
	job   *Job
	ports Ports
	// isLikeUs is set if the host's ports have the same names as ours.
	isLikeUs bool
	verdict  Verdict
}

func (h *hostJudge) judge() {
	partners := h.findPartners()
	for i, own := range h.job.columns {
		h.verdict.Cells = append(h.verdict.Cells, h.cell(own, partners[i]))
	}
	for _, p := range h.ports {
		if !slices.Contains(partners, p) {
			h.judgeUnpaired(p)
		}
	}
}

// findPartners returns the partner of each column, or nil for one that has none.
func (h *hostJudge) findPartners() Ports {
	columns := h.job.columns
	partners := make(Ports, len(columns))
	uses := map[*Port]int{}
	// A port takes its namesake, unless that is known to be in another subnet.
	for i, own := range columns {
		namesake := h.ports.named(own.ID)
		if !own.Live || namesake == nil || !namesake.Live {
			continue
		}
		if namesake.Subnet == own.Subnet || namesake.Subnet == 0 {
			partners[i] = namesake
			uses[namesake]++
		}
	}
	// On a host whose ports have other names, it takes the port in the same position, if that is in its subnet.
	for i, own := range columns {
		if !own.Live || partners[i] != nil || len(h.ports) != len(columns) {
			continue
		}
		p := h.ports[i]
		if p.Live && p.Subnet == own.Subnet && uses[p] == 0 && !p.isLegacy() {
			partners[i] = p
			uses[p]++
		}
	}
	for i, own := range columns {
		if own.Live && partners[i] == nil {
			partners[i] = h.sparePartner(own, uses)
			uses[partners[i]]++
		}
	}
	return partners
}

// sparePartner returns the least used port in the subnet of one of ours, or nil. So our ports share those of
// a host that has fewer. But a dead port goes before one that is in use, so that its fault shows in a cell.
func (h *hostJudge) sparePartner(own *Port, uses map[*Port]int) *Port {
	var leastUsed *Port
	if reached := h.ports.in(own.Subnet); len(reached) > 0 {
		leastUsed = slices.MinFunc(reached, func(a, b *Port) int { return cmp.Compare(uses[a], uses[b]) })
	}
	if leastUsed != nil && uses[leastUsed] == 0 {
		return leastUsed
	}
	dead := h.ports.find(func(p *Port) bool { return uses[p] == 0 && h.isDeadUnderOtherName(p) })
	return cmp.Or(dead, leastUsed)
}

// isDeadUnderOtherName reports whether a port should work and does not, and is named like none of ours.
func (h *hostJudge) isDeadUnderOtherName(p *Port) bool {
	shouldWork := h.job.liveOn[p.ID] > 0 || p.knownDown && p.hadCable
	return !p.Live && !p.isLegacy() && h.job.ours.named(p.ID) == nil && shouldWork
}

func (h *hostJudge) cell(own, partner *Port) Cell {
	cell := Cell{From: own.ID.String()}
	if !own.Live {
		return cell
	}
	cell.Fault = h.faultOf(own, partner)
	if cell.Fault == Dead || cell.Fault == Missing || partner == nil {
		return cell
	}
	cell.To = partner.name()
	cell.Rate = partner.Rate
	cell.Assumed = partner.Subnet == 0
	return cell
}

// faultOf returns the worst fault that one of our live ports finds on the host, or "".
func (h *hostJudge) faultOf(own, partner *Port) Fault {
	namesake := h.ports.named(own.ID)
	if namesake != nil && !namesake.Live {
		return h.verdict.addProblem(Dead, "%v is dead, or out of reach", own.ID)
	}
	if partner != nil && !partner.Live {
		return h.verdict.addProblem(Dead, "%v is dead, or out of reach", partner.ID)
	}
	for _, p := range []*Port{namesake, partner} {
		if fault := h.judgeSubnet(p); fault != "" {
			return fault
		}
	}
	if partner == nil {
		isDeadLegacy := func(p *Port) bool { return p.isLegacy() && !p.Live }
		if slices.ContainsFunc(h.ports, isDeadLegacy) {
			return h.verdict.addProblem(Dead, "its port on the subnet of our %v is dead", own.ID)
		}
		return h.verdict.addProblem(Missing, "it shows no port that our %v reaches", own.ID)
	}
	if namesake == nil && h.shouldHave(own.ID) {
		return h.verdict.addProblem(Missing, "it has no %v", own.ID)
	}
	return h.judgeRate(partner, h.expectedRate(own, partner))
}

// judgeSubnet finds a port that is not in the same subnet as our port of its name. On a host
// that is not like ours, it compares the port with those of the other hosts of that model.
func (h *hostJudge) judgeSubnet(p *Port) Fault {
	if p == nil || p.isLegacy() || p.Subnet == 0 {
		return ""
	}
	ours := h.job.ours
	expected := h.job.subnets.usual(portOfModel{h.ports.model(), p.ID})
	if h.isLikeUs {
		expected = cmp.Or(ours.named(p.ID).Subnet, expected)
	}
	if p.Subnet == expected {
		return ""
	}
	return h.verdict.addProblem(Miscabled, "%v is on the subnet of our %v, not that of our %v",
		p.ID, ours[p.Subnet-1].ID, ours[expected-1].ID)
}

// shouldHave reports whether the host has lost a port. Otherwise it is of another model, such as a storage server.
func (h *hostJudge) shouldHave(id hw.PortID) bool {
	ours := h.job.ours
	hasPortThatWeLack := slices.ContainsFunc(h.ports, func(p *Port) bool { return ours.named(p.ID) == nil })
	if hasPortThatWeLack {
		return false
	}
	hostsWithPort := h.job.liveOn[id]
	hosts := h.job.hostCount
	hasMostOfOurPorts := 2*len(h.ports) > len(ours)
	if hasMostOfOurPorts {
		// It is of our model, so this host counts too.
		hostsWithPort++
		hosts++
	}
	return 2*hostsWithPort >= hosts
}

// expectedRate returns the rate that the partner of one of our ports should have.
func (h *hostJudge) expectedRate(own, partner *Port) hw.Rate {
	// It should be as fast as the same port of most hosts.
	rate := h.job.rates.usual(partner.ID)
	// It should be as fast as our port too, if another of the host's ports shows that the host can be.
	rate = max(rate, min(own.Rate, h.ports.fastest()))
	if h.isLikeUs && h.job.liveOn[partner.ID] == 1 {
		rate = max(rate, own.Rate) // There is no other host to compare it with.
	}
	if partner.isLegacy() {
		rate = min(rate, own.Rate) // Only the path's rate is known, and our own port limits that.
	}
	return rate
}

func (h *hostJudge) judgeRate(p *Port, expected hw.Rate) Fault {
	if p.Rate == 0 || p.Rate >= expected {
		return ""
	}
	return h.verdict.addProblem(Slow, "%s runs at %v Gb/s, not %v", p.name(), p.Rate, expected)
}

// judgeUnpaired judges a port that is the partner of none of ours, as on a host that has more ports than this one.
func (h *hostJudge) judgeUnpaired(p *Port) {
	if p.Live {
		h.judgeRate(p, h.job.rates.usual(p.ID))
		return
	}
	if h.job.ours.named(p.ID) != nil {
		return // The column of its namesake has judged it.
	}
	switch {
	case p.unansweredIP.IsValid():
		h.verdict.addProblem(Dead, "nobody answers for its IP %v", p.unansweredIP)
	case p.isLegacy():
		// A problem that has been found already is likely to be about this same port.
		if p.knownDown && len(h.verdict.Problems) == 0 {
			h.verdict.addProblem(Dead, "its port %v is dead", p.GID.GUID())
		}
	case h.isDeadUnderOtherName(p):
		h.verdict.addProblem(Dead, "%v is dead, or out of reach", p.ID)
	}
}
