package rails

import (
	"cmp"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A Job is a set of hosts that are judged together. Nothing says how a host should be
// cabled, so each is compared with the majority of the others, and with this host.
type Job struct {
	ours      Ports
	hostCount int
	// columns has those of our ports that are in use, or should be.
	columns Ports

	// liveOn counts, for each name of a port, the hosts on which that port is live.
	liveOn map[hw.PortID]int
	// cabledOn counts the hosts on which it has ever had a cable.
	cabledOn map[hw.PortID]int
	rates    majority[hw.PortID, hw.Rate]
	subnets  majority[portOfModel, Subnet]
}

// A portOfModel stands for the ports of one name on all hosts of one model.
type portOfModel struct {
	model string
	id    hw.PortID
}

// A majority counts how often each key has each value.
type majority[K comparable, V hw.Rate | Subnet] map[K]map[V]int

// add ignores a zero, which is an unknown value.
func (m majority[K, V]) add(key K, value V) {
	if value == 0 {
		return
	}
	if m[key] == nil {
		m[key] = map[V]int{}
	}
	m[key][value]++
}

// usual returns the most common value of a key, or zero. Of values that tie, it returns the highest.
func (m majority[K, V]) usual(key K) V {
	var best V
	counts := m[key]
	for value, count := range counts {
		if cmp.Or(cmp.Compare(count, counts[best]), cmp.Compare(value, best)) > 0 {
			best = value
		}
	}
	return best
}

// NewJob takes our ports, and those of each host that has answered.
func NewJob(ours Ports, hosts []Ports) *Job {
	j := &Job{
		ours:      ours,
		hostCount: len(hosts),
		liveOn:    map[hw.PortID]int{},
		cabledOn:  map[hw.PortID]int{},
		rates:     majority[hw.PortID, hw.Rate]{},
		subnets:   majority[portOfModel, Subnet]{},
	}
	for _, ports := range hosts {
		model := ports.model()
		for _, p := range ports {
			if p.hadCable {
				j.cabledOn[p.ID]++
			}
			if p.Live {
				j.liveOn[p.ID]++
				j.rates.add(p.ID, p.Rate)
				j.subnets.add(portOfModel{model, p.ID}, p.Subnet)
			}
		}
	}
	// A port that no host has ever cabled is a spare, and no fault.
	j.columns = ours.filter(func(p *Port) bool { return p.Live || p.hadCable || j.cabledOn[p.ID] > 0 })
	return j
}

// JudgeOurs judges this host's own ports.
func (j *Job) JudgeOurs() Verdict {
	var v Verdict
	for _, p := range j.columns {
		cell := Cell{From: p.ID.String(), To: p.ID.String(), Rate: p.Rate}
		// The other hosts may be newer than this one, so it is held only to a rate that it has shown.
		expected := min(j.ours.fastest(), j.rates.usual(p.ID))
		switch {
		case !p.Live:
			cell.Rate = 0
			cell.Fault = v.addProblem(Dead, "%v is down", p.ID)
		case p.Rate < expected:
			cell.Fault = v.addProblem(Slow, "%v runs at %v Gb/s, not %v", p.ID, p.Rate, expected)
		}
		v.Cells = append(v.Cells, cell)
	}
	return v
}

// Judge judges one of the job's hosts.
func (j *Job) Judge(host Ports) Verdict {
	h := hostJudge{job: j, ports: host, isLikeUs: host.model() == j.ours.model()}
	h.judge()
	return h.verdict
}
