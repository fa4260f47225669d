package resolver

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/mono"
	"github.com/ibarp/coredns-ibarp/internal/view"
	"github.com/ibarp/coredns-ibarp/resolver/inventory"
)

// searchTime bounds a whole lookup: upstream, the fabric and the SA together.
const searchTime = 2 * time.Second

// sources is what one lookup reads. It stays the same throughout, even if the files or the links change meanwhile.
// Its methods weigh what is known, and ask nobody.
type sources struct {
	*Resolver
	files *inventory.Inventory
	// links is nil without an engine.
	links *ibarp.Links
}

// A search finds out which addresses a target has, and puts them to the engine, one machine at a time.
// All its questions to the engine share one start time, one deadline and one lease.
type search struct {
	sources
	query query.Query
	lease *view.Lease
	// fromMemory is set if upstream's last answers have to do.
	fromMemory bool
	// isConfigured is set once an operator's name has been given to the answer.
	isConfigured bool
}

func (r *Resolver) newSearch(q query.Query, lease *view.Lease) *search {
	s := &search{sources: sources{Resolver: r, files: r.Files()}, query: q, lease: lease}
	s.query.Deadline = min(cmp.Or(q.Deadline, mono.Never), mono.Now().Add(searchTime))
	if lease == nil {
		s.lease = view.NewLease()
	}
	if r.engine != nil {
		s.links = r.engine.Links()
	}
	return s
}

func (s *search) timeLeft() time.Duration { return s.query.Deadline.Sub(mono.Now()) }

func (s *search) run(ctx context.Context) (query.Answer, error) {
	// The scope comes first, as a name in the files exists whatever the engine says.
	if err := s.CheckScope(s.query.Scope); err != nil {
		return query.Answer{}, err
	}
	target := s.query.Target
	isOwnSurvey := s.query.Survey && target.IsZero()
	switch {
	case target.LID != 0:
		return lidSearch{s}.lookupLID(ctx)
	case target.Pool == "" && !isOwnSurvey:
		return s.lookupHost(ctx)
	case s.engine == nil:
		return query.Answer{}, query.ErrNotFound
	}
	return s.askEngine(ctx, target, query.Host{})
}

// lookupHost finds the host that has a name, an IP or a GUID.
func (s *search) lookupHost(ctx context.Context) (query.Answer, error) {
	machines, err := s.machines(ctx)
	if err != nil {
		return query.Answer{}, err
	}
	answer, err := s.lookupMachines(ctx, machines)
	if err == nil && s.query.Named && !s.isConfigured {
		answer.Name, err = s.vetName(ctx, answer)
	}
	return answer, err
}

func (s *search) lookupMachines(ctx context.Context, machines []machine) (query.Answer, error) {
	switch {
	case s.engine == nil && len(machines) == 0:
		return query.Answer{}, query.ErrNotFound
	case s.engine == nil:
		return s.answerFromFiles(s.rankMachines(machines)[0]), nil
	case len(machines) == 0:
		return s.lookupUnconfigured(ctx)
	}
	answer, err := s.lookupAny(ctx, machines, s.lookupMachine)
	if err == nil && machines[0].isInferred {
		answer = s.preferAdvertiser(ctx, answer)
	}
	return answer, err
}

// machines returns those that are configured for the target, if any are.
func (s *search) machines(ctx context.Context) ([]machine, error) {
	target := s.query.Target
	if !target.IP.IsValid() && target.GUID == 0 {
		return s.machinesNamed(ctx, target.Name)
	}
	host := s.listedHost(target)
	if host == nil {
		return nil, nil
	}
	ips := []netip.Addr{target.IP}
	isOnFabric := target.GUID != 0 || hasPortFor(host, target.IP) || len(s.onFabric(host, ips)) > 0
	if isOnFabric {
		m := s.machineOf(host)
		m.Name = cmp.Or(s.files.NameOf(target.IP), m.Name)
		return []machine{m}, nil
	}
	// A management IP does not lead to its host's ports. With no engine, it is served as it stands.
	if s.engine == nil {
		return []machine{{Host: query.Host{Name: host.Name, IPs: ips}}}, nil
	}
	return nil, nil
}

// onFabric returns those of a host's IPs that can be the fabric's, and are not just a management
// network's. With no engine it goes by the files. The host is nil if the files do not have it.
func (s *sources) onFabric(host *inventory.Host, ips []netip.Addr) []netip.Addr {
	switch {
	case s.links != nil:
		return filter(ips, s.links.OnLink)
	case host == nil:
		return ips
	}
	return common(ips, s.files.LikelyOnFabric(host))
}

// lookupMachine serves a machine. If the fabric shows it to be several, it serves only the target's own part.
func (s *search) lookupMachine(ctx context.Context, m machine) (query.Answer, error) {
	answer, err := s.lookupPart(ctx, m)
	if err != nil {
		return answer, err
	}
	parts := s.splitMachine(m, answer.Holders)
	if len(parts) == 1 {
		return answer, nil
	}
	target := s.query.Target
	nameHasNoIP := target.Name != "" && len(m.own) == 0
	parts = filter(parts, func(part machine) bool {
		hasTarget := len(part.own) > 0 || slices.Contains(part.IPs, target.IP) || slices.Contains(part.Ports, target.GUID)
		return hasTarget || nameHasNoIP
	})
	if len(parts) == 0 {
		return withoutEndpoints(answer), nil
	}
	return s.lookupAny(ctx, parts, s.lookupPart)
}

// lookupPart serves what is taken for one machine.
func (s *search) lookupPart(ctx context.Context, m machine) (query.Answer, error) {
	m.IPs = union(m.own, m.IPs)
	var answer query.Answer
	var err error
	if s.query.Target.Name == "" {
		answer, err = s.askForMachine(ctx, s.query.Target, m)
	} else {
		answer, err = s.askByName(ctx, m)
	}
	s.label(&answer, m)
	if errors.Is(err, query.ErrNotFound) || errors.Is(err, query.ErrOffLink) {
		return answer, nil // It is configured, so it exists, with no live endpoint.
	}
	return answer, err
}

// askByName gives a host's name the host's best port. It gives any other name that name's own IP.
// A name with one IP is the host's only if the node that has the IP advertises it.
func (s *search) askByName(ctx context.Context, m machine) (query.Answer, error) {
	name := s.query.Target.Name
	if ip, ok := soleIP(m.own); ok {
		m.Name = ""
		answer, err := s.askForMachine(ctx, query.Target{IP: ip}, m)
		if answer.Name != name {
			if s.isAnotherNode(answer, ip, m) {
				answer = withoutEndpoints(answer)
			}
			return answer, err
		}
	}
	m.Name = name
	answer, err := s.askForMachine(ctx, query.Target{}, m)
	answer.Name = name
	return answer, err
}

func withoutEndpoints(answer query.Answer) query.Answer {
	answer.Endpoints = nil
	return answer
}

// label gives an answer the machine's name, and puts the name's own IPs before the machine's others.
func (s *search) label(answer *query.Answer, m machine) {
	s.isConfigured = m.Name != ""
	if s.isConfigured {
		answer.Name = m.Name
	}
	for i := range answer.Endpoints {
		e := &answer.Endpoints[i]
		if own := common(m.own, e.IPs); len(own) > 0 {
			e.IPs = union(own, e.IPs)
		}
	}
}

// askEngine puts the search's query to the engine, for another target and host.
func (s *search) askEngine(ctx context.Context, target query.Target, host query.Host) (query.Answer, error) {
	q := s.query
	// This goes by the target that the user asked for, and not by the one that the engine gets.
	q.PrimaryOnly = q.Target.Name != ""
	q.Target = target
	q.Host = host
	answer, err := s.engine.Lookup(ctx, q, s.lease)
	s.query.Began = cmp.Or(s.query.Began, answer.Began)
	return answer, err
}

// peek asks the engine which endpoints answer for some IPs by a deadline. It returns none on any error.
func (s *search) peek(ctx context.Context, ips []netip.Addr, scope query.Scope, deadline mono.Time) []query.Endpoint {
	q := query.Query{Host: query.Host{IPs: ips}, Scope: scope, Asker: s.query.Asker, Deadline: deadline}
	answer, err := s.engine.Lookup(ctx, q, s.lease)
	if err != nil {
		return nil
	}
	return answer.Endpoints
}
