package linux

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

const (
	// firstRejoinDelay lets IPoIB rejoin the group first. After a failure the delay doubles, up to maxRejoinDelay.
	firstRejoinDelay = 500 * time.Millisecond
	maxRejoinDelay   = 30 * time.Second
	// For quickRejoinTime after an SM restart the delay is quickRejoinDelay, so that a second restart is not missed.
	quickRejoinTime  = time.Minute
	quickRejoinDelay = time.Second
)

// A reregisterWatch notices when an SM asks a port to register again, as it does after a restart.
//
// Neither sysfs nor rtnetlink shows that. But the kernel then cancels the port's multicast
// memberships, as it does on a port error or a new LID, and rdma_cm tells their holders. So the
// watch joins the broadcast group through rdma_cm. IPoIB is a member already, so the SA is not
// asked. The watch has no queue pair, so it receives no packets.
type reregisterWatch struct {
	port hw.PortID
	// localIP is how rdma_cm finds the port.
	localIP netip.Addr
	group   hw.GID
}

// reregisterWatchFor returns the zero watch for an interface that is down or has no IP.
func reregisterWatchFor(iface *hw.Interface) reregisterWatch {
	if !iface.Carrier || iface.Port.ID == (hw.PortID{}) || len(iface.Prefixes) == 0 {
		return reregisterWatch{}
	}
	return reregisterWatch{port: iface.Port.ID, localIP: iface.Prefixes[0].Addr(), group: iface.Broadcast.GID}
}

// run calls reregistered each time that the membership is cancelled, until ctx ends.
// It calls failing when it has been unable to join for a while.
func (w reregisterWatch) run(ctx context.Context, reregistered func(), failing func(error)) {
	var reregisteredAt time.Time
	delay := firstRejoinDelay
	for {
		err := w.holdMembership(ctx)
		if ctx.Err() != nil {
			return
		}
		switch {
		case err == nil:
			reregistered()
			reregisteredAt = time.Now()
			delay = firstRejoinDelay
		case time.Since(reregisteredAt) < quickRejoinTime:
			delay = quickRejoinDelay
		case delay == maxRejoinDelay:
			failing(err)
		}

		select {
		case <-ctx.Done():
			return
		case <-time.After(delay):
		}
		delay = min(2*delay, maxRejoinDelay)
	}
}

// holdMembership joins the group, and returns nil when the kernel cancels that.
func (w reregisterWatch) holdMembership(ctx context.Context) error {
	cm, err := openCM()
	if err != nil {
		return err
	}
	defer cm.close()
	stop := context.AfterFunc(ctx, cm.close)
	defer stop()

	if err := cm.join(w.localIP, w.group); err != nil {
		return fmt.Errorf("joining %v through rdma_cm: %w", w.group, err)
	}
	if err := cm.expect(cmEventJoined); err != nil {
		return err
	}
	return cm.expect(cmEventMembershipError)
}
