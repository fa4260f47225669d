package inventory

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A portIndex is the part of a joiner that follows ports and their interfaces.
type portIndex struct {
	// shared holds the links on which the files show several interfaces, as
	// containers have. There, having the same port does not make two lines one host.
	shared map[link]bool
	// guests holds the interfaces of the shared links.
	guests map[guest]addressID
	// sightings has every line that stands.
	sightings []sighting
	// holders has the line that first tied each IP to an endpoint.
	holders map[addressID]sighting
	// These have room for one of each host's, by hostID.
	firstEndpoints []Endpoint
	firstPorts     []hw.GUID
}

// A link is a port within one partition.
type link struct {
	port hw.GUID
	pkey hw.PKey
}

type guest struct {
	link
	qpn hw.QPN
}

// A sighting is a line about a port, with the addresses that it names.
type sighting struct {
	*portLine
	file           fileID
	portID, holdID addressID // holdID is that of the IP, if the line has one
}

func (s sighting) place() place { return place{s.file, s.number} }

func (l *portLine) link() link {
	return link{l.gid.GUID(), cmp.Or(l.pkey, hw.DefaultPKey).Partition()}
}

func newPortIndex(files []*file, lines int) portIndex {
	x := portIndex{shared: map[link]bool{}, guests: map[guest]addressID{}, holders: map[addressID]sighting{}, sightings: make([]sighting, 0, lines)}
	// Another device can be another partition, whatever its name. And between two files a reboot can change a QPN.
	type seenFrom struct {
		link
		device uint32
	}
	for _, f := range files {
		qpns := map[seenFrom]hw.QPN{}
		for i := range f.ports {
			l := &f.ports[i]
			if l.qpn == 0 {
				continue
			}
			from := seenFrom{l.link(), l.device}
			if differ(qpns[from], l.qpn) {
				x.shared[l.link()] = true
			}
			qpns[from] = l.qpn
		}
	}
	return x
}

func (j *joiner) addPortLine(from fileID, l *portLine) {
	s := sighting{portLine: l, file: from}
	var first sighting
	if l.ip.IsValid() {
		s.holdID = j.addressOfIP(l.ip)
		first = j.holders[s.holdID]
	}
	if first.portLine != nil && (first.gid != l.gid || first.link() == l.link() && differ(first.qpn, l.qpn)) {
		j.disagree(s.place(), fmt.Errorf("%s is put at %s, but is at %s in %s", l.ip, l.address(), first.address(), j.locate(first.place())))
		return
	}
	s.portID = j.addressOfPort(l)
	j.addresses[s.portID].stated = j.addresses[s.portID].stated || !l.observed
	if l.ip.IsValid() && first.portLine == nil {
		j.holders[s.holdID] = s
	}
	if l.name != "" {
		n := &j.names[j.addNames(s.place(), s.portID, l.name)]
		n.discovered = n.discovered || l.discovered
	}
	j.sightings = append(j.sightings, s)
}

func (j *joiner) addressOfPort(l *portLine) addressID {
	if l.qpn != 0 && j.shared[l.link()] {
		return addressIn(j, j.guests, guest{l.link(), l.qpn})
	}
	return addressIn(j, j.byPort, l.gid.GUID())
}

func addressIn[K guest | hw.GUID](j *joiner, known map[K]addressID, key K) addressID {
	id := known[key]
	if id == 0 {
		id = j.newAddress(netip.Addr{})
		known[key] = id
	}
	return id
}

// describe names an address in a report.
func (j *joiner) describe(id addressID) string {
	a := &j.addresses[id]
	if a.isIP() {
		return a.ip().String()
	}
	at := j.mentions[a.first].place
	ports := j.files[at.file].ports
	i, _ := slices.BinarySearchFunc(ports, at.line, func(l portLine, number int32) int { return cmp.Compare(l.number, number) })
	return ports[i].gid.String()
}

func (l *portLine) address() string {
	if l.qpn == 0 {
		return l.gid.String()
	}
	return l.gid.String() + " QPN " + l.qpn.String()
}

// discoveredAt returns the name that a dump gives the port on which an IP was seen, if any.
func (j *joiner) discoveredAt(ip addressID) nameID {
	port := &j.addresses[j.holders[ip].portID]
	if id := j.mentions[port.first].name; j.names[id].discovered {
		return id
	}
	return 0
}

// tieIPs joins an IP's host to that of its port, where the IP is that interface's own.
// A floating or proxied one is on the port only for now, and so stays apart.
func (j *joiner) tieIPs() {
	for i := range j.drafts {
		j.drafts[i].namedByPorts = !j.drafts[i].listed
	}
	for _, s := range j.sightings {
		for _, id := range [...]addressID{s.holdID, s.portID} {
			if a := &j.addresses[id]; id != 0 && a.host == 0 {
				a.host = j.newHost("")
				if a.isIP() {
					j.drafts[a.host].IPs = []netip.Addr{a.ip()}
				}
			}
		}
	}
	crowded := j.crowdedInterfaces()
	for i, s := range j.sightings {
		holder, port := j.hostOf(s.holdID), j.hostOf(s.portID)
		switch x, y := &j.drafts[holder], &j.drafts[port]; {
		case s.holdID == 0 || holder == port || len(x.IPs)+len(y.IPs) > maxAddresses:
		case x.discovered && y.discovered:
			j.disagree(s.place(), fmt.Errorf("%s is put at %s, but belongs to %s in %s, and that port to %s",
				s.ip, s.address(), x.Name, cmp.Or(j.Where(s.ip), "another line"), y.Name))
			j.sightings[i].portLine = nil
		case x.listed && y.listed && !y.namedByPorts && x.Name != y.Name: // the hosts file has them as two
		case !s.observed && x.Name == "", !crowded[s.family()] && !j.hasOwnIPFor(y, s):
			j.merge(holder, port)
		}
	}
}

// A family is the IPv4 or the IPv6 side of one interface.
type family struct {
	guest
	is4 bool
}

func (s sighting) family() family { return family{guest{s.link(), s.qpn}, s.ip.Is4()} }

// crowdedInterfaces finds those that answer for the IPs of several hosts.
func (j *joiner) crowdedInterfaces() map[family]bool {
	crowded, hosts := map[family]bool{}, make(map[family]hostID, len(j.holders))
	for _, s := range j.sightings {
		if s.holdID == 0 {
			continue
		}
		if other := hosts[s.family()]; other != 0 && other != j.hostOf(s.holdID) {
			crowded[s.family()] = true
		}
		hosts[s.family()] = j.hostOf(s.holdID)
	}
	return crowded
}

// hasOwnIPFor reports whether a host has an IP that could be on the same link as the one that
// was seen on its port, and that is not known to be on another interface of its own.
func (j *joiner) hasOwnIPFor(d *draft, s sighting) bool {
	const widestLink = 16
	near := netip.PrefixFrom(s.ip, widestLink)
	return slices.ContainsFunc(d.IPs, func(ip netip.Addr) bool {
		other := j.holders[j.byIP[ip.As16()]]
		return near.Contains(ip) && (other.portLine == nil || other.link() == s.link() && networkOf(ip) == networkOf(s.ip))
	})
}

// attachEndpoints gives each host its endpoints, once no more hosts can merge.
func (j *joiner) attachEndpoints() {
	if len(j.sightings) == 0 {
		return
	}
	j.firstEndpoints, j.firstPorts = make([]Endpoint, len(j.drafts)), make([]hw.GUID, len(j.drafts))
	discoveries := j.discoveries()
	for _, s := range j.sightings {
		if s.portLine == nil {
			continue
		}
		port, id := s.gid.GUID(), cmp.Or(s.holdID, s.portID)
		listed := s.portID
		if len(j.guests) > 0 {
			if j.byPort[port] == 0 {
				j.byPort[port] = s.portID // nothing but guests is known on it
			}
			listed = j.byPort[port]
		}
		if !j.attach(s, j.hostOf(id), discoveries[listed]) && listed == s.portID {
			j.disagree(s.place(), fmt.Errorf("%s is past the limit of %d endpoints for one host", s.gid, maxAddresses))
		}
		if owner := j.hostOf(s.portID); owner != j.hostOf(id) {
			bare := *s.portLine
			s.portLine, bare.ip = &bare, netip.Addr{}
			j.attach(s, owner, discoveries[listed])
		}
	}
	for _, s := range j.sightings {
		if h := &j.drafts[j.hostOf(s.portID)]; s.portLine != nil && len(h.Endpoints) == maxAddresses && !slices.Contains(h.Ports, s.gid.GUID()) {
			delete(j.byPort, s.gid.GUID())
		}
	}
}

// discoveries returns, by address, the line of a dump that first gives each port's LID.
func (j *joiner) discoveries() []*sighting {
	first := make([]*sighting, len(j.addresses))
	for i := range j.sightings {
		switch s, known := &j.sightings[i], first[j.sightings[i].portID]; {
		case s.portLine == nil || !s.discovered:
		case known == nil || known.lid == 0:
			first[s.portID] = s
		case differ(known.lid, s.lid):
			j.disagree(s.place(), fmt.Errorf("port %s is given LID %s, but has %s in %s", s.gid.GUID(), s.lid, known.lid, j.locate(known.place())))
		}
	}
	return first
}

// attach reports whether the host had room for the line's endpoint.
func (j *joiner) attach(s sighting, to hostID, discovery *sighting) bool {
	h := &j.drafts[to].Host
	if h.Endpoints == nil { // most hosts need no more room than this
		h.Endpoints, h.Ports = j.firstEndpoints[to:to:to+1], j.firstPorts[to:to:to+1]
	}
	e := h.endpointFor(s.portLine)
	if e == nil {
		return false
	}
	e.learn(s.portLine)
	if discovery != nil {
		e.LID, e.Rate = discovery.lid, discovery.rate
	}
	if i, found := slices.BinarySearch(h.Ports, s.gid.GUID()); !found {
		h.Ports = slices.Insert(h.Ports, i, s.gid.GUID())
	}
	return true
}

// endpointFor returns the endpoint that a line is about, adding it if there is room.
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

// learn fills in what the endpoint lacks.
func (e *Endpoint) learn(l *portLine) {
	if e.GID.Prefix() == hw.DefaultPrefix && !l.discovered {
		e.GID = l.gid
	}
	e.QPN, e.PKey = cmp.Or(e.QPN, l.qpn), cmp.Or(e.PKey, l.pkey)
	if l.ip.IsValid() && !slices.Contains(e.IPs, l.ip) {
		e.IPs = append(e.IPs, l.ip)
	}
}

// differ reports whether two values are both known, and not the same.
func differ[T hw.QPN | hw.LID | hw.PKey](a, b T) bool { return a != 0 && b != 0 && a != b }
