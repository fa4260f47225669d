package inventory

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A portIndex is the part of a joiner that follows ports and their interfaces.
type portIndex struct {
	// shared holds the links on which the files show several interfaces, as
	// containers have. There, having the same port does not make two lines one host.
	shared map[link]bool
	// guests holds the interfaces of the shared links.
	guests map[guest]claim
	// holders has the line that first tied each IP to an endpoint.
	holders map[ipKey]sighting
	// discoveries has the line that first gave each port's LID and rate.
	discoveries map[hw.GUID]sighting
	// accepted has every line that stands, with its host.
	accepted []sighting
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

type sighting struct {
	*portLine
	claim
}

func (l *portLine) link() link {
	return link{l.gid.GUID(), cmp.Or(l.pkey, hw.DefaultPKey).Partition()}
}

func newPortIndex(files []*file, lines int) portIndex {
	x := portIndex{
		shared: map[link]bool{}, guests: map[guest]claim{},
		holders: map[ipKey]sighting{}, discoveries: make(map[hw.GUID]sighting, lines),
		accepted: make([]sighting, 0, lines),
	}
	// Files are taken one by one, because between two a reboot can change a QPN.
	for _, f := range files {
		qpns := map[link]hw.QPN{}
		for i := range f.ports {
			l := &f.ports[i]
			if l.qpn == 0 {
				continue
			}
			if qpn, ok := qpns[l.link()]; ok && qpn != l.qpn {
				x.shared[l.link()] = true
			}
			qpns[l.link()] = l.qpn
		}
	}
	return x
}

func (j *joiner) addPortLines(from fileID, wanted func(*portLine) bool) {
	f := j.files[from]
	for i := range f.ports {
		if l := &f.ports[i]; wanted(l) {
			j.note(f, l.number, j.addPortLine(from, l))
		}
	}
}

// addPortLine returns the disagreement for which the line, or its LID, was left out.
func (j *joiner) addPortLine(from fileID, l *portLine) error {
	held, isHeld := j.holderOf(l)
	id := noHost
	if isHeld {
		id = j.root(held.host)
	}
	var err error
	switch {
	case l.name != "":
		id, err = j.namePort(from, l)
	case l.ip.IsValid():
		id, err = j.tieIP(id, from, l)
	case !isHeld:
		id = j.newHost()
	}
	if err != nil {
		if isHeld { // the name is in dispute, but the LID is still that port's
			_ = j.noteDiscovery(sighting{l, claim{held.host, from}}) // one report a line is enough
		}
		return err
	}

	s := sighting{l, claim{id, from}}
	if !isHeld {
		j.hold(s)
	}
	j.accepted = append(j.accepted, s)
	return j.noteDiscovery(s)
}

func (j *joiner) isGuest(l *portLine) bool { return l.qpn != 0 && j.shared[l.link()] }

func (j *joiner) isListed(port hw.GUID) bool {
	_, ok := j.byPort[port]
	return ok
}

func (j *joiner) holderOf(l *portLine) (c claim, ok bool) {
	if j.isGuest(l) {
		c, ok = j.guests[guest{l.link(), l.qpn}]
	} else {
		c, ok = j.byPort[l.gid.GUID()]
	}
	return c, ok
}

func (j *joiner) hold(s sighting) {
	if j.isGuest(s.portLine) {
		j.guests[guest{s.link(), s.qpn}] = s.claim
	} else {
		j.byPort[s.gid.GUID()] = s.claim
	}
}

func (j *joiner) namePort(from fileID, l *portLine) (id hostID, err error) {
	id, named := j.hostOfName(l.name)
	if held, ok := j.holderOf(l); ok {
		if id, err = j.rename(held, from, id, l.name, l.gid); err != nil {
			return noHost, err
		}
	} else if !named {
		id = j.newHost()
	}
	if !named {
		j.addName(id, from, l.name)
	}
	j.drafts[id].discovered = j.drafts[id].discovered || l.discovered
	return id, nil
}

// tieIP puts a line's IP on its endpoint, whose host is id if it has one yet.
func (j *joiner) tieIP(id hostID, from fileID, l *portLine) (_ hostID, err error) {
	first, tied := j.holders[l.ip.As16()]
	if tied && (first.gid != l.gid || first.link() == l.link() && differ(first.qpn, l.qpn)) {
		return noHost, fmt.Errorf("%s is put at %s, but is at %s in %s", l.ip, l.address(), first.address(), j.files[first.file].path)
	}

	held, isHeld := j.byIP[l.ip.As16()]
	switch holder := held.host; {
	case !isHeld:
		id, err = j.addIP(id, from, l.ip)
	case id == noHost || id == j.root(holder):
		id = j.root(holder)
	case j.canMerge(id, j.root(holder)):
		id = j.merge(id, j.root(holder))
	default:
		err = fmt.Errorf("%s is put at %s, but belongs to %s", l.ip, l.address(), j.describe(held))
	}
	if !tied && err == nil {
		j.holders[l.ip.As16()] = sighting{l, claim{id, from}}
	}
	return id, err
}

func (l *portLine) address() string {
	if l.qpn == 0 {
		return l.gid.String()
	}
	return l.gid.String() + " QPN " + l.qpn.String()
}

func (j *joiner) noteDiscovery(s sighting) error {
	if !s.discovered {
		return nil
	}
	port := s.gid.GUID()
	first := j.discoveries[port]
	switch {
	case first.portLine == nil || first.lid == 0:
		j.discoveries[port] = s
	case differ(first.lid, s.lid):
		return fmt.Errorf("port %s is given LID %s, but has %s in %s", port, s.lid, first.lid, j.files[first.file].path)
	}
	return nil
}

// attachEndpoints gives each host its endpoints, once no more hosts can merge.
func (j *joiner) attachEndpoints() {
	for _, s := range j.accepted {
		h, port := &j.drafts[j.root(s.host)].Host, s.gid.GUID()
		e := h.endpointFor(s.portLine)
		if e == nil {
			j.note(j.files[s.file], s.number, fmt.Errorf("%s is past the limit of %d endpoints for one host", s.gid, maxAddresses))
			if !slices.Contains(h.Ports, port) && j.byPort[port] == s.claim {
				delete(j.byPort, port)
			}
			continue
		}
		e.learn(s.portLine)
		if d, ok := j.discoveries[port]; ok {
			e.LID, e.Rate = d.lid, d.rate
		}
		if i, found := slices.BinarySearch(h.Ports, port); !found {
			h.Ports = slices.Insert(h.Ports, i, port)
		}
		if j.isGuest(s.portLine) && !j.isListed(port) {
			j.byPort[port] = s.claim // nothing but guests is known on it
		}
	}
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
