package inventory

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
)

// These rules say which lines are about one machine. Only a line's first name is
// evidence, and only if the other names of its addresses do not speak against it.

// findMachines sets the machine and the leader of each line's first mention.
func (j *joiner) findMachines() {
	// several has the lines of each machine with more than one, and listOf their place there, from 1.
	var several [][]mentionID
	firstOf, listOf := make([]mentionID, len(j.names)), make([]int32, len(j.names))
	for i := range j.mentions {
		id, m := mentionID(i), &j.mentions[i]
		if !m.official {
			continue
		}
		m.machine, j.origins[id].leader = j.machineOf(j.lineOf(id)), id
		switch first := firstOf[m.machine]; {
		case first == 0:
			firstOf[m.machine] = id
		case listOf[m.machine] == 0:
			several = append(several, []mentionID{first, id})
			listOf[m.machine] = int32(len(several))
		default:
			several[listOf[m.machine]-1] = append(several[listOf[m.machine]-1], id)
		}
	}
	machines := make([][]mentionID, 0, len(several))
	for _, lines := range several {
		machines = append(machines, j.byDomain(lines)...)
	}
	// A name on several machines is no evidence for or against the second step.
	j.dissolve(machines, j.sharedLabels)
	j.dissolve(machines, j.sharedStem)
	for _, lines := range machines {
		for _, id := range lines {
			j.origins[id].leader = lines[0]
		}
	}
}

// machineOf returns the stem of a line's first name, unless an alias says better which machine that is.
func (j *joiner) machineOf(line []mention) nameID {
	official := &j.names[line[0].name]
	if j.names[official.stem].discovered {
		return official.stem
	}
	var found nameID
	for _, m := range line[1:] {
		alias := &j.names[m.name]
		stem := &j.names[alias.stem]
		// Warewulf and xCAT write "node02-fabric node02-ib0".
		interfaceName := alias.stem != m.name && j.isOnlyOnLinesOf(m.name, stem.text+"-")
		if interfaceName || alias.discovered && !alias.listed {
			if found != 0 && found != alias.stem {
				return official.stem
			}
			found = alias.stem
		}
	}
	return cmp.Or(found, official.stem)
}

// isOnlyOnLinesOf reports whether every line that has a name starts with a prefix.
func (j *joiner) isOnlyOnLinesOf(alias nameID, prefix string) bool {
	for id, n := j.names[alias].first, 0; id != 0; id, n = j.mentions[id].nextOfName, n+1 {
		start := id
		for !j.mentions[start].official {
			start--
		}
		if n == maxAddresses || !strings.HasPrefix(j.names[j.mentions[start].name].text, prefix) {
			return false
		}
	}
	return true
}

// byDomain keeps node1.a.example from node1.b.example. A name without a domain, an
// interface's name and a dump's go with the others where that leaves no choice.
func (j *joiner) byDomain(lines []mentionID) [][]mentionID {
	plain, dumped, all := map[string]bool{}, map[string]bool{}, map[string]bool{}
	domainOfVariant, variantsDiffer := map[nameID]string{}, false
	for _, id := range lines {
		m, domain := &j.mentions[id], j.domainOf(id)
		switch {
		case domain == "":
			continue
		case !j.addresses[m.address].isIP():
			dumped[domain] = true
		case !j.namesInterface(id):
			plain[domain] = true
		case !m.onFabric:
			variantsDiffer = variantsDiffer || cmp.Or(domainOfVariant[m.name], domain) != domain
			domainOfVariant[m.name] = domain
		}
		all[domain] = true
	}
	if len(all) <= 1 {
		return [][]mentionID{lines}
	}
	if len(plain) == 0 {
		plain = dumped
	}
	var usual string
	if len(plain) == 1 {
		usual = slices.Collect(maps.Keys(plain))[0]
	}
	return groupBy(lines, func(id mentionID) string {
		m, domain := &j.mentions[id], j.domainOf(id)
		isSole := !j.addresses[m.address].isIP() && len(dumped) == 1 || domainOfVariant[m.name] != "" && !variantsDiffer
		if domain == "" || usual != "" && isSole || strings.HasSuffix(usual, "."+domain) || m.onFabric && strings.HasPrefix(domain, usual+"-") {
			return usual
		}
		return domain
	})
}

func (j *joiner) namesInterface(id mentionID) bool {
	return j.mentions[id].onFabric || j.mentions[id].name != j.mentions[id].machine
}

// groupBy keeps the order of the lines, and of the groups' first lines.
func groupBy[K string | nameID](lines []mentionID, key func(mentionID) K) (groups [][]mentionID) {
	places := map[K]int{}
	for _, id := range lines {
		i, known := places[key(id)]
		if !known {
			i, groups = len(groups), append(groups, nil)
			places[key(id)] = i
		}
		groups[i] = append(groups[i], id)
	}
	return groups
}

// dissolve takes the machine from the lines that a rule returns. All are judged
// before any is changed, so that their order does not matter. A dump's names always stand.
func (j *joiner) dissolve(machines [][]mentionID, rule func([]mentionID) []mentionID) {
	var shared []mentionID
	for _, lines := range machines {
		lines = slices.DeleteFunc(slices.Clone(lines), func(id mentionID) bool {
			m := &j.mentions[id]
			return m.machine == 0 || j.names[m.name].discovered && !j.addresses[m.address].isIP()
		})
		if len(lines) > 1 {
			shared = append(shared, rule(lines)...)
		}
	}
	for _, id := range shared {
		j.mentions[id].machine = 0
	}
}

// sharedLabels returns the lines whose very name is on several machines, as a round-robin name is.
func (j *joiner) sharedLabels(lines []mentionID) (shared []mentionID) {
	for _, alike := range groupBy(lines, func(id mentionID) nameID { return j.mentions[id].name }) {
		if len(alike) > 1 && (j.differOnOneNetwork(alike) || j.haveRivalNames(alike, true)) {
			shared = append(shared, alike...)
		}
	}
	return shared
}

// sharedStem returns the lines if names such as gpu-ib1 and gpu-ib2 may be those of different machines.
func (j *joiner) sharedStem(lines []mentionID) []mentionID {
	if j.haveRivalNames(lines, false) {
		return lines
	}
	stem := &j.names[j.mentions[lines[0]].machine]
	if stem.first != 0 {
		return nil
	}
	networks := map[netip.Prefix]*mention{}
	for _, id := range lines {
		m := &j.mentions[id]
		ip := j.addresses[m.address].ip()
		if other := networks[networkOf(ip)]; ip.IsValid() && other != nil && other.name != m.name && other.address != m.address {
			j.report.doubts.add(j.paths[m.file], int(m.line), fmt.Errorf("%s and %s in %s are on one network, and are taken for two machines; if they are one, give both the alias %s",
				j.names[m.name].text, j.names[other.name].text, j.locate(other.place), stem.text))
			return lines
		}
		networks[networkOf(ip)] = m
	}
	return nil
}

// haveRivalNames reports whether two of the lines' addresses each have a name that the other lacks.
func (j *joiner) haveRivalNames(lines []mentionID, withAliases bool) bool {
	sets := make([][]nameID, len(lines))
	for i, id := range lines {
		var complete bool
		if sets[i], complete = j.otherNames(id, withAliases); !complete {
			return true
		}
		if j.names[j.mentions[id].machine].discovered { // it is a machine, and only another could be its rival
			sets[i] = slices.DeleteFunc(sets[i], func(n nameID) bool { return !j.names[n].discovered })
		}
	}
	slices.SortFunc(sets, func(a, b []nameID) int { return len(a) - len(b) })
	for i, larger := range sets[1:] {
		if slices.ContainsFunc(sets[i], func(n nameID) bool { _, has := slices.BinarySearch(larger, n); return !has }) {
			return true
		}
	}
	return false
}

// differOnOneNetwork reports whether lines put other machines' names on some addresses of a network, and not on all.
func (j *joiner) differOnOneNetwork(lines []mentionID) bool {
	networks := map[netip.Prefix][]nameID{}
	for _, id := range lines {
		ip := j.addresses[j.mentions[id].address].ip()
		names, _ := j.otherNames(id, !j.names[j.mentions[id].machine].discovered)
		if others, known := networks[networkOf(ip)]; known && ip.IsValid() && !slices.Equal(names, others) {
			return true
		}
		networks[networkOf(ip)] = names
	}
	return false
}

// otherNames returns, sorted, the machines other than its own that a line's address is
// said to be on. It gives up on an address with so many names that it is no one machine's.
func (j *joiner) otherNames(line mentionID, withAliases bool) (names []nameID, complete bool) {
	own, count := &j.mentions[line], 0
	for m := range j.mentionsOfAddress(own.address) {
		if count++; count > maxAddresses {
			return nil, false
		}
		if m.official {
			names = append(names, m.machine)
		} else if withAliases && (!own.onFabric || !isInterfaceWord(j.names[m.name].text)) { // not the ib0 of ib0.node02
			names = append(names, j.names[m.name].stem)
		}
	}
	if !j.names[own.machine].discovered {
		names = append(names, j.discoveredAt(own.address))
	}
	names = slices.DeleteFunc(names, func(n nameID) bool { return n == 0 || n == own.machine })
	slices.Sort(names)
	return slices.Compact(names), true
}
