package inventory

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/ibarp/coredns-ibarp/hw"
)

// maxAddresses is the most IPs, and the most endpoints, that one host has.
const maxAddresses = 256

// A joiner makes hosts of the files' lines. All lines are indexed before any is
// judged, so that a name is known to be on several machines wherever its lines stand.
type joiner struct {
	*Inventory
	files []*file
	// origins has what only the joining needs of each mention.
	origins []origin
	drafts  []draft // by hostID
	// domains are few, and each is kept once.
	domains   []string
	domainIDs map[string]domainID
	portIndex
}

type domainID int32

type origin struct {
	// domain is what follows the label, without any part that names an interface.
	domain domainID
	// leader is the first mention of the machine that the line is about. It alone has host set.
	leader mentionID
	host   hostID
}

// A draft is a host while lines are still being added.
type draft struct {
	Host
	// mergedInto is its own ID until it becomes part of another host.
	mergedInto hostID
	// discovered is set once ibnetdiscover has named it. Two such hosts are
	// two machines, whatever an older neighbour table says.
	discovered bool
	// ownsName is unset while Name is missing, or is on other machines too.
	ownsName bool
	// listed is set if a hosts file has a name of it, and namedByPorts if at first only its ports had one.
	listed, namedByPorts bool
}

// join builds the inventory, which takes over the report, and returns it with its number of hosts.
func join(files []*file, rep *report) (inv *Inventory, hosts int) {
	j := newJoiner(files, rep)
	for id, f := range files {
		for i := range f.hosts {
			j.addHostLine(place{fileID(id), int32(f.hosts[i].number)}, &f.hosts[i])
		}
		for i := range f.ports {
			j.addPortLine(fileID(id), &f.ports[i])
		}
	}
	j.findStems()
	j.findMachines()
	j.makeHosts()
	j.tieIPs()
	j.attachEndpoints()
	hosts = j.finish()
	j.reportSharedNames()
	j.byLID = sync.OnceValue(j.indexLIDs)
	return j.Inventory, hosts
}

func newJoiner(files []*file, rep *report) *joiner {
	var paths []string
	var hostLines, portLines, aliases int
	for _, f := range files {
		paths, hostLines, portLines = append(paths, f.path), hostLines+len(f.hosts), portLines+len(f.ports)
		aliases += f.aliases
	}
	lines, hosts := 1+hostLines+portLines, 1+max(hostLines, portLines)
	return &joiner{
		Inventory: &Inventory{report: *rep, index: index{
			paths: paths,
			names: make([]name, 1, hosts+aliases), addresses: make([]address, 1, lines), mentions: make([]mention, 1, lines+aliases),
			byName: make(map[string]nameID, hosts+aliases), byIP: make(map[ipKey]addressID, hostLines), byPort: make(map[hw.GUID]addressID, portLines),
		}},
		files:     files,
		domains:   []string{""},
		domainIDs: map[string]domainID{},
		origins:   make([]origin, 1, lines+aliases),
		drafts:    make([]draft, 1, hosts),
		portIndex: newPortIndex(files, portLines),
	}
}

func (j *joiner) disagree(at place, cause error) {
	j.report.disagreements.add(j.paths[at.file], int(at.line), cause)
}

func (j *joiner) addHostLine(at place, l *hostLine) {
	if err := j.checkSecondIP(at.file, l); err != nil {
		j.disagree(at, err)
		return
	}
	official := j.addNames(at, j.addressOfIP(l.ip), l.names)
	j.names[official].listed = true
}

// addNames takes the names of one line, and returns the first.
func (j *joiner) addNames(at place, to addressID, names string) nameID {
	start := mentionID(len(j.mentions))
	for full := range strings.SplitSeq(names, " ") {
		label, domain, onFabric := splitName(full)
		id := j.intern(label)
		if j.names[id].last < start {
			j.addMention(mention{place: at, name: id, address: to, official: len(j.mentions) == int(start)})
			j.origins = append(j.origins, origin{})
		}
		last := j.names[id].last
		j.origins[last].domain = cmp.Or(j.origins[last].domain, j.domainID(domain))
		j.mentions[last].onFabric = j.mentions[last].onFabric || onFabric
	}
	return j.mentions[start].name
}

func (j *joiner) domainID(domain string) domainID {
	if domain != "" && j.domainIDs[domain] == 0 {
		j.domainIDs[domain], j.domains = domainID(len(j.domains)), append(j.domains, domain)
	}
	return j.domainIDs[domain]
}

func (j *joiner) domainOf(id mentionID) string { return j.domains[j.origins[id].domain] }

// checkSecondIP tells a host's other rail, which a later file may add, from
// another opinion of its address on the same network.
func (j *joiner) checkSecondIP(from fileID, l *hostLine) (disagreement error) {
	if from == 0 {
		return nil
	}
	official, _, _ := strings.Cut(l.names, " ")
	label, domain, _ := splitName(official)
	id := j.names[j.byName[label]].first
	for n := 0; id != 0 && j.mentions[id].file != from && n < maxAddresses; id, n = j.mentions[id].nextOfName, n+1 {
		ip, theirs := j.addresses[j.mentions[id].address].ip(), j.domainOf(id)
		if ip == l.ip {
			return nil
		}
		if disagreement == nil && networkOf(l.ip).Contains(ip) && (domain == theirs || domain == "" || theirs == "") {
			disagreement = fmt.Errorf("%s is given %s, but has %s in %s", label, l.ip, ip, j.locate(j.mentions[id].place))
		}
	}
	return disagreement
}

// networkOf stands in for the prefix, which no file gives: addresses this close are on one link.
func networkOf(ip netip.Addr) netip.Prefix {
	if ip.Is6() {
		return netip.PrefixFrom(ip, 64).Masked()
	}
	return netip.PrefixFrom(ip, 24).Masked()
}

func (j *joiner) findStems() {
	for id := nameID(len(j.names) - 1); id > 0; id-- { // backwards, which leaves each list in the files' order
		if text := stemOf(j.names[id].text); text != j.names[id].text && !j.names[id].discovered {
			stem := j.intern(text)
			j.names[id].stem, j.names[id].nextVariant, j.names[stem].nextVariant = stem, j.names[stem].nextVariant, id
			j.names[stem].listed = j.names[stem].listed || j.names[id].listed
		}
	}
}

// makeHosts gives each named address to the first machine that a line puts it on. Its later
// names are aliases of that address alone, so a name never pulls in the addresses of another.
func (j *joiner) makeHosts() {
	owners := make([]mentionID, len(j.addresses))
	for i := range j.mentions {
		switch id, m := mentionID(i), &j.mentions[i]; {
		case m.machine == 0 || m.void:
		case owners[m.address] == 0:
			owners[m.address] = id
			j.give(m.address, j.hostOfMachine(id), m)
		case j.contradicts(id, owners[m.address]):
			owner := &j.mentions[owners[m.address]]
			j.disagree(m.place, fmt.Errorf("%s is given to %s, but belongs to %s in %s",
				j.describe(m.address), j.names[m.name].text, j.names[owner.name].text, j.locate(owner.place)))
			for k, line := 0, j.lineOf(id); k < len(line); k++ {
				line[k].void = true
			}
		case m.machine != j.mentions[owners[m.address]].machine && j.namesInterface(id) && j.namesInterface(owners[m.address]):
			owner := &j.mentions[owners[m.address]]
			for k, line := 0, j.lineOf(id); k < len(line); k++ {
				line[k].doubted = true
			}
			j.report.doubts.add(j.paths[m.file], int(m.line), fmt.Errorf("%s and %s in %s both name an interface, but have one address",
				j.names[m.name].text, j.names[owner.name].text, j.locate(owner.place)))
		}
	}
	for id, a := range j.addresses {
		if a.first != 0 && owners[id] == 0 {
			m := &j.mentions[a.first]
			j.give(m.address, j.newHost(j.names[m.name].text), m)
		}
	}
}

// contradicts reports whether a line of a later file gives an address to
// another machine. Within a file, a second name is meant as an alias.
func (j *joiner) contradicts(id, owner mentionID) bool {
	m, o := &j.mentions[id], &j.mentions[owner]
	return m.file != o.file && m.machine != o.machine &&
		!slices.ContainsFunc(j.lineOf(id), func(alias mention) bool { return j.names[alias.name].stem == o.machine }) &&
		!slices.ContainsFunc(j.lineOf(owner), func(alias mention) bool { return j.names[alias.name].stem == m.machine })
}

func (j *joiner) hostOfMachine(id mentionID) hostID {
	leader := &j.origins[j.origins[id].leader]
	if leader.host == 0 {
		leader.host = j.newHost(j.names[j.mentions[id].name].text)
		j.drafts[leader.host].ownsName = true
	}
	return leader.host
}

func (j *joiner) give(id addressID, to hostID, by *mention) {
	a, d := &j.addresses[id], &j.drafts[to]
	switch {
	case !a.isIP():
		d.discovered = d.discovered || j.names[by.name].discovered
		d.listed = d.listed || j.names[j.names[by.name].stem].listed
	case len(d.IPs) < maxAddresses:
		d.IPs, d.listed = append(d.IPs, a.ip()), true
	default:
		j.disagree(by.place, fmt.Errorf("%s is past the limit of %d IPs for one host", a.ip(), maxAddresses))
		for m := range j.mentionsOfAddress(id) {
			m.void = true
		}
		return
	}
	a.host, a.machine = to, by.machine
}

func (j *joiner) newHost(name string) hostID {
	id := hostID(len(j.drafts))
	j.drafts = append(j.drafts, draft{Host: Host{Name: name}, mergedInto: id})
	return id
}

// hostOf returns the host that has an address by now, shortening the way there.
func (j *joiner) hostOf(a addressID) hostID { return j.root(j.addresses[a].host) }

func (j *joiner) root(id hostID) hostID {
	for d := &j.drafts[id]; d.mergedInto != id; d = &j.drafts[id] {
		d.mergedInto = j.drafts[d.mergedInto].mergedInto
		id = d.mergedInto
	}
	return id
}

// merge folds the later of two hosts into the earlier, so that the first name stays.
func (j *joiner) merge(a, b hostID) {
	id := min(a, b)
	into, from := &j.drafts[id], &j.drafts[max(a, b)]
	if into.Name == "" || from.ownsName && !into.ownsName {
		into.Name, into.ownsName = from.Name, from.ownsName
	}
	into.IPs = append(into.IPs, from.IPs...)
	into.discovered, into.listed = into.discovered || from.discovered, into.listed || from.listed
	into.namedByPorts = into.namedByPorts || from.namedByPorts
	*from = draft{mergedInto: id}
}

func (j *joiner) finish() (hosts int) {
	j.hosts = make([]*Host, len(j.drafts))
	for i := 1; i < len(j.drafts); i++ {
		id := j.root(hostID(i))
		j.hosts[i] = &j.drafts[id].Host
		if int(id) == i {
			hosts++
		}
	}
	return hosts
}

// reportSharedNames tells a round-robin name from one that is also a machine's own, and so may be a slip.
func (j *joiner) reportSharedNames() {
	for id, n := range j.names {
		if n.first == n.last {
			continue
		}
		var first, second *mention
		hosts, own := map[*Host]bool{}, false
		for m := range j.mentionsOfName(nameID(id)) {
			hosts[j.hostAt(m.address)], own = true, own || j.isOwn(m)
			if first = cmp.Or(first, m); len(hosts) == 2 {
				second = cmp.Or(second, m)
			}
		}
		if second == nil {
			continue
		}
		for m := range j.mentionsOfName(nameID(id)) {
			if !j.isOwn(m) && (own || n.listed && !m.official) {
				j.addresses[m.address].disputed = true
			}
		}
		text := fmt.Sprintf("%s is on %d machines, here and first in %s", n.text, len(hosts), j.locate(first.place))
		if path, line := j.paths[second.file], int(second.line); own {
			j.report.doubts.add(path, line, fmt.Errorf("%s; if they are one, give its lines the same domain and aliases; if not, start each with a name of its own", text))
		} else {
			j.report.pools.add(path, line, fmt.Errorf("%s, and gives a live one", text))
		}
	}
}
