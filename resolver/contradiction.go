package resolver

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/resolver/inventory"
)

// These rules hold what is configured as one machine against those who answer for its IPs.

// A holder is one machine, as far as the fabric and the dumps can tell, and the IPs that it answers for.
type holder struct {
	ips   []netip.Addr
	guid  hw.GUID
	name  string // that it advertises
	ports []hw.GUID
	// dumped is the host to which a dump gives its port, if any.
	dumped      *inventory.Host
	aware, live bool
}

// holdersOf sorts a machine's on-link IPs by who has them, from the cache alone.
func (s *search) holdersOf(m machine) (holders []holder, unheard []netip.Addr) {
	for _, ip := range s.onLink(nil, m.IPs) {
		h, heard := s.holderOf(ip)
		if last, known := s.provedApart.Get(ip); known && !h.live {
			h, heard = last, true
		}
		h.dumped = s.dumpedHost(h.ports)
		switch i := slices.IndexFunc(holders, func(other holder) bool { return !h.differsFrom(other, m) }); {
		case !heard:
			unheard = append(unheard, ip)
		case i < 0:
			holders = append(holders, h)
		default:
			same := &holders[i]
			if h.aware {
				same.guid, same.name, same.aware = h.guid, h.name, true
			}
			same.ips, same.ports = append(same.ips, ip), union(same.ports, h.ports)
			same.dumped, same.live = cmp.Or(same.dumped, h.dumped), same.live || h.live
		}
	}
	return holders, unheard
}

func (s *search) holderOf(ip netip.Addr) (h holder, heard bool) {
	h.ips = []netip.Addr{ip}
	switch entries := s.engine.Entries(ibarp.Target{IP: ip}); len(entries) {
	case 0:
		status := s.engine.Status()
		h.guid, h.name, h.aware, h.live = status.GUID, status.Config.Name, true, true
		for _, local := range status.Interfaces {
			h.ports = append(h.ports, local.Addr.GID.GUID())
			heard = heard || slices.ContainsFunc(local.Prefixes, func(p netip.Prefix) bool { return p.Addr() == ip })
		}
	case 1: // several would be in different partitions, and prove nothing
		h.guid, h.name, heard = entries[0].GUID, entries[0].Name, true
		for _, e := range entries[0].Endpoints {
			h.ports, h.aware = append(h.ports, e.GID.GUID()), h.aware || e.Kind == ibarp.Aware
			h.live = h.live || e.Live && e.Kind != ibarp.Unidentified && slices.Contains(e.IPs, ip)
		}
	}
	return h, heard
}

func (s *search) dumpedHost(ports []hw.GUID) *inventory.Host {
	for _, port := range ports {
		host := s.files.ByPort(port)
		if host != nil && host.Name != "" && slices.ContainsFunc(host.Endpoints, func(e inventory.Endpoint) bool { return e.LID != 0 }) {
			return host
		}
	}
	return nil
}

// differsFrom needs proof. A legacy node's GUID is that of a port, and so is none.
func (h holder) differsFrom(other holder, m machine) bool {
	switch {
	case h.aware && other.aware:
		return h.guid != other.guid
	case len(common(h.ports, other.ports)) > 0:
		return false
	case h.dumped != nil && other.dumped != nil:
		return h.dumped != other.dumped
	}
	return h.aware || other.aware || h.isForeign(m) || other.isForeign(m) // an aware node lists its ports
}

// isForeign reports whether a dump gives the machine some ports, and the holder's to another.
func (h holder) isForeign(m machine) bool {
	return h.dumped != nil && len(m.Ports) > 0 && len(common(h.dumped.Ports, m.Ports)) == 0
}

// keepApart returns the machine itself, or else its parts, and then says so in the log.
func (s *search) keepApart(m machine) []machine {
	if len(m.IPs)+len(m.Ports) < 2 {
		return []machine{m}
	}
	holders, unheard := s.holdersOf(m)
	if len(holders) < 2 && !slices.ContainsFunc(holders, func(h holder) bool { return h.isForeign(m) }) {
		return []machine{m}
	}
	if text := s.contradiction(m, holders); text != "" {
		s.warn(text)
		s.remember(holders)
	}
	// Each port goes with the holder that has it. What is left over may be any holder's.
	var parts []machine
	rest := m.Ports
	for _, h := range holders {
		ports := common(rest, h.ports)
		rest = keep(rest, func(port hw.GUID) bool { return !slices.Contains(ports, port) })
		part := m.part(h.ips, ports)
		// Where a dump or the node itself says whose name it is, the others have it by mistake.
		part.alias = len(ports) == 0 && (h.name == "" || h.name != s.target.Name)
		parts = append(parts, part)
	}
	if len(unheard)+len(rest) > 0 {
		parts = append(parts, m.part(unheard, rest))
	}
	return parts
}

// remember keeps the proof, which the cache loses once a holder is dead: just when its name would fail over.
func (s *search) remember(holders []holder) {
	for _, h := range holders {
		for _, ip := range h.ips {
			s.provedApart.Add(ip, holder{ips: []netip.Addr{ip}, guid: h.guid, name: h.name, ports: slices.Clip(h.ports), aware: h.aware})
		}
	}
}

func (m *machine) part(ips []netip.Addr, ports []hw.GUID) machine {
	endpoints := keep(m.Endpoints, func(e ibarp.Endpoint) bool { return slices.Contains(ports, e.GID.GUID()) })
	part := machine{Group: ibarp.Group{Name: m.Name, IPs: ips, Ports: ports, Endpoints: endpoints}, own: common(m.own, ips), alias: true}
	if len(ports) > 0 {
		part.GUID = m.GUID
	}
	return part
}

// contradiction describes the live holders, or is empty if they could be one machine.
func (s *search) contradiction(m machine, holders []holder) string {
	live := keep(holders, func(h holder) bool { return h.live })
	if len(live) < 2 && !slices.ContainsFunc(live, func(h holder) bool { return h.isForeign(m) }) {
		return ""
	}
	const examples = 4
	var facts []string
	for _, h := range live[:min(len(live), examples)] {
		who := "node " + h.guid.String()
		if h.dumped != nil {
			who += " (" + h.dumped.Name + " in the dump)"
		}
		facts = append(facts, fmt.Sprintf("%s (%s) answers from %s", h.ips[0], cmp.Or(s.files.Where(h.ips[0]), "on no hosts line"), who))
	}
	return fmt.Sprintf("%s is configured as one machine, but %s; they are kept apart", cmp.Or(m.Name, "a host"), strings.Join(facts, ", and "))
}

// Contradictions describes each host in the files that has an IP of one of these
// nodes, and that the cache shows to be several machines. It does not ask the fabric.
func (r *Resolver) Contradictions(entries []ibarp.Entry) (found []string) {
	s, seen := r.newSearch(ibarp.Target{}, Options{}, nil), map[*inventory.Host]bool{nil: true}
	for _, entry := range entries {
		for _, e := range entry.Endpoints {
			for _, ip := range e.IPs {
				if host := s.files.ByIP(ip); !seen[host] && r.engine != nil {
					seen[host] = true
					m := machine{Group: s.groupOf(host)}
					holders, _ := s.holdersOf(m)
					found = append(found, s.contradiction(m, holders))
				}
			}
		}
	}
	return slices.DeleteFunc(found, func(text string) bool { return text == "" })
}

// isAnotherNode reports whether a name's IP has failed over to an aware node that only a
// hosts file ties to it. The node's record would list the IP, even on a port that is down.
func (s *search) isAnotherNode(ip netip.Addr, m machine) bool {
	if len(s.node.Endpoints) == 0 || s.node.Endpoints[0].Kind != ibarp.Aware || slices.Contains(s.node.Endpoints[0].IPs, ip) {
		return false
	}
	holder, heard := s.holderOf(ip)
	isDumped := func(e ibarp.Endpoint) bool { return slices.Contains(m.Ports, e.GID.GUID()) }
	isNamed := func(b inventory.Binding) bool { return slices.Contains(b.Host.IPs, ip) }
	return (!heard || holder.guid != s.node.GUID) &&
		!slices.ContainsFunc(s.node.Endpoints, isDumped) && !slices.ContainsFunc(s.files.Bindings(s.node.Name), isNamed)
}

// preferAdvertiser gives a name that was only inferred to another node that advertises it.
// The fabric is asked for one only if there is nothing else to serve.
func (s *search) preferAdvertiser(ctx context.Context) {
	known := s.engine.Entries(s.target)
	if len(s.node.Endpoints) > 0 && (len(known) == 0 || known[0].GUID == s.node.GUID) {
		return
	}
	other := *s
	other.node, other.configured = new(ibarp.Node), false
	if other.put(ctx, &ibarp.Query{Target: s.target}) != nil || len(other.node.Endpoints) == 0 {
		return
	}
	*s.node, s.routes = *other.node, other.routes
	s.warn(fmt.Sprintf("node %s advertises %s, but the files give names such as %[2]s-ib0 no address of that node", s.node.GUID, s.target.Name))
}

func (s *search) warn(text string) {
	if seen, _ := s.warned.ContainsOrAdd(text, struct{}{}); !seen {
		s.log.Warn(text)
	}
}
