package resolver

import (
	"context"
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/inventory"
)

// These methods describe what is already known. None of them asks the fabric.

// Knows reports whether the files, upstream's last answers or the engine's cache have a host name.
func (r *Resolver) Knows(name string) bool {
	isInFiles := len(r.Files().Bindings(name)) > 0
	isUpstream := r.upstream != nil && len(r.upstream.cached(name).ips) > 0
	isCached := r.engine != nil && len(r.engine.Entries(query.Target{Name: name})) > 0
	return isInFiles || isUpstream || isCached
}

// Aliases returns a target, and then each other IP and port GUID that is configured for its host.
func (r *Resolver) Aliases(ctx context.Context, target query.Target) []query.Target {
	aliases := []query.Target{target}
	add := func(alias query.Target) {
		if !slices.Contains(aliases, alias) {
			aliases = append(aliases, alias)
		}
	}
	for _, m := range r.newSearch(query.Query{Target: target}, nil).configuredMachines(ctx) {
		for _, ip := range m.IPs {
			add(query.Target{IP: ip})
		}
		for _, port := range m.Ports {
			add(query.Target{GUID: port})
		}
	}
	return aliases
}

// configuredMachines makes do with the files if upstream fails.
func (s *search) configuredMachines(ctx context.Context) []machine {
	target := s.query.Target
	if host := s.listedHost(target); host != nil {
		return []machine{s.machineOf(host)}
	}
	if target.Name == "" {
		return nil
	}
	machines, err := s.machinesNamed(ctx, target.Name)
	if err != nil {
		machines, _ = s.listedMachines(target.Name)
	}
	return machines
}

// NameOf returns the name with the most authority for a node in the engine's cache, or "".
// It uses upstream's last answers, and does not ask it.
func (r *Resolver) NameOf(node query.Answer) string {
	s := r.newSearch(query.Query{}, nil)
	s.fromMemory = true
	if host := s.hostOf(node); host != nil && host.Name != "" {
		return host.Name
	}
	name, err := s.vetName(context.Background(), node)
	if err != nil {
		return ""
	}
	return name
}

// NameOfPort is NameOf for a port that no engine speaks for, and the IPs that it answers for.
func (r *Resolver) NameOfPort(port hw.GUID, ips []netip.Addr) string {
	endpoint := query.Endpoint{GID: hw.NewGID(hw.DefaultPrefix, port), IPs: ips}
	return r.NameOf(query.Answer{GUID: port, Endpoints: []query.Endpoint{endpoint}})
}

// hostOf returns the host in the files that a node is, or nil. The node may hold another host's
// floating IP. So a host that has the node's port too wins, and only an aware node's primary IPs count.
func (s *sources) hostOf(node query.Answer) *inventory.Host {
	if len(node.Endpoints) == 0 {
		return nil
	}
	var byIP []*inventory.Host
	for _, e := range node.Endpoints {
		ips := s.onFabric(nil, e.IPs)
		if e.Kind == query.Aware && len(ips) > 1 {
			ips = ips[:1]
		}
		for _, ip := range ips {
			if host := s.files.ByIP(ip); host != nil {
				byIP = append(byIP, host)
			}
		}
	}
	byPort := s.files.ByPort(node.GUID)
	if len(byIP) == 0 || slices.Contains(byIP, byPort) {
		return byPort
	}
	return byIP[0]
}

// Contradictions describes each host in the files that has an IP of one of some nodes,
// and that the cache shows to be several machines.
func (r *Resolver) Contradictions(entries []query.Entry) []string {
	if r.engine == nil {
		return nil
	}
	s := r.newSearch(query.Query{}, nil)
	var found []string
	for _, host := range s.hostsWithIPsOf(entries) {
		m := s.machineOf(host)
		holders, _ := s.holdersOf(m, r.engine.IPHolders(m.IPs))
		if text := s.contradiction(m, holders); text != "" {
			found = append(found, text)
		}
	}
	return found
}

func (s *sources) hostsWithIPsOf(entries []query.Entry) []*inventory.Host {
	var hosts []*inventory.Host
	seen := map[*inventory.Host]bool{}
	for _, entry := range entries {
		for _, e := range entry.Endpoints {
			for _, ip := range e.IPs {
				if host := s.files.ByIP(ip); host != nil && !seen[host] {
					seen[host] = true
					hosts = append(hosts, host)
				}
			}
		}
	}
	return hosts
}
