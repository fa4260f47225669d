package linux

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

const (
	firstRejoinDelay = 500 * time.Millisecond // lets IPoIB rejoin first
	maxRejoinDelay   = 30 * time.Second
	// rejoinTime is how long after an alarm the delay stays short, so that a second restart is not missed.
	rejoinTime = time.Minute
)

// A sentinel notices when an SM asks a port to register again, which neither
// sysfs nor rtnetlink shows. The kernel then cancels the port's multicast
// memberships, as it does on a port error or a new LID, and rdma_cm tells their
// holders. So a sentinel holds one of the broadcast group. It shares IPoIB's
// own, so the SA is not asked; and with no queue pair it receives nothing.
type sentinel struct {
	port  hw.PortID
	local netip.Addr // by which rdma_cm finds the port
	group hw.GID
}

// sentinelFor returns the zero sentinel for an interface that is down or has no IP.
func sentinelFor(iface *hw.Interface) sentinel {
	if !iface.Carrier || iface.Port.ID == (hw.PortID{}) || len(iface.Prefixes) == 0 {
		return sentinel{}
	}
	return sentinel{port: iface.Port.ID, local: iface.Prefixes[0].Addr(), group: iface.Broadcast.GID}
}

// run calls alarm for each cancelled membership, until ctx ends. It calls blind
// when it has failed for a while to get one.
func (s sentinel) run(ctx context.Context, alarm func(), blind func(error)) {
	var alarmed time.Time
	for delay := firstRejoinDelay; ; delay = min(2*delay, maxRejoinDelay) {
		switch err := s.holdUntilCancelled(ctx); {
		case ctx.Err() != nil:
			return
		case err == nil:
			alarm()
			alarmed, delay = time.Now(), firstRejoinDelay
		case time.Since(alarmed) < rejoinTime:
			delay = time.Second
		case delay == maxRejoinDelay:
			blind(err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay):
		}
	}
}

// holdUntilCancelled returns nil if it got a membership and then lost it.
func (s sentinel) holdUntilCancelled(ctx context.Context) error {
	cm, err := openCM()
	if err != nil {
		return err
	}
	defer cm.close()
	defer context.AfterFunc(ctx, cm.close)()

	if err := cm.join(s.local, s.group); err != nil {
		return fmt.Errorf("joining %v through rdma_cm: %w", s.group, err)
	}
	if err := cm.expect(cmEventJoined); err != nil {
		return err
	}
	return cm.expect(cmEventMembershipError)
}
