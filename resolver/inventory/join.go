package inventory

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/ibarp/coredns-ibarp/hw"
)

// maxAddresses is the most IPs, and the most endpoints, that one host has.
const maxAddresses = 256

const noHost hostID = -1

// A joiner makes hosts of the files' lines. Each line starts a host or adds to
// one, and two hosts merge when a line shows them to be the same.
type joiner struct {
	Inventory
	files  []*file
	drafts []draft // by hostID
	report *report
	portIndex
}

// A draft is a host while lines are still being added.
type draft struct {
	Host
	// mergedInto is its own ID until it becomes part of another host.
	mergedInto hostID
	// discovered is set once ibnetdiscover has named it. Two such hosts are
	// two machines, whatever an older neighbour table says.
	discovered bool
}

// join builds the inventory, and returns it with its number of hosts. Names go
// first, so that the lines that tie IPs to ports can be held against them.
func join(files []*file, rep *report) (inv *Inventory, hosts int) {
	j := newJoiner(files, rep)
	for id, f := range files {
		for i := range f.hosts {
			j.note(f, f.hosts[i].number, j.addHostLine(fileID(id), &f.hosts[i]))
		}
		j.addPortLines(fileID(id), func(l *portLine) bool { return !l.ip.IsValid() })
	}
	for id := range files {
		j.addPortLines(fileID(id), func(l *portLine) bool { return l.ip.IsValid() })
	}
	j.attachEndpoints()
	return j.finish()
}

func newJoiner(files []*file, rep *report) *joiner {
	var hostLines, portLines int
	for _, f := range files {
		hostLines += len(f.hosts)
		portLines += len(f.ports)
	}
	return &joiner{
		Inventory: Inventory{
			byName: make(map[string]claim, max(hostLines, portLines)),
			byIP:   make(map[ipKey]claim, hostLines),
			byPort: make(map[hw.GUID]claim, portLines),
		},
		files:     files,
		drafts:    make([]draft, 0, max(hostLines, portLines)),
		report:    rep,
		portIndex: newPortIndex(files, portLines),
	}
}

func (j *joiner) note(f *file, line int, disagreement error) {
	if disagreement != nil {
		j.report.disagreements.add(f.path, line, disagreement)
	}
}

// addHostLine returns the disagreement for which the line, or an alias in it, was left out.
func (j *joiner) addHostLine(from fileID, l *hostLine) error {
	name, aliases, _ := strings.Cut(l.names, " ")
	id, named := j.hostOfName(name)
	for alias := range strings.FieldsSeq(aliases) {
		if other, ok := j.hostOfName(alias); ok && id == noHost && j.aliasJoins(other, alias, name) {
			id = other
		}
	}

	held, isHeld := j.byIP[l.ip.As16()]
	var err error
	if isHeld {
		id, err = j.rename(held, from, id, name, l.ip)
	} else if err = j.checkSecondIP(id, from, l.ip); err == nil {
		id, err = j.addIP(id, from, l.ip)
	}
	if err != nil {
		return err
	}
	if !named {
		j.addName(id, from, name)
	}
	return j.addAliases(id, from, name, aliases)
}

// aliasJoins reports whether a line for name, with an alias that a host already
// has, is about that host. An alias such as "login" can be on several machines.
func (j *joiner) aliasJoins(id hostID, alias, name string) bool {
	return j.drafts[id].Name == alias || sameStem(j.drafts[id].Name, name)
}

func (j *joiner) addAliases(id hostID, from fileID, name, aliases string) (disagreement error) {
	for alias := range strings.FieldsSeq(aliases) {
		other, taken := j.hostOfName(alias)
		switch {
		case !taken:
			j.addName(id, from, alias)
		case other == id:
		case j.aliasJoins(other, alias, name) && j.canMerge(id, other):
			id = j.merge(id, other)
		default:
			disagreement = fmt.Errorf("%s is already a name of %s", alias, j.describe(j.byName[alias]))
		}
	}
	return disagreement
}

// rename handles a name for an IP or a port that is already held, and returns
// the host that has both. Within a file, a second name is an alias. In a later
// file it must be a variant of the first, or else the two files disagree.
func (j *joiner) rename(held claim, from fileID, named hostID, name string, what fmt.Stringer) (hostID, error) {
	holder := j.root(held.host)
	if holder == named {
		return holder, nil
	}
	first := j.drafts[holder].Name
	agrees := held.file == from || first == "" || sameStem(first, name)
	switch {
	case !agrees || named != noHost && !j.canMerge(holder, named):
		return noHost, fmt.Errorf("%s is given to %s, but belongs to %s", what, name, j.describe(held))
	case named == noHost:
		return holder, nil
	}
	return j.merge(holder, named), nil
}

// addIP gives an IP that nobody holds to a host, or to a new one.
func (j *joiner) addIP(id hostID, from fileID, ip netip.Addr) (hostID, error) {
	if id == noHost {
		id = j.newHost()
	}
	h := &j.drafts[id]
	if len(h.IPs) >= maxAddresses {
		return noHost, fmt.Errorf("%s is past the limit of %d IPs for one host", ip, maxAddresses)
	}
	h.IPs = append(h.IPs, ip)
	j.byIP[ip.As16()] = claim{id, from}
	return id, nil
}

// checkSecondIP tells a host's other rail, which a later file may add, from
// another opinion of its address on the same network.
func (j *joiner) checkSecondIP(id hostID, from fileID, ip netip.Addr) error {
	if id == noHost || from == 0 {
		return nil
	}
	network := netip.PrefixFrom(ip, 24)
	if ip.Is6() {
		network = netip.PrefixFrom(ip, 64)
	}
	for _, first := range j.drafts[id].IPs {
		if c := j.byIP[first.As16()]; c.file != from && network.Contains(first) {
			return fmt.Errorf("%s is given %s, but has %s in %s", j.drafts[id].Name, ip, first, j.files[c.file].path)
		}
	}
	return nil
}

func (j *joiner) addName(id hostID, from fileID, name string) {
	j.byName[name] = claim{id, from}
	if h := &j.drafts[id]; h.Name == "" {
		h.Name = name
	}
}

func (j *joiner) hostOfName(name string) (hostID, bool) {
	if c, ok := j.byName[name]; ok {
		return j.root(c.host), true
	}
	return noHost, false
}

func (j *joiner) newHost() hostID {
	id := hostID(len(j.drafts))
	j.drafts = append(j.drafts, draft{mergedInto: id})
	return id
}

// root returns the host that id has become part of, shortening the way there.
func (j *joiner) root(id hostID) hostID {
	for d := &j.drafts[id]; d.mergedInto != id; d = &j.drafts[id] {
		d.mergedInto = j.drafts[d.mergedInto].mergedInto
		id = d.mergedInto
	}
	return id
}

func (j *joiner) canMerge(a, b hostID) bool {
	x, y := &j.drafts[a], &j.drafts[b]
	return (!x.discovered || !y.discovered) && len(x.IPs)+len(y.IPs) <= maxAddresses
}

// merge folds the later of two hosts into the earlier, so that the first name stays.
func (j *joiner) merge(a, b hostID) hostID {
	id := min(a, b)
	into, from := &j.drafts[id], &j.drafts[max(a, b)]
	if into.Name == "" {
		into.Name = from.Name
	}
	into.IPs = append(into.IPs, from.IPs...)
	into.discovered = into.discovered || from.discovered
	*from = draft{mergedInto: id}
	return id
}

func (j *joiner) describe(c claim) string {
	name := j.drafts[j.root(c.host)].Name
	if name == "" {
		name = "another host"
	}
	return name + " in " + j.files[c.file].path
}

func (j *joiner) finish() (inv *Inventory, hosts int) {
	inv = &Inventory{hosts: make([]*Host, len(j.drafts)), byName: j.byName, byIP: j.byIP, byPort: j.byPort}
	for i, d := range j.drafts {
		id := j.root(d.mergedInto)
		inv.hosts[i] = &j.drafts[id].Host
		if int(id) == i {
			hosts++
		}
	}
	return inv, hosts
}
