package doctor

import (
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// kernel checks the settings of the kernel's network stack.
func (f *Facts) kernel() []Finding {
	if f.Simulated() {
		return nil
	}
	if f.Kernel == nil {
		finding := found(Skip, "the server's interfaces are not in this network namespace; run doctor in theirs")
		return []Finding{finding.named("sysctls", "")}
	}
	findings := f.sharedSubnets()
	for _, table := range f.Kernel.Neighbours {
		if usesFamily(f.Interfaces, table.Family) {
			findings = append(findings, checkNeighbours(table, f.Status).named("gc_thresh", string(table.Family)))
		}
	}
	return append(findings, checkBuffer(f.Kernel).named("rmem_max", ""))
}

// sharedSubnets checks each IP subnet that several interfaces are in.
func (f *Facts) sharedSubnets() []Finding {
	if err := f.Kernel.SubnetsErr; err != nil {
		finding := found(Fail, "cannot read the routes: %v", err).fix("run this where netlink is allowed")
		return []Finding{finding.named("sysctls", "")}
	}
	var findings []Finding
	for _, pair := range f.RailPairs {
		findings = append(findings, pair.check().named("rails", pair.Subnet.String()))
	}
	for _, subnet := range f.Kernel.Subnets {
		isInSubnet := func(i api.Interface) bool { return slices.Contains(subnet.Interfaces, i.Name) }
		if !slices.ContainsFunc(f.Interfaces, isInSubnet) {
			continue // The server uses none of its interfaces.
		}
		finding := found(OK, "shared by %s: %s", strings.Join(subnet.Interfaces, ", "), subnet.Detail)
		if subnet.Fix != "" {
			finding.Result = Fail
			finding.Fix = subnet.Fix
		}
		findings = append(findings, finding.named(subnet.Sysctl, subnet.Subnet.String()))
	}
	return findings
}

func usesFamily(interfaces []api.Interface, family Family) bool {
	for _, i := range interfaces {
		for _, prefix := range i.Prefixes {
			if familyOf(prefix.Addr()) == family {
				return true
			}
		}
	}
	return false
}

// defaultNeighbourLimit is Linux's default for gc_thresh3.
const defaultNeighbourLimit = 1024

// checkNeighbours checks that the neighbour table can hold the cluster. The number of IPs
// in the server's cache stands for the cluster's size. The status is nil if there is no server.
func checkNeighbours(t NeighbourTable, status *api.Status) Finding {
	if t.Hard == 0 {
		return found(Skip, "only the host's first network namespace shows the neighbour table's size")
	}
	if status != nil && status.KernelARP != nil {
		return found(OK, "the entries that kernel_arp writes do not count against the neighbour table's size")
	}
	known := 0
	if status != nil {
		known = status.Engine.Counters.Level1.Entries
	}
	if known > min(t.Soft, t.Hard) {
		return found(Warn, "the server knows %d IPs, but the neighbour table keeps %d, or %d in a burst; "+
			"a full table ignores new peers", known, t.Soft, t.Hard).
			fix("%s", t.commandToHold(known))
	}
	// The count of overflows never falls, so it says nothing about a table that has been enlarged since.
	if t.Overflows > 0 && t.Hard <= defaultNeighbourLimit {
		return found(Warn, "the neighbour table of %d entries has been full, and has turned away %d since boot", t.Hard, t.Overflows).
			fix("%s", t.commandToHold(2*defaultNeighbourLimit))
	}
	if status == nil {
		return found(Skip, "the neighbour table keeps %d IPs; only a running server knows how many the cluster has", t.Soft)
	}
	return found(OK, "the neighbour table keeps %d IPs, and the server knows %d", t.Soft, known)
}

// commandToHold returns the sysctl command that makes the table large enough for a number of IPs.
// It leaves room for growth, and for a peer's IP to have an entry on several interfaces.
func (t NeighbourTable) commandToHold(ips int) string {
	size := 1 << bits.Len(uint(ips-1)) // This rounds up to a power of two.
	key := "net." + string(t.Family) + ".neigh.default.gc_thresh"
	return fmt.Sprintf("sysctl -w %s1=%d %s2=%d %s3=%d",
		key, max(t.Kept, size),
		key, max(t.Soft, 2*size),
		key, max(t.Hard, 4*size))
}

// checkBuffer checks the receive buffer of the server's ARP sockets. If no such
// socket is open, it checks the limit that would apply to one.
func checkBuffer(k *Kernel) Finding {
	const harm = "so a burst of ARP on a large fabric overflows it"
	raiseLimit := fmt.Sprintf("sysctl -w net.core.rmem_max=%d", k.WantedBuffer)
	socketIsOpen := k.GrantedBuffer > 0
	limitIsEnough := k.MaxBuffer >= k.WantedBuffer
	switch {
	case k.GrantedBuffer >= k.WantedBuffer:
		return found(OK, "the server's ARP sockets have the %d bytes that they ask for", k.WantedBuffer)
	case socketIsOpen && limitIsEnough:
		return found(Warn, "an ARP socket was opened before the limit rose, and has %d of %d bytes, %s",
			k.GrantedBuffer, k.WantedBuffer, harm).
			fix("systemctl restart ibarp")
	case socketIsOpen:
		return found(Warn, "the host's limit gave an ARP socket %d of %d bytes, %s", k.GrantedBuffer, k.WantedBuffer, harm).
			fix("%s && systemctl restart ibarp", raiseLimit)
	case k.MaxBuffer == 0:
		return found(Skip, "neither a server's socket nor the host's limit can be seen from here")
	case !limitIsEnough:
		return found(Warn, "without CAP_NET_ADMIN an ARP socket gets %d of %d bytes, %s", k.MaxBuffer, k.WantedBuffer, harm).
			fix("%s", raiseLimit)
	}
	return found(OK, "the limit lets an ARP socket have the %d bytes that it asks for", k.WantedBuffer)
}
