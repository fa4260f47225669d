package inventory

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
)

// An attacher turns port lines into the endpoints of hosts.
type attacher struct {
	*lineIndex
	hosts *draftSet
	// dumpLines has, for each port's address, the line of a dump that gives its LID and rate.
	dumpLines []*portEntry
	// Most hosts have one endpoint. These slices have room for one of each host, by hostID,
	// which saves two allocations for each host.
	firstEndpoints []Endpoint
	firstPorts     []hw.GUID
}

// attachEndpoints gives each host its endpoints. No hosts may be merged after it.
func attachEndpoints(lines *lineIndex, hosts *draftSet) {
	if len(lines.ports) == 0 {
		return
	}
	a := &attacher{
		lineIndex:      lines,
		hosts:          hosts,
		firstEndpoints: make([]Endpoint, len(hosts.drafts)),
		firstPorts:     make([]hw.GUID, len(hosts.drafts)),
	}
	a.findDumpLines()
	for _, entry := range a.ports {
		if entry.portLine != nil {
			a.attachLine(entry)
		}
	}
	a.forgetPortsPastLimit()
}

func (a *attacher) hostOf(id addressID) hostID { return a.hosts.current(a.addresses[id].host) }

// findDumpLines fills dumpLines. Of several lines about one port, the first that has a LID wins.
func (a *attacher) findDumpLines() {
	a.dumpLines = make([]*portEntry, len(a.addresses))
	for i := range a.ports {
		entry := &a.ports[i]
		if entry.portLine == nil || !entry.fromDump {
			continue
		}
		first := a.dumpLines[entry.portID]
		if first == nil || first.lid == 0 {
			a.dumpLines[entry.portID] = entry
		} else if differ(first.lid, entry.lid) {
			a.reportDisagreement(entry.place(), "port %s is given LID %s, but has %s in %s",
				entry.gid.GUID(), entry.lid, first.lid, a.locate(first.place()))
		}
	}
}

func (a *attacher) attachLine(entry portEntry) {
	physical := a.physicalPort(entry)
	dumpLine := a.dumpLines[physical]
	portHost := a.hostOf(entry.portID)
	ipHost := portHost
	if entry.ipID != 0 {
		ipHost = a.hostOf(entry.ipID)
	}

	hadRoom := a.attach(entry.portLine, ipHost, dumpLine)
	if !hadRoom && physical == entry.portID {
		a.reportDisagreement(entry.place(), "%s is past the limit of %d endpoints for one host", entry.gid, maxAddresses)
	}
	if portHost != ipHost {
		// The IP only floats on this port. The port's own host has the endpoint too, without that IP.
		withoutIP := *entry.portLine
		withoutIP.ip = netip.Addr{}
		a.attach(&withoutIP, portHost, dumpLine)
	}
}

// physicalPort returns the address of a line's port, also if the line is about a container on it.
func (a *attacher) physicalPort(entry portEntry) addressID {
	if len(a.containers) == 0 {
		return entry.portID
	}
	guid := entry.gid.GUID()
	if a.byPort[guid] == 0 {
		// Only containers are known on this port, so its GUID leads to the first of them.
		a.byPort[guid] = entry.portID
	}
	return a.byPort[guid]
}

// attach adds what a line says to a host's endpoints. It reports whether the host had room for that.
func (a *attacher) attach(l *portLine, to hostID, dumpLine *portEntry) bool {
	h := &a.hosts.drafts[to].Host
	if h.Endpoints == nil {
		h.Endpoints = a.firstEndpoints[to : to : to+1]
		h.Ports = a.firstPorts[to : to : to+1]
	}
	e := h.endpointFor(l)
	if e == nil {
		return false
	}
	e.fillFrom(l)
	if dumpLine != nil {
		e.LID = dumpLine.lid
		e.Rate = dumpLine.rate
	}
	guid := l.gid.GUID()
	if i, found := slices.BinarySearch(h.Ports, guid); !found {
		h.Ports = slices.Insert(h.Ports, i, guid)
	}
	return true
}

// forgetPortsPastLimit keeps a port's GUID from leading to a host that had no room for the port.
func (a *attacher) forgetPortsPastLimit() {
	for _, entry := range a.ports {
		if entry.portLine == nil {
			continue
		}
		h := &a.hosts.drafts[a.hostOf(entry.portID)]
		if len(h.Endpoints) == maxAddresses && !slices.Contains(h.Ports, entry.gid.GUID()) {
			delete(a.byPort, entry.gid.GUID())
		}
	}
}

// endpointFor returns the endpoint that a line is about, and adds it if it is new. It returns nil if there is no room.
func (h *Host) endpointFor(l *portLine) *Endpoint {
	for i := range h.Endpoints {
		e := &h.Endpoints[i]
		otherPartition := differ(e.PKey, l.pkey) && e.PKey.Partition() != l.pkey.Partition()
		if e.GID.GUID() == l.gid.GUID() && !otherPartition && !differ(e.QPN, l.qpn) {
			return e
		}
	}
	if len(h.Endpoints) >= maxAddresses {
		return nil
	}
	h.Endpoints = append(h.Endpoints, Endpoint{GID: l.gid})
	return &h.Endpoints[len(h.Endpoints)-1]
}

// fillFrom takes from a line what the endpoint still lacks.
func (e *Endpoint) fillFrom(l *portLine) {
	// A dump has no subnet prefix, so the default one is only a guess. Any other file knows better.
	if e.GID.Prefix() == hw.DefaultPrefix && !l.fromDump {
		e.GID = l.gid
	}
	e.QPN = cmp.Or(e.QPN, l.qpn)
	e.PKey = cmp.Or(e.PKey, l.pkey)
	if l.ip.IsValid() && !slices.Contains(e.IPs, l.ip) {
		e.IPs = append(e.IPs, l.ip)
	}
}
