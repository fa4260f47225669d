package linux

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A SubnetCheck is the verdict on one sysctl, for interfaces that share an IP subnet and a partition.
type SubnetCheck struct {
	// Sysctl is the last part of the sysctl's name, such as rp_filter.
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
	return machineTree().checkSubnetsInKernel(sharedSubnets(devs))
}

// checkSubnetsInKernel is checkSubnets with the kernel's own routes.
func (t tree) checkSubnetsInKernel(subnets []sharedSubnet) ([]SubnetCheck, error) {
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

// A sharedSubnet is an IP subnet to which several interfaces have a route.
type sharedSubnet struct {
	prefix  netip.Prefix
	members []netdev
}

// A subnetScope tells IP subnets apart. One prefix is a different subnet in each
// partition, and in each VRF, because a VRF has its own routing table.
type subnetScope struct {
	prefix    netip.Prefix
	partition hw.PKey
	vrf       hw.InterfaceID
}

// includes reports whether an interface has a route that covers the whole subnet.
func (s subnetScope) includes(dev *netdev) bool {
	covers := func(p netip.Prefix) bool { return p.Bits() <= s.prefix.Bits() && p.Contains(s.prefix.Addr()) }
	return partitionOf(dev.broadcast) == s.partition && dev.master == s.vrf && slices.ContainsFunc(dev.prefixes, covers)
}

func sharedSubnets(devs []netdev) []sharedSubnet {
	devs = foldBonds(devs)
	var subnets []sharedSubnet
	seen := map[subnetScope]bool{}
	for _, dev := range devs {
		for _, prefix := range dev.prefixes {
			scope := subnetScope{prefix: prefix.Masked(), partition: partitionOf(dev.broadcast), vrf: dev.master}
			if prefix.IsSingleIP() || seen[scope] {
				continue
			}
			seen[scope] = true
			members := slices.DeleteFunc(slices.Clone(devs), func(other netdev) bool { return !scope.includes(&other) })
			if len(members) > 1 {
				subnets = append(subnets, sharedSubnet{prefix: scope.prefix, members: members})
			}
		}
	}
	return subnets
}

// spansPorts reports whether the members are on more than one port.
func (s sharedSubnet) spansPorts() bool {
	first := s.members[0].addr.GID
	return slices.ContainsFunc(s.members, func(dev netdev) bool { return dev.addr.GID != first })
}

// asymmetricMembers returns the working members whose own packets leave by another interface.
// That is so for all members but one, unless rules route by source.
func (s sharedSubnet) asymmetricMembers(routeOf router) []netdev {
	local := localIPs(s.members)
	var asymmetric []netdev
	for _, dev := range s.members {
		leavesByAnother := func(p netip.Prefix) bool {
			return s.prefix.Contains(p.Addr()) && routeOf.leavesByAnother(&dev, p.Addr(), s.prefix, local)
		}
		if dev.carrier && slices.ContainsFunc(dev.prefixes, leavesByAnother) {
			asymmetric = append(asymmetric, dev)
		}
	}
	return asymmetric
}

func (t tree) checkSubnets(subnets []sharedSubnet, routeOf router) []SubnetCheck {
	var checks []SubnetCheck
	for _, s := range subnets {
		linkdownRule := ipv6LinkdownRule
		if s.prefix.Addr().Is4() {
			linkdownRule = ipv4LinkdownRule
			checks = append(checks, t.checkAsymmetry(s, routeOf)...)
		}
		if s.spansPorts() {
			checks = append(checks, t.check(s, linkdownRule, s.members))
		}
	}
	return checks
}

func (t tree) checkAsymmetry(s sharedSubnet, routeOf router) []SubnetCheck {
	asymmetric := s.asymmetricMembers(routeOf)
	var checks []SubnetCheck
	for _, rule := range asymmetryRules {
		if rule.harmsOtherPorts && !s.spansPorts() {
			continue
		}
		if len(asymmetric) == 0 {
			rule.good = "each interface that is up sends its own packets"
		}
		checks = append(checks, t.check(s, rule, asymmetric))
	}
	return checks
}

// check applies a rule. It finds fault only if one of the exposed members is harmed now. But its fix
// covers every member, because the order of the routes changes whenever an interface is restarted.
func (t tree) check(s sharedSubnet, rule subnetRule, exposed []netdev) SubnetCheck {
	c := SubnetCheck{Sysctl: rule.sysctl, Subnet: s.prefix, Detail: rule.good}
	var fix []assignment
	for _, dev := range s.members {
		c.Interfaces = append(c.Interfaces, dev.name)
		fix = append(fix, rule.fix(t, dev.name)...)
	}
	for _, dev := range exposed {
		byOwnSetting := len(rule.fix(t, dev.name)) > 0
		byOthersSetting := rule.harmsOtherPorts && len(fix) > 0
		if byOwnSetting || byOthersSetting {
			c.Detail = fmt.Sprintf(rule.harm, dev.name)
			c.Fix = sysctlCommand(fix)
			break
		}
	}
	return c
}
