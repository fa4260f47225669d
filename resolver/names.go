package resolver

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/resolver/inventory"
)

// findName serves a name for which the files have no usable IP. listed is what
// they do have, or nil.
func (s *search) findName(ctx context.Context, listed *inventory.Host) error {
	name := s.target.Name
	if !ibarp.ValidName(name) {
		return ibarp.ErrNotFound
	}
	host, err := s.configuredHost(ctx, name, listed)
	switch {
	case err != nil && s.options.Full && listed != nil && len(listed.Ports) > 0:
		return s.findHost(ctx, listed) // its ports need no upstream
	case err != nil:
		return err
	case host.Name != "":
		return s.findHost(ctx, &host)
	}
	return s.findUnlisted(ctx)
}

// configuredHost returns the host to which the files or upstream tie a name. It
// is zero if they leave the name free for a node to advertise.
func (s *search) configuredHost(ctx context.Context, name string, listed *inventory.Host) (inventory.Host, error) {
	var host inventory.Host
	if listed != nil {
		host = *listed
	}
	if s.upstream != nil && !s.usable(host.IPs) {
		answer, fresh := s.upstream.cached(name)
		if !fresh && !s.fromMemory {
			answer = s.upstream.await(ctx, strings.Clone(name))
		}
		if answer.err != nil {
			return inventory.Host{}, answer.err
		}
		s.addUpstream(&host, name, answer.ips)
	}
	if len(host.Ports) == 0 && !s.usable(host.IPs) {
		return inventory.Host{}, nil
	}
	return host, nil
}

// addUpstream joins upstream's addresses for a name with what the files know of them.
func (s *search) addUpstream(host *inventory.Host, name string, ips []netip.Addr) {
	if host.Name == "" {
		host.Name = name
	}
	host.IPs = ips // those that it had are off-link
	for _, ip := range ips {
		other := s.files.ByIP(ip)
		if other == nil || !s.isFabricIP(other, ip) {
			continue
		}
		host.IPs = union(host.IPs, other.IPs)
		if len(other.Ports) > 0 && !slices.Contains(host.Ports, other.Ports[0]) {
			host.Ports = slices.Sorted(slices.Values(union(host.Ports, other.Ports)))
			host.Endpoints = slices.Concat(host.Endpoints, other.Endpoints)
		}
	}
}

// union changes neither list, and returns a itself if b adds nothing.
func union[T comparable](a, b []T) []T {
	a = slices.Clip(a)
	for _, v := range b {
		if !slices.Contains(a, v) {
			a = append(a, v)
		}
	}
	return a
}

// checkAdvertisedName takes the node's name away if an operator has given it to another host.
func (s *search) checkAdvertisedName(ctx context.Context) error {
	name := s.node.Name
	if name == "" {
		return nil
	}
	host, err := s.configuredHost(ctx, name, s.files.ByName(name))
	if err != nil {
		return err
	}
	owns := func(e ibarp.Endpoint) bool {
		return holdsAny(&e, host.IPs) || !s.usable(host.IPs) && slices.Contains(host.Ports, e.GID.GUID())
	}
	if host.Name != "" && !slices.ContainsFunc(s.node.Endpoints, owns) {
		s.node.Name = ""
	}
	return nil
}

func holdsAny(e *ibarp.Endpoint, ips []netip.Addr) bool {
	return slices.ContainsFunc(e.IPs, func(ip netip.Addr) bool { return slices.Contains(ips, ip) })
}
