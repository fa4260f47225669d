package linux

import (
	"log/slog"
	"net/netip"
	"slices"
)

// A subnetWarner logs each wrong sysctl of a shared subnet once. Its zero value is ready.
type subnetWarner struct{ warned map[subnetSysctl]bool }

type subnetSysctl struct {
	subnet netip.Prefix
	sysctl string
}

// look passes over the subnets in which no interface is chosen.
func (w *subnetWarner) look(log *slog.Logger, t tree, devs []netdev, chosen patterns) {
	subnets := slices.DeleteFunc(sharedSubnets(devs), func(s sharedSubnet) bool {
		return !slices.ContainsFunc(s.members, func(dev netdev) bool { return chosen.match(dev.name) })
	})
	checks, _ := t.askAboutSubnets(subnets) // or else at the next look
	for _, c := range checks {
		key := subnetSysctl{c.Subnet, c.Sysctl}
		if c.Fix == "" || w.warned[key] {
			continue
		}
		if w.warned == nil {
			w.warned = map[subnetSysctl]bool{}
		}
		w.warned[key] = true
		log.Warn("interfaces share an IP subnet, and "+c.Detail, "subnet", c.Subnet, "fix", c.Fix)
	}
}
