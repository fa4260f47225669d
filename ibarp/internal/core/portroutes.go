package core

import (
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/paths"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// A portSearch finds the route to a port that is known only by its GUID, by trying each link that may reach it.
type portSearch struct{ *Lookup }

// RoutesTo makes a pass for the routes to some ports that ARP cannot ask for.
func (l *Lookup) RoutesTo(ports []query.Port) []query.PortRoute {
	routes := make([]query.PortRoute, len(ports))
	for i, port := range ports {
		route, from, err := portSearch{l}.routeToPort(port, l.through)
		routes[i] = query.PortRoute{Route: route, Err: err}
		if err == nil {
			routes[i].Source = from.Source(nil)
		}
	}
	return routes
}

// routeToPort returns the route to a port from whichever of some links has one, and that link.
func (s portSearch) routeToPort(port query.Port, links self.Links) (query.Route, *self.Link, error) {
	if s.core.config.NoPaths {
		return query.Route{}, nil, query.ErrPathsOff
	}
	if port.GUID == 0 {
		return query.Route{}, nil, query.ErrNoPath
	}
	waitBefore := s.Wait
	var failure error = query.ErrOffLink
	for _, from := range s.linksToTry(port, links) {
		route, err := s.routeFrom(from, port.GUID)
		if err == nil {
			s.Wait = waitBefore // The answers from other links are no longer needed.
			return route, from, nil
		}
		if query.IsAbsent(failure) {
			failure = err
		}
		// The port was on this rail before, so the others need not be asked yet.
		if s.Waiting() && from.IsActive() && s.hadPath(from, port.GUID) {
			break
		}
	}
	return query.Route{}, nil, failure
}

// linksToTry puts first the links that have had a path to the port, and then those in the default partition.
func (s portSearch) linksToTry(port query.Port, links self.Links) self.Links {
	var proven, usual, others self.Links
	for _, from := range links {
		if port.PKey != 0 && !from.In(port.PKey.Partition()) {
			continue
		}
		switch {
		case s.hadPath(from, port.GUID):
			proven = append(proven, from)
		case from.Partition == hw.DefaultPKey:
			usual = append(usual, from)
		default:
			others = append(others, from)
		}
	}
	return slices.Concat(proven, usual, others)
}

// gidBeside returns the GID that a port has if it is on a link's subnet.
func gidBeside(link *self.Link, port hw.GUID) hw.GID { return hw.NewGID(link.Addr.GID.Prefix(), port) }

func (s portSearch) hadPath(from *self.Link, port hw.GUID) bool {
	return s.core.SA.Table(from).Has(paths.Dest{GID: gidBeside(from, port), Partition: from.Partition})
}

func (s portSearch) routeFrom(from *self.Link, port hw.GUID) (query.Route, error) {
	if !from.IsActive() {
		return query.Route{}, query.ErrLinkDown
	}
	ep := s.core.Cache.Reserve(gidBeside(from, port), from.Partition)
	need := s.pathRequirement()
	need.Patience = timers.OptionalPath
	return s.routeTo(from, ep, need)
}
