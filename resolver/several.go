package resolver

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/internal/view"
)

// headStart is how long one of a name's machines has to answer before the next is
// asked too, so that the silence of several is waited out together.
const headStart = 20 * time.Millisecond

// inTurn orders the machines of one name: first those whose own name it is, and
// otherwise so that askers spread, and only those of a failed machine move.
func (s *search) inTurn(machines []machine) []machine {
	score := func(m machine) float64 {
		id := m.GUID
		if len(m.IPs) > 0 {
			id = hw.GUID(view.IPSubject(m.IPs[0]))
		}
		return ibarp.Affinity(s.standIn, 0, id, 0)
	}
	slices.SortStableFunc(machines, func(a, b machine) int { return cmp.Compare(score(b), score(a)) })
	return slices.Concat(keep(machines, func(m machine) bool { return !m.alias }), keep(machines, func(m machine) bool { return m.alias }))
}

// askForAny answers with the first machine that has an endpoint. If none has, trouble with any is the result.
func (s *search) askForAny(ctx context.Context, machines []machine, ask func(context.Context, machine) error) (trouble error) {
	if len(machines) == 1 {
		return ask(ctx, machines[0])
	}
	s.node.Endpoints, s.routes = s.node.Endpoints[:0], nil
	serves := func(m machine) bool {
		err := ask(ctx, m)
		trouble = cmp.Or(trouble, err)
		return err == nil && len(s.node.Endpoints) > 0
	}
	servesAtOnce := func(m machine) bool { return s.answersAtOnce(ctx, m) && serves(m) }
	machines = s.inTurn(machines)
	for _, alias := range [...]bool{false, true} {
		peers := keep(machines, func(m machine) bool { return m.alias == alias })
		if slices.ContainsFunc(peers, servesAtOnce) || slices.ContainsFunc(peers, serves) {
			return nil
		}
	}
	return trouble
}

// answersAtOnce leaves its question open if not. Half the search's time is kept for that.
func (s *search) answersAtOnce(ctx context.Context, m machine) bool {
	if time.Until(s.deadline) < searchTime/2 {
		return false
	}
	var node ibarp.Node
	q := ibarp.Query{Group: ibarp.Group{IPs: m.own}, Scope: s.options.Scope, Deadline: time.Now().Add(headStart)}
	return s.engine.Lookup(ctx, &q, &node) == nil && len(node.Endpoints) > 0
}
