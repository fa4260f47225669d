package linux

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A SubnetCheck judges one sysctl on the interfaces of a partition that share an IP subnet.
type SubnetCheck struct {
	// Sysctl is the last part of its name, such as rp_filter.
	Sysctl     string
	Subnet     netip.Prefix
	Interfaces []string
	Detail     string
	// Fix is a shell command. It is empty if all is well.
	Fix string
}

// CheckSubnets finds the IP subnets that several interfaces of this network namespace share,
// and judges whether the kernel lets each of them carry connections. It needs no privileges.
func CheckSubnets() ([]SubnetCheck, error) {
	devs, err := dumpNetdevs()
	if err != nil {
		return nil, err
	}
	return machineTree().askAboutSubnets(sharedSubnets(devs))
}

func (t tree) askAboutSubnets(subnets []sharedSubnet) ([]SubnetCheck, error) {
	if len(subnets) == 0 {
		return nil, nil
	}
	conn, err := dialRoute(0)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return t.checkSubnets(subnets, kernelRouter(conn)), nil
}

// A sharedSubnet is one to which several interfaces have a route.
type sharedSubnet struct {
	prefix  netip.Prefix
	members []netdev
}

// sharedSubnets keeps partitions apart, and VRFs, which have tables of their own.
func sharedSubnets(devs []netdev) (subnets []sharedSubnet) {
	type scope struct {
		prefix    netip.Prefix
		broadcast hw.Addr // holds the P_Key
		vrf       hw.InterfaceID
	}
	seen := map[scope]bool{}
	devs = foldBonds(devs)
	for _, dev := range devs {
		for _, prefix := range dev.prefixes {
			s := scope{prefix.Masked(), dev.broadcast, dev.master}
			if prefix.IsSingleIP() || seen[s] {
				continue
			}
			seen[s] = true
			covers := func(p netip.Prefix) bool { return p.Bits() <= prefix.Bits() && p.Contains(prefix.Addr()) }
			members := slices.DeleteFunc(slices.Clone(devs), func(other netdev) bool {
				return other.broadcast != s.broadcast || other.master != s.vrf || !slices.ContainsFunc(other.prefixes, covers)
			})
			if len(members) > 1 {
				subnets = append(subnets, sharedSubnet{s.prefix, members})
			}
		}
	}
	return subnets
}

func (s sharedSubnet) spansPorts() bool {
	return slices.ContainsFunc(s.members, func(dev netdev) bool { return dev.addr.GID != s.members[0].addr.GID })
}

// detoured returns the members whose own packets leave by another interface, as all but
// one's do unless rules route by source.
func (s sharedSubnet) detoured(routeOf router) (detoured []netdev) {
	local := localIPs(s.members)
	for _, dev := range s.members {
		if dev.carrier && slices.ContainsFunc(dev.prefixes, func(p netip.Prefix) bool {
			return s.prefix.Contains(p.Addr()) && routeOf.detours(&dev, p.Addr(), s.prefix, local)
		}) {
			detoured = append(detoured, dev)
		}
	}
	return detoured
}

// A subnetRule is what one sysctl must be on the members of a shared subnet.
type subnetRule struct {
	sysctl string
	// mend returns the assignments that an interface needs.
	mend func(t tree, name string) []assignment
	// harm takes the name of the interface that suffers.
	harm, good string
	// bySibling is set if the harm comes from another port's setting.
	bySibling bool
}

// detourRules matter only where a member's packets leave by another interface.
var detourRules = []subnetRule{{
	sysctl: "rp_filter",
	harm:   "rp_filter=1 drops ARP and all else that comes to %s, since the route back is by another interface",
	good:   "it is not strict",
	mend: func(t tree, name string) []assignment {
		return assignIf(t.setting(name, "rp_filter") == strictPath, assignment{ipv4Dir, name, "rp_filter", loosePath})
	},
}, {
	sysctl: "arp_filter",
	harm:   "arp_filter=1 keeps %s from answering ARP, since the route back is by another interface",
	good:   "it is off",
	mend: func(t tree, name string) []assignment {
		all, own := assignment{ipv4Dir, "all", "arp_filter", 0}, assignment{ipv4Dir, name, "arp_filter", 0}
		return append(assignIf(t.differs(all), all), assignIf(t.differs(own), own)...)
	},
}, {
	sysctl: "arp_announce", bySibling: true,
	harm: "another port's ARP requests claim the IP of %s, so peers send to that port, even once it has failed",
	good: "each port's ARP requests carry its own IP",
	mend: func(t tree, name string) []assignment {
		return assignIf(t.setting(name, "arp_announce") != announceOwnAddress, assignment{ipv4Dir, name, "arp_announce", announceOwnAddress})
	},
}}

// linkdownRule holds even where rules route by source: a program that connects has no source yet.
func linkdownRule(dir string) subnetRule {
	const key = "ignore_routes_with_linkdown"
	return subnetRule{
		sysctl: key,
		harm:   "the route by %s stays in use without carrier, so connections do not move to another port",
		good:   "a port that loses carrier loses its route",
		mend: func(t tree, name string) []assignment {
			own, _ := number[uint8](t, dir, name, key)
			// IPv6 copies a change of "all" to each interface. IPv4 ignored it before Linux 5.11.
			isSet := own != 0 || dir == ipv4Dir && t.setting(name, key) != 0 && t.kernelIsAtLeast(5, 11)
			return assignIf(!isSet, assignment{dir, name, key, 1})
		},
	}
}

func (t tree) checkSubnets(subnets []sharedSubnet, routeOf router) (checks []SubnetCheck) {
	for _, s := range subnets {
		dir := ipv6Dir
		if s.prefix.Addr().Is4() {
			dir = ipv4Dir
			detoured := s.detoured(routeOf)
			for _, rule := range detourRules {
				if len(detoured) == 0 {
					rule.good = "each interface that is up sends its own packets"
				}
				if s.spansPorts() || !rule.bySibling {
					checks = append(checks, t.check(s, rule, detoured))
				}
			}
		}
		if s.spansPorts() {
			checks = append(checks, t.check(s, linkdownRule(dir), s.members))
		}
	}
	return checks
}

// check finds fault only with the exposed members, but mends all: which route comes first
// changes whenever an interface is restarted.
func (t tree) check(s sharedSubnet, rule subnetRule, exposed []netdev) SubnetCheck {
	c := SubnetCheck{Sysctl: rule.sysctl, Subnet: s.prefix, Detail: rule.good}
	var fix []assignment
	for _, dev := range s.members {
		c.Interfaces, fix = append(c.Interfaces, dev.name), append(fix, rule.mend(t, dev.name)...)
	}
	for _, dev := range exposed {
		if len(rule.mend(t, dev.name)) > 0 || rule.bySibling && len(fix) > 0 {
			c.Detail, c.Fix = fmt.Sprintf(rule.harm, dev.name), sysctlCommand(fix)
			break
		}
	}
	return c
}
