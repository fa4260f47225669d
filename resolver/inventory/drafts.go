package inventory

import "slices"

// A draft is a host while lines are still being added to it.
type draft struct {
	Host
	// mergedInto is the draft's own ID until it becomes part of another draft.
	mergedInto hostID
	// inDump is set if a dump has named the host. Two such hosts are two machines,
	// whatever an older neighbour table says.
	inDump bool
	// inHostsFile is set if a hosts file has a name of the host.
	inHostsFile bool
	// namedByPorts is set if no hosts file had a name of the host before drafts were merged.
	namedByPorts bool
	// ownsName is set if Name is known, and is on no other machine.
	ownsName bool
}

// A draftSet holds the drafts by hostID, and keeps track of which have been merged.
type draftSet struct{ drafts []draft }

func (s *draftSet) add(name string) hostID {
	id := hostID(len(s.drafts))
	s.drafts = append(s.drafts, draft{Host: Host{Name: name}, mergedInto: id})
	return id
}

// current returns the draft that a draft is now part of. It shortens the way there for the next call.
func (s *draftSet) current(id hostID) hostID {
	for s.drafts[id].mergedInto != id {
		d := &s.drafts[id]
		d.mergedInto = s.drafts[d.mergedInto].mergedInto
		id = d.mergedInto
	}
	return id
}

// merge folds the later of two drafts into the earlier, so that the first name stays.
func (s *draftSet) merge(a, b hostID) {
	earlier := min(a, b)
	into := &s.drafts[earlier]
	from := &s.drafts[max(a, b)]
	hasBetterName := from.ownsName && !into.ownsName
	if into.Name == "" || hasBetterName {
		into.Name = from.Name
		into.ownsName = from.ownsName
	}
	into.IPs = append(into.IPs, from.IPs...)
	into.inDump = into.inDump || from.inDump
	into.inHostsFile = into.inHostsFile || from.inHostsFile
	into.namedByPorts = into.namedByPorts || from.namedByPorts
	*from = draft{mergedInto: earlier}
}

// finish returns the host for each hostID, and the number of different hosts.
func (s *draftSet) finish() (hosts []*Host, count int) {
	hosts = make([]*Host, len(s.drafts))
	for id := hostID(1); int(id) < len(s.drafts); id++ {
		current := s.current(id)
		hosts[id] = &s.drafts[current].Host
		if current == id {
			count++
		}
	}
	return hosts, count
}

// A drafter makes a draft for each machine, and gives it the addresses of the machine's lines.
type drafter struct {
	*lineIndex
	hosts *draftSet
	// owners has, for each address, the line whose machine has been given it.
	owners []mentionID
}

// draftHosts gives each named address to the first machine that a line puts it on. The address's
// later names are aliases of that address alone, so a name never pulls in another machine's addresses.
func draftHosts(lines *lineIndex) *draftSet {
	d := drafter{
		lineIndex: lines,
		hosts:     &draftSet{drafts: make([]draft, 1, likelyHostCount(lines.files))},
		owners:    make([]mentionID, len(lines.addresses)),
	}
	for i := range d.mentions {
		m := &d.mentions[i]
		if m.machine != 0 && !m.overruled {
			d.addLine(mentionID(i))
		}
	}
	// An address whose names are all on several machines is a host by itself.
	for id, a := range d.addresses {
		if a.first != 0 && d.owners[id] == 0 {
			m := &d.mentions[a.first]
			d.giveAddress(m, d.hosts.add(d.names[m.name].text))
		}
	}
	d.nameForMachines()
	return d.hosts
}

// nameForMachines renames a host from node02-ib0 to node02, the name that a scheduler knows. Its
// first line may be that of one port, and that port's name would be wrong for the other ports.
func (d drafter) nameForMachines() {
	judged := map[hostID]bool{}
	for _, line := range d.owners {
		m := &d.mentions[line]
		if line == 0 || m.overruled {
			continue
		}
		id := d.addresses[m.address].host
		host := &d.hosts.drafts[id]
		machine := &d.names[m.machine]
		if host.Name == machine.text || judged[id] {
			continue
		}
		if machine.first != 0 {
			judged[id] = true
			if d.isOnlyOn(m.machine, id) {
				host.Name = machine.text
			}
		} else if d.names[m.name].text != host.Name {
			// No line has the machine's name itself, but the host has two interface names.
			host.Name = machine.text
		}
	}
}

// isOnlyOn reports whether a name is on one host, and on no other.
func (d drafter) isOnlyOn(name nameID, host hostID) bool {
	found := false
	for m := range d.mentionsOfName(name) {
		if d.addresses[m.address].host != host {
			return false
		}
		found = true
	}
	return found
}

func (d drafter) addLine(line mentionID) {
	m := &d.mentions[line]
	ownerLine := d.owners[m.address]
	if ownerLine == 0 {
		d.owners[m.address] = line
		d.giveAddress(m, d.hostOfMachine(line))
		return
	}
	owner := &d.mentions[ownerLine]
	if m.machine == owner.machine {
		return
	}

	mentions := d.lineOf(line)
	switch {
	case d.contradicts(line, ownerLine):
		d.reportDisagreement(m.place, "%s is given to %s, but belongs to %s in %s",
			d.describeAddress(m.address), d.names[m.name].text, d.names[owner.name].text, d.locate(owner.place))
		for i := range mentions {
			mentions[i].overruled = true
		}
	case d.namesInterface(line) && d.namesInterface(ownerLine):
		d.reportAmbiguity(m.place, "%s and %s in %s both name an interface, but have one address",
			d.names[m.name].text, d.names[owner.name].text, d.locate(owner.place))
		for i := range mentions {
			mentions[i].ambiguous = true
		}
	}
}

// contradicts reports whether a line disagrees with the owner of its address, which is about another
// machine. It does not if both are in one file, where a second name is meant as an alias. Nor
// does it if either line has the other's machine among its names.
func (d drafter) contradicts(line, ownerLine mentionID) bool {
	m := &d.mentions[line]
	owner := &d.mentions[ownerLine]
	if m.file == owner.file {
		return false
	}
	return !d.lineHasStem(line, owner.machine) && !d.lineHasStem(ownerLine, m.machine)
}

func (d drafter) lineHasStem(line mentionID, stem nameID) bool {
	return slices.ContainsFunc(d.lineOf(line), func(m mention) bool { return d.names[m.name].stem == stem })
}

// hostOfMachine returns the draft of a line's machine. If there is none yet, it adds one under the line's name.
func (d drafter) hostOfMachine(line mentionID) hostID {
	leader := &d.details[d.details[line].leader]
	if leader.host == 0 {
		leader.host = d.hosts.add(d.names[d.mentions[line].name].text)
		d.hosts.drafts[leader.host].ownsName = true
	}
	return leader.host
}

// giveAddress gives a mention's address to a draft, if the draft has room for it.
func (d drafter) giveAddress(m *mention, to hostID) {
	a := &d.addresses[m.address]
	host := &d.hosts.drafts[to]
	switch {
	case !a.isIP():
		n := &d.names[m.name]
		host.inDump = host.inDump || n.inDump
		host.inHostsFile = host.inHostsFile || d.names[n.stem].startsHostsLine
	case len(host.IPs) < maxAddresses:
		host.IPs = append(host.IPs, a.ip())
		host.inHostsFile = true
	default:
		d.reportDisagreement(m.place, "%s is past the limit of %d IPs for one host", a.ip(), maxAddresses)
		for other := range d.mentionsOfAddress(m.address) {
			other.overruled = true
		}
		return
	}
	a.host = to
	a.machine = m.machine
}
