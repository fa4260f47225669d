package ibarp

import "github.com/ibarp/coredns-ibarp/ibarp/query"

// Observe has the engine pass all that it learns to a function, starting with this node's own state. The
// function is called under the engine's lock. So it must not wait, and must not call the engine.
func (e *Engine) Observe(observer func(query.Observation)) {
	e.lock()
	defer e.unlock()
	e.reporter.observer = observer
	e.core.StartObserving()
}

// Pools lists the pools of which the cache or this node has a member, in the order of their names. It does not ask the fabric.
func (e *Engine) Pools() []query.Pool {
	e.lock()
	defer e.unlock()
	return e.core.Cache.Pools()
}
