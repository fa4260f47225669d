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

// A Crossing is the SA's word on a path between two of the host's ports that share an IP subnet.
type Crossing struct {
	Subnet   netip.Prefix
	From, To string
	Err      error
}

var errLimited = errors.New("both are limited members of the partition")

// crossings asks from the first working port of each shared subnet to each other one.
func (f *Facts) crossings(ctx context.Context, m Machine) []*Crossing {
	var crossings []*Crossing
	var asking sync.WaitGroup
	for _, shared := range f.Kernel.Subnets {
		members := slices.DeleteFunc(slices.Clone(f.Interfaces), func(i api.Interface) bool {
			return !i.Up || !slices.Contains(shared.Interfaces, i.Name)
		})
		for _, to := range members {
			from := members[0]
			if to.GID == from.GID || slices.ContainsFunc(crossings, func(c *Crossing) bool { return c.Subnet == shared.Subnet && c.To == to.Name }) {
				continue
			}
			c := &Crossing{Subnet: shared.Subnet, From: from.Name, To: to.Name}
			crossings = append(crossings, c)
			asking.Go(func() { c.Err = cross(ctx, m, &from, &to) })
		}
	}
	asking.Wait()
	return crossings
}

func cross(ctx context.Context, m Machine, from, to *api.Interface) error {
	_, err := m.QueryPath(ctx, hw.PathQuery{Port: from.PortID(), SGID: from.GID, DGID: to.GID, PKey: from.PKey})
	// Two limited members have no path even on one switch.
	if errors.Is(err, hw.ErrNoPath) && !isFullMember(m.Root, from) && !isFullMember(m.Root, to) {
		return errLimited
	}
	return err
}

func isFullMember(root fs.FS, i *api.Interface) bool {
	slots, _ := fs.Glob(root, fmt.Sprintf("%s%s/ports/%d/pkeys/*", devicesDir, i.Device, i.Port)) // unread, it proves nothing
	return slices.ContainsFunc(slots, func(slot string) bool { return readText(root, slot) == i.PKey.Partition().String() })
}

// rails fails what no sysctl mends: the kernel sends to a whole IP subnet by one interface.
func (c *Crossing) rails() Finding {
	switch {
	case errors.Is(c.Err, hw.ErrNoPath):
		return found(Fail, "%s and %s are on separate InfiniBand subnets, and connections to a peer's IP on one leave by the other", c.From, c.To).
			fix("give each rail an IP subnet of its own")
	case c.Err != nil:
		return found(Skip, "cannot tell whether %s and %s are on one InfiniBand subnet: %v", c.From, c.To, c.Err)
	}
	return found(OK, "%s and %s are on one InfiniBand subnet", c.From, c.To)
}
