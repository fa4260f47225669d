package resolver

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/internal/view"
	"github.com/ibarp/coredns-ibarp/resolver/inventory"
)

// machinesNamed returns the machines to which the files or upstream tie a name.
// There are none if they leave the name free for a node to advertise.
func (s *search) machinesNamed(ctx context.Context, name string) ([]machine, error) {
	if !ibarp.ValidName(name) {
		return nil, ibarp.ErrNotFound
	}
	listed, settled := s.listedMachines(name)
	if settled || s.upstream == nil {
		return listed, nil
	}
	filesWillDo := len(listed) > 0 && (s.options.Full || len(listed[0].own) > 0)
	answer := s.upstream.cached(name)
	if !answer.isFresh() && !s.fromMemory {
		patience := time.Until(s.deadline)
		if answer.isUsable() || filesWillDo {
			patience /= 2 // the fabric needs the rest
		}
		answer = s.upstream.await(ctx, name, patience)
	}
	view.LeaseIn(ctx).EndBy(answer.freshUntil)
	if answer.err != nil && !filesWillDo {
		return nil, answer.err
	}
	if found := s.upstreamMachines(name, answer.ips, listed); len(found) > 0 {
		return found, nil
	}
	return listed, nil
}

// listedMachines goes by the files alone. The name is settled if they give it an on-link IP of its own.
func (s *search) listedMachines(name string) (machines []machine, settled bool) {
	var lastResort []machine
	bindings := s.files.Bindings(name)
	if s.engine == nil && slices.ContainsFunc(bindings, func(b inventory.Binding) bool { return b.Own && b.OnFabric }) {
		bindings = slices.DeleteFunc(bindings, func(b inventory.Binding) bool { return !b.OnFabric }) // nothing else says which are off-link
	}
	for _, b := range bindings {
		m := machine{Group: s.groupOf(b.Host), own: s.onLink(b.Host, b.IPs), alias: !b.Own, inferred: s.files.ByName(name) == nil}
		settled = settled || len(m.own) > 0 || s.engine == nil && len(b.IPs) > 0
		if len(m.own) == 0 {
			m.own = s.onLink(b.Host, b.Implied)
		}
		if len(m.own) == 0 && b.Own {
			m.own = s.onLink(b.Host, b.Host.IPs)
		}
		onPort := func(ip netip.Addr) bool { return hasEndpoint(b.Host, ip) }
		switch {
		case len(m.own) > 0:
			machines = append(machines, m)
		case b.Own && len(m.Endpoints) > 0 || slices.ContainsFunc(union(b.IPs, b.Implied), onPort):
			lastResort = append(lastResort, m)
		case s.engine == nil: // to share a management address with a machine is not to be it
			lastResort = append(lastResort, machine{Group: ibarp.Group{Name: m.Name, IPs: b.IPs}, alias: true})
		}
	}
	if len(machines) == 0 {
		return lastResort, settled
	}
	return machines, settled
}

// upstreamMachines takes upstream's addresses for one machine, unless the files know them as several.
func (s *search) upstreamMachines(name string, ips []netip.Addr, listed []machine) []machine {
	rest := machine{Group: ibarp.Group{Name: name}}
	var named []machine
	for _, ip := range ips {
		host := s.files.ByIP(ip)
		m := machine{Group: ibarp.Group{IPs: []netip.Addr{ip}}, own: s.onLink(nil, []netip.Addr{ip})}
		if len(m.own) == 0 && (host == nil || !hasEndpoint(host, ip)) {
			continue
		}
		if host != nil && (s.engine != nil || len(s.onLink(host, m.own)) > 0) {
			m.Group = s.groupOf(host)
		}
		switch i := slices.IndexFunc(named, func(other machine) bool { return slices.Contains(other.IPs, ip) }); {
		case m.Name == "":
			rest.absorb(m)
		case i < 0:
			named = append(named, m)
		default:
			named[i].absorb(m)
		}
	}
	if len(named) == 1 {
		rest.absorb(named[0])
		named = nil
	}
	if len(rest.IPs) == 0 {
		return named
	}
	if len(listed) == 1 && len(listed[0].own) == 0 && (len(rest.Ports) == 0 || len(common(rest.Ports, listed[0].Ports)) > 0) {
		listed[0].IPs, rest.Name = nil, listed[0].Name // those that it had are off-link
		rest.absorb(listed[0])
	}
	return append(named, rest)
}

func (m *machine) absorb(other machine) {
	m.own, m.IPs = union(m.own, other.own), union(m.IPs, other.IPs)
	m.Ports = slices.Sorted(slices.Values(union(m.Ports, other.Ports)))
	m.Endpoints = append(m.Endpoints, keep(other.Endpoints, func(e ibarp.Endpoint) bool {
		return !slices.ContainsFunc(m.Endpoints, func(had ibarp.Endpoint) bool { return had.GID == e.GID && had.QPN == e.QPN && had.PKey == e.PKey })
	})...)
	m.GUID = min(cmp.Or(m.GUID, other.GUID), cmp.Or(other.GUID, m.GUID))
}

// checkName takes the node's name away if an operator has given it to another host.
func (s *search) checkName(ctx context.Context) error {
	name := s.node.Name
	hasPort := func(b inventory.Binding) bool { return b.Own && slices.Contains(b.Host.Ports, s.node.GUID) }
	if !ibarp.ValidName(name) || slices.ContainsFunc(s.files.Bindings(name), hasPort) {
		return nil
	}
	machines, err := s.machinesNamed(ctx, name)
	if len(machines) > 0 && !machines[0].inferred && !slices.ContainsFunc(machines, s.nodeIs) {
		s.node.Name = ""
	}
	return err
}

// nodeIs goes by a machine's IPs if it can. A node's GUID is that of one of its ports, unless it is a guest on them.
func (s *search) nodeIs(m machine) bool {
	return slices.Contains(m.Ports, s.node.GUID) || slices.ContainsFunc(s.node.Endpoints, func(e ibarp.Endpoint) bool {
		return len(s.onLink(nil, common(e.IPs, m.IPs))) > 0 || len(m.own) == 0 && slices.Contains(m.Ports, e.GID.GUID())
	})
}
