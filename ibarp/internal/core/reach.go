package core

import (
	"errors"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/choose"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// This file says which of our links reaches an endpoint where ARP cannot tell, because
// the port at one end is bare, or both ports are our own.

// pairBySA finds links for the choices that have none. It returns the error, if any, that kept it from finding out.
func (s *nodeSearch) pairBySA() error {
	if s.Survey && s.isOwnNode() {
		s.pairOwnPorts()
	}
	wantsLIDsOfOneRail := s.LIDs && s.Scope.Via != ""
	wantsEveryVia := s.Routes || s.Survey || wantsLIDsOfOneRail
	if s.core.config.NoPaths || !s.wantsBarePorts() || !wantsEveryVia {
		return nil
	}
	var used self.Links
	var onOwnRail, elsewhere []*choose.Choice
	for i := range s.choices {
		choice := &s.choices[i]
		isOnRail := func(l *self.Link) bool { return choose.SameRail(choice.Endpoint, l) }
		switch {
		case choice.Via != nil:
			used = append(used, choice.Via)
		case s.possibleLinks(choice.Endpoint).Any(isOnRail):
			onOwnRail = append(onOwnRail, choice)
		default:
			elsewhere = append(elsewhere, choice)
		}
	}
	isReachedByARP := len(used) > 0

	var saErr error
	// The ports that have a link of their own rail go first, so that they do not find it taken.
	for _, choice := range slices.Concat(onOwnRail, elsewhere) {
		links := s.possibleLinks(choice.Endpoint)
		s.criteria.SortLinks(links, choice.Endpoint, used)
		via, err := s.firstWithPath(choice.Endpoint, links)
		if err != nil {
			saErr = err
		}
		choice.Via = via
		used = append(used, via)
	}
	if s.isScoped() && !isReachedByARP {
		s.leadWithOwnRail()
	}
	return saErr
}

// pairOwnPorts lets those of our ports that share a subnet reach each other.
func (s *nodeSearch) pairOwnPorts() {
	for i := range s.choices {
		choice := &s.choices[i]
		own := s.core.Self.Links.With(choice.Addr())
		if choice.Via != nil || own == nil || !own.Up() {
			continue
		}
		choice.Via = s.through.Find(func(l *self.Link) bool {
			return l.Up() && l.In(own.Partition) && s.core.Self.Subnets.Same(l, own)
		})
	}
}

// possibleLinks returns the links of the scope that may reach an endpoint although they have not heard it.
func (s *nodeSearch) possibleLinks(ep *neigh.Endpoint) self.Links {
	return s.through.Filter(func(l *self.Link) bool {
		onlySAKnows := l.IsBare() || ep.IsBare() || s.Survey
		looksNear := l.Partition == ep.Partition && l.Addr.GID.Prefix() == ep.GID.Prefix()
		return l.IsActive() && onlySAKnows && looksNear
	})
}

// firstWithPath returns the first of some links from which the SA has a path to an endpoint, or nil.
// It asks from one link at a time, as the first will usually do.
func (s *nodeSearch) firstWithPath(ep *neigh.Endpoint, links self.Links) (*self.Link, error) {
	need := s.pathRequirement()
	if s.Survey {
		need.Refresh = timers.SurveyedPath
		need.MaxAge = timers.SurveyedPath
	}
	var saErr error
	for _, from := range links {
		route, err := s.routeTo(from, ep, need)
		if err == nil && route.Stale && s.Survey {
			err = query.ErrSASilent
		}
		if err == nil {
			return from, nil
		}
		if query.IsAbsent(err) {
			continue
		}
		if s.Waiting() && s.core.SA.Table(from).Awaits(destOf(ep)) {
			return nil, query.ErrSASilent
		}
		saErr = err
	}
	return nil, saErr
}

// leadWithOwnRail puts first the port that has the same name as the link to it.
func (s *nodeSearch) leadWithOwnRail() {
	i := slices.IndexFunc(s.choices, func(c choose.Choice) bool { return c.Via != nil && choose.SameRail(c.Endpoint, c.Via) })
	if i > 0 {
		s.choices = slices.Concat(s.choices[i:i+1], s.choices[:i], s.choices[i+1:])
	}
}

// dropOutOfScope leaves out the choices that no link reaches, if the query is only for those that one does.
func (s *nodeSearch) dropOutOfScope(saErr error) {
	if !s.isScoped() && !s.Survey && s.Target.Pool == "" {
		return
	}
	// A survey without the SA does not know which ports are reached, and must not call them lost.
	saCannotTell := s.core.config.NoPaths || errors.Is(saErr, hw.ErrNoSAAccess)
	keepsUnknown := s.Survey && saCannotTell && !s.isScoped()
	s.choices = slices.DeleteFunc(s.choices, func(c choose.Choice) bool {
		onlySAKnows := c.IsBare() || s.through.Any((*self.Link).IsBare)
		mayBeReached := keepsUnknown && onlySAKnows
		return c.Via == nil && !mayBeReached
	})
}
