package inventory

import "fmt"

// markSharedNames reports each name that is on several hosts, and marks the addresses on which it is only an alias.
func markSharedNames(inv *Inventory) {
	for id := range inv.names {
		n := &inv.names[id]
		if n.first == n.last {
			continue // It has one mention at most.
		}
		use := useOfName(inv, nameID(id))
		if use.hosts < 2 {
			continue
		}
		for m := range inv.mentionsOfName(nameID(id)) {
			isAliasOfCanonical := n.startsHostsLine && !m.canonical
			if !inv.isOwnName(m) && (use.isOwnName || isAliasOfCanonical) {
				inv.addresses[m.address].hasOthersName = true
			}
		}
		use.report(inv, n.text)
	}
}

// A nameUse says how the files use one name.
type nameUse struct {
	// hosts counts the hosts that have the name.
	hosts int
	// isOwnName is set if it is some host's own name, and not only an alias.
	isOwnName bool
	// first is its first mention, and onSecondHost its first mention on another host.
	first, onSecondHost *mention
}

func useOfName(inv *Inventory, id nameID) nameUse {
	var use nameUse
	hosts := map[*Host]bool{}
	for m := range inv.mentionsOfName(id) {
		hosts[inv.hostAt(m.address)] = true
		if inv.isOwnName(m) {
			use.isOwnName = true
		}
		if use.first == nil {
			use.first = m
		}
		if use.onSecondHost == nil && len(hosts) == 2 {
			use.onSecondHost = m
		}
	}
	use.hosts = len(hosts)
	return use
}

// report makes a note of a round-robin name. If the name is also some host's own,
// it may be a mistake, and is reported as a problem.
func (use nameUse) report(inv *Inventory, name string) {
	path := inv.paths[use.onSecondHost.file]
	line := int(use.onSecondHost.line)
	fact := fmt.Sprintf("%s is on %d machines, here and first in %s", name, use.hosts, inv.locate(use.first.place))
	if !use.isOwnName {
		inv.report.sharedNames.add(path, line, fmt.Errorf("%s, and gives a live one", fact))
		return
	}
	const advice = "if they are one, give its lines the same domain and aliases; if not, start each with a name of its own"
	inv.report.ambiguities.add(path, line, fmt.Errorf("%s; %s", fact, advice))
}
