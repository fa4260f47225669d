package resolver

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/inventory"
)

// These rules say whose a name is.

// machinesNamed returns the machines to which the files or upstream tie a name.
// There are none if they leave the name free for a node to advertise.
func (s *search) machinesNamed(ctx context.Context, name string) ([]machine, error) {
	if !query.ValidName(name) {
		return nil, query.ErrNotFound
	}
	listed, isSettled := s.listedMachines(name)
	if isSettled || s.upstream == nil {
		return listed, nil
	}
	filesWillDo := len(listed) > 0 && (s.query.WantsLIDs() || len(listed[0].own) > 0)
	answer := s.askUpstream(ctx, name, filesWillDo)
	if answer.err != nil && !filesWillDo {
		return nil, answer.err
	}
	if found := s.upstreamMachines(name, answer.ips, listed); len(found) > 0 {
		return found, nil
	}
	return listed, nil
}

func (s *search) askUpstream(ctx context.Context, name string, filesWillDo bool) upstreamAnswer {
	answer := s.upstream.cached(name)
	if !answer.isFresh() && !s.fromMemory {
		patience := s.timeLeft()
		if answer.isUsable() || filesWillDo {
			patience /= 2 // There is an answer without upstream, and the fabric needs the rest of the time for it.
		}
		answer = s.upstream.await(ctx, name, patience)
	}
	s.lease.EndBy(answer.freshUntil)
	return answer
}

// listedMachines goes by the files alone. The name is settled if they give it an on-link IP of its own.
func (s *sources) listedMachines(name string) (machines []machine, isSettled bool) {
	var lastResorts []machine
	for _, b := range s.bindings(name) {
		m := s.machineOf(b.Host)
		m.own = s.ownIPs(b)
		m.isAlias = !b.Own
		m.isInferred = s.files.ByName(name) == nil
		if len(s.onFabric(b.Host, b.IPs)) > 0 || s.engine == nil && len(b.IPs) > 0 {
			isSettled = true
		}

		leadsToPort := slices.ContainsFunc(union(b.IPs, b.Implied), func(ip netip.Addr) bool { return hasPortFor(b.Host, ip) })
		switch {
		case len(m.own) > 0:
			machines = append(machines, m)
		case leadsToPort || b.Own && len(m.filed) > 0:
			lastResorts = append(lastResorts, m)
		case s.engine == nil:
			// A name that only shares a management address with a machine gets none of its ports.
			lastResorts = append(lastResorts, machine{Host: query.Host{Name: m.Name, IPs: b.IPs}, isAlias: true})
		}
	}
	if len(machines) == 0 {
		return lastResorts, isSettled
	}
	return machines, isSettled
}

// bindings returns what a name means on each machine in the files. With no engine to say which IPs
// are off-link, a name that is a fabric host's own is not taken for machines off the fabric.
func (s *sources) bindings(name string) []inventory.Binding {
	bindings := s.files.Bindings(name)
	isFabricHostsName := slices.ContainsFunc(bindings, func(b inventory.Binding) bool { return b.Own && b.OnFabric })
	if s.engine == nil && isFabricHostsName {
		return slices.DeleteFunc(bindings, func(b inventory.Binding) bool { return !b.OnFabric })
	}
	return bindings
}

// ownIPs returns the fabric IPs that a name has on a machine. Those are the IPs of its own lines, or else
// those of NAME-ib0 and its like, or else, for the machine's own name, all that the machine has.
func (s *sources) ownIPs(b inventory.Binding) []netip.Addr {
	if own := s.onFabric(b.Host, b.IPs); len(own) > 0 {
		return own
	}
	if implied := s.onFabric(b.Host, b.Implied); len(implied) > 0 || !b.Own {
		return implied
	}
	return s.onFabric(b.Host, b.Host.IPs)
}

// upstreamMachines takes upstream's addresses for one machine, unless the files know them as several.
func (s *sources) upstreamMachines(name string, ips []netip.Addr, listed []machine) []machine {
	// known has the machines that the files name, and rest has all other addresses.
	var known []machine
	rest := machine{Host: query.Host{Name: name}}
	for _, ip := range ips {
		m, ok := s.machineWithIP(ip)
		if !ok {
			continue
		}
		i := slices.IndexFunc(known, func(other machine) bool { return slices.Contains(other.IPs, ip) })
		switch {
		case m.Name == "":
			rest.absorb(m)
		case i < 0:
			known = append(known, m)
		default:
			known[i].absorb(m)
		}
	}
	if len(known) == 1 {
		rest.absorb(known[0])
		known = nil
	}
	if len(rest.IPs) == 0 {
		return known
	}

	// The files may have the ports of the name's host, as a dump does, and no IP of it that is on-link.
	if len(listed) == 1 && len(listed[0].own) == 0 {
		dumped := listed[0]
		if len(rest.Ports) == 0 || overlap(rest.Ports, dumped.Ports) {
			dumped.IPs = nil
			rest.Name = dumped.Name
			rest.absorb(dumped)
		}
	}
	return append(known, rest)
}

// machineWithIP returns the machine that one of upstream's addresses leads to. It reports false for an IP that is not the fabric's.
func (s *sources) machineWithIP(ip netip.Addr) (machine, bool) {
	host := s.files.ByIP(ip)
	own := s.onFabric(nil, []netip.Addr{ip})
	hasPort := host != nil && hasPortFor(host, ip)
	if len(own) == 0 && !hasPort {
		return machine{}, false
	}
	m := machine{Host: query.Host{IPs: []netip.Addr{ip}}}
	if host != nil && (s.engine != nil || len(s.onFabric(host, own)) > 0) {
		m = s.machineOf(host)
	}
	m.own = own
	return m, true
}

// vetName returns the name that an answer's node advertises, or "" if an operator has given that name to another host.
func (s *search) vetName(ctx context.Context, answer query.Answer) (string, error) {
	name := answer.Name
	filesAgree := slices.ContainsFunc(s.files.Bindings(name), func(b inventory.Binding) bool {
		return b.Own && slices.Contains(b.Host.Ports, answer.GUID)
	})
	if !query.ValidName(name) || filesAgree {
		return name, nil
	}
	machines, err := s.machinesNamed(ctx, name)
	isConfigured := len(machines) > 0 && !machines[0].isInferred
	isTheNodes := slices.ContainsFunc(machines, func(m machine) bool { return s.describes(answer, m) })
	if isConfigured && !isTheNodes {
		return "", err
	}
	return name, err
}

// describes reports whether an answer's node is a machine. A guest is heard on its host's ports, so
// those count only for a machine with no IP. A node's own GUID is that of a port unless it is a guest.
func (s *sources) describes(answer query.Answer, m machine) bool {
	hasGUID := slices.Contains(m.Ports, answer.GUID)
	hasIP := len(s.onFabric(nil, common(ipsOf(answer.Endpoints), m.IPs))) > 0
	hasPort := len(m.own) == 0 && overlap(portsOf(answer.Endpoints), m.Ports)
	return hasGUID || hasIP || hasPort
}

// preferAdvertiser gives a name that was only inferred to another node that advertises it.
// The fabric is asked for such a node only if there is nothing else to serve.
func (s *search) preferAdvertiser(ctx context.Context, inferred query.Answer) query.Answer {
	target := s.query.Target
	cached := s.engine.Entries(target)
	anotherAdvertisesIt := len(cached) > 0 && cached[0].GUID != inferred.GUID
	if len(inferred.Endpoints) > 0 && !anotherAdvertisesIt {
		return inferred
	}
	advertiser, err := s.askEngine(ctx, target, query.Host{})
	if err != nil || len(advertiser.Endpoints) == 0 {
		return inferred
	}
	s.warn(fmt.Sprintf("node %s advertises %s, but the files give names such as %[2]s-ib0 no address of that node",
		advertiser.GUID, target.Name))
	return advertiser
}
