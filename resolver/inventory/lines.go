package inventory

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A lineIndex is an index, with the further facts about the lines that only joining needs.
type lineIndex struct {
	index
	files  []*file
	report *report

	// details has an entry for each mention.
	details []mentionDetails
	// domains holds each domain once, by domainID. There are few.
	domains   []string
	domainIDs map[string]domainID

	// ports has an entry for each port line that no earlier line contradicts.
	ports []portEntry
	// firstWithIP has, for each IP, the port line that first put it on an endpoint.
	firstWithIP map[addressID]portEntry
	// hasContainers is set for the ports on which a file shows several interfaces in one partition.
	// Two lines about such a port need not be about one host.
	hasContainers map[portInPartition]bool
	// containers gives each interface on those ports an address of its own.
	containers map[portInterface]addressID
}

type domainID int32

type mentionDetails struct {
	// domain is what follows the name's first label, without any label that names a network.
	domain domainID
	// leader is the canonical mention of the first line about the same machine.
	leader mentionID
	// host is set only for a leader.
	host hostID
}

type portInPartition struct {
	port hw.GUID
	pkey hw.PKey
}

// A portInterface is one IPoIB interface on a port.
type portInterface struct {
	portInPartition
	qpn hw.QPN
}

func (l *portLine) inPartition() portInPartition {
	pkey := cmp.Or(l.pkey, hw.DefaultPKey)
	return portInPartition{port: l.gid.GUID(), pkey: pkey.Partition()}
}

func (l *portLine) portInterface() portInterface { return portInterface{l.inPartition(), l.qpn} }

// A portEntry is a port line, with the addresses that it names.
type portEntry struct {
	// portLine is nil once the line has been overruled.
	*portLine
	file   fileID
	portID addressID
	// ipID is zero if the line has no IP.
	ipID addressID
}

func (e portEntry) place() place { return place{e.file, e.number} }

// indexLines indexes the lines of all files. It leaves out a line that puts an IP
// or a name elsewhere than an earlier line does.
func indexLines(files []*file, rep *report) *lineIndex {
	x := newLineIndex(files, rep)
	for i, f := range files {
		for n := range f.hosts {
			x.addHostLine(fileID(i), &f.hosts[n])
		}
		for n := range f.ports {
			x.addPortLine(fileID(i), &f.ports[n])
		}
	}
	x.findStems()
	return x
}

// newLineIndex makes room for all the lines at once, since growing would take much of a load's time.
func newLineIndex(files []*file, rep *report) *lineIndex {
	var paths []string
	var hostLines, portLines, aliases int
	for _, f := range files {
		paths = append(paths, f.path)
		hostLines += len(f.hosts)
		portLines += len(f.ports)
		aliases += f.aliases
	}
	addresses := 1 + hostLines + portLines
	mentions := addresses + aliases
	names := likelyHostCount(files) + aliases
	return &lineIndex{
		index: index{
			paths:     paths,
			names:     make([]name, 1, names),
			addresses: make([]address, 1, addresses),
			mentions:  make([]mention, 1, mentions),
			byName:    make(map[string]nameID, names),
			byIP:      make(map[ipKey]addressID, hostLines),
			byPort:    make(map[hw.GUID]addressID, portLines),
		},
		files:         files,
		report:        rep,
		details:       make([]mentionDetails, 1, mentions),
		domains:       []string{""},
		domainIDs:     map[string]domainID{},
		ports:         make([]portEntry, 0, portLines),
		firstWithIP:   map[addressID]portEntry{},
		hasContainers: portsWithContainers(files),
		containers:    map[portInterface]addressID{},
	}
}

// likelyHostCount guesses how many hosts to make room for, with the unused ID 0.
func likelyHostCount(files []*file) int {
	var hostLines, portLines int
	for _, f := range files {
		hostLines += len(f.hosts)
		portLines += len(f.ports)
	}
	return 1 + max(hostLines, portLines)
}

// portsWithContainers finds the ports that have several QPNs in one partition.
//
// It compares only lines of one file, because a reboot between two files can change a QPN.
// And it compares only lines of one local device, because another device can be in another
// partition even if its name does not show that.
func portsWithContainers(files []*file) map[portInPartition]bool {
	type view struct {
		portInPartition
		device uint32
	}
	found := map[portInPartition]bool{}
	for _, f := range files {
		qpns := map[view]hw.QPN{}
		for i := range f.ports {
			l := &f.ports[i]
			if l.qpn == 0 {
				continue
			}
			v := view{l.inPartition(), l.device}
			if differ(qpns[v], l.qpn) {
				found[l.inPartition()] = true
			}
			qpns[v] = l.qpn
		}
	}
	return found
}

// differ reports whether two values are both known, and not the same.
func differ[T hw.QPN | hw.LID | hw.PKey](a, b T) bool { return a != 0 && b != 0 && a != b }

// reportDisagreement records that a line contradicts an earlier one.
func (x *lineIndex) reportDisagreement(at place, format string, args ...any) {
	x.report.disagreements.add(x.paths[at.file], int(at.line), fmt.Errorf(format, args...))
}

// reportAmbiguity records that a line can be read in two ways.
func (x *lineIndex) reportAmbiguity(at place, format string, args ...any) {
	x.report.ambiguities.add(x.paths[at.file], int(at.line), fmt.Errorf(format, args...))
}

func (x *lineIndex) addHostLine(from fileID, l *hostLine) {
	at := place{from, int32(l.number)}
	if earlier := x.rivalOfHostLine(from, l); earlier != nil {
		x.reportDisagreement(at, "%s is given %s, but has %s in %s",
			x.names[earlier.name].text, l.ip, x.addresses[earlier.address].ip(), x.locate(earlier.place))
		return
	}
	canonical := x.addNames(at, x.internIP(l.ip), l.names)
	x.names[canonical].startsHostsLine = true
}

// rivalOfHostLine returns the line of an earlier file that gives the same name another IP on the
// same network, or nil. An IP on another network is no contradiction: it is the host's other rail.
func (x *lineIndex) rivalOfHostLine(from fileID, l *hostLine) *mention {
	if from == 0 {
		return nil
	}
	canonical, _, _ := strings.Cut(l.names, " ")
	label, domain, _ := splitName(canonical)

	var rival *mention
	id := x.names[x.byName[label]].first
	for range maxAddresses {
		m := &x.mentions[id]
		if id == 0 || m.file == from {
			break
		}
		ip := x.addresses[m.address].ip()
		if ip == l.ip {
			return nil // The earlier file has this IP too, so the two agree.
		}
		theirs := x.domainOf(id)
		sameDomain := domain == theirs || domain == "" || theirs == ""
		if rival == nil && sameDomain && networkOf(l.ip).Contains(ip) {
			rival = m
		}
		id = m.nextOfName
	}
	return rival
}

// networkOf guesses an IP's network, since no file gives the prefix. Two IPs this close are taken to be on one link.
func networkOf(ip netip.Addr) netip.Prefix {
	if ip.Is6() {
		return netip.PrefixFrom(ip, 64).Masked()
	}
	return netip.PrefixFrom(ip, 24).Masked()
}

// addNames gives an address the names of one line, and returns the canonical one.
// A label that the line has twice, as in "node02.example node02", is one mention.
func (x *lineIndex) addNames(at place, to addressID, names string) nameID {
	first := mentionID(len(x.mentions))
	for full := range strings.SplitSeq(names, " ") {
		label, domain, inFabricDomain := splitName(full)
		id := x.intern(label)
		if x.names[id].last < first {
			isFirst := len(x.mentions) == int(first)
			x.addMention(mention{place: at, name: id, address: to, canonical: isFirst})
			x.details = append(x.details, mentionDetails{})
		}
		added := x.names[id].last
		if x.details[added].domain == 0 {
			x.details[added].domain = x.internDomain(domain)
		}
		if inFabricDomain {
			x.mentions[added].inFabricDomain = true
		}
	}
	return x.mentions[first].name
}

func (x *lineIndex) internDomain(domain string) domainID {
	if domain == "" {
		return 0
	}
	id := x.domainIDs[domain]
	if id == 0 {
		id = domainID(len(x.domains))
		x.domainIDs[domain] = id
		x.domains = append(x.domains, domain)
	}
	return id
}

func (x *lineIndex) domainOf(id mentionID) string { return x.domains[x.details[id].domain] }

func (x *lineIndex) addPortLine(from fileID, l *portLine) {
	entry := portEntry{portLine: l, file: from}
	var earlier portEntry
	if l.ip.IsValid() {
		entry.ipID = x.internIP(l.ip)
		earlier = x.firstWithIP[entry.ipID]
	}
	if earlier.portLine != nil && earlier.isOtherInterface(l) {
		x.reportDisagreement(entry.place(), "%s is put at %s, but is at %s in %s",
			l.ip, l.describe(), earlier.describe(), x.locate(earlier.place()))
		return
	}

	entry.portID = x.internPort(l)
	if !l.fromNeigh {
		x.addresses[entry.portID].isDeclared = true
	}
	if l.ip.IsValid() && earlier.portLine == nil {
		x.firstWithIP[entry.ipID] = entry
	}
	if l.name != "" {
		id := x.addNames(entry.place(), entry.portID, l.name)
		if l.fromDump {
			x.names[id].inDump = true
		}
	}
	x.ports = append(x.ports, entry)
}

// isOtherInterface reports whether two lines are about different ports, or different interfaces in one partition.
func (l *portLine) isOtherInterface(other *portLine) bool {
	if l.gid != other.gid {
		return true
	}
	return l.inPartition() == other.inPartition() && differ(l.qpn, other.qpn)
}

// describe names a line's endpoint in a report.
func (l *portLine) describe() string {
	if l.qpn == 0 {
		return l.gid.String()
	}
	return l.gid.String() + " QPN " + l.qpn.String()
}

// internPort returns the address that a port line is about: its port or, among containers, its interface.
func (x *lineIndex) internPort(l *portLine) addressID {
	if l.qpn != 0 && x.hasContainers[l.inPartition()] {
		return internIn(&x.index, x.containers, l.portInterface())
	}
	return internIn(&x.index, x.byPort, l.gid.GUID())
}

func internIn[K portInterface | hw.GUID](x *index, known map[K]addressID, key K) addressID {
	id := known[key]
	if id == 0 {
		id = x.newAddress(netip.Addr{})
		known[key] = id
	}
	return id
}

// describeAddress names an address that has a mention in a report.
func (x *lineIndex) describeAddress(id addressID) string {
	a := &x.addresses[id]
	if a.isIP() {
		return a.ip().String()
	}
	// An address does not keep its GID, so that is found in the line that first named it.
	at := x.mentions[a.first].place
	ports := x.files[at.file].ports
	i, _ := slices.BinarySearchFunc(ports, at.line, func(l portLine, number int32) int {
		return cmp.Compare(l.number, number)
	})
	return ports[i].gid.String()
}

// findStems links each interface name with its stem. A name from a dump is a machine's
// own, even if it looks like an interface name.
func (x *lineIndex) findStems() {
	// Each name goes to the front of its stem's list, so going backwards leaves the lists in the files' order.
	for id := nameID(len(x.names) - 1); id > 0; id-- {
		text := stemOf(x.names[id].text)
		if text == x.names[id].text || x.names[id].inDump {
			continue
		}
		stemID := x.intern(text)
		variant := &x.names[id]
		stem := &x.names[stemID]
		variant.stem = stemID
		variant.nextVariant = stem.nextVariant
		stem.nextVariant = id
		if variant.startsHostsLine {
			stem.startsHostsLine = true
		}
	}
}

// namesInterface reports whether a line's canonical name is that of an interface, and not that of its machine.
func (x *lineIndex) namesInterface(line mentionID) bool {
	m := &x.mentions[line]
	return m.inFabricDomain || m.name != m.machine
}
