package resolver

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/resolver/inventory"
)

// searchTime bounds a whole lookup: upstream, the fabric and the SA together.
const searchTime = 2 * time.Second

var noFiles inventory.Inventory

func (r *Resolver) currentFiles() *inventory.Inventory {
	if r.inventory == nil {
		return &noFiles
	}
	return r.inventory.Current()
}

// A search says which addresses a target has, and puts them to the engine, one machine at a time.
type search struct {
	*Resolver
	target  ibarp.Target
	options Options
	// files stays the same throughout, even if they are reread meanwhile.
	files    *inventory.Inventory
	deadline time.Time
	// fromMemory makes do with upstream's last answers.
	fromMemory, wantsRoutes bool

	node   *ibarp.Node
	routes []ibarp.Route
	// configured is set if an operator has given the node its name.
	configured bool
}

// A machine is what an operator has configured for a target.
type machine struct {
	ibarp.Group
	// own has those of the group's on-link IPs that are the name's own.
	own []netip.Addr
	// alias is set if the name is no more than an alias on it.
	alias bool
	// inferred is set if nobody has configured the name, but only one such as NAME-ib0.
	inferred bool
}

func (r *Resolver) newSearch(t ibarp.Target, o Options, into *ibarp.Node) search {
	return search{Resolver: r, target: t, options: o, node: into, files: r.currentFiles(), deadline: time.Now().Add(searchTime)}
}

func (s *search) run(ctx context.Context) error {
	*s.node = ibarp.Node{Endpoints: s.node.Endpoints[:0]}
	switch err := s.checkScope(); {
	case err != nil:
		return err
	case s.options.LID != 0:
		return s.runForLID(ctx)
	case s.options.Pool == "" && (!s.options.Survey || s.target != ibarp.Target{}):
		return s.runForTarget(ctx)
	case s.engine == nil:
		return ibarp.ErrNotFound
	}
	return s.put(ctx, &ibarp.Query{Pool: s.options.Pool})
}

// checkScope comes first, as a name in the files exists whatever the engine says.
func (s *search) checkScope() error {
	switch {
	case s.options.Scope == ibarp.Scope{}:
		return nil
	case s.engine == nil:
		return ibarp.ErrOffLink
	}
	return s.engine.CheckScope(s.options.Scope)
}

func (s *search) runForTarget(ctx context.Context) error {
	machines, err := s.machines(ctx)
	switch {
	case err != nil:
		return err
	case s.engine == nil && len(machines) == 0:
		return ibarp.ErrNotFound
	case s.engine == nil:
		s.serveOffline(s.inTurn(machines)[0])
	case len(machines) == 0:
		err = s.askForStranger(ctx)
	default:
		err = s.askForAny(ctx, machines, s.askForMachine)
		if err == nil && machines[0].inferred {
			s.preferAdvertiser(ctx)
		}
	}
	if err == nil && s.options.Name && !s.configured {
		return s.checkName(ctx)
	}
	return err
}

// machines returns none for a target that nobody has configured.
func (s *search) machines(ctx context.Context) ([]machine, error) {
	t := s.target
	if !t.IP.IsValid() && t.GUID == 0 {
		return s.machinesNamed(ctx, t.Name)
	}
	switch host := listedIn(s.files, t); {
	case host == nil:
	case t.GUID != 0 || hasEndpoint(host, t.IP) || len(s.onLink(host, []netip.Addr{t.IP})) > 0:
		group := s.groupOf(host)
		group.Name = cmp.Or(s.files.NameOf(t.IP), group.Name)
		return []machine{{Group: group}}, nil
	case s.engine == nil:
		return []machine{{Group: ibarp.Group{Name: host.Name, IPs: []netip.Addr{t.IP}}}}, nil
	}
	return nil, nil
}

// listedIn returns the host that has an IP or a port, or nil.
func listedIn(files *inventory.Inventory, t ibarp.Target) *inventory.Host {
	if t.IP.IsValid() {
		return files.ByIP(t.IP)
	}
	return files.ByPort(t.GUID)
}

// onLink returns those of a host's IPs that can be the fabric's, and are not just
// a management network's. The host is nil if the files do not have it.
func (s *search) onLink(host *inventory.Host, ips []netip.Addr) []netip.Addr {
	switch {
	case s.engine != nil:
		return keep(ips, s.engine.OnLink)
	case host == nil:
		return ips
	}
	return common(ips, s.files.LikelyOnFabric(host))
}

func hasEndpoint(host *inventory.Host, ip netip.Addr) bool {
	return slices.ContainsFunc(host.Endpoints, func(e inventory.Endpoint) bool { return slices.Contains(e.IPs, ip) })
}

// groupOf must not call the engine, which calls it.
func (s *search) groupOf(host *inventory.Host) ibarp.Group {
	group := ibarp.Group{Name: host.Name, GUID: host.GUID(), IPs: host.IPs, Ports: s.files.OwnPorts(host)}
	if s.engine == nil {
		group.IPs = s.files.LikelyOnFabric(host)
	}
	for _, e := range host.Endpoints {
		group.Endpoints = append(group.Endpoints, ibarp.Endpoint{GID: e.GID, QPN: e.QPN, LID: e.LID, PKey: e.PKey, Rate: e.Rate, IPs: e.IPs})
	}
	return group
}

// askForStranger is for a target that nobody has configured. The answer may
// still lead to a host in the files, by another of its addresses.
func (s *search) askForStranger(ctx context.Context) error {
	joined, err := s.askEngine(ctx, s.target, ibarp.Group{})
	if err == nil && joined != nil && len(s.keepApart(machine{Group: s.groupOf(joined)})) > 1 {
		return s.put(ctx, &ibarp.Query{Target: s.target})
	}
	return err
}

// askForMachine serves only the target's own part of a machine that the fabric shows to be several.
func (s *search) askForMachine(ctx context.Context, m machine) error {
	if err := s.askForPart(ctx, m); err != nil {
		return err
	}
	parts := s.keepApart(m)
	if len(parts) == 1 {
		return nil
	}
	return s.askForAny(ctx, keep(parts, func(p machine) bool {
		return len(p.own) > 0 || slices.Contains(p.IPs, s.target.IP) || slices.Contains(p.Ports, s.target.GUID) ||
			s.target.Name != "" && len(m.own) == 0
	}), s.askForPart)
}

// askForPart gives a host's name the best port, and any other name its own IP.
func (s *search) askForPart(ctx context.Context, m machine) (err error) {
	t, group := s.target, m.Group
	name := t.Name
	t.Name, group.IPs = "", union(m.own, m.IPs)
	ip, isHostsName := m.soleIP()
	if name != "" && !isHostsName {
		group.Name = "" // so as to hear what the node calls itself
		_, err = s.askEngine(ctx, ibarp.Target{IP: ip}, group)
		if isHostsName = s.node.Name == name; !isHostsName && s.isAnotherNode(ip, m) {
			s.node.Endpoints, s.routes = s.node.Endpoints[:0], nil
		}
	}
	if name == "" || isHostsName {
		if name != "" {
			group.Name = name
		}
		_, err = s.askEngine(ctx, t, group)
	}
	s.label(m)
	if errors.Is(err, ibarp.ErrNotFound) || errors.Is(err, ibarp.ErrOffLink) {
		return nil // it exists, with no live endpoint
	}
	return err
}

// soleIP returns the one IP that a name has, or reports that it has none or
// several, and so names a host. One of each family counts as one.
func (m *machine) soleIP() (ip netip.Addr, isHostsName bool) {
	v4 := keep(m.own, netip.Addr.Is4)
	if len(m.own) == 0 || len(v4) > 1 || len(m.own)-len(v4) > 1 {
		return ip, true
	}
	return union(v4, m.own)[0], false
}

// label gives the answer the machine's name, and puts the name's own IPs before the machine's others.
func (s *search) label(m machine) {
	if s.configured = m.Name != ""; s.configured {
		s.node.Name = m.Name
	}
	for i := range s.node.Endpoints {
		e := &s.node.Endpoints[i]
		if own := common(m.own, e.IPs); len(own) > 0 {
			e.IPs = union(own, e.IPs)
		}
	}
}

// askEngine also returns the host in the files to which the engine has joined a target that came without a group.
func (s *search) askEngine(ctx context.Context, t ibarp.Target, group ibarp.Group) (joined *inventory.Host, err error) {
	q := ibarp.Query{Target: t, Group: group}
	if s.inventory != nil {
		reader := search{Resolver: s.Resolver, files: s.files} // a copy, so that s stays off the heap
		q.GroupOf = func(t ibarp.Target) (ibarp.Group, bool) {
			other := listedIn(reader.files, t)
			if other == nil || t.GUID != 0 && !slices.Contains(reader.files.OwnPorts(other), t.GUID) {
				return ibarp.Group{}, false
			}
			if joined == nil {
				joined = other
			}
			return reader.groupOf(other), true
		}
	}
	err = s.put(ctx, &q)
	return joined, err
}

func (s *search) put(ctx context.Context, q *ibarp.Query) (err error) {
	q.LIDs, q.PrimaryOnly, q.Deadline = s.options.Full, s.target.Name != "", s.deadline
	q.Scope, q.AllPorts, q.Survey = s.options.Scope, s.options.AllPorts, s.options.Survey
	*s.node = ibarp.Node{Endpoints: s.node.Endpoints[:0]}
	if s.wantsRoutes {
		s.routes, err = s.engine.Routes(ctx, q, s.node)
		return err
	}
	return s.engine.Lookup(ctx, q, s.node)
}

// serveOffline has no engine to find the ports of the IPs for which no file names one.
// Each stands for an endpoint of its own, unless it can only be on one that is in the answer.
func (s *search) serveOffline(m machine) {
	group, lacksIP := m.Group, func(e ibarp.Endpoint) bool { return len(e.IPs) == 0 }
	if !s.options.Full {
		group.Endpoints = slices.DeleteFunc(group.Endpoints, lacksIP)
	}
	loose := keep(group.IPs, func(ip netip.Addr) bool {
		return !slices.ContainsFunc(group.Endpoints, func(e ibarp.Endpoint) bool { return slices.Contains(e.IPs, ip) })
	})
	_, several := (&machine{own: loose}).soleIP()
	switch {
	case !slices.ContainsFunc(group.Endpoints, lacksIP):
		for _, ip := range loose {
			group.Endpoints = append(group.Endpoints, ibarp.Endpoint{IPs: []netip.Addr{ip}})
		}
	case len(group.Endpoints) == 1 && !several:
		group.Endpoints[0].IPs = loose
	}
	t := s.target
	if ip, isHostsName := m.soleIP(); !isHostsName {
		t = ibarp.Target{IP: ip}
	}
	ibarp.Offline(s.standIn, &ibarp.Query{Target: t, Group: group}, s.node)
	s.label(m)
}
