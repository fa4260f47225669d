package takeover

import (
	"context"
	"errors"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

// An inquiry finds the port of the SM that one of our ports has, in one state of ours.
type inquiry struct {
	port    hw.Port
	manager hw.GUID // zero until the SA has answered
	cancel  context.CancelFunc
}

const inquiryPause = time.Minute

// askForManagers needs the lock. Without an answer, links are still paired by hearing each other.
func (k *Keeper) askForManagers(ctx context.Context) {
	for _, l := range k.planner.links {
		if l.Up() && k.managers[l.Port.ID] == nil {
			ctx, cancel := context.WithCancel(ctx)
			asked := &inquiry{port: l.Port, cancel: cancel}
			k.managers[l.Port.ID] = asked
			k.inquiries.Go(func() { k.inquire(ctx, asked) })
		}
	}
}

func (k *Keeper) inquire(ctx context.Context, asked *inquiry) {
	for {
		record, err := k.fabric.QueryLID(ctx, asked.port.ID, asked.port.SMLID)
		if err == nil {
			k.tell(func(time.Time) bool {
				asked.manager = record.GUID
				k.reviewManagers()
				return true
			})
		}
		if !errors.Is(err, hw.ErrSASilent) {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(inquiryPause):
		}
	}
}

// reviewManagers needs the lock. It drops what no longer holds, and tells the planner the rest.
func (k *Keeper) reviewManagers() {
	valid := map[hw.PortID]*inquiry{}
	for id, asked := range k.managers {
		if k.planner.find(func(l *link) bool { return l.Up() && l.Port == asked.port }) == nil {
			asked.cancel()
			continue
		}
		if valid[id] = asked; asked.manager != 0 {
			k.planner.sawManager(id, asked.manager)
		}
	}
	k.managers = valid
}
