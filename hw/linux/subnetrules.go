package linux

// A subnetRule says what one sysctl must be on the members of a shared IP subnet.
type subnetRule struct {
	sysctl string
	// harm describes what a wrong value does. Its %s is the interface that suffers.
	harm string
	// good describes a right value.
	good string
	// harmsOtherPorts is set if a wrong value on one port harms the others.
	harmsOtherPorts bool
	// fix returns the assignments that an interface needs. It returns none if all is well.
	fix func(t tree, name string) []assignment
}

// asymmetryRules matter only to a member whose own packets leave by another interface.
var asymmetryRules = []subnetRule{
	{
		sysctl: rpFilter,
		harm:   "rp_filter=1 drops ARP and all else that comes to %s, since the route back is by another interface",
		good:   "it is not strict",
		fix:    fixRPFilter,
	},
	{
		sysctl: "arp_filter",
		harm:   "arp_filter=1 keeps %s from answering ARP, since the route back is by another interface",
		good:   "it is off",
		fix:    fixARPFilter,
	},
	{
		sysctl:          "arp_announce",
		harm:            "another port's ARP requests claim the IP of %s, so peers send to that port, even once it has failed",
		good:            "each port's ARP requests carry its own IP",
		harmsOtherPorts: true,
		fix:             fixARPAnnounce,
	},
}

// These rules matter even where rules route by source, because a program that connects has no source yet.
var (
	ipv4LinkdownRule = linkdownRuleWith(fixIPv4Linkdown)
	ipv6LinkdownRule = linkdownRuleWith(fixIPv6Linkdown)
)

func linkdownRuleWith(fix func(t tree, name string) []assignment) subnetRule {
	return subnetRule{
		sysctl: ignoreDeadRoutes,
		harm:   "the route by %s stays in use without carrier, so connections do not move to another port",
		good:   "a port that loses carrier loses its route",
		fix:    fix,
	}
}

func fixRPFilter(t tree, name string) []assignment {
	if t.ipv4Setting(name, rpFilter) != strictFilter {
		return nil
	}
	return []assignment{{ipv4Dir, name, rpFilter, looseFilter}}
}

func fixARPFilter(t tree, name string) []assignment {
	var fix []assignment
	for _, scope := range []string{"all", name} {
		if off := (assignment{ipv4Dir, scope, "arp_filter", 0}); !t.isInForce(off) {
			fix = append(fix, off)
		}
	}
	return fix
}

func fixARPAnnounce(t tree, name string) []assignment {
	if t.ipv4Setting(name, "arp_announce") == announceOwnAddress {
		return nil
	}
	return []assignment{{ipv4Dir, name, "arp_announce", announceOwnAddress}}
}

// fixIPv4Linkdown counts the value for "all" only from Linux 5.11. Older kernels ignore it.
func fixIPv4Linkdown(t tree, name string) []assignment {
	own, _ := readNumber[uint8](t, ipv4Dir, name, ignoreDeadRoutes)
	setForAll := t.ipv4Setting(name, ignoreDeadRoutes) != 0 && t.kernelIsAtLeast(5, 11)
	if own != 0 || setForAll {
		return nil
	}
	return []assignment{{ipv4Dir, name, ignoreDeadRoutes, 1}}
}

// fixIPv6Linkdown reads only the interface's value, because IPv6 copies a change of "all" to each interface.
func fixIPv6Linkdown(t tree, name string) []assignment {
	own, _ := readNumber[uint8](t, ipv6Dir, name, ignoreDeadRoutes)
	if own != 0 {
		return nil
	}
	return []assignment{{ipv6Dir, name, ignoreDeadRoutes, 1}}
}
