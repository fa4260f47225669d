package inventory

import (
	"cmp"
	"iter"
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A Host is all that the files say of one machine. It must not be changed.
type Host struct {
	// Name is the host's own name, such as node02 where the files also have node02-ib0. Of
	// several, it is the first. A name that other machines have too is used only if the
	// host has no other. A host can have no name.
	Name string
	// IPs holds every address, whether or not its endpoint is known.
	IPs []netip.Addr
	// Ports holds the GUIDs of the endpoints' ports, lowest first.
	Ports     []hw.GUID
	Endpoints []Endpoint
}

// GUID returns the lowest port GUID, or zero if no port is known.
func (h *Host) GUID() hw.GUID {
	if len(h.Ports) == 0 {
		return 0
	}
	return h.Ports[0]
}

// An Endpoint is a port, or one IPoIB interface on it. Any field but GID may be unknown, and is then zero.
type Endpoint struct {
	GID  hw.GID
	QPN  hw.QPN
	LID  hw.LID
	PKey hw.PKey
	Rate hw.Rate
	IPs  []netip.Addr
}

// A Binding is what a name means on one machine.
type Binding struct {
	Host *Host
	// IPs are those that lines give to the name itself.
	IPs []netip.Addr
	// Implied are those that lines give to its interface names, such as NAME-ib0.
	Implied []netip.Addr
	// Own is set for the machine's own name, which stands for the whole machine. An alias stands only for its IPs.
	Own bool
	// OnFabric is set if the machine has a port, or an IP that is named for an interface.
	OnFabric bool
}

// An Inventory is the joined contents of the files at one moment. It never
// changes, and its zero value is empty. Its lookups return nil for an unknown
// host, and the same pointer for one host however it is found.
type Inventory struct {
	index
	// hosts is indexed by hostID. The IDs of drafts that were merged have the same Host.
	hosts     []*Host
	hostCount int
	report    report
	// byLID builds its map at the first call, since few servers are ever asked for a LID.
	byLID    func() map[hw.LID][]hw.GUID
	topology func() *Topology
}

// ByName finds a host by any of its names, in lower case. If several hosts have the name, it returns the first.
func (inv *Inventory) ByName(name string) *Host {
	for m := range inv.mentionsOfName(inv.byName[name]) {
		return inv.hostAt(m.address)
	}
	return nil
}

// ByIP finds a host by any of its addresses.
func (inv *Inventory) ByIP(ip netip.Addr) *Host { return inv.hostAt(inv.byIP[ip.As16()]) }

// ByPort finds a host by any of its port GUIDs.
func (inv *Inventory) ByPort(port hw.GUID) *Host { return inv.hostAt(inv.byPort[port]) }

func (inv *Inventory) hostAt(id addressID) *Host {
	if id == 0 {
		return nil
	}
	return inv.hosts[inv.addresses[id].host]
}

// Bindings returns the machines that have a name, or an interface name made from it. It returns 256 at most.
func (inv *Inventory) Bindings(name string) []Binding {
	var all []Binding
	id := inv.byName[name]
	for m := range inv.mentionsWithVariants(id) {
		if m.name != id && m.ambiguous {
			continue
		}
		host := inv.hostAt(m.address)
		i := slices.IndexFunc(all, func(b Binding) bool { return b.Host == host })
		if i < 0 {
			if len(all) == maxAddresses {
				break
			}
			i = len(all)
			all = append(all, Binding{Host: host})
		}
		inv.addToBinding(&all[i], id, m)
	}
	return all
}

// addToBinding takes in a mention of the name that was asked for, or of one of its interface names.
func (inv *Inventory) addToBinding(b *Binding, asked nameID, m *mention) {
	a := &inv.addresses[m.address]
	isImplied := m.name != asked
	ips := &b.IPs
	if isImplied {
		ips = &b.Implied
	}
	if a.isIP() && !slices.Contains(*ips, a.ip()) {
		*ips = append(*ips, a.ip())
	}
	if len(b.Host.Endpoints) > 0 || inv.likelihoodOf(m.address) == namedAsInterface {
		b.OnFabric = true
	}
	// An interface name makes its stem the host's own name only if the stem is that address's machine.
	speaksForAsked := !isImplied || a.machine == asked || !a.isIP()
	if speaksForAsked && inv.isOwnName(m) {
		b.Own = true
	}
}

// LikelyOnFabric returns a host's IPs, without those that seem to be on a management network.
// An IP seems so if no port is known for it, and another IP of its family has a name that suggests the fabric more.
func (inv *Inventory) LikelyOnFabric(h *Host) []netip.Addr {
	likelihoodOf := func(ip netip.Addr) likelihood { return inv.likelihoodOf(inv.byIP[ip.As16()]) }
	best := map[bool]likelihood{} // The key is true for IPv4.
	for _, ip := range h.IPs {
		best[ip.Is4()] = max(best[ip.Is4()], likelihoodOf(ip))
	}
	return slices.DeleteFunc(slices.Clone(h.IPs), func(ip netip.Addr) bool {
		return likelihoodOf(ip) < best[ip.Is4()] && !h.hasEndpointWith(ip)
	})
}

func (h *Host) hasEndpointWith(ip netip.Addr) bool {
	return slices.ContainsFunc(h.Endpoints, func(e Endpoint) bool { return slices.Contains(e.IPs, ip) })
}

// OwnPorts returns the ports that identify a host: whoever is heard on one of them is that host.
// It leaves out the port of a container, which is shared. It also leaves out a port that only
// ip neigh gives, because the IP that was seen there may have moved since.
func (inv *Inventory) OwnPorts(h *Host) []hw.GUID {
	return slices.DeleteFunc(slices.Clone(h.Ports), func(port hw.GUID) bool {
		return inv.ByPort(port) != h || !inv.addresses[inv.byPort[port]].isDeclared
	})
}

// NameOf returns the name to give for an IP, or "". That is usually its host's name. But if the IP
// is tied to its host only by a name such as node02-ib0, NameOf returns that name.
func (inv *Inventory) NameOf(ip netip.Addr) string {
	host := inv.ByIP(ip)
	if host == nil {
		return ""
	}
	if host.hasEndpointWith(ip) {
		return host.Name
	}
	interfaceName := ""
	for m := range inv.mentionsOfAddress(inv.byIP[ip.As16()]) {
		n := &inv.names[m.name]
		isOnSeveralLines := n.first != n.last
		if isOnSeveralLines && inv.isOwnName(m) {
			return host.Name
		}
		isAboutOwner := m.machine != 0 && m.machine == inv.addresses[m.address].machine
		if interfaceName == "" && isAboutOwner && m.name != m.machine {
			interfaceName = n.text
		}
	}
	return cmp.Or(interfaceName, host.Name)
}

// Where returns the file and line that first name an IP, as FILE:LINE, or "".
func (inv *Inventory) Where(ip netip.Addr) string { return inv.whereIs(ip) }

// Hosts yields each host, in the order of the files, with the names that it has besides Name.
func (inv *Inventory) Hosts() iter.Seq2[*Host, []string] {
	return func(yield func(*Host, []string) bool) {
		aliases := inv.aliases()
		seen := map[*Host]bool{}
		for _, h := range inv.hosts {
			if h == nil || seen[h] {
				continue
			}
			seen[h] = true
			if !yield(h, aliases[h]) {
				return
			}
		}
	}
}

func (inv *Inventory) aliases() map[*Host][]string {
	aliases := map[*Host][]string{}
	for id, n := range inv.names {
		for m := range inv.mentionsOfName(nameID(id)) {
			h := inv.hostAt(m.address)
			known := aliases[h]
			// All mentions of a name come in a row, so a repeat can only be of the last alias.
			isRepeat := len(known) > 0 && known[len(known)-1] == n.text
			if n.text != h.Name && !isRepeat {
				aliases[h] = append(known, n.text)
			}
		}
	}
	return aliases
}

// Findings returns the problems, and the notes that call for no change. It returns up to 10,000 of each sort.
func (inv *Inventory) Findings() (problems, notes []Finding) {
	r := &inv.report
	problems = slices.Concat(r.noFabric.findings, r.skipped.findings, r.disagreements.findings, r.ambiguities.findings)
	return problems, slices.Clone(r.sharedNames.findings)
}
