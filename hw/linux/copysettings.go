package linux

import (
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
)

// This file says which sysctls the copies of IPs need.

const copySysctlsFile = "takeover-sysctls.json"

// needed returns the settings that these copies need.
func (t *tuner) needed(interfaces []hw.Interface, copies []hw.Copy) []setting {
	t.load()
	var settings []setting
	for _, cp := range copies {
		at := slices.IndexFunc(interfaces, func(i hw.Interface) bool { return i.ID == cp.On })
		if at < 0 || !cp.Prefix.Addr().Is4() {
			continue
		}
		holder := &interfaces[at]
		settings = append(settings, settingOn(holder, promoteSecondaries, 1))
		for _, other := range interfaces {
			if other.ID == holder.ID || !hasRouteTo(&other, cp.Prefix, copies) {
				continue
			}
			if !other.Carrier {
				settings = append(settings, settingOn(&other, ignoreDeadRoutes, 1))
			} else if t.isMeantToBeStrict(holder) {
				settings = append(settings, settingOn(holder, rpFilter, looseFilter))
			}
		}
	}
	return settings
}

// hasRouteTo reports whether an interface has a route into a subnet, or is about to get one with a copy.
func hasRouteTo(i *hw.Interface, subnet netip.Prefix, copies []hw.Copy) bool {
	addsRoute := func(cp hw.Copy) bool { return cp.On == i.ID && cp.Prefix.Overlaps(subnet) }
	return slices.ContainsFunc(i.Prefixes, subnet.Overlaps) || slices.ContainsFunc(copies, addsRoute)
}

// isMeantToBeStrict reports whether the administrator has chosen a strict rp_filter for an interface.
func (t *tuner) isMeantToBeStrict(i *hw.Interface) bool {
	loosened := settingOn(i, rpFilter, looseFilter)
	hasLoosened := slices.ContainsFunc(t.changes, func(c sysctlChange) bool { return c.setting == loosened })
	return hasLoosened || t.tree.ipv4Setting(i.Name, rpFilter) == strictFilter
}
