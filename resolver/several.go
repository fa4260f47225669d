package resolver

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/mono"
	"github.com/ibarp/coredns-ibarp/internal/view"
)

// These rules pick one machine for a name that is on several.

// headStart is how long one of a name's machines has to answer before the next is
// asked too. The silence of several is so waited out together.
const headStart = 20 * time.Millisecond

// rankMachines puts first the machines whose own name it is. Otherwise it ranks by
// affinity, so that askers spread, and only those of a failed machine move.
func (s *sources) rankMachines(machines []machine) []machine {
	owners, aliases := s.rankByKind(machines)
	return slices.Concat(owners, aliases)
}

func (s *sources) rankByKind(machines []machine) (owners, aliases []machine) {
	affinity := func(m machine) float64 {
		id := m.GUID
		if len(m.IPs) > 0 {
			id = hw.GUID(view.IPKey(m.IPs[0]))
		}
		return query.Affinity(s.askerID, 0, id, 0)
	}
	ranked := slices.Clone(machines)
	slices.SortStableFunc(ranked, func(a, b machine) int { return cmp.Compare(affinity(b), affinity(a)) })
	owners = filter(ranked, func(m machine) bool { return !m.isAlias })
	aliases = filter(ranked, func(m machine) bool { return m.isAlias })
	return owners, aliases
}

type machineLookup func(context.Context, machine) (query.Answer, error)

// lookupAny answers with the first machine that has an endpoint. If none has, the first error is the result.
func (s *search) lookupAny(ctx context.Context, machines []machine, lookup machineLookup) (query.Answer, error) {
	if len(machines) == 1 {
		return lookup(ctx, machines[0])
	}
	var answer query.Answer
	var firstErr error
	owners, aliases := s.rankByKind(machines)
	for _, equals := range [][]machine{owners, aliases} {
		// The first round takes only a machine that answers at once. The second waits for each.
		for _, waits := range []bool{false, true} {
			for _, m := range equals {
				if !waits && !s.answersAtOnce(ctx, m) {
					continue
				}
				var err error
				answer, err = lookup(ctx, m)
				if err == nil && len(answer.Endpoints) > 0 {
					return answer, nil
				}
				firstErr = cmp.Or(firstErr, err)
			}
		}
	}
	return answer, firstErr
}

// answersAtOnce leaves its question open if there is no answer yet. Half the search's time is kept for the second round.
func (s *search) answersAtOnce(ctx context.Context, m machine) bool {
	if s.timeLeft() < searchTime/2 {
		return false
	}
	return len(s.peek(ctx, m.own, s.query.Scope, mono.Now().Add(headStart))) > 0
}
