package ibarp

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/core"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/directory"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/paths"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
)

// A fetcher runs the core's queries of the SA, each on a goroutine of its own. A query outlasts
// the lookups that want it, so that a late answer is cached.
type fetcher struct {
	engine *Engine
	// cancels has the way to give up each path query. The engine's lock guards it.
	cancels map[*paths.Fetch]context.CancelFunc
}

func (f *fetcher) start(work *core.Work) {
	for _, fetch := range work.Paths.Start {
		ctx, cancel := context.WithTimeout(f.engine.life, timers.SAQuery)
		f.cancels[fetch] = cancel
		f.engine.workers.Go(func() {
			defer cancel()
			f.fetch(ctx, fetch)
		})
	}
	for _, fetch := range work.Paths.Cancel {
		if cancel := f.cancels[fetch]; cancel != nil {
			cancel()
		}
	}
	for _, fetch := range work.NodeRecords {
		f.engine.workers.Go(func() { f.fetchNodeRecord(fetch) })
	}
}

// fetch puts a query to the SA, and gives the core its outcome.
func (f *fetcher) fetch(ctx context.Context, fetch *paths.Fetch) {
	var report func()
	switch fetch.Kind {
	case paths.OnePath:
		report = f.fetchPath(ctx, fetch)
	case paths.AllPaths:
		report = f.fetchTable(ctx, fetch)
	case paths.SubnetSize:
		report = f.fetchSize(ctx, fetch)
	}

	f.engine.lock()
	defer f.engine.unlock()
	delete(f.cancels, fetch)
	if ctx.Err() != nil {
		f.engine.core.SA.PathCancelled(fetch)
		return
	}
	report()
}

// The next three wait for the SA without the lock. Each returns the step that reports the outcome under the lock.

func (f *fetcher) fetchPath(ctx context.Context, fetch *paths.Fetch) (report func()) {
	start := time.Now()
	path, err := f.engine.host.QueryPath(ctx, fetch.Query)
	took := time.Since(start)
	return func() {
		f.engine.reporter.stats.countPathQuery(err, took)
		f.engine.core.SA.PathAnswered(fetch, path, err)
	}
}

func (f *fetcher) fetchTable(ctx context.Context, fetch *paths.Fetch) (report func()) {
	q := fetch.Query
	records, err := f.engine.host.QueryPathTable(ctx, hw.TableQuery{Port: q.Port, SGID: q.SGID, PKey: q.PKey})
	table := paths.NewSATable(records)
	return func() {
		f.engine.reporter.stats.countPathTable(err)
		f.engine.core.SA.TableAnswered(fetch, table, err)
	}
}

func (f *fetcher) fetchSize(ctx context.Context, fetch *paths.Fetch) (report func()) {
	// inUse has each of the LIDs that a port has, and zero in place of the others.
	inUse := make([]hw.LID, len(fetch.LIDs))
	var asking errgroup.Group
	for i, lid := range fetch.LIDs {
		asking.Go(func() error {
			_, err := f.engine.host.QueryLID(ctx, fetch.Query.Port, lid)
			if errors.Is(err, hw.ErrNoPath) {
				return nil
			}
			inUse[i] = lid
			return err
		})
	}
	err := asking.Wait()
	var highest hw.LID
	for _, lid := range inUse {
		highest = max(highest, lid)
	}
	return func() { f.engine.core.SA.SizeAnswered(fetch, highest, err) }
}

func (f *fetcher) fetchNodeRecord(fetch *directory.Fetch) {
	ctx, cancel := context.WithTimeout(f.engine.life, timers.SAQuery)
	defer cancel()
	record, err := f.engine.host.QueryLID(ctx, fetch.From, fetch.LID)
	if ctx.Err() != nil {
		err = hw.ErrSASilent
	}
	f.engine.lock()
	defer f.engine.unlock()
	f.engine.core.SA.NodeRecordAnswered(fetch, record, err)
}
