package ibarp

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

const (
	// saBackoff is about how long a link leaves the SA alone after a failure.
	saBackoff  = time.Second
	maxFetches = 16384
)

// A path is a cached answer of the SA, less the GIDs, which its pair knows. It
// never changes, so pairs can share it.
type path struct {
	// confirmed is when the question was put: the answer is no older than that.
	confirmed instant
	// dlid is zero for "no records".
	dlid hw.LID
	pathTraits
}

// pathTraits is what the paths to alike peers have in common.
type pathTraits struct {
	slid                                 hw.LID
	pkey                                 hw.PKey
	mtu                                  hw.MTU
	rate                                 hw.Rate
	flowLabel                            uint32
	sl, lifetime, trafficClass, hopLimit uint8
}

func newPath(p hw.Path, confirmed instant) *path {
	return &path{confirmed, p.DLID, pathTraits{p.SLID, p.PKey, p.MTU, p.Rate, p.FlowLabel, p.SL, p.Lifetime, p.TrafficClass, p.HopLimit}}
}

func (p *path) route(from *link, to *endpoint) Route {
	return Route{Port: from.Port.ID, Via: from.Name, Path: hw.Path{
		SGID: from.Addr.GID, DGID: to.gid, SLID: p.slid, DLID: p.dlid, PKey: p.pkey, MTU: p.mtu, Rate: p.rate,
		FlowLabel: p.flowLabel, SL: p.sl, Lifetime: p.lifetime, TrafficClass: p.trafficClass, HopLimit: p.hopLimit,
	}}
}

type pathState struct {
	fetches map[hw.PathQuery]*fetch
	// doubted is the last sign of an SM restart. Older paths are rechecked before use.
	doubted instant
}

// saState is what a link knows of its SA.
type saState struct {
	// void is the last change of the link's own LID or SM. Older paths are gone.
	void instant
	// failure is the last query's error, and failingSince the start of the first such query.
	failure      error
	failingSince instant
	retryAt      instant
	derivation
}

// A fetch is a query in flight.
type fetch struct {
	link    *link
	started instant
	done    chan struct{}
	cancel  context.CancelFunc
}

func queryFor(from *link, to *endpoint) hw.PathQuery {
	return hw.PathQuery{Port: from.Port.ID, SGID: from.Addr.GID, DGID: to.gid, PKey: from.PKey}
}

// sharers yields the endpoints that a query's answer holds for.
func (e *Engine) sharers(dgid hw.GID, partition hw.PKey) func(yield func(*endpoint) bool) {
	return func(yield func(*endpoint) bool) {
		for _, ep := range e.local.node.endpoints {
			if ep.gid == dgid && ep.partition == partition && !yield(ep) {
				return
			}
		}
		for ep := range e.cache.onPort(dgid.GUID()) {
			if ep.gid == dgid && ep.partition == partition && !yield(ep) {
				return
			}
		}
	}
}

// cachedPath returns a pair's path, or that of another endpoint on the same port, or nil.
func (e *Engine) cachedPath(ep *endpoint, p *pair) *path {
	if p.path == nil {
		for other := range e.sharers(ep.gid, ep.partition) {
			for _, theirs := range other.pairs {
				if theirs.link == p.link && theirs.path != nil {
					p.path = theirs.path
				}
			}
		}
	}
	if p.path != nil && p.path.confirmed < p.link.sa.void {
		p.path = nil
	}
	return p.path
}

// fetchPath returns the query for a pair's path, starting it if need be, or nil
// while the SA is being left alone.
func (e *Engine) fetchPath(from *link, to *endpoint) *fetch {
	query := queryFor(from, to)
	if f := e.paths.fetches[query]; f != nil {
		return f
	}
	if e.now < from.sa.retryAt || len(e.paths.fetches) >= maxFetches {
		return nil
	}
	ctx, cancel := context.WithCancel(e.life)
	f := &fetch{link: from, started: e.now, done: make(chan struct{}), cancel: cancel}
	e.paths.fetches[query] = f
	e.workers.Go(func() {
		defer close(f.done)
		defer cancel()
		answer, err := e.QueryPath(ctx, query)
		e.lock()
		defer e.mu.Unlock()
		if e.paths.fetches[query] == f { // or else a change has overtaken the answer
			delete(e.paths.fetches, query)
			e.storePath(f, query.DGID, answer, err)
		}
	})
	return f
}

// QueryPath asks the SA, and leaves the cache alone.
func (e *Engine) QueryPath(ctx context.Context, q hw.PathQuery) (hw.Path, error) {
	start := time.Now()
	answer, err := e.host.QueryPath(ctx, q)
	if ctx.Err() == nil {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.counters.pathQuery(err, time.Since(start))
	}
	return answer, err
}

func (e *Engine) storePath(f *fetch, dgid hw.GID, answer hw.Path, err error) {
	l, refused := f.link, errors.Is(err, hw.ErrNoPath)
	if err != nil && !refused {
		e.noteSAFailure(l, f, err)
		return
	}
	if errors.Is(l.sa.failure, hw.ErrSASilent) {
		// An SA that was away may be a new one.
		e.paths.doubted = max(e.paths.doubted, l.sa.failingSince)
		e.log(slog.LevelInfo, "the SA answers again", slog.String("interface", l.Name))
	}
	l.sa.failure, l.sa.failingSince, l.sa.retryAt = nil, 0, 0

	stored := &path{confirmed: f.started}
	if !refused {
		stored = newPath(answer, f.started)
	}
	for ep := range e.sharers(dgid, l.partition) {
		p := ep.pairWith(l)
		if refused && p.reaches() && ep.node != e.local.node {
			p.refused = true
			e.check(ep)
		} else if !refused {
			p.refused = false
			e.compareWithSA(ep, p, stored)
		}
		p.path = stored
	}
}

// compareWithSA acts on a LID that has moved without a word from its node.
func (e *Engine) compareWithSA(ep *endpoint, p *pair, answer *path) {
	advertised := ep.kind == Aware && ep.node != e.local.node
	switch {
	case advertised && ep.lid != answer.dlid:
		ep.lid = answer.dlid
		ep.node.rereadRecord(ep.partition)
		e.checkNode(ep)
	case p.path != nil && p.path.dlid != 0 && p.path.dlid != answer.dlid:
	default:
		if advertised {
			e.verifyTemplate(p.link, ep, answer)
		}
		return
	}
	e.paths.doubted = max(e.paths.doubted, answer.confirmed)
	e.emit(eventChanged, ep.node, "the SA gives "+ep.gid.String()+" LID "+answer.dlid.String())
}

func (e *Engine) noteSAFailure(l *link, f *fetch, err error) {
	if l.sa.failure == nil {
		l.sa.failingSince = f.started
		if errors.Is(err, hw.ErrSASilent) {
			e.log(slog.LevelWarn, "the SA does not answer; is a subnet manager running?", slog.String("interface", l.Name))
		}
	}
	l.sa.failure, l.sa.retryAt = err, e.now.add(jitter(saBackoff))
}

// learnLID deletes the paths that lead anywhere but to an endpoint's advertised LID.
func (e *Engine) learnLID(ep *endpoint, lid hw.LID) {
	moved := ep.lid != 0 && ep.lid != lid
	for other := range e.sharers(ep.gid, ep.partition) {
		for i := range other.pairs {
			p := &other.pairs[i]
			if p.path != nil && p.path.dlid != lid && (p.path.dlid != 0 || moved || !ep.isLive()) {
				moved = moved || p.path.dlid != 0
				p.path, p.refused = nil, false
			}
		}
	}
	if !moved {
		return
	}
	// One LID seldom moves alone.
	e.doubtPaths()
	for _, p := range ep.pairs {
		e.cancelFetch(queryFor(p.link, ep))
	}
}

func (e *Engine) doubtPaths() { e.paths.doubted = e.now }

// voidPaths deletes every path from a link.
func (e *Engine) voidPaths(l *link) {
	l.sa = saState{void: e.now, derivation: derivation{mismatched: l.sa.mismatched}}
	for query, f := range e.paths.fetches {
		if f.link == l {
			e.cancelFetch(query)
		}
	}
}

func (e *Engine) cancelFetch(query hw.PathQuery) {
	if f := e.paths.fetches[query]; f != nil {
		f.cancel()
		delete(e.paths.fetches, query)
	}
}
