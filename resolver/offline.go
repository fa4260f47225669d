package resolver

import (
	"context"
	"slices"

	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/resolver/inventory"
)

// Aliases returns t, and then each IP and port GUID that the files, or upstream
// for a name, give its host. It never asks the fabric.
func (r *Resolver) Aliases(ctx context.Context, t ibarp.Target) []ibarp.Target {
	s := r.newSearch(t, Options{}, nil)
	var host *inventory.Host
	switch {
	case t.IP.IsValid() || t.GUID != 0:
		host = listedIn(s.files, t)
	case ibarp.ValidName(t.Name):
		host = s.files.ByName(t.Name)
		if configured, err := s.configuredHost(ctx, t.Name, host); err == nil {
			host = configured
		}
	}

	targets := []ibarp.Target{t}
	if host == nil {
		return targets
	}
	for _, ip := range host.IPs {
		targets = append(targets, ibarp.Target{IP: ip})
	}
	for _, port := range host.Ports {
		targets = append(targets, ibarp.Target{GUID: port})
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

// listedHost returns the host in the files that the node is, if any.
func (s *search) listedHost() *inventory.Host {
	for _, e := range s.node.Endpoints {
		for _, ip := range e.IPs {
			if host := s.files.ByIP(ip); host != nil && s.engine != nil && s.engine.OnLink(ip) {
				return host
			}
		}
	}
	if len(s.node.Endpoints) == 0 {
		return nil
	}
	return s.files.ByPort(s.node.GUID)
}
