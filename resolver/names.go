package resolver

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/internal/view"
	"github.com/ibarp/coredns-ibarp/resolver/inventory"
)

// configuredHost returns the host to which the files or upstream tie a name. It
// is nil if they leave the name free for a node to advertise. listed is the files' own.
func (s *search) configuredHost(ctx context.Context, name string, listed *inventory.Host) (*inventory.Host, error) {
	var host inventory.Host
	if listed != nil {
		host = *listed
	}
	if s.upstream != nil && !s.usable(host.IPs) {
		answer := s.upstream.cached(name)
		if !answer.isFresh() && !s.fromMemory {
			patience := time.Until(s.deadline)
			if answer.isUsable() || s.portsWillDo(listed) {
				patience /= 2 // the fabric needs the rest
			}
			answer = s.upstream.await(ctx, name, patience)
		}
		view.LeaseIn(ctx).EndBy(answer.freshUntil)
		if answer.err != nil {
			return nil, answer.err
		}
		s.addUpstream(&host, name, answer.ips)
	}
	if len(host.Ports) == 0 && !s.usable(host.IPs) {
		return nil, nil
	}
	return new(host), nil // a copy, so that a name with no host allocates none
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

// checkName takes the node's name away if an operator has given it to another host.
func (s *search) checkName(ctx context.Context) error {
	name := s.node.Name
	listed := s.files.ByName(name)
	if name == "" || listed != nil && slices.Contains(listed.Ports, s.node.GUID) {
		return nil
	}
	host, err := s.configuredHost(ctx, name, listed)
	if host != nil && !s.nodeIs(host) {
		s.node.Name = ""
	}
	return err
}

// nodeIs goes by a host's IPs if it can. A node's GUID is that of one of its ports, unless it is a guest on them.
func (s *search) nodeIs(host *inventory.Host) bool {
	return slices.Contains(host.Ports, s.node.GUID) || slices.ContainsFunc(s.node.Endpoints, func(e ibarp.Endpoint) bool {
		holds := slices.ContainsFunc(e.IPs, func(ip netip.Addr) bool { return slices.Contains(host.IPs, ip) && s.isFabricIP(host, ip) })
		return holds || !s.usable(host.IPs) && slices.Contains(host.Ports, e.GID.GUID())
	})
}
