package ibarp

import (
	"context"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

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
