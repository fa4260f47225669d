package probe

import (
	"time"

	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
)

// A plan is how a question is asked.
type plan struct {
	// extended asks engines, on the extended group.
	extended bool
	// standard asks kernels.
	standard bool
	// headStart makes the first standard try wait until engines have had time to answer.
	headStart bool
	// pauses has the pause that follows each of the tries that are left.
	pauses []time.Duration
}

var plans = [...]plan{
	neigh.Find:         {extended: true, standard: true, headStart: true, pauses: timers.FullPauses},
	neigh.CheckNode:    {extended: true, pauses: timers.NodePauses},
	neigh.CheckIP:      {standard: true, pauses: timers.FullPauses},
	neigh.CheckAfresh:  {extended: true, standard: true, headStart: true, pauses: timers.FullPauses},
	neigh.CheckKernel:  {standard: true, pauses: timers.ShortPauses},
	neigh.CheckDemoted: {extended: true, standard: true, pauses: timers.ShortPauses},
	neigh.Identify:     {pauses: timers.FullPauses},
	neigh.AskEngine:    {extended: true},
}

func (p *Prober) planFor(need *neigh.Need) plan {
	plan := plans[need.Reason]
	kernelsCanBeAsked := p.self.Links.CanAsk(need.Target.IP, need.Partition)
	switch {
	case need.Only != nil:
		plan.extended = false
	case need.Reason == neigh.Find && !kernelsCanBeAsked:
		plan.standard = false
		plan.headStart = false
	}
	if need.Target.Pool != "" {
		plan.pauses = timers.PollPauses
	}
	if need.Holder != nil && len(plan.pauses) == len(timers.FullPauses) {
		plan.pauses = timers.UnicastPauses
	}
	return plan
}

// takePause uses up a try, and returns the pause that follows it.
func (p *plan) takePause() time.Duration {
	pause := p.pauses[0]
	p.pauses = p.pauses[1:]
	return pause
}

func (p *plan) hasTriesLeft() bool { return len(p.pauses) > 0 }
