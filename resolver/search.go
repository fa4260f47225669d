package resolver

import (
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

// A search says which addresses a target has, and puts them to the engine, once.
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
}

func (r *Resolver) newSearch(t ibarp.Target, o Options, into *ibarp.Node) search {
	return search{Resolver: r, target: t, options: o, node: into, files: r.currentFiles(), deadline: time.Now().Add(searchTime)}
}

func (s *search) run(ctx context.Context) error {
	*s.node = ibarp.Node{Endpoints: s.node.Endpoints[:0]}
	host, err := s.host(ctx)
	switch {
	case err != nil:
		return err
	case s.engine != nil:
		err = s.askEngine(ctx, host)
	case host == nil:
		return ibarp.ErrNotFound
	default:
		s.serveOffline(host)
	}
	if err == nil && s.options.Name && (host == nil || host.Name == "") {
		return s.checkName(ctx)
	}
	return err
}

// host returns what an operator has configured for the target, or nil.
func (s *search) host(ctx context.Context) (*inventory.Host, error) {
	t := s.target
	if t.IP.IsValid() || t.GUID != 0 {
		if host := listedIn(s.files, t); host != nil && (t.GUID != 0 || s.isFabricIP(host, t.IP)) {
			return host, nil
		}
		return nil, nil
	}
	listed := s.files.ByName(t.Name)
	if !ibarp.ValidName(t.Name) && (listed == nil || !s.usable(listed.IPs)) {
		return nil, ibarp.ErrNotFound
	}
	host, err := s.configuredHost(ctx, t.Name, listed)
	if err != nil && s.portsWillDo(listed) {
		return listed, nil
	}
	return host, err
}

// portsWillDo reports whether a host can be served with no IP from upstream.
func (s *search) portsWillDo(listed *inventory.Host) bool {
	return s.options.Full && listed != nil && len(listed.Ports) > 0
}

// listedIn returns the host that has an IP or a port, or nil.
func listedIn(files *inventory.Inventory, t ibarp.Target) *inventory.Host {
	if t.IP.IsValid() {
		return files.ByIP(t.IP)
	}
	return files.ByPort(t.GUID)
}

// usable reports whether some of a name's addresses can be the fabric's, and
// not just those of a management network.
func (r *Resolver) usable(ips []netip.Addr) bool {
	return len(ips) > 0 && (r.engine == nil || slices.ContainsFunc(ips, r.engine.OnLink))
}

// isFabricIP reports whether one of a host's IPs is on-link, or else known to be on a port.
func (r *Resolver) isFabricIP(host *inventory.Host, ip netip.Addr) bool {
	return r.engine == nil || r.engine.OnLink(ip) || hasEndpoint(host, ip)
}

func hasEndpoint(host *inventory.Host, ip netip.Addr) bool {
	return slices.ContainsFunc(host.Endpoints, func(e inventory.Endpoint) bool { return slices.Contains(e.IPs, ip) })
}

// askEngine takes nil for a target that nobody has configured. The answer may
// still lead to a host in the files, by another of its addresses.
func (s *search) askEngine(ctx context.Context, host *inventory.Host) (err error) {
	q := ibarp.Query{Target: s.target, LIDs: s.options.Full, Deadline: s.deadline}
	if host != nil {
		q.Target.Name, q.Group = "", groupOf(host)
	}
	if s.inventory != nil {
		files := s.files
		q.GroupOf = func(t ibarp.Target) (ibarp.Group, bool) {
			if other := listedIn(files, t); other != nil {
				return groupOf(other), true
			}
			return ibarp.Group{}, false
		}
	}
	if s.wantsRoutes {
		s.routes, err = s.engine.Routes(ctx, &q, s.node)
	} else {
		err = s.engine.Lookup(ctx, &q, s.node)
	}
	if host != nil && (errors.Is(err, ibarp.ErrNotFound) || errors.Is(err, ibarp.ErrOffLink)) {
		return nil // it exists, with no live endpoint
	}
	return err
}

func groupOf(host *inventory.Host) ibarp.Group {
	group := ibarp.Group{Name: host.Name, GUID: host.GUID(), IPs: host.IPs, Ports: host.Ports}
	for _, e := range host.Endpoints {
		group.Endpoints = append(group.Endpoints, ibarp.Endpoint{GID: e.GID, QPN: e.QPN, LID: e.LID, PKey: e.PKey, Rate: e.Rate, IPs: e.IPs})
	}
	return group
}

// serveOffline has no engine to find the ports of the IPs for which no file names one.
// Each stands for an endpoint of its own, unless it is probably on one that is in the answer.
func (s *search) serveOffline(host *inventory.Host) {
	group, lacksIP := groupOf(host), func(e ibarp.Endpoint) bool { return len(e.IPs) == 0 }
	if !s.options.Full {
		group.Endpoints = slices.DeleteFunc(group.Endpoints, lacksIP)
	}
	switch {
	case !slices.ContainsFunc(group.Endpoints, lacksIP):
		for _, ip := range host.IPs {
			if !hasEndpoint(host, ip) {
				group.Endpoints = append(group.Endpoints, ibarp.Endpoint{IPs: []netip.Addr{ip}})
			}
		}
	case len(group.Endpoints) == 1:
		group.Endpoints[0].IPs = host.IPs
	}
	ibarp.Offline(s.standIn, &ibarp.Query{Target: s.target, Group: group}, s.node)
}
