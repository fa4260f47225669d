package takeover

import (
	"context"
	"errors"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

// While the SA is silent, the pause between queries doubles from the first of these to the second.
const (
	firstSMQueryPause = time.Second
	maxSMQueryPause   = time.Minute
)

// An smQuery finds out which port runs the SM of one of this host's ports.
// It is valid for as long as that local port's state does not change.
type smQuery struct {
	from hw.Port
	// sm is zero until the SA has answered.
	sm     hw.GUID
	cancel context.CancelFunc
}

// startSMQueries starts a query for each working port that has none. The caller holds k.mu.
func (k *Keeper) startSMQueries(ctx context.Context) {
	for _, l := range k.planner.links {
		if !l.Up() || k.smQueries[l.Port.ID] != nil {
			continue
		}
		ctx, cancel := context.WithCancel(ctx)
		q := &smQuery{from: l.Port, cancel: cancel}
		k.smQueries[l.Port.ID] = q
		k.querying.Go(func() { k.runSMQuery(ctx, q) })
	}
}

// runSMQuery asks until the SA answers. Without an answer, links are still paired when they hear each other.
func (k *Keeper) runSMQuery(ctx context.Context, q *smQuery) {
	for pause := firstSMQueryPause; ; pause = min(2*pause, maxSMQueryPause) {
		record, err := k.fabric.QueryLID(ctx, q.from.ID, q.from.SMLID)
		if err == nil {
			k.change(func() {
				q.sm = record.GUID
				k.reviewSMQueries()
			})
			return
		}
		if !errors.Is(err, hw.ErrSASilent) {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// reviewSMQueries drops the queries whose ports have changed, and gives the links
// the answers to the others. The caller holds k.mu.
func (k *Keeper) reviewSMQueries() {
	for id, q := range k.smQueries {
		unchanged := k.planner.findLink(func(l *link) bool { return l.Up() && l.Port == q.from })
		if unchanged == nil {
			q.cancel()
			delete(k.smQueries, id)
			continue
		}
		for _, l := range k.planner.links {
			if q.sm != 0 && l.Up() && l.Port.ID == id {
				l.noteSM(q.sm)
			}
		}
	}
}
