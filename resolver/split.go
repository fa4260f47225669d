package resolver

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/inventory"
)

// These rules hold what is configured as one machine against the nodes that answer for its IPs.

// A holder is one machine as far as the fabric and the dumps can tell, with the IPs that it answers for.
type holder struct {
	ips  []netip.Addr
	guid hw.GUID
	// name is the one that it advertises.
	name  string
	ports []hw.GUID
	// dumped is the host to which a dump gives one of its ports, or nil.
	dumped          *inventory.Host
	isAware, isLive bool
}

// splitMachine returns the machine itself, or its parts if the fabric shows it to be several. It logs that.
func (s *search) splitMachine(m machine, heard []query.IPHolder) []machine {
	if len(m.IPs)+len(m.Ports) < 2 {
		return []machine{m}
	}
	holders, unheard := s.holdersOf(m, heard)
	if !areSeveral(holders, m) {
		return []machine{m}
	}
	if text := s.contradiction(m, holders); text != "" {
		s.warn(text)
		s.rememberApart(holders)
	}
	// Each port goes with the holder that has it. What is left over may be any holder's, and makes a part of its own.
	var parts []machine
	leftOver := m.Ports
	for _, h := range holders {
		ports := common(leftOver, h.ports)
		leftOver = without(leftOver, ports)
		part := m.part(h.ips, ports)
		// Where a dump or the node itself says whose name it is, the other parts have it by mistake.
		advertisesName := h.name != "" && h.name == s.query.Target.Name
		part.isAlias = len(ports) == 0 && !advertisesName
		parts = append(parts, part)
	}
	if len(unheard) > 0 || len(leftOver) > 0 {
		parts = append(parts, m.part(unheard, leftOver))
	}
	return parts
}

// areSeveral reports whether the holders of a machine's IPs cannot all be that machine.
func areSeveral(holders []holder, m machine) bool {
	return len(holders) > 1 || slices.ContainsFunc(holders, func(h holder) bool { return h.isForeignTo(m) })
}

// holdersOf groups a machine's on-link IPs by the machine that has them.
func (s *sources) holdersOf(m machine, heard []query.IPHolder) (holders []holder, unheard []netip.Addr) {
	for _, ip := range s.onFabric(nil, m.IPs) {
		h, ok := s.holderOf(ip, heard)
		if !ok {
			unheard = append(unheard, ip)
			continue
		}
		same := slices.IndexFunc(holders, func(other holder) bool { return !h.differsFrom(other, m) })
		if same < 0 {
			holders = append(holders, h)
		} else {
			holders[same].absorb(h)
		}
	}
	return holders, unheard
}

// holderOf falls back on an earlier proof where the IP's holder is not alive.
func (s *sources) holderOf(ip netip.Addr, heard []query.IPHolder) (holder, bool) {
	current, isHeard := findHolder(heard, ip)
	h := holder{guid: current.GUID, name: current.Name, ports: current.Ports, isAware: current.Aware, isLive: current.Live}
	last, wasProved := s.memory.provedApart.Get(ip)
	if wasProved && !h.isLive {
		h = last
	}
	h.ips = []netip.Addr{ip}
	h.dumped = s.dumpedHost(h.ports)
	return h, isHeard || wasProved
}

func findHolder(heard []query.IPHolder, ip netip.Addr) (query.IPHolder, bool) {
	i := slices.IndexFunc(heard, func(h query.IPHolder) bool { return h.IP == ip })
	if i < 0 {
		return query.IPHolder{}, false
	}
	return heard[i], true
}

func (h *holder) absorb(other holder) {
	if other.isAware {
		h.guid = other.guid
		h.name = other.name
		h.isAware = true
	}
	h.ips = append(h.ips, other.ips...)
	h.ports = union(h.ports, other.ports)
	h.dumped = cmp.Or(h.dumped, other.dumped)
	h.isLive = h.isLive || other.isLive
}

// dumpedHost returns the named host to which a dump gives one of some ports, or nil. Only a dump has LIDs.
func (s *sources) dumpedHost(ports []hw.GUID) *inventory.Host {
	hasLID := func(e inventory.Endpoint) bool { return e.LID != 0 }
	for _, port := range ports {
		host := s.files.ByPort(port)
		if host != nil && host.Name != "" && slices.ContainsFunc(host.Endpoints, hasLID) {
			return host
		}
	}
	return nil
}

// differsFrom reports whether there is proof that two holders are different machines.
// A legacy node's GUID is that of one port, so two such GUIDs are no proof.
func (h *holder) differsFrom(other holder, m machine) bool {
	switch {
	case h.isAware && other.isAware:
		return h.guid != other.guid
	case overlap(h.ports, other.ports):
		return false
	case h.dumped != nil && other.dumped != nil:
		return h.dumped != other.dumped
	case h.isAware || other.isAware:
		return true // An aware node lists all its ports, and the other's is not among them.
	}
	return h.isForeignTo(m) || other.isForeignTo(m)
}

// isForeignTo reports whether a dump gives a machine some ports, and gives the holder's port to another host.
func (h *holder) isForeignTo(m machine) bool {
	return h.dumped != nil && len(m.Ports) > 0 && !overlap(h.dumped.Ports, m.Ports)
}

// rememberApart keeps the proof that holders differ. The cache loses it once a holder is dead,
// which is just when that holder's name would fail over to the wrong machine.
func (s *sources) rememberApart(holders []holder) {
	for _, h := range holders {
		proof := holder{guid: h.guid, name: h.name, ports: slices.Clip(h.ports), isAware: h.isAware}
		for _, ip := range h.ips {
			s.memory.provedApart.Add(ip, proof)
		}
	}
}

// contradiction describes the live holders of a machine's IPs. It is empty if they could all be that machine.
func (s *sources) contradiction(m machine, holders []holder) string {
	live := filter(holders, func(h holder) bool { return h.isLive })
	if !areSeveral(live, m) {
		return ""
	}
	const maxExamples = 4
	var facts []string
	for _, h := range live[:min(len(live), maxExamples)] {
		who := "node " + h.guid.String()
		if h.dumped != nil {
			who += " (" + h.dumped.Name + " in the dump)"
		}
		where := cmp.Or(s.files.Where(h.ips[0]), "on no hosts line")
		facts = append(facts, fmt.Sprintf("%s (%s) answers from %s", h.ips[0], where, who))
	}
	name := cmp.Or(m.Name, "a host")
	return fmt.Sprintf("%s is configured as one machine, but %s; they are kept apart", name, strings.Join(facts, ", and "))
}

// isAnotherNode reports whether a name's IP has failed over to an aware node that only a hosts file ties to it.
// If the IP were that node's, its record would list it, even on a port that is down.
func (s *sources) isAnotherNode(answer query.Answer, ip netip.Addr, m machine) bool {
	if len(answer.Endpoints) == 0 {
		return false
	}
	best := answer.Endpoints[0]
	hasFailedOver := best.Kind == query.Aware && !slices.Contains(best.IPs, ip)
	if !hasFailedOver {
		return false
	}
	holder, isHeard := findHolder(answer.Holders, ip)
	recordListsIP := isHeard && holder.GUID == answer.GUID
	dumpAgrees := overlap(portsOf(answer.Endpoints), m.Ports)
	nameAgrees := slices.ContainsFunc(s.files.Bindings(answer.Name), func(b inventory.Binding) bool {
		return slices.Contains(b.Host.IPs, ip)
	})
	return !recordListsIP && !dumpAgrees && !nameAgrees
}
