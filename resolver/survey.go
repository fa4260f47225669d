package resolver

import (
	"context"
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/view"
	"github.com/ibarp/coredns-ibarp/resolver/inventory"
)

// A survey tells a person what an address in a log or a host file belongs to. So it also takes
// addresses to which no program should connect: a host's management IP, an adapter's node GUID,
// and the GUID of a switch.

// A Survey has all the ports of one node.
type Survey struct {
	query.Answer
	// Type is set for a node that is known to be a switch or a router. Its Name is then no host name.
	Type hw.NodeType
}

// A surveySearch is a search for all the ports of a node.
type surveySearch struct{ *search }

// Survey finds a node's ports, whether they are up or down. With no target, it finds this host's.
func (r *Resolver) Survey(ctx context.Context, q query.Query, lease *view.Lease) (Survey, error) {
	q.Survey = true
	q.Named = true
	s := surveySearch{r.newSearch(q, lease)}
	if holder, ok := s.switchInFiles(); ok {
		return surveyOfHolder(holder), nil
	}
	s.query.Target = s.surveyedTarget()

	answer, err := s.run(ctx)
	if query.IsAbsent(err) {
		if holder, ok := s.askSAForPort(ctx); ok {
			return surveyOfHolder(holder), nil
		}
	}
	if err != nil {
		return Survey{}, err
	}
	if len(answer.Endpoints) == 0 && q.Scope.IsZero() {
		answer.Unreached = append(answer.Unreached, s.portsOnlyInFiles(answer)...)
	}
	if len(answer.Endpoints)+len(answer.Unreached)+len(answer.Dead) == 0 {
		answer.Dead = s.unansweredIPs(ctx)
	}
	return Survey{Answer: answer}, nil
}

func surveyOfHolder(h query.LIDHolder) Survey {
	answer := query.Answer{GUID: h.GUID, Name: h.Name, Endpoints: []query.Endpoint{h.Endpoint}}
	return Survey{Answer: answer, Type: h.Type}
}

// surveyedTarget turns an adapter's GUID into that of its port, and a management IP into its host's name.
func (s surveySearch) surveyedTarget() query.Target {
	target := s.query.Target
	host := s.listedHost(target)
	if target.GUID != 0 && host == nil {
		if port := s.files.Topology().PortOfAdapter(target.GUID); port != 0 {
			return query.Target{GUID: port}
		}
	}
	if !target.IP.IsValid() || host == nil || s.links == nil {
		return target
	}
	isManagementIP := !s.links.OnLink(target.IP) && !hasPortFor(host, target.IP)
	// A name that other machines have too might lead to one of those.
	if isManagementIP && len(s.files.Bindings(host.Name)) == 1 {
		return query.Target{Name: host.Name}
	}
	return target
}

// portsOnlyInFiles returns the ports that the files give to the target's host, and that an answer lacks.
// For a host that is down, they are all that is left to show.
func (s surveySearch) portsOnlyInFiles(answer query.Answer) []query.Endpoint {
	host := s.listedHost(s.query.Target)
	if named := s.files.Bindings(s.query.Target.Name); len(named) == 1 {
		host = named[0].Host
	}
	if host == nil {
		return nil
	}
	known := portsOf(slices.Concat(answer.Unreached, answer.Dead))
	return filter(s.machineOf(host).filed, func(e query.Endpoint) bool { return !slices.Contains(known, e.Port()) })
}

// unansweredIPs stands in for the ports of a configured host that has never been heard.
func (s surveySearch) unansweredIPs(ctx context.Context) []query.Endpoint {
	machines, err := s.machines(ctx)
	if err != nil || len(machines) == 0 || s.links == nil {
		return nil
	}
	var dead []query.Endpoint
	for _, ip := range filter(machines[0].IPs, s.links.For(s.query.Scope).OnLink) {
		dead = append(dead, query.Endpoint{IPs: []netip.Addr{ip}})
	}
	return dead
}

// askSAForPort finds a port that has never been heard and is in no file, such as a legacy host's.
// The SA's path to the port has its LID, and the LID leads to the node's description.
func (s surveySearch) askSAForPort(ctx context.Context) (query.LIDHolder, bool) {
	port := s.query.Target.GUID
	if port == 0 || s.engine == nil {
		return query.LIDHolder{}, false
	}
	routes, err := s.engine.RoutesTo(ctx, s.query, s.lease, []query.Port{{GUID: port}})
	if err != nil || routes[0].Err != nil {
		return query.LIDHolder{}, false
	}
	s.query.Target = query.Target{LID: routes[0].Path.DLID}
	answer, _ := lidSearch(s).lidHolders(ctx) // After a failure, the port is not among the holders.
	for _, h := range answer.Holders {
		if h.Active && h.Endpoint.Port() == port {
			return h, true
		}
	}
	return query.LIDHolder{}, false
}

// switchInFiles returns the switch or router to which a dump gives the target's GUID.
func (s surveySearch) switchInFiles() (query.LIDHolder, bool) {
	guid := s.query.Target.GUID
	if guid == 0 || !s.query.Scope.IsZero() || s.files.ByPort(guid) != nil {
		return query.LIDHolder{}, false
	}
	found, ok := s.files.Topology().Switch(guid)
	return holderOfSwitch(found), ok
}

// addSwitchesInFiles adds the switches to which a dump gives the query's LID, if some subnet has no port that has it now.
func (s lidSearch) addSwitchesInFiles(answer query.LIDAnswer, err error) (query.LIDAnswer, error) {
	mayBeVacant := answer.Vacant || s.engine == nil
	if !mayBeVacant || !s.query.Scope.IsZero() {
		return answer, err // A dump does not say which of our interfaces reaches a switch.
	}
	for _, found := range s.files.Topology().SwitchesWith(s.query.Target.LID) {
		if answer.Has(found.GUID) {
			continue
		}
		holder := holderOfSwitch(found)
		holder.Active = s.engine == nil // With no SA to ask, the dump is the best that is known.
		answer.Holders = append(answer.Holders, holder)
		err = nil
	}
	return answer, err
}

func holderOfSwitch(s inventory.Switch) query.LIDHolder {
	holder := query.LIDHolder{
		GUID:        s.GUID,
		Name:        s.Name,
		Description: s.Name,
		Type:        hw.NodeSwitch,
		Endpoint:    query.Endpoint{GID: hw.NewGID(hw.DefaultPrefix, s.GUID), LID: s.LID, Kind: query.Static},
	}
	if s.IsRouter {
		holder.Type = hw.NodeRouter
	}
	return holder
}
