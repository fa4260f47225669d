package inventory

import "strings"

// splitByDomain splits lines that have one stem into machines, so that node1.a.example and
// node1.b.example stay apart.
//
// Sites often write one machine in several domains, though. So a line joins the machine's
// main domain if it has no domain, or if it is a dump's or an interface's line and there
// is no doubt about its machine.
func splitByDomain(x *lineIndex, lines []mentionID) [][]mentionID {
	if !haveSeveralDomains(x, lines) {
		return [][]mentionID{lines}
	}
	domains := collectDomains(x, lines)
	main := domains.main()
	return groupBy(lines, func(line mentionID) string {
		if domains.belongsToMain(x, line, main) {
			return main
		}
		return x.domainOf(line)
	})
}

func haveSeveralDomains(x *lineIndex, lines []mentionID) bool {
	var first domainID
	for _, line := range lines {
		domain := x.details[line].domain
		if first == 0 {
			first = domain
		}
		if domain != 0 && domain != first {
			return true
		}
	}
	return false
}

// A domainsOfStem has the domains in which the lines of one stem are written.
type domainsOfStem struct {
	// ofHost has those of the hosts lines that name the machine itself, and ofPorts those of the port lines.
	ofHost, ofPorts map[string]bool
	// ofInterface has the domain of each interface name, such as node02-ib0.
	ofInterface map[nameID]string
	// interfaceHasSeveral is set if one interface name is in two domains.
	interfaceHasSeveral bool
}

func collectDomains(x *lineIndex, lines []mentionID) domainsOfStem {
	d := domainsOfStem{ofHost: map[string]bool{}, ofPorts: map[string]bool{}, ofInterface: map[nameID]string{}}
	for _, line := range lines {
		m := &x.mentions[line]
		domain := x.domainOf(line)
		if domain == "" {
			continue
		}
		switch {
		case !x.addresses[m.address].isIP():
			d.ofPorts[domain] = true
		case !x.namesInterface(line):
			d.ofHost[domain] = true
		case !m.inFabricDomain:
			earlier := d.ofInterface[m.name]
			if earlier != "" && earlier != domain {
				d.interfaceHasSeveral = true
			}
			d.ofInterface[m.name] = domain
		}
	}
	return d
}

// main returns the one domain of the machine's own name, or "" if it has none or several.
// Port lines count only if no hosts line has a domain.
func (d domainsOfStem) main() string {
	candidates := d.ofHost
	if len(candidates) == 0 {
		candidates = d.ofPorts
	}
	if len(candidates) == 1 {
		for domain := range candidates {
			return domain
		}
	}
	return ""
}

func (d domainsOfStem) belongsToMain(x *lineIndex, line mentionID, main string) bool {
	m := &x.mentions[line]
	domain := x.domainOf(line)
	if domain == "" {
		return true
	}
	// The domain is the end of the main one, as "example" is of "cluster.example".
	if strings.HasSuffix(main, "."+domain) {
		return true
	}
	// Warewulf writes the interface of node02.hpc as node02.hpc-ib0.
	if m.inFabricDomain && strings.HasPrefix(domain, main+"-") {
		return true
	}
	isOnlyPortDomain := !x.addresses[m.address].isIP() && len(d.ofPorts) == 1
	isOnlyInterfaceDomain := d.ofInterface[m.name] != "" && !d.interfaceHasSeveral
	return main != "" && (isOnlyPortDomain || isOnlyInterfaceDomain)
}
