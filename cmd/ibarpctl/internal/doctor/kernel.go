package doctor

import (
	"fmt"
	"math/bits"
	"net/netip"
	"slices"
	"strings"

	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

func (f *Facts) kernel() []Finding {
	switch {
	case f.Simulated():
		return nil
	case f.Kernel == nil:
		return []Finding{found(Skip, "the server's interfaces are not in this network namespace; run doctor in theirs").named("sysctls", "")}
	}
	findings := f.sharedSubnets()
	for _, table := range f.Kernel.Neighbours {
		if f.uses(table.Family) {
			findings = append(findings, f.neighbours(table).named("gc_thresh", string(table.Family)))
		}
	}
	return append(findings, f.buffer().named("rmem_max", ""))
}

func (f *Facts) sharedSubnets() (findings []Finding) {
	if err := f.Kernel.SubnetsErr; err != nil {
		return []Finding{found(Fail, "cannot read the routes: %v", err).fix("run this where netlink is allowed").named("sysctls", "")}
	}
	for _, c := range f.Crossings {
		findings = append(findings, c.rails().named("rails", c.Subnet.String()))
	}
	for _, c := range f.Kernel.Subnets {
		if !slices.ContainsFunc(f.Interfaces, func(i api.Interface) bool { return slices.Contains(c.Interfaces, i.Name) }) {
			continue
		}
		finding := found(OK, "shared by %s: %s", strings.Join(c.Interfaces, ", "), c.Detail)
		if c.Fix != "" {
			finding.Result, finding.Fix = Fail, c.Fix
		}
		findings = append(findings, finding.named(c.Sysctl, c.Subnet.String()))
	}
	return findings
}

func (f *Facts) uses(family Family) bool {
	return slices.ContainsFunc(f.Interfaces, func(i api.Interface) bool {
		return slices.ContainsFunc(i.Prefixes, func(p netip.Prefix) bool { return p.Addr().Is4() == (family == ipv4) })
	})
}

// defaultNeighbours is Linux's gc_thresh3.
const defaultNeighbours = 1024

// neighbours takes the IPs in the server's cache for the size of the cluster.
func (f *Facts) neighbours(t NeighbourTable) Finding {
	known := 0
	if f.Status != nil {
		known = f.Status.Engine.Counters.Level1.Entries
	}
	switch {
	case t.Hard == 0:
		return found(Skip, "only the host's first network namespace shows the neighbour table's size")
	case known > min(t.Soft, t.Hard):
		return found(Warn, "the server knows %d IPs, and the neighbour table keeps %d, or %d in a burst; a full one ignores new peers", known, t.Soft, t.Hard).
			fix("%s", t.enlarge(known))
	// The count never falls, so it says nothing of a table that has been enlarged.
	case t.Overflows > 0 && t.Hard <= defaultNeighbours:
		return found(Warn, "the neighbour table of %d entries has been full, and has turned away %d since boot", t.Hard, t.Overflows).
			fix("%s", t.enlarge(2*defaultNeighbours))
	case f.Status == nil:
		return found(Skip, "the neighbour table keeps %d IPs; only a running server knows how many the cluster has", t.Soft)
	}
	return found(OK, "the neighbour table keeps %d IPs, and the server knows %d", t.Soft, known)
}

// enlarge leaves room for growth, and for a peer's IP to have an entry on several interfaces.
func (t NeighbourTable) enlarge(ips int) string {
	size := 1 << bits.Len(uint(ips-1))
	return fmt.Sprintf("sysctl -w %[1]s1=%[2]d %[1]s2=%[3]d %[1]s3=%[4]d", "net."+string(t.Family)+".neigh.default.gc_thresh",
		max(t.Kept, size), max(t.Soft, 2*size), max(t.Hard, 4*size))
}

func (f *Facts) buffer() Finding {
	const harm = "so a burst of ARP on a large fabric overflows it"
	k := f.Kernel
	raise := fmt.Sprintf("sysctl -w net.core.rmem_max=%d", k.WantedBuffer)
	switch {
	case k.GrantedBuffer >= k.WantedBuffer:
		return found(OK, "the server's ARP sockets have the %d bytes that they ask for", k.WantedBuffer)
	case k.GrantedBuffer > 0 && k.MaxBuffer >= k.WantedBuffer:
		return found(Warn, "an ARP socket was opened before the limit rose, and has %d of %d bytes, %s", k.GrantedBuffer, k.WantedBuffer, harm).
			fix("systemctl restart ibarp")
	case k.GrantedBuffer > 0:
		return found(Warn, "the host's limit gave an ARP socket %d of %d bytes, %s", k.GrantedBuffer, k.WantedBuffer, harm).
			fix("%s && systemctl restart ibarp", raise)
	case k.MaxBuffer == 0:
		return found(Skip, "neither a server's socket nor the host's limit can be seen from here")
	case k.MaxBuffer < k.WantedBuffer:
		return found(Warn, "without CAP_NET_ADMIN an ARP socket gets %d of %d bytes, %s", k.MaxBuffer, k.WantedBuffer, harm).fix("%s", raise)
	}
	return found(OK, "the limit lets an ARP socket have the %d bytes that it asks for", k.WantedBuffer)
}
