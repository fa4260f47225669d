package core

import (
	"errors"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/choose"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// Node makes a pass for the query's node. For a pool, that is its best member.
// The answer means nothing while the lookup is Waiting. Beside an error, it has what is known.
func (l *Lookup) Node() (query.Answer, error) {
	switch {
	case l.Survey && l.Target.IsZero() && !l.Host.HasAddresses():
		return l.surveyOwnPorts(), nil
	case l.scopeIsDown():
		return query.Answer{}, query.ErrLinkDown
	case l.Target.Pool != "":
		return l.bestMember()
	}
	search := l.newNodeSearch()
	search.gather()
	err := search.run()
	if l.Waiting() {
		return query.Answer{}, nil
	}
	return search.answer(), err
}

// A nodeSearch is one pass for one node.
type nodeSearch struct {
	candidates
	// served has the candidates that may be served.
	served []*neigh.Endpoint
	// isReached is set if one of our links reaches one of those.
	isReached bool
	// choices has what the answer lists, best first.
	choices []choose.Choice
	// routings has the SA's word on each choice. It is nil if the SA is not asked.
	routings []routing
}

func (l *Lookup) newNodeSearch() *nodeSearch {
	return &nodeSearch{candidates: candidates{Lookup: l, cache: l.core.Cache, criteria: l.criteria()}}
}

// run takes the candidates to a ranked list.
func (s *nodeSearch) run() error {
	s.confirmAll()
	s.awaitSuspects()
	s.seek()
	s.seekOnEachLink()
	s.rank()
	saErr := s.pairBySA()
	s.dropOutOfScope(saErr)
	if err := s.failure(saErr); err != nil {
		return err
	}
	return s.addRoutes(saErr)
}

// confirmAll has each candidate judged, and lists those that may be served.
func (s *nodeSearch) confirmAll() {
	for _, ep := range s.endpoints {
		via := s.criteria.Via(ep)
		if mayServe := s.confirm(ep, via); mayServe {
			s.served = append(s.served, ep)
			s.isReached = s.isReached || via != nil
		}
	}
}

func (s *nodeSearch) rank() {
	var endpoints []*neigh.Endpoint
	pool := s.Target.Pool
	for _, ep := range s.served {
		if pool == "" || ep.Serves(pool) {
			endpoints = append(endpoints, ep)
		}
	}
	// The engine's word for its bare ports is as fresh as its word for the endpoints that are served.
	if s.wantsBarePorts() && pool == "" && slices.ContainsFunc(s.served, (*neigh.Endpoint).IsAware) {
		for _, ep := range s.endpoints {
			if ep.IsBare() {
				endpoints = append(endpoints, ep)
			}
		}
	}
	s.criteria.Node = s.guid()
	choices, until := choose.Rank(endpoints, s.criteria)
	s.choices = choices
	s.lease.EndBy(until)
}

// failure returns the error, if any, of a search that has its choices. saErr is from pairBySA.
func (s *nodeSearch) failure(saErr error) error {
	// A survey must not list a port as unreached just because the SA was silent.
	surveyIsUnsure := s.Survey && !errors.Is(saErr, hw.ErrNoSAAccess)
	// An IP in another partition than the scope's may well exist.
	isOnlyOutOfScope := s.isScoped() && s.core.Self.Links.OnLink(s.Target.IP)
	switch {
	case saErr != nil && (len(s.choices) == 0 || surveyIsUnsure):
		return saErr
	case s.isReached:
		return nil
	case s.passErr != nil:
		return s.passErr
	case len(s.endpoints) > 0:
		return nil // The node exists, but has no endpoint to serve.
	case s.isAskable:
		return query.ErrNotFound
	case isOnlyOutOfScope:
		return nil
	}
	return query.ErrOffLink
}
