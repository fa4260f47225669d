package ibarp

import (
	"context"
	"time"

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
			e.fetchPath(ctx, fetch)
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

func (e *Engine) fetchPath(ctx context.Context, fetch *paths.Fetch) {
	start := time.Now()
	path, err := e.host.QueryPath(ctx, fetch.Query)
	took := time.Since(start)

	e.lock()
	defer e.unlock()
	delete(e.cancels, fetch)
	if ctx.Err() != nil {
		e.core.SA.PathCancelled(fetch)
		return
	}
	e.reporter.stats.countPathQuery(err, took)
	e.core.SA.PathAnswered(fetch, path, err)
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
