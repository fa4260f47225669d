package inventory

import (
	"fmt"
	"iter"
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A Host is all that the files say of one machine. It must not be changed.
type Host struct {
	// Name is the first name that the files give it, if any. One that other
	// machines have too is the last resort.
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

// An Endpoint is a port, or one IPoIB interface on it. All but the GID may be unknown, and then zero.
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
	// IPs are those that lines give the name, and Implied those of NAME-ib0 and its like.
	IPs, Implied []netip.Addr
	// Own is set for the machine's own name, which stands for all of it. An alias stands only for its IPs.
	Own bool
	// OnFabric is set if the machine has a port, or an IP that is named for an interface.
	OnFabric bool
}

// An Inventory is the joined contents of the files at one moment. It never
// changes, and its zero value is empty. Its lookups return nil for an unknown
// host, and the same pointer for one host however it is found.
type Inventory struct {
	index
	hosts  []*Host // by hostID; hosts that were merged share an entry
	report report
	byLID  func() map[hw.LID][]hw.GUID
}

// ByName finds a host by any of its names, in lower case. Of several, it gives the first.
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

// Bindings returns the machines that a name is on or leads to, up to 256 of them.
func (inv *Inventory) Bindings(name string) []Binding {
	var all []Binding
	id := inv.byName[name]
	for m := range inv.mentionsOfFamily(id) {
		a, host := &inv.addresses[m.address], inv.hostAt(m.address)
		if m.name != id && m.doubted {
			continue
		}
		i := slices.IndexFunc(all, func(b Binding) bool { return b.Host == host })
		if i < 0 && len(all) == maxAddresses {
			break
		} else if i < 0 {
			i, all = len(all), append(all, Binding{Host: host})
		}
		b := &all[i]
		ips := &b.Implied
		if m.name == id {
			ips = &b.IPs
		}
		if a.isIP() && !slices.Contains(*ips, a.ip()) {
			*ips = append(*ips, a.ip())
		}
		b.OnFabric = b.OnFabric || len(host.Endpoints) > 0 || inv.likelihoodOf(m.address) == namedAsInterface
		b.Own = b.Own || inv.isOwn(m) && (m.name == id || a.machine == id || !a.isIP())
	}
	return all
}

// LikelyOnFabric returns a host's IPs, without those that seem to be a management network's.
// Those have no known port, and a name that says less than that of another IP of their family.
func (inv *Inventory) LikelyOnFabric(h *Host) []netip.Addr {
	best := map[bool]likelihood{}
	for _, ip := range h.IPs {
		best[ip.Is4()] = max(best[ip.Is4()], inv.likelihoodOf(inv.byIP[ip.As16()]))
	}
	return slices.DeleteFunc(slices.Clone(h.IPs), func(ip netip.Addr) bool {
		return inv.likelihoodOf(inv.byIP[ip.As16()]) < best[ip.Is4()] &&
			!slices.ContainsFunc(h.Endpoints, func(e Endpoint) bool { return slices.Contains(e.IPs, ip) })
	})
}

// OwnPorts returns those of a host's ports on which whoever is heard is that host. It leaves out
// a container's, and one that only ip neigh gives: the IP that was seen there may have moved on.
func (inv *Inventory) OwnPorts(h *Host) []hw.GUID {
	return slices.DeleteFunc(slices.Clone(h.Ports), func(port hw.GUID) bool {
		return inv.ByPort(port) != h || !inv.addresses[inv.byPort[port]].stated
	})
}

// NameOf returns the name of an IP's host, or else its own, such as node02-ib0, where
// only the likeness of the two ties them.
func (inv *Inventory) NameOf(ip netip.Addr) string {
	host := inv.ByIP(ip)
	if host == nil {
		return ""
	}
	own := ""
	for m := range inv.mentionsOfAddress(inv.byIP[ip.As16()]) {
		if n := &inv.names[m.name]; n.first != n.last && inv.isOwn(m) {
			return host.Name
		} else if own == "" && m.machine != 0 && m.machine != m.name && m.machine == inv.addresses[m.address].machine {
			own = n.text
		}
	}
	if own == "" || slices.ContainsFunc(host.Endpoints, func(e Endpoint) bool { return slices.Contains(e.IPs, ip) }) {
		return host.Name
	}
	return own
}

// Where returns the file and line that first name an IP, as FILE:LINE, or "".
func (inv *Inventory) Where(ip netip.Addr) string {
	for m := range inv.mentionsOfAddress(inv.byIP[ip.As16()]) {
		return inv.locate(m.place)
	}
	return ""
}

func (x *index) locate(p place) string { return fmt.Sprintf("%s:%d", x.paths[p.file], p.line) }

// Hosts yields each host, in the order of the files, with the names that it has besides Name.
func (inv *Inventory) Hosts() iter.Seq2[*Host, []string] {
	return func(yield func(*Host, []string) bool) {
		aliases := map[*Host][]string{}
		for id, n := range inv.names {
			for m := range inv.mentionsOfName(nameID(id)) {
				h := inv.hostAt(m.address)
				if known := aliases[h]; h.Name != n.text && (known == nil || known[len(known)-1] != n.text) {
					aliases[h] = append(known, n.text)
				}
			}
		}
		seen := map[*Host]bool{nil: true}
		for _, h := range inv.hosts {
			if !seen[h] && !yield(h, aliases[h]) {
				return
			}
			seen[h] = true
		}
	}
}

// Findings returns the problems, and the notes that call for no change: up to 10,000 of each sort.
func (inv *Inventory) Findings() (problems, notes []Finding) {
	r := &inv.report
	return slices.Concat(r.barren.findings, r.skipped.findings, r.disagreements.findings, r.doubts.findings), slices.Clone(r.pools.findings)
}
