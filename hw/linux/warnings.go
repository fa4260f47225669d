package linux

import (
	"log/slog"
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
)

// watchWarnings logs the problems that Watch finds. Watch looks every second, so it remembers what it has logged.
type watchWarnings struct {
	log *slog.Logger
	// troubles has the error that was last logged for each interface that cannot be used.
	troubles       map[hw.InterfaceID]string
	checkedPorts   map[hw.PortID]bool
	warnedOverflow bool
	subnets        subnetWarner
}

func newWatchWarnings(log *slog.Logger) watchWarnings {
	return watchWarnings{log: log, checkedPorts: make(map[hw.PortID]bool)}
}

// logTroubles logs each interface's error when it first appears.
func (w *watchWarnings) logTroubles(interfaces []hw.Interface, troubles map[hw.InterfaceID]error) {
	current := make(map[hw.InterfaceID]string)
	for _, iface := range interfaces {
		err := troubles[iface.ID]
		if err == nil {
			continue
		}
		current[iface.ID] = err.Error()
		if err.Error() != w.troubles[iface.ID] {
			w.log.Error("cannot use an interface", "interface", iface.Name, "error", err)
		}
	}
	w.troubles = current
}

// checkSAAccess checks each port once. It waits until the port is up, because udev has then set up its devices.
func (w *watchWarnings) checkSAAccess(interfaces []hw.Interface) {
	for _, iface := range interfaces {
		if w.checkedPorts[iface.Port.ID] || !iface.Up() {
			continue
		}
		w.checkedPorts[iface.Port.ID] = true
		if err := CheckSAAccess(iface.Port.ID); err != nil {
			w.log.Warn("serving a port without paths, and without the LIDs of legacy hosts", "port", iface.Port.ID, "error", err)
		}
	}
}

func (w *watchWarnings) logOverflow(lost uint64) {
	if w.warnedOverflow {
		return
	}
	w.warnedOverflow = true
	w.log.Warn("a burst of ARP overflowed the receive buffer; raise net.core.rmem_max and restart",
		"lost", lost, "wanted_bytes", receiveBuffer)
}

// A subnetWarner logs each wrong sysctl of a shared IP subnet once. Its zero value is ready for use.
type subnetWarner struct{ warned map[subnetSysctl]bool }

type subnetSysctl struct {
	subnet netip.Prefix
	sysctl string
}

// look checks the shared subnets that have a chosen interface.
func (w *subnetWarner) look(log *slog.Logger, t tree, devs []netdev, chosen patterns) {
	isChosen := func(dev netdev) bool { return chosen.match(dev.name) }
	subnets := slices.DeleteFunc(sharedSubnets(devs), func(s sharedSubnet) bool { return !slices.ContainsFunc(s.members, isChosen) })
	checks, _ := t.checkSubnetsInKernel(subnets) // If this fails, the next look tries again.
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
