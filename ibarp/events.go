package ibarp

import (
	"context"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
)

// An Event is a change to the cache or to this host.
type Event struct {
	Time time.Time
	// Kind is "learned", "changed", "withdrawn", "restored", "forgotten", "goodbye", "conflict", "local" or "takeover".
	Kind string
	Node hw.GUID
	Name string
	// Detail is for people to read.
	Detail string
	// Missed is the number of events that were dropped just before this one, because the watcher was slow.
	Missed int
}

// watcherBacklog is how many events a watcher may fall behind.
const watcherBacklog = 1024

type watcher struct {
	events chan Event
	missed int
}

// Watch streams events until ctx ends, and then closes the channel. A watcher
// that falls behind loses events, and never holds up the engine.
func (e *Engine) Watch(ctx context.Context) <-chan Event {
	w := &watcher{events: make(chan Event, watcherBacklog)}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.reporter.watchers[w] = struct{}{}
	e.core.Cache.EmitEvents = true
	context.AfterFunc(ctx, func() { e.endWatch(w) })
	return w.events
}

func (e *Engine) endWatch(w *watcher) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.reporter.watchers, w)
	e.core.Cache.EmitEvents = len(e.reporter.watchers) > 0
	close(w.events)
}

func (r *reporter) emit(change neigh.Event) {
	event := Event{Time: time.Now(), Kind: string(change.Kind), Node: change.Node, Name: change.Name, Detail: change.Detail}
	for w := range r.watchers {
		event.Missed = w.missed
		select {
		case w.events <- event:
			w.missed = 0
		default:
			w.missed++
		}
	}
}
