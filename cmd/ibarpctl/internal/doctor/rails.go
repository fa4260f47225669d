package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"slices"
	"sync"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// A RailPair is two of the host's interfaces that are in one IP subnet. The kernel sends
// to a whole IP subnet through one interface, so both must be in one InfiniBand subnet too.
type RailPair struct {
	Subnet   netip.Prefix
	From, To string
	// Err is nil if the SA has a path between the two.
	Err error
}

var errLimited = errors.New("both are limited members of the partition")

// railPairs asks the SA for a path from the first working port of each shared IP subnet to each other one.
func (f *Facts) railPairs(ctx context.Context, m Machine) []*RailPair {
	var pairs []*RailPair
	var asking sync.WaitGroup
	for _, shared := range f.Kernel.Subnets {
		members := workingInterfaces(f.Interfaces, shared.Interfaces)
		for _, to := range members {
			from := members[0]
			// Kernel.Subnets lists a subnet once for each sysctl.
			asked := slices.ContainsFunc(pairs, func(p *RailPair) bool { return p.Subnet == shared.Subnet && p.To == to.Name })
			if asked || to.GID == from.GID {
				continue
			}
			pair := &RailPair{Subnet: shared.Subnet, From: from.Name, To: to.Name}
			pairs = append(pairs, pair)
			asking.Go(func() { pair.Err = queryPathBetween(ctx, m, &from, &to) })
		}
	}
	asking.Wait()
	return pairs
}

// workingInterfaces returns the interfaces that are up and have one of the names.
func workingInterfaces(interfaces []api.Interface, names []string) []api.Interface {
	var working []api.Interface
	for _, i := range interfaces {
		if i.Up && slices.Contains(names, i.Name) {
			working = append(working, i)
		}
	}
	return working
}

func queryPathBetween(ctx context.Context, m Machine, from, to *api.Interface) error {
	_, err := m.QueryPath(ctx, hw.PathQuery{Port: from.PortID(), SGID: from.GID, DGID: to.GID, PKey: from.PKey})
	// Two limited members have no path even on one switch, so that answer proves nothing.
	if errors.Is(err, hw.ErrNoPath) && !isFullMember(m.Root, from) && !isFullMember(m.Root, to) {
		return errLimited
	}
	return err
}

// isFullMember reports whether the port's P_Key table is known to have the full form of the interface's P_Key.
func isFullMember(root fs.FS, i *api.Interface) bool {
	pattern := fmt.Sprintf("%s%s/ports/%d/pkeys/*", devicesDir, i.Device, i.Port)
	slots, _ := fs.Glob(root, pattern) // Only a bad pattern fails.
	fullForm := i.PKey.Partition().String()
	return slices.ContainsFunc(slots, func(slot string) bool { return readText(root, slot) == fullForm })
}

func (p *RailPair) check() Finding {
	switch {
	case errors.Is(p.Err, hw.ErrNoPath):
		return found(Fail, "%s and %s are on separate InfiniBand subnets, "+
			"and connections to a peer's IP on one leave by the other", p.From, p.To).
			fix("give each rail an IP subnet of its own")
	case p.Err != nil:
		return found(Skip, "cannot tell whether %s and %s are on one InfiniBand subnet: %v", p.From, p.To, p.Err)
	}
	return found(OK, "%s and %s are on one InfiniBand subnet", p.From, p.To)
}
