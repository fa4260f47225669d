package resolver

import (
	"cmp"
	"context"
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/inventory"
)

// The engine takes a machine's addresses on trust. These rules use its answer to
// find where the files' list was wrong or short, and ask again.

// askForMachine asks the engine for a machine, and adds the endpoints that only the files know.
func (s *search) askForMachine(ctx context.Context, target query.Target, m machine) (query.Answer, error) {
	answer, err := s.askWithoutStrangers(ctx, target, m)
	if answer.Floats || len(m.filed) == 0 {
		return answer, err
	}
	return s.addFiled(ctx, target, m, answer, err)
}

// askWithoutStrangers leaves out each of the machine's ports on which somebody else is heard.
func (s *search) askWithoutStrangers(ctx context.Context, target query.Target, m machine) (query.Answer, error) {
	host := m.Host
	for {
		answer, err := s.askEngine(ctx, target, host)
		if answer.Floats {
			return answer, err
		}
		wrong := common(host.Ports, s.strangersPorts(answer, m))
		if len(wrong) == 0 {
			return s.dropStrangers(answer, m), err
		}
		host.Ports = without(host.Ports, wrong)
		if slices.Contains(wrong, target.GUID) {
			target = query.Target{}
		}
		if target.IsZero() && !host.HasAddresses() {
			return query.Answer{GUID: m.GUID}, query.ErrOffLink
		}
	}
}

// strangersPorts returns the ports on which an answer has endpoints that are not the machine's.
func (s *sources) strangersPorts(answer query.Answer, m machine) []hw.GUID {
	var ports []hw.GUID
	isGuest := isGuestOn(answer, m)
	for _, e := range slices.Concat(answer.Endpoints, answer.Unreached, answer.Dead) {
		if isGuest && e.Kind == query.Aware || s.isStranger(e, answer, m) {
			ports = append(ports, e.Port())
		}
	}
	return ports
}

// dropStrangers removes the strangers that no port of the machine has brought in, but the target itself.
func (s *sources) dropStrangers(answer query.Answer, m machine) query.Answer {
	isOurs := func(e query.Endpoint) bool { return !s.isStranger(e, answer, m) }
	kept := answer
	kept.Endpoints = filter(answer.Endpoints, isOurs)
	kept.Unreached = filter(answer.Unreached, isOurs)
	kept.Dead = filter(answer.Dead, isOurs)
	return kept
}

// isGuestOn reports whether an answer's aware node merely uses a port of a machine whose IPs a legacy node holds.
func isGuestOn(answer query.Answer, m machine) bool {
	holdsAnIP := slices.ContainsFunc(answer.Holders, func(h query.IPHolder) bool { return h.GUID == answer.GUID })
	anotherHoldsThem := len(answer.Holders) > 0 && !holdsAnIP
	return answer.Listed && answer.GUID != m.GUID && anotherHoldsThem
}

// isStranger reports whether only a port ties a legacy endpoint to a machine, and there is better evidence that it is somebody else's.
func (s *sources) isStranger(e query.Endpoint, answer query.Answer, m machine) bool {
	if e.Kind != query.Legacy || overlap(e.IPs, m.IPs) {
		return false
	}
	hasAnotherMachinesIP := slices.ContainsFunc(e.IPs, func(ip netip.Addr) bool {
		other := s.files.ByIP(ip)
		return other != nil && len(s.files.OwnPorts(other)) > 0 && other.GUID() != m.GUID
	})
	// Containers share a port.
	sharesPort := slices.ContainsFunc(liveEndpoints(answer), func(other query.Endpoint) bool {
		return other.GID == e.GID && other.PKey == e.PKey && other.QPN != e.QPN
	})
	return hasAnotherMachinesIP || sharesPort
}

// liveEndpoints returns an answer's endpoints that are not known to be dead, whether they are served or not.
func liveEndpoints(answer query.Answer) []query.Endpoint {
	return filter(slices.Concat(answer.Endpoints, answer.Unreached), func(e query.Endpoint) bool { return !e.Bare })
}

// lookupUnconfigured is for a target that nobody has configured. Its answer may still
// lead to a host in the files, by another of its addresses. It then gets that host's name and other ports.
func (s *search) lookupUnconfigured(ctx context.Context) (query.Answer, error) {
	target := s.query.Target
	alone, aloneErr := s.askEngine(ctx, target, query.Host{})
	host := s.hostBehind(alone)
	if host == nil {
		return alone, aloneErr
	}
	m := s.machineOf(host)
	joined, err := s.askForMachine(ctx, target, m)
	if err != nil {
		return joined, err
	}
	isSeveral := len(s.splitMachine(m, joined.Holders)) > 1
	// The host was found by another IP of the holder, and that IP may float as well.
	mayBeAnothers := joined.Proxied || joined.Floats && !joined.Listed
	onlySharesPort := !sharesEndpoint(alone, joined)
	if isSeveral || mayBeAnothers || onlySharesPort {
		return alone, aloneErr
	}
	joined.Name = cmp.Or(m.Name, joined.Name)
	return joined, nil
}

// hostBehind returns the host in the files that has a live endpoint's IP or the node's GUID, or nil.
func (s *search) hostBehind(answer query.Answer) *inventory.Host {
	live := liveEndpoints(answer)
	if s.inventory == nil || len(live) == 0 {
		return nil
	}
	links := s.links.For(s.query.Scope)
	for _, e := range live {
		for _, ip := range e.IPs {
			floats := ip != s.query.Target.IP && slices.Contains(e.Floating, ip)
			host := s.files.ByIP(ip)
			if host != nil && !floats && links.OnLink(ip) {
				return host
			}
		}
	}
	// A node's GUID is that of one of its ports, unless it is a guest on them.
	host := s.files.ByPort(answer.GUID)
	if host != nil && slices.Contains(s.files.OwnPorts(host), answer.GUID) {
		return host
	}
	return nil
}

// sharesEndpoint reports whether the later of two answers still has one of the earlier one's endpoints, in any state.
func sharesEndpoint(earlier, later query.Answer) bool {
	remaining := slices.Concat(later.Endpoints, later.Unreached, later.Dead)
	return slices.ContainsFunc(liveEndpoints(earlier), func(e query.Endpoint) bool {
		return slices.ContainsFunc(remaining, func(other query.Endpoint) bool {
			return other.GID == e.GID && other.QPN == e.QPN && other.PKey == e.PKey
		})
	})
}
