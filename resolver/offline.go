package resolver

import (
	"cmp"
	"context"
	"slices"

	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/resolver/inventory"
)

// Aliases returns t, and then each IP and port GUID that the files, or upstream
// for a name, give its host. It never asks the fabric.
func (r *Resolver) Aliases(ctx context.Context, t ibarp.Target) []ibarp.Target {
	s := r.newSearch(t, Options{}, nil)
	var machines []machine
	if host := listedIn(s.files, t); host != nil {
		machines = []machine{{Group: s.groupOf(host)}}
	} else if t.Name != "" {
		var err error
		if machines, err = s.machinesNamed(ctx, t.Name); err != nil {
			machines, _ = s.listedMachines(t.Name)
		}
	}

	targets := []ibarp.Target{t}
	for _, m := range machines {
		for _, ip := range m.IPs {
			targets = append(targets, ibarp.Target{IP: ip})
		}
		for _, port := range m.Ports {
			targets = append(targets, ibarp.Target{GUID: port})
		}
	}
	if i := slices.Index(targets[1:], t); i >= 0 {
		targets = slices.Delete(targets, i+1, i+2)
	}
	return targets
}

// NameOf returns the name with most authority for a node in the engine's cache,
// or "". It asks neither the fabric nor upstream, whose last answers it uses.
func (r *Resolver) NameOf(node *ibarp.Node) string {
	named := *node
	s := search{Resolver: r, files: r.currentFiles(), node: &named, fromMemory: true}
	if host := s.listedHost(); host != nil && host.Name != "" {
		return host.Name
	}
	if s.checkName(context.Background()) != nil {
		return ""
	}
	return named.Name
}

// listedHost returns the host in the files that the node is, if any. An IP that
// floats on it counts for less than its port, and on an aware node for nothing.
func (s *search) listedHost() *inventory.Host {
	if len(s.node.Endpoints) == 0 {
		return nil
	}
	var byIP []*inventory.Host
	for _, e := range s.node.Endpoints {
		ips := s.onLink(nil, e.IPs)
		if e.Kind == ibarp.Aware {
			ips = ips[:min(1, len(ips))]
		}
		for _, ip := range ips {
			byIP = append(byIP, s.files.ByIP(ip))
		}
	}
	if byPort := s.files.ByPort(s.node.GUID); cmp.Or(byIP...) == nil || byPort != nil && slices.Contains(byIP, byPort) {
		return byPort
	}
	return cmp.Or(byIP...)
}
