package resolver

import (
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/inventory"
)

// A machine is what an operator has configured for a target, in the files or upstream.
type machine struct {
	query.Host
	// filed has what the files say of the machine's endpoints.
	filed []query.Endpoint
	// own has those of its on-link IPs that the name which was asked for has itself.
	own []netip.Addr
	// isAlias is set if that name is no more than an alias on this machine.
	isAlias bool
	// isInferred is set if nobody has configured that name, but only one such as NAME-ib0.
	isInferred bool
}

// machineOf returns the machine that a host in the files is.
func (s *sources) machineOf(host *inventory.Host) machine {
	m := machine{Host: query.Host{Name: host.Name, GUID: host.GUID(), IPs: host.IPs, Ports: s.files.OwnPorts(host)}}
	if s.engine == nil {
		m.IPs = s.files.LikelyOnFabric(host)
	}
	for _, e := range host.Endpoints {
		m.filed = append(m.filed, query.Endpoint{
			GID: e.GID, QPN: e.QPN, LID: e.LID, PKey: e.PKey, Rate: e.Rate, IPs: e.IPs, Kind: query.Static,
		})
	}
	return m
}

// listedHost returns the host in the files that has a target's IP or port, or nil.
func (s *sources) listedHost(target query.Target) *inventory.Host {
	if target.IP.IsValid() {
		return s.files.ByIP(target.IP)
	}
	return s.files.ByPort(target.GUID)
}

// hasPortFor reports whether the files say which of a host's ports has an IP.
func hasPortFor(host *inventory.Host, ip netip.Addr) bool {
	return slices.ContainsFunc(host.Endpoints, func(e inventory.Endpoint) bool { return slices.Contains(e.IPs, ip) })
}

// soleIP returns the one IP that some IPs amount to, where one of each family counts as one.
// A name with one IP may be a service's. A name with none or several is a host's.
func soleIP(ips []netip.Addr) (ip netip.Addr, ok bool) {
	v4 := filter(ips, netip.Addr.Is4)
	v6 := filter(ips, netip.Addr.Is6)
	switch {
	case len(ips) == 0 || len(v4) > 1 || len(v6) > 1:
		return netip.Addr{}, false
	case len(v4) == 1:
		return v4[0], true
	}
	return v6[0], true
}

// absorb adds another machine's addresses to the machine's own.
func (m *machine) absorb(other machine) {
	m.own = union(m.own, other.own)
	m.IPs = union(m.IPs, other.IPs)
	m.Ports = slices.Sorted(slices.Values(union(m.Ports, other.Ports)))
	for _, e := range other.filed {
		isSame := func(had query.Endpoint) bool { return had.GID == e.GID && had.QPN == e.QPN && had.PKey == e.PKey }
		if !slices.ContainsFunc(m.filed, isSame) {
			m.filed = append(m.filed, e)
		}
	}
	if m.GUID == 0 || other.GUID != 0 && other.GUID < m.GUID {
		m.GUID = other.GUID
	}
}

// part returns a machine that has only some of this one's addresses.
func (m *machine) part(ips []netip.Addr, ports []hw.GUID) machine {
	part := machine{
		Host:    query.Host{Name: m.Name, IPs: ips, Ports: ports},
		filed:   filter(m.filed, func(e query.Endpoint) bool { return slices.Contains(ports, e.Port()) }),
		own:     common(m.own, ips),
		isAlias: true,
	}
	if len(ports) > 0 {
		part.GUID = m.GUID
	}
	return part
}
