package core

import (
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/ibarp/internal/choose"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/view"
)

// This file copies what a lookup has found out of the cache, so that it can be read without the lock.

func (s *nodeSearch) answer() query.Answer {
	answer := query.Answer{
		GUID:      s.guid(),
		Listed:    s.owner != nil,
		Endpoints: make([]query.Endpoint, len(s.choices)),
		Holders:   s.holders(),
		Floats:    s.floats,
		Proxied:   s.isProxied(),
		Began:     s.Began,
	}
	if s.owner != nil && !answer.Proxied {
		answer.Name = s.owner.Name
	}
	for i := range s.choices {
		answer.Endpoints[i] = s.servedEndpoint(i)
		if answer.Proxied {
			answer.Endpoints[i].Services = nil
		}
	}
	s.listLeftOut(&answer)
	return answer
}

// describe returns an endpoint as the cache has it. The link may be nil.
func describe(ep *neigh.Endpoint, via *self.Link, ips []netip.Addr) query.Endpoint {
	traits := ep.Traits()
	e := query.Endpoint{
		GID:      ep.GID,
		QPN:      ep.QPN,
		LID:      ep.LID,
		PKey:     ep.Partition,
		Rate:     traits.Rate,
		Kind:     ep.ServedAs(),
		Bare:     ep.IsBare(),
		Device:   traits.Device,
		IPs:      ips,
		Services: ep.Services(),
	}
	if via != nil {
		e.Via = via.Name
		e.Source = via.Source(ips)
	}
	return e
}

// describeChoice leaves out what a bare port lacks.
func describeChoice(c choose.Choice) query.Endpoint {
	e := describe(c.Endpoint, c.Via, c.Offered)
	if e.Bare {
		e.QPN = 0
		e.IPs = nil
		e.Services = nil
	}
	return e
}

// servedEndpoint describes one of the choices, with what its route adds.
func (s *nodeSearch) servedEndpoint(i int) query.Endpoint {
	choice := s.choices[i]
	e := describeChoice(choice)
	e.Floating = s.floatingIPs(choice.Endpoint)
	if s.routings == nil {
		return e
	}
	if s.routings[i].doubtsLID {
		e.LID = 0
	}
	route := s.routings[i].route
	if route == nil {
		return e
	}
	if s.Routes {
		e.Route = route
	}
	// With LMC, the SA may give another of a port's LIDs than the one that its engine advertises.
	if !route.Stale && choice.IsAware() {
		e.LID = choice.LID
	} else if !route.Stale {
		e.LID = route.Path.DLID
	}
	// A legacy port shows its rate only in a path, which has the rate of the slower end.
	if s.Survey && e.Rate == 0 {
		e.Rate = route.Path.Rate
	}
	return e
}

func (s *nodeSearch) floatingIPs(ep *neigh.Endpoint) []netip.Addr {
	if len(ep.Recorded()) == 0 {
		return nil // Without a record, nothing says which IP is the host's own.
	}
	var floating []netip.Addr
	for _, ip := range ep.IPs {
		if !s.criteria.IsPrimary(ep, ip) {
			floating = append(floating, ip)
		}
	}
	return floating
}

// listLeftOut lists the candidates that the answer does not serve, each with its last LID.
func (s *nodeSearch) listLeftOut(answer *query.Answer) {
	for _, ep := range s.endpoints {
		isChosen := slices.ContainsFunc(s.choices, func(c choose.Choice) bool { return c.Endpoint == ep })
		if isChosen || !s.through.In(ep.Partition) {
			continue
		}
		e := describe(ep, nil, s.criteria.IPs(ep))
		e.LID = ep.LastLID
		e.Floating = s.floatingIPs(ep)
		saDeniesIt := s.through.Any(func(l *self.Link) bool { return ep.Contact(l).Refused })
		if (ep.Live() || ep.IsBare()) && !saDeniesIt {
			answer.Unreached = append(answer.Unreached, e)
		} else {
			answer.Dead = append(answer.Dead, e)
		}
	}
	// A legacy port that has never been heard shows only as an IP that nobody answers for.
	if !s.Survey || s.owner != nil || len(s.endpoints) == 0 {
		return
	}
	for _, ip := range s.missing {
		if ip.Is4() && s.through.CanAsk(ip, self.AnyPartition) {
			answer.Dead = append(answer.Dead, query.Endpoint{IPs: []netip.Addr{ip}})
		}
	}
}

// holders says who has each of the query's IPs, whether or not the answer serves that node.
func (s *nodeSearch) holders() []query.IPHolder {
	ips := s.Host.IPs
	if s.Target.IP.IsValid() && !slices.Contains(ips, s.Target.IP) {
		ips = append(slices.Clip(ips), s.Target.IP)
	}
	holders := s.core.Holders(ips)
	for _, ip := range ips {
		i := slices.IndexFunc(holders, func(h query.IPHolder) bool { return h.IP == ip })
		switch {
		case i >= 0:
			s.lease.DependOn(view.Key(holders[i].GUID))
		case s.links.OnLink(ip):
			s.lease.DependOn(view.IPKey(ip))
		}
	}
	return holders
}

// surveyOwnPorts describes the scope's links themselves.
func (l *Lookup) surveyOwnPorts() query.Answer {
	cache := l.core.Cache
	answer := query.Answer{GUID: cache.Local.GUID, Name: cache.Local.Name, Listed: true, Began: l.Began}
	for _, link := range l.through {
		e := describeChoice(choose.Choice{Endpoint: cache.OwnEndpoint(link), Via: link})
		e.LID = link.Port.LID
		if link.IsActive() {
			answer.Endpoints = append(answer.Endpoints, e)
		} else {
			answer.Dead = append(answer.Dead, e)
		}
	}
	return answer
}
