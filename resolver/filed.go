package resolver

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// These rules serve the endpoints that only the files know. Such an endpoint is served
// only where the fabric cannot speak for it, and after those that have been heard.

// addFiled adds a machine's filed endpoints to what the engine has answered.
func (s *search) addFiled(ctx context.Context, target query.Target, m machine, answer query.Answer, err error) (query.Answer, error) {
	isReached := slices.ContainsFunc(answer.Endpoints, func(e query.Endpoint) bool { return e.Via != "" })
	if !isReached && s.filesOutweigh(err, answer, target, m) {
		answer.Unreached = append(answer.Unreached, answer.Endpoints...)
		answer.Endpoints = nil
		err = nil
	}
	onlyRoutesFailed := isReached && s.query.Routes
	isOwnTrouble := err != nil && !query.IsAbsent(err)
	if isOwnTrouble && !onlyRoutesFailed {
		return answer, err // The fabric may yet speak for the filed endpoints.
	}

	heard := s.heardEndpoints(answer)
	// If none of the ports that answer is in the files any more, the GUID in the files is out of date too.
	hasOtherPorts := len(heard) > 0 && !overlap(portsOf(heard), m.Ports)
	if hasOtherPorts && answer.GUID != 0 && !answer.Listed {
		answer.GUID = slices.Min(portsOf(heard))
	}
	filed, routeErr := s.correctBySA(ctx, s.unspokenFor(m, heard, answer.Dead))
	if len(filed) == 0 {
		return answer, err
	}
	filed = s.inScope(filed, routeErr)
	answer.Endpoints = s.merge(answer, filed, target, m)

	if !s.query.Routes || len(answer.Routes()) > 0 {
		return answer, nil
	}
	if onlyRoutesFailed {
		return answer, cmp.Or(routeErr, err)
	}
	return answer, routeErr
}

// filesOutweigh reports whether the files stand although our link to the machine's heard
// endpoints is down. They do if ARP has nothing to ask for, so that it could never have spoken for the machine.
func (s *search) filesOutweigh(err error, answer query.Answer, target query.Target, m machine) bool {
	wasHeard := len(answer.Endpoints)+len(answer.Unreached)+len(answer.Dead) > 0
	if !errors.Is(err, query.ErrLinkDown) || !wasHeard {
		return false
	}
	links := s.links.For(s.query.Scope)
	hasIPOnLink := links.OnLink(target.IP) || slices.ContainsFunc(m.IPs, links.OnLink)
	isAskedForItself := target.Name != "" || target.GUID != 0 && !slices.Contains(m.Ports, target.GUID)
	return !hasIPOnLink && !isAskedForItself
}

// heardEndpoints returns the endpoints that the fabric vouches for, including those that a scope has left out.
func (s *search) heardEndpoints(answer query.Answer) []query.Endpoint {
	if s.query.Scope.IsZero() && !s.query.Survey {
		return answer.Endpoints
	}
	return slices.Concat(answer.Endpoints, answer.Unreached)
}

// unspokenFor returns the filed endpoints that the query wants, and that the fabric neither knows nor can be asked for.
func (s *search) unspokenFor(m machine, heard, dead []query.Endpoint) []query.Endpoint {
	links := s.links.For(s.query.Scope)
	wantsPortsWithoutIP := s.query.WantsLIDs() && !s.silentIPsExplainPorts(m, heard)
	return filter(m.filed, func(filed query.Endpoint) bool {
		isWanted := len(filed.IPs) > 0 || wantsPortsWithoutIP
		isKnown := hasPortOf(heard, filed) || hasPortOf(dead, filed)
		canBeAsked := slices.ContainsFunc(filed.IPs, links.OnLink)
		return isWanted && !isKnown && !canBeAsked
	})
}

// hasPortOf reports whether one of some endpoints is on a filed endpoint's port, in its partition.
// It ignores the QPN, which a reboot may have changed since the file was written.
func hasPortOf(endpoints []query.Endpoint, filed query.Endpoint) bool {
	return slices.ContainsFunc(endpoints, func(e query.Endpoint) bool {
		inPartition := filed.PKey == 0 || filed.PKey.Partition() == e.PKey
		return e.Port() == filed.Port() && inPartition
	})
}

// silentIPsExplainPorts reports whether the machine has an unanswered IP for each port that has not been heard.
// A hosts file and a dump do not say which IP is on which port. But then each of those ports has been asked for, and is dead.
func (s *search) silentIPsExplainPorts(m machine, heard []query.Endpoint) bool {
	links := s.links.For(s.query.Scope)
	unheardPorts := filter(m.filed, func(e query.Endpoint) bool { return len(e.IPs) == 0 && !hasPortOf(heard, e) })
	placedIPs := slices.Concat(ipsOf(heard), ipsOf(m.filed))
	silentIPs := filter(without(m.IPs, placedIPs), func(ip netip.Addr) bool { return ip.Is4() && links.OnLink(ip) })
	return len(silentIPs) >= len(unheardPorts)
}

// correctBySA gives filed endpoints the SA's LIDs and routes, if the query wants those, and leaves out the
// ports that the SA denies. The error is why the SA has said nothing of some port.
func (s *search) correctBySA(ctx context.Context, filed []query.Endpoint) ([]query.Endpoint, error) {
	if len(filed) == 0 || !s.query.WantsLIDs() {
		return filed, nil
	}
	ports := make([]query.Port, len(filed))
	for i, e := range filed {
		ports[i] = query.Port{GUID: e.Port(), PKey: e.PKey}
	}
	routes, err := s.engine.RoutesTo(ctx, s.query, s.lease, ports)
	if err != nil {
		return filed, err
	}
	var kept []query.Endpoint
	for i, e := range filed {
		route := routes[i]
		isDenied := errors.Is(route.Err, query.ErrNoPath)
		if isDenied && len(e.IPs) == 0 {
			continue // With an off-link IP, it might be alive on a fabric that this SA does not run.
		}
		switch {
		case route.Err == nil:
			s.applyRoute(&e, route)
		case !isDenied && !errors.Is(route.Err, query.ErrOffLink):
			err = route.Err
		}
		kept = append(kept, e)
	}
	return kept, err
}

func (s *search) applyRoute(e *query.Endpoint, route query.PortRoute) {
	if s.query.Routes {
		e.Route = &route.Route
	}
	if route.Stale {
		if route.Path.DLID != e.LID {
			e.LID = 0 // The file's LID is known to be old, and the SA's may be.
		}
		return
	}
	e.GID = route.Path.DGID
	e.LID = route.Path.DLID
	e.Via = route.Via
	e.Source = route.Source
	if s.query.Survey && e.Rate == 0 {
		e.Rate = route.Path.Rate
	}
}

// inScope leaves out the filed endpoints that no interface reaches, if the query is only for those that one does.
func (s *search) inScope(filed []query.Endpoint, routeErr error) []query.Endpoint {
	isScoped := !s.query.Scope.IsZero()
	// A survey without the SA does not know what a bare port of ours reaches.
	saCannotTell := errors.Is(routeErr, query.ErrPathsOff) || errors.Is(routeErr, hw.ErrNoSAAccess)
	mayBeReached := saCannotTell && s.links.AnyIsBare()
	if !isScoped && (!s.query.Survey || mayBeReached) {
		return filed
	}
	reached := filter(filed, func(e query.Endpoint) bool { return e.Via != "" })
	if isScoped {
		for i := range reached {
			reached[i].IPs = nil // They are off-link, so no interface of the scope covers them.
		}
	}
	return reached
}

// A filedRank orders filed endpoints before their affinities do. Lower is better.
type filedRank uint8

const (
	// askedFor also goes before the endpoints that have been heard.
	askedFor filedRank = iota
	withPath
	// askedForInVain was asked for by its port while one of our links is down, which may be the link to it.
	askedForInVain
	withPort
	withOnlyIP
)

func (s *search) rankOf(e query.Endpoint, target query.Target) filedRank {
	byPort := target.GUID != 0 && target.GUID == e.Port()
	mayBeCutOff := e.Via == "" && s.links != nil && s.links.For(s.query.Scope).AnyIsDown()
	switch {
	case slices.Contains(e.IPs, target.IP):
		return askedFor
	case byPort && mayBeCutOff:
		return askedForInVain
	case byPort:
		return askedFor
	case e.Via != "":
		return withPath
	case e.Port() != 0:
		return withPort
	}
	return withOnlyIP
}

// merge ranks filed endpoints, and puts them after an answer's heard endpoints and before its bare ports.
func (s *search) merge(answer query.Answer, filed []query.Endpoint, target query.Target, m machine) []query.Endpoint {
	asker := s.askerID
	if s.links != nil {
		asker = s.links.GUID
	}
	affinity := func(e query.Endpoint) float64 { return query.Affinity(asker, answer.GUID, e.Port(), e.Rate) }
	slices.SortStableFunc(filed, func(a, b query.Endpoint) int {
		return cmp.Or(
			cmp.Compare(s.rankOf(a, target), s.rankOf(b, target)),
			cmp.Compare(affinity(b), affinity(a)),
			cmp.Compare(b.PKey, a.PKey),
			cmp.Compare(a.QPN, b.QPN),
		)
	})
	var leading, following []query.Endpoint
	for _, e := range filed {
		e.IPs = union(common(e.IPs, m.IPs), e.IPs)
		e.IPs = union(common(e.IPs, []netip.Addr{target.IP}), e.IPs)
		if s.rankOf(e, target) == askedFor {
			leading = append(leading, e)
		} else {
			following = append(following, e)
		}
	}
	up := filter(answer.Endpoints, func(e query.Endpoint) bool { return !e.Bare })
	bare := filter(answer.Endpoints, func(e query.Endpoint) bool { return e.Bare })
	return slices.Concat(leading, up, following, bare)
}

// answerFromFiles serves a machine where there is no engine.
func (s *search) answerFromFiles(m machine) query.Answer {
	target := s.query.Target
	if ip, ok := soleIP(m.own); ok {
		target = query.Target{IP: ip}
	}
	answer := query.Answer{GUID: m.GUID}
	answer.Endpoints = s.merge(answer, s.endpointsInFiles(m), target, m)
	s.label(&answer, m)
	return answer
}

// endpointsInFiles also places the IPs for which no file names a port. If the answer has no port without
// an IP, each stands for an endpoint of its own. If it has a single port, the IP can only be on that.
func (s *search) endpointsInFiles(m machine) []query.Endpoint {
	hasIP := func(e query.Endpoint) bool { return len(e.IPs) > 0 }
	endpoints := filter(m.filed, func(e query.Endpoint) bool { return hasIP(e) || s.query.WantsLIDs() })
	unplaced := without(m.IPs, ipsOf(endpoints))

	if allHaveIPs := len(filter(endpoints, hasIP)) == len(endpoints); allHaveIPs {
		for _, ip := range unplaced {
			endpoints = append(endpoints, query.Endpoint{IPs: []netip.Addr{ip}, Kind: query.Static})
		}
		return endpoints
	}
	if _, isSole := soleIP(unplaced); isSole && len(endpoints) == 1 {
		endpoints[0].IPs = unplaced
	}
	return endpoints
}
