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
	// To is the host's port: "legacy" if it has no name, and "" if there is none.
	To    string  `json:"to,omitempty"`
	Rate  hw.Rate `json:"rate_mbps,omitzero"`
	Fault Fault   `json:"fault,omitempty"`
	// Assumed is set if only the ports' names pair them, as the SA could not be asked.
	Assumed bool `json:"assumed,omitempty"`
}

// A Verdict has a host's cell for each column, and its faults in words.
type Verdict struct {
	Cells    []Cell   `json:"rails"`
	Problems []string `json:"problems,omitempty"`
}

// A Job is the hosts that are judged together, each by the others and by ours.
type Job struct {
	ours  Ports
	hosts []Ports
	// Columns has those of our ports that are, or should be, in use.
	Columns Ports
	// live counts the hosts on which each port lives, and known those on which it has had a cable.
	live, known map[hw.PortID]int
	rates       map[hw.PortID]votes[hw.Rate]
	subnets     map[place]votes[Subnet]
}

// A place is one port of all the hosts of a model.
type place struct {
	model string
	id    hw.PortID
}

type votes[T hw.Rate | Subnet] map[T]int

func vote[K comparable, T hw.Rate | Subnet](all map[K]votes[T], on K, choice T) {
	if all[on] == nil {
		all[on] = votes[T]{}
	}
	if choice != 0 {
		all[on][choice]++
	}
}

// winner takes the highest of those that tie.
func (v votes[T]) winner() (best T) {
	for choice, n := range v {
		if cmp.Or(cmp.Compare(n, v[best]), cmp.Compare(choice, best)) > 0 {
			best = choice
		}
	}
	return best
}

// NewJob takes the hosts that have answered.
func NewJob(ours Ports, hosts []Ports) *Job {
	j := &Job{
		ours: ours, hosts: hosts, live: map[hw.PortID]int{}, known: map[hw.PortID]int{},
		rates: map[hw.PortID]votes[hw.Rate]{}, subnets: map[place]votes[Subnet]{},
	}
	for _, ports := range hosts {
		model := ports.model()
		for _, p := range ports {
			if p.hasLinked {
				j.known[p.ID]++
			}
			if p.Live {
				j.live[p.ID]++
				vote(j.rates, p.ID, p.Rate)
				vote(j.subnets, place{model, p.ID}, p.Subnet)
			}
		}
	}
	j.Columns = slices.DeleteFunc(slices.Clone(ours), func(p *Port) bool { return !p.Live && !p.hasLinked && j.known[p.ID] == 0 })
	return j
}

// JudgeOurs judges this host's own ports.
func (j *Job) JudgeOurs() (v Verdict) {
	for _, p := range j.Columns {
		cell := Cell{From: p.ID.String(), To: p.ID.String(), Rate: p.Rate}
		if usual := min(j.ours.fastest(), j.rates[p.ID].winner()); !p.Live {
			cell.Rate, cell.Fault = 0, v.note(Dead, "%v is down", p.ID)
		} else if p.Rate < usual {
			cell.Fault = v.note(Slow, "%v runs at %v Gb/s, not %v", p.ID, p.Rate, usual)
		}
		v.Cells = append(v.Cells, cell)
	}
	return v
}

func (v *Verdict) note(f Fault, format string, args ...any) Fault {
	if text := fmt.Sprintf(format, args...); !slices.Contains(v.Problems, text) {
		v.Problems = append(v.Problems, text)
	}
	return f
}

// Judge judges one of the hosts.
func (j *Job) Judge(host Ports) (v Verdict) {
	partners := j.partners(host)
	for i, own := range j.Columns {
		cell := Cell{From: own.ID.String()}
		if p := partners[i]; p != nil {
			cell.To, cell.Rate, cell.Assumed = p.name(), p.Rate, p.Subnet == 0
		}
		if own.Live {
			cell.Fault = j.faultOf(own, partners[i], host, &v)
		}
		if cell.Fault == Dead || cell.Fault == Missing {
			cell = Cell{From: cell.From, Fault: cell.Fault}
		}
		v.Cells = append(v.Cells, cell)
	}
	// It may have more ports than we have.
	for _, p := range host {
		switch isLegacy := p.ID == (hw.PortID{}); {
		case slices.Contains(partners, p) || j.ours.named(p.ID) != nil && !p.Live:
		case p.Live:
			j.judgeRate(nil, p, host, &v)
		case p.ip.IsValid():
			v.note(Dead, "nobody answers for its IP %v", p.ip)
		case isLegacy && p.dead && len(v.Problems) == 0:
			v.note(Dead, "its port %v is dead", p.GID.GUID())
		case !isLegacy && (j.live[p.ID] > 0 || p.dead && p.hasLinked):
			v.note(Dead, "%v is dead, or out of reach", p.ID)
		}
	}
	return v
}

func (p *Port) name() string {
	if p.ID == (hw.PortID{}) {
		return "legacy"
	}
	return p.ID.String()
}

// partners pairs by name on each subnet, and then in order. Where the host has fewer ports, ours share them.
func (j *Job) partners(host Ports) Ports {
	partners := make(Ports, len(j.Columns))
	for i, own := range j.Columns {
		if p := host.named(own.ID); p != nil && p.Live && own.Live && (p.Subnet == own.Subnet || p.Subnet == 0) {
			partners[i] = p
		}
	}
	uses := func(p *Port) int {
		return len(slices.DeleteFunc(slices.Clone(partners), func(other *Port) bool { return other != p }))
	}
	for i, own := range j.Columns {
		reached := slices.DeleteFunc(slices.Clone(host), func(p *Port) bool { return !own.Live || p.Subnet != own.Subnet })
		if partners[i] == nil && len(reached) > 0 {
			partners[i] = slices.MinFunc(reached, func(a, b *Port) int { return cmp.Compare(uses(a), uses(b)) })
		}
	}
	return partners
}

func (j *Job) faultOf(own, partner *Port, host Ports, v *Verdict) Fault {
	namesake, isLikeUs := host.named(own.ID), host.model() == j.ours.model()
	if namesake != nil && !namesake.Live {
		return v.note(Dead, "%v is dead, or out of reach", own.ID)
	}
	for _, p := range [...]*Port{namesake, partner} {
		if p == nil || p.Subnet == 0 || p.ID == (hw.PortID{}) {
			continue
		}
		usual := j.subnets[place{host.model(), p.ID}].winner()
		if isLikeUs {
			usual = cmp.Or(j.ours.named(p.ID).Subnet, usual)
		}
		if p.Subnet != usual {
			return v.note(Miscabled, "%v is on the subnet of our %v, not that of our %v", p.ID, j.ours[p.Subnet-1].ID, j.ours[usual-1].ID)
		}
	}
	switch {
	case partner == nil && host.find(func(p *Port) bool { return !p.Live && p.ID == hw.PortID{} }) != nil:
		return v.note(Dead, "its port on the subnet of our %v is dead", own.ID)
	case partner == nil:
		return v.note(Missing, "it shows no port that our %v reaches", own.ID)
	case namesake == nil && j.lacks(host, own.ID):
		return v.note(Missing, "it has no %v", own.ID)
	}
	return j.judgeRate(own, partner, host, v)
}

// lacks tells a host that has lost an adapter from one of another build, such as a storage server.
func (j *Job) lacks(host Ports, id hw.PortID) bool {
	if host.find(func(p *Port) bool { return j.ours.named(p.ID) == nil }) != nil {
		return false
	}
	having, all := j.live[id], len(j.hosts)
	if 2*len(host) > len(j.ours) {
		having, all = having+1, all+1 // we are of its kind
	}
	return 2*having >= all
}

// judgeRate goes by the same port of the other hosts, and by the host's other ports as far as ours is as fast.
func (j *Job) judgeRate(own, p *Port, host Ports, v *Verdict) Fault {
	usual := j.rates[p.ID].winner()
	if own != nil {
		usual = max(usual, min(own.Rate, host.fastest()))
	}
	if own != nil && j.live[p.ID] == 1 && host.model() == j.ours.model() {
		usual = max(usual, own.Rate) // there is only us to go by
	}
	if own != nil && p.ID == (hw.PortID{}) {
		usual = min(usual, own.Rate) // all that shows is the path's
	}
	if p.Rate == 0 || p.Rate >= usual {
		return ""
	}
	return v.note(Slow, "%s runs at %v Gb/s, not %v", p.name(), p.Rate, usual)
}
