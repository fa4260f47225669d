package inventory

import (
	"net/netip"
	"slices"
	"strings"
)

// This file decides which lines are about one machine. Lines are about one machine if
// their canonical names have one stem, unless their domains or their other names show
// that they are not. Here a line is given by its canonical mention.

type machineFinder struct{ *lineIndex }

// findMachines sets the machine and the leader of each line.
func findMachines(lines *lineIndex) {
	f := machineFinder{lines}
	var machines [][]mentionID
	for _, sameStem := range f.groupByMachine() {
		machines = append(machines, splitByDomain(lines, sameStem)...)
	}
	// The first rule goes first, because a name that is on several machines says nothing for the second.
	f.separate(machines, f.linesWithSharedName)
	f.separate(machines, f.linesWithSharedStem)
	for _, machine := range machines {
		for _, line := range machine {
			f.details[line].leader = machine[0]
		}
	}
}

// groupByMachine gives each line its machine, and returns the lines of each machine that has more than one.
func (f machineFinder) groupByMachine() [][]mentionID {
	var groups [][]mentionID
	// Both slices are indexed by the machine's name. Most machines have one line, and need no group.
	firstLine := make([]mentionID, len(f.names))
	groupNumber := make([]int32, len(f.names)) // It counts from 1.
	for i := range f.mentions {
		line := mentionID(i)
		m := &f.mentions[line]
		if !m.canonical {
			continue
		}
		m.machine = f.machineOf(f.lineOf(line))
		f.details[line].leader = line

		if firstLine[m.machine] == 0 {
			firstLine[m.machine] = line
			continue
		}
		if groupNumber[m.machine] == 0 {
			groups = append(groups, []mentionID{firstLine[m.machine]})
			groupNumber[m.machine] = int32(len(groups))
		}
		group := &groups[groupNumber[m.machine]-1]
		*group = append(*group, line)
	}
	return groups
}

// machineOf returns the stem of a line's canonical name, unless the line's aliases agree on a better one.
func (f machineFinder) machineOf(line []mention) nameID {
	usual := f.names[line[0].name].stem
	if f.names[usual].inDump {
		return usual
	}
	var better nameID
	for _, alias := range line[1:] {
		if !f.aliasNamesMachine(alias.name) {
			continue
		}
		stem := f.names[alias.name].stem
		if better != 0 && better != stem {
			return usual
		}
		better = stem
	}
	if better == 0 {
		return usual
	}
	return better
}

// aliasNamesMachine reports whether an alias says which machine its line is about. It does
// if only a dump has a host of that name. It also does if it is an interface name, and
// each of its lines starts with the same stem. Warewulf and xCAT write such lines:
//
//	10.0.0.2 node02-fabric node02-ib0
func (f machineFinder) aliasNamesMachine(id nameID) bool {
	alias := &f.names[id]
	if alias.inDump && !alias.startsHostsLine {
		return true
	}
	return f.isInterfaceName(id) && f.allLinesStartWith(id, f.names[alias.stem].text+"-")
}

// allLinesStartWith reports whether each line that has a name has a canonical name with the given prefix.
func (f machineFinder) allLinesStartWith(name nameID, prefix string) bool {
	count := 0
	for id := f.names[name].first; id != 0; id = f.mentions[id].nextOfName {
		count++
		if count > maxAddresses {
			return false
		}
		line := id
		for !f.mentions[line].canonical {
			line--
		}
		if !strings.HasPrefix(f.names[f.mentions[line].name].text, prefix) {
			return false
		}
	}
	return true
}

// separate takes their machine from the lines that a rule returns. It judges all machines
// before it changes any line, so that the order of the lines does not matter.
func (f machineFinder) separate(machines [][]mentionID, rule func([]mentionID) []mentionID) {
	isSettled := func(line mentionID) bool {
		m := &f.mentions[line]
		isDumpedPort := f.names[m.name].inDump && !f.addresses[m.address].isIP()
		return m.machine == 0 || isDumpedPort
	}
	var separated []mentionID
	for _, lines := range machines {
		open := slices.DeleteFunc(slices.Clone(lines), isSettled)
		if len(open) > 1 {
			separated = append(separated, rule(open)...)
		}
	}
	for _, line := range separated {
		f.mentions[line].machine = 0
	}
}

// linesWithSharedName returns the lines whose canonical name is on several machines, as a round-robin name is.
func (f machineFinder) linesWithSharedName(lines []mentionID) []mentionID {
	var shared []mentionID
	canonicalName := func(line mentionID) nameID { return f.mentions[line].name }
	for _, sameName := range groupBy(lines, canonicalName) {
		if len(sameName) == 1 {
			continue
		}
		if f.differOnOneNetwork(sameName) || f.haveRivalNames(sameName, allNames) {
			shared = append(shared, sameName...)
		}
	}
	return shared
}

// linesWithSharedStem returns all the lines if names such as gpu-ib1 and gpu-ib2 may belong
// to different machines. Otherwise it returns none.
func (f machineFinder) linesWithSharedStem(lines []mentionID) []mentionID {
	if f.haveRivalNames(lines, canonicalNames) {
		return lines
	}
	stem := &f.names[f.mentions[lines[0]].machine]
	if stem.first != 0 {
		return nil // The files have the stem itself, so it is a machine's name.
	}
	lastOnNetwork := map[netip.Prefix]*mention{}
	for _, line := range lines {
		m := &f.mentions[line]
		ip := f.addresses[m.address].ip()
		if !ip.IsValid() {
			continue
		}
		other := lastOnNetwork[networkOf(ip)]
		if other != nil && other.name != m.name && other.address != m.address {
			f.reportAmbiguity(m.place, "%s and %s in %s are on one network, and are taken for two machines; "+
				"if they are one, give both the alias %s",
				f.names[m.name].text, f.names[other.name].text, f.locate(other.place), stem.text)
			return lines
		}
		lastOnNetwork[networkOf(ip)] = m
	}
	return nil
}

// An evidence says which names of an address count as signs of its machine.
type evidence int

const (
	canonicalNames evidence = iota
	allNames
)

// haveRivalNames reports whether the addresses of two of the lines each have a name that the other lacks.
func (f machineFinder) haveRivalNames(lines []mentionID, which evidence) bool {
	sets := make([][]nameID, len(lines))
	for i, line := range lines {
		others, ok := f.otherMachines(line, which)
		if !ok {
			return true
		}
		if f.isInDump(line) {
			// A dump shows that this name is a machine. Only the name of another such machine speaks against that.
			others = slices.DeleteFunc(others, func(n nameID) bool { return !f.names[n].inDump })
		}
		sets[i] = others
	}
	// There are no rivals exactly if each set is within the next larger one.
	slices.SortFunc(sets, func(a, b []nameID) int { return len(a) - len(b) })
	for i := 1; i < len(sets); i++ {
		if !isSubset(sets[i-1], sets[i]) {
			return true
		}
	}
	return false
}

// isSubset takes two sorted lists.
func isSubset(part, whole []nameID) bool {
	for _, n := range part {
		if _, found := slices.BinarySearch(whole, n); !found {
			return false
		}
	}
	return true
}

// differOnOneNetwork reports whether two of the lines have IPs on one network whose other names differ.
func (f machineFinder) differOnOneNetwork(lines []mentionID) bool {
	onNetwork := map[netip.Prefix][]nameID{}
	for _, line := range lines {
		ip := f.addresses[f.mentions[line].address].ip()
		if !ip.IsValid() {
			continue
		}
		which := allNames
		if f.isInDump(line) {
			which = canonicalNames
		}
		others, _ := f.otherMachines(line, which)
		earlier, seen := onNetwork[networkOf(ip)]
		if seen && !slices.Equal(others, earlier) {
			return true
		}
		onNetwork[networkOf(ip)] = others
	}
	return false
}

// isInDump reports whether a dump has a line's machine.
func (f machineFinder) isInDump(line mentionID) bool { return f.names[f.mentions[line].machine].inDump }

// otherMachines returns, sorted, the machines that the files put a line's address on, besides the
// line's own. It reports false for an address with so many names that it cannot be one machine's.
func (f machineFinder) otherMachines(line mentionID, which evidence) ([]nameID, bool) {
	own := &f.mentions[line]
	var machines []nameID
	count := 0
	for m := range f.mentionsOfAddress(own.address) {
		count++
		if count > maxAddresses {
			return nil, false
		}
		if m.canonical {
			machines = append(machines, m.machine)
			continue
		}
		// The line "ib0.node02.example node02" has the alias ib0, which is no machine.
		isNetworkLabel := own.inFabricDomain && isInterfaceWord(f.names[m.name].text)
		if which == allNames && !isNetworkLabel {
			machines = append(machines, f.names[m.name].stem)
		}
	}
	if !f.isInDump(line) {
		machines = append(machines, f.dumpedHostWith(own.address))
	}
	machines = slices.DeleteFunc(machines, func(n nameID) bool { return n == 0 || n == own.machine })
	slices.Sort(machines)
	return slices.Compact(machines), true
}

// dumpedHostWith returns the name that a dump gives to the port on which an IP was seen, or zero.
func (f machineFinder) dumpedHostWith(ip addressID) nameID {
	port := &f.addresses[f.firstWithIP[ip].portID]
	id := f.mentions[port.first].name
	if !f.names[id].inDump {
		return 0
	}
	return id
}

// groupBy groups lines by a key. It keeps the order of the lines, and of the groups' first lines.
func groupBy[K string | nameID](lines []mentionID, keyOf func(mentionID) K) [][]mentionID {
	var groups [][]mentionID
	positions := map[K]int{}
	for _, line := range lines {
		key := keyOf(line)
		i, known := positions[key]
		if !known {
			i = len(groups)
			positions[key] = i
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], line)
	}
	return groups
}
