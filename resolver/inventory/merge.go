package inventory

import (
	"cmp"
	"net/netip"
	"slices"
)

// A merger joins the host of an IP with the host of the port on which a line has that IP.
type merger struct {
	*lineIndex
	hosts *draftSet
	// answersForSeveral is set for each interface that has the IPs of several hosts, as a proxy does.
	answersForSeveral map[interfaceFamily]bool
}

// An interfaceFamily is the IPv4 or the IPv6 side of one interface.
type interfaceFamily struct {
	portInterface
	is4 bool
}

func (l *portLine) family() interfaceFamily { return interfaceFamily{l.portInterface(), l.ip.Is4()} }

// mergeByPorts merges an IP's host with its port's host, if the IP is that interface's own.
// A floating or proxied IP is on the port only for now, and so stays a host by itself.
func mergeByPorts(lines *lineIndex, hosts *draftSet) {
	for i := range hosts.drafts {
		hosts.drafts[i].namedByPorts = !hosts.drafts[i].inHostsFile
	}
	m := &merger{lineIndex: lines, hosts: hosts}
	for _, entry := range m.ports {
		if entry.ipID != 0 {
			m.ensureHost(entry.ipID)
		}
		m.ensureHost(entry.portID)
	}
	m.findProxies()
	for i := range m.ports {
		if m.ports[i].ipID != 0 {
			m.mergeLine(&m.ports[i])
		}
	}
}

func (m *merger) hostOf(id addressID) hostID { return m.hosts.current(m.addresses[id].host) }

// ensureHost gives an address that has no name a host of its own.
func (m *merger) ensureHost(id addressID) {
	a := &m.addresses[id]
	if a.host != 0 {
		return
	}
	a.host = m.hosts.add("")
	if a.isIP() {
		m.hosts.drafts[a.host].IPs = []netip.Addr{a.ip()}
	}
}

// findProxies fills answersForSeveral.
func (m *merger) findProxies() {
	m.answersForSeveral = map[interfaceFamily]bool{}
	lastHost := make(map[interfaceFamily]hostID, len(m.firstWithIP))
	for _, entry := range m.ports {
		if entry.ipID == 0 {
			continue
		}
		family := entry.family()
		host := m.hostOf(entry.ipID)
		if other := lastHost[family]; other != 0 && other != host {
			m.answersForSeveral[family] = true
		}
		lastHost[family] = host
	}
}

// mergeLine merges the two hosts of a line that has an IP, if the line shows that they are one.
func (m *merger) mergeLine(entry *portEntry) {
	ipHostID := m.hostOf(entry.ipID)
	portHostID := m.hostOf(entry.portID)
	ipHost := &m.hosts.drafts[ipHostID]
	portHost := &m.hosts.drafts[portHostID]
	if ipHostID == portHostID || len(ipHost.IPs)+len(portHost.IPs) > maxAddresses {
		return
	}
	if ipHost.inDump && portHost.inDump {
		where := cmp.Or(m.whereIs(entry.ip), "another line")
		m.reportDisagreement(entry.place(), "%s is put at %s, but belongs to %s in %s, and that port to %s",
			entry.ip, entry.describe(), ipHost.Name, where, portHost.Name)
		entry.portLine = nil
		return
	}
	if m.areOneHost(entry, ipHost, portHost) {
		m.hosts.merge(ipHostID, portHostID)
	}
}

func (m *merger) areOneHost(entry *portEntry, ipHost, portHost *draft) bool {
	bothInHostsFile := ipHost.inHostsFile && portHost.inHostsFile && !portHost.namedByPorts
	if bothInHostsFile && ipHost.Name != portHost.Name {
		return false
	}
	// ibacm's file says whose an IP is. That settles it for an IP that has no name of its own.
	if !entry.fromNeigh && ipHost.Name == "" {
		return true
	}
	return !m.answersForSeveral[entry.family()] && !m.hasOwnIPBeside(portHost, entry)
}

// hasOwnIPBeside reports whether a host already has an IP that could be that of the line's
// interface. The line's IP is then likely to be a floating one.
func (m *merger) hasOwnIPBeside(host *draft, entry *portEntry) bool {
	const widestLink = 16 // This is a prefix length.
	near := netip.PrefixFrom(entry.ip, widestLink)
	return slices.ContainsFunc(host.IPs, func(ip netip.Addr) bool {
		if !near.Contains(ip) {
			return false
		}
		seen := m.firstWithIP[m.byIP[ip.As16()]]
		if seen.portLine == nil {
			return true // No line puts it on another interface.
		}
		return seen.inPartition() == entry.inPartition() && networkOf(ip) == networkOf(entry.ip)
	})
}
