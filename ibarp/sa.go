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
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// Each query of the SA runs on a goroutine of its own. It outlasts the lookups that want it, so that a late answer is cached.

func (e *Engine) startSAQueries(work *core.Work) {
	for _, fetch := range work.Paths.Start {
		ctx, cancel := context.WithTimeout(e.life, timers.SAQuery)
		e.cancels[fetch] = cancel
		e.workers.Go(func() {
			defer cancel()
			e.fetch(ctx, fetch)
		})
	}
	for _, fetch := range work.Paths.Cancel {
		if cancel := e.cancels[fetch]; cancel != nil {
			cancel()
		}
	}
	for _, fetch := range work.NodeRecords {
		e.workers.Go(func() { e.fetchNodeRecord(fetch) })
	}
}

// fetch puts a query to the SA, and gives the core its outcome.
func (e *Engine) fetch(ctx context.Context, fetch *paths.Fetch) {
	var report func()
	switch fetch.Kind {
	case paths.OnePath:
		report = e.fetchPath(ctx, fetch)
	case paths.AllPaths:
		report = e.fetchTable(ctx, fetch)
	case paths.SubnetSize:
		report = e.fetchSize(ctx, fetch)
	}

	e.lock()
	defer e.unlock()
	delete(e.cancels, fetch)
	if ctx.Err() != nil {
		e.core.SA.PathCancelled(fetch)
		return
	}
	report()
}

// The next three wait for the SA without the lock. Each returns the step that reports the outcome under the lock.

func (e *Engine) fetchPath(ctx context.Context, fetch *paths.Fetch) (report func()) {
	start := time.Now()
	path, err := e.host.QueryPath(ctx, fetch.Query)
	took := time.Since(start)
	return func() {
		e.reporter.stats.countPathQuery(err, took)
		e.core.SA.PathAnswered(fetch, path, err)
	}
}

func (e *Engine) fetchTable(ctx context.Context, fetch *paths.Fetch) (report func()) {
	q := fetch.Query
	records, err := e.host.QueryPathTable(ctx, hw.TableQuery{Port: q.Port, SGID: q.SGID, PKey: q.PKey})
	table := paths.NewSATable(records)
	return func() {
		e.reporter.stats.countPathTable(err)
		e.core.SA.TableAnswered(fetch, table, err)
	}
}

func (e *Engine) fetchSize(ctx context.Context, fetch *paths.Fetch) (report func()) {
	// inUse has each of the LIDs that a port has, and zero in place of the others.
	inUse := make([]hw.LID, len(fetch.LIDs))
	var asking errgroup.Group
	for i, lid := range fetch.LIDs {
		asking.Go(func() error {
			_, err := e.host.QueryLID(ctx, fetch.Query.Port, lid)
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
	return func() { e.core.SA.SizeAnswered(fetch, highest, err) }
}

func (e *Engine) fetchNodeRecord(fetch *directory.Fetch) {
	ctx, cancel := context.WithTimeout(e.life, timers.SAQuery)
	defer cancel()
	record, err := e.host.QueryLID(ctx, fetch.From, fetch.LID)
	if ctx.Err() != nil {
		err = hw.ErrSASilent
	}
	e.lock()
	defer e.unlock()
	e.core.SA.NodeRecordAnswered(fetch, record, err)
}

// QueryPath asks the SA for a path, and leaves the cache alone. The outcome counts towards the SA's health.
func (e *Engine) QueryPath(ctx context.Context, q hw.PathQuery) (hw.Path, error) {
	askedAt := mono.Now()
	path, err := e.host.QueryPath(ctx, q)
	if ctx.Err() != nil {
		return path, err
	}
	took := mono.Now().Sub(askedAt)

	e.lock()
	defer e.unlock()
	e.reporter.stats.countPathQuery(err, took)
	e.core.SA.ProbeAnswered(q.Port, askedAt, err)
	return path, err
}

// QueryPathTable asks the SA for all the paths from a port, and leaves the cache alone.
func (e *Engine) QueryPathTable(ctx context.Context, q hw.TableQuery) ([]hw.Path, error) {
	return e.host.QueryPathTable(ctx, q)
}

// QueryLID asks the SA which port has a LID, and leaves the cache alone.
func (e *Engine) QueryLID(ctx context.Context, from hw.PortID, lid hw.LID) (hw.NodeRecord, error) {
	return e.host.QueryLID(ctx, from, lid)
}

// SAFailure returns the error with which a local port's SA is failing. It returns nil
// unless the SA is silent, or this process has no access to it.
func (e *Engine) SAFailure(port hw.PortID) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	health := e.core.SA.Health(port)
	if health == nil {
		return nil
	}
	_, err := health.Failure()
	return err
}
