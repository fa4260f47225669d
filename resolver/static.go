package resolver

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/resolver/inventory"
)

// addStatic appends the endpoints that only the files know, after the live ones.
func (s *search) addStatic(ctx context.Context, host *inventory.Host) {
	live := len(s.node.Endpoints)
	withoutIP := s.options.Full && !s.silentIPsExplainPorts(host)
	for i := range host.Endpoints {
		e := &host.Endpoints[i]
		if (len(e.IPs) > 0 || withoutIP) && !s.fabricSpeaksFor(e, live) {
			s.node.Endpoints = append(s.node.Endpoints, ibarp.Endpoint{
				GID: e.GID, QPN: e.QPN, LID: e.LID, PKey: e.PKey, Rate: e.Rate, IPs: e.IPs, Kind: ibarp.Static,
			})
		}
	}
	if live == 0 {
		s.node.GUID = cmp.Or(s.node.GUID, host.GUID())
	}
	if len(s.node.Endpoints) > live && s.engine != nil && s.options.Full {
		s.consultSA(ctx, live)
	}
	if static := s.node.Endpoints[live:]; len(static) > 1 {
		s.rank(static, s.node.GUID)
	}
	if s.engine == nil {
		s.addLooseIPs(host)
	}
}

// fabricSpeaksFor reports whether ARP can ask for an endpoint, or already knows
// its state. The first live endpoints of the node are those that it gave.
func (s *search) fabricSpeaksFor(e *inventory.Endpoint, live int) bool {
	if s.engine == nil {
		return false
	}
	if s.usable(e.IPs) || isAmong(e, s.node.Endpoints[:live]) {
		return true
	}
	for _, entry := range s.engine.Entries(ibarp.Target{GUID: e.GID.GUID()}) {
		for i := range entry.Endpoints {
			if known := &entry.Endpoints[i]; !known.Live && known.Kind != ibarp.Static && isSame(e, &known.Endpoint) {
				return true
			}
		}
	}
	return false
}

func isAmong(e *inventory.Endpoint, endpoints []ibarp.Endpoint) bool {
	return slices.ContainsFunc(endpoints, func(other ibarp.Endpoint) bool { return isSame(e, &other) })
}

// isSame ignores the QPN, which a reboot may have changed since the file was written.
func isSame(e *inventory.Endpoint, heard *ibarp.Endpoint) bool {
	return e.GID.GUID() == heard.GID.GUID() && (e.PKey == 0 || e.PKey.Partition() == heard.PKey.Partition())
}

// silentIPsExplainPorts reports whether the host has an unanswered IP for each
// port that has not been heard. A hosts file and a dump do not say which IP is
// on which port, but then each of those ports has been asked for, and is dead.
func (s *search) silentIPsExplainPorts(host *inventory.Host) bool {
	if s.engine == nil {
		return false
	}
	unexplained := 0
	for i := range host.Endpoints {
		if e := &host.Endpoints[i]; len(e.IPs) == 0 && !isAmong(e, s.node.Endpoints) {
			unexplained++
		}
	}
	for _, ip := range host.IPs {
		answered := slices.ContainsFunc(s.node.Endpoints, func(e ibarp.Endpoint) bool { return slices.Contains(e.IPs, ip) })
		if ip.Is4() && !answered && !hasEndpoint(host, ip) && s.engine.OnLink(ip) {
			unexplained--
		}
	}
	return unexplained <= 0
}

// consultSA corrects the static endpoints, which start at first, by their paths.
func (s *search) consultSA(ctx context.Context, first int) {
	static := s.node.Endpoints[first:]
	kept := s.node.Endpoints[:first]
	for i, route := range s.staticRoutes(ctx, static) {
		e := static[i]
		switch {
		case errors.Is(route.err, hw.ErrNoPath) && len(e.IPs) == 0:
			// With an off-link IP, it may well be alive on a fabric that this SA does not run.
			continue
		case route.err != nil:
		case !route.Stale:
			e.GID, e.LID, e.Via = route.Path.DGID, route.Path.DLID, route.Via
		case route.Path.DLID != e.LID:
			e.LID = 0 // the file's is known to be old, and the SA's may be
		}
		kept = append(kept, e)
	}
	s.node.Endpoints = kept
}

type routeResult struct {
	ibarp.Route
	err error
}

// staticRoutes has a result at the index of each static endpoint. They are asked
// for all at once, so that a silent SA is waited for only once.
func (r *Resolver) staticRoutes(ctx context.Context, endpoints []ibarp.Endpoint) []routeResult {
	results := make([]routeResult, len(endpoints))
	engine := r.engine
	var asking sync.WaitGroup
	for i := range endpoints {
		if port, pkey := endpoints[i].GID.GUID(), endpoints[i].PKey; !isLive(endpoints[i]) {
			asking.Go(func() { results[i].Route, results[i].err = engine.RouteTo(ctx, port, pkey) })
		}
	}
	asking.Wait()
	return results
}

// rank orders a node's static endpoints as the engine orders live ones.
func (r *Resolver) rank(static []ibarp.Endpoint, node hw.GUID) {
	asker := r.standIn
	if r.engine != nil {
		asker = r.engine.Status().GUID
	}
	slices.SortStableFunc(static, func(a, b ibarp.Endpoint) int {
		return cmp.Compare(ibarp.Affinity(asker, node, b.GID.GUID(), b.Rate), ibarp.Affinity(asker, node, a.GID.GUID(), a.Rate))
	})
}

// addLooseIPs serves the IPs whose port no file names, where there is no engine
// to find it. Each stands for an endpoint of its own, unless it is probably on
// one that is already in the answer.
func (s *search) addLooseIPs(host *inventory.Host) {
	endpoints := s.node.Endpoints
	if slices.ContainsFunc(endpoints, func(e ibarp.Endpoint) bool { return len(e.IPs) == 0 }) {
		if len(endpoints) == 1 {
			endpoints[0].IPs = host.IPs
		}
		return
	}
	for i, ip := range host.IPs {
		if !hasEndpoint(host, ip) {
			s.node.Endpoints = append(s.node.Endpoints, ibarp.Endpoint{IPs: host.IPs[i : i+1 : i+1], Kind: ibarp.Static})
		}
	}
}
