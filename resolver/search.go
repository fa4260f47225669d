package resolver

import (
	"context"
	"errors"
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/resolver/inventory"
)

var noFiles inventory.Inventory

func (r *Resolver) currentFiles() *inventory.Inventory {
	if r.inventory == nil {
		return &noFiles
	}
	return r.inventory.Current()
}

// A search is one lookup on its way through the sources.
type search struct {
	*Resolver
	target  ibarp.Target
	options Options
	node    *ibarp.Node
	// forRoutes leaves the LIDs of live endpoints to the path queries that follow.
	forRoutes bool
	// fromMemory makes do with upstream's last answers.
	fromMemory bool
	// files stays the same throughout, even if they are reread meanwhile.
	files *inventory.Inventory
	// query is the last that was put to the engine.
	query ibarp.Query
}

func (s *search) run(ctx context.Context) error {
	s.files = s.currentFiles()
	s.clear()

	var host *inventory.Host
	switch t := &s.target; {
	case t.IP.IsValid():
		if host = s.files.ByIP(t.IP); host != nil && !s.isFabricIP(host, t.IP) {
			host = nil
		}
	case t.GUID != 0:
		host = s.files.ByPort(t.GUID)
	default:
		if host = s.files.ByName(t.Name); host == nil || !s.usable(host.IPs) {
			return s.findName(ctx, host)
		}
	}
	if host == nil {
		return s.findUnlisted(ctx)
	}
	return s.findHost(ctx, host)
}

func (s *search) clear() { *s.node = ibarp.Node{Endpoints: s.node.Endpoints[:0]} }

// usable reports whether some of a name's addresses can be the fabric's, and
// not just those of a management network.
func (r *Resolver) usable(ips []netip.Addr) bool {
	if r.engine == nil {
		return len(ips) > 0
	}
	return slices.ContainsFunc(ips, r.engine.OnLink)
}

// isFabricIP reports whether one of a host's IPs is on-link, or else known to be on a port.
func (r *Resolver) isFabricIP(host *inventory.Host, ip netip.Addr) bool {
	return r.engine == nil || r.engine.OnLink(ip) || hasEndpoint(host, ip)
}

func hasEndpoint(host *inventory.Host, ip netip.Addr) bool {
	return slices.ContainsFunc(host.Endpoints, func(e inventory.Endpoint) bool { return slices.Contains(e.IPs, ip) })
}

// findHost serves a host that an operator has configured: what the fabric says
// of it, and then what only the files do.
func (s *search) findHost(ctx context.Context, host *inventory.Host) error {
	if s.engine != nil {
		if err := s.askForHost(ctx, host); err != nil {
			return err
		}
	}
	if s.engine == nil || len(host.Endpoints) > 0 {
		s.addStatic(ctx, host)
	}
	s.promoteHolder()
	if host.Name == "" && s.options.Name {
		return s.checkAdvertisedName(ctx)
	}
	s.node.Name = host.Name
	return nil
}

// findUnlisted serves a target that nobody has configured. The answer may still
// lead to a host in the files, by another of its addresses.
func (s *search) findUnlisted(ctx context.Context) error {
	if s.engine == nil {
		return ibarp.ErrNotFound
	}
	if err := s.ask(ctx, &s.target, ibarp.Group{}); err != nil {
		return err
	}
	if host := s.listedHost(); host != nil {
		holder := s.node.Endpoints[0]
		if err := s.findHost(ctx, host); err != nil {
			return err
		}
		if slices.ContainsFunc(s.node.Endpoints, func(e ibarp.Endpoint) bool { return e.GID == holder.GID && e.QPN == holder.QPN }) {
			return nil
		}
		// It only shares a port with that host.
		if err := s.ask(ctx, &s.target, ibarp.Group{}); err != nil {
			return err
		}
	}
	if s.options.Name {
		return s.checkAdvertisedName(ctx)
	}
	return nil
}

// listedHost returns the host in the files that the engine's answer is about, if any.
func (s *search) listedHost() *inventory.Host {
	for i := range s.node.Endpoints {
		for _, ip := range s.node.Endpoints[i].IPs {
			if host := s.files.ByIP(ip); host != nil && s.engine != nil && s.engine.OnLink(ip) {
				return host
			}
		}
	}
	if len(s.node.Endpoints) == 0 {
		return nil
	}
	// A node's GUID is that of one of its ports, unless it is a guest on them.
	return s.files.ByPort(s.node.GUID)
}

// promoteHolder puts the endpoint that was asked for first.
func (s *search) promoteHolder() {
	if s.target.Name != "" {
		return
	}
	endpoints := s.node.Endpoints
	for i := range endpoints {
		if e := &endpoints[i]; s.target.GUID != 0 && e.GID.GUID() == s.target.GUID || slices.Contains(e.IPs, s.target.IP) {
			if isLive(*e) && s.query.Target == s.target {
				return // the engine has placed it, and knows when our own link to it is down
			}
			holder := *e
			copy(endpoints[1:], endpoints[:i])
			endpoints[0] = holder
			return
		}
	}
}

// notReady returns why the engine cannot tell what is on-link, if it cannot.
func (r *Resolver) notReady() error {
	if err := r.engine.Ready(); !errors.Is(err, ibarp.ErrLinkDown) {
		return err
	}
	return nil
}
