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
	// Missed is the number of events dropped just before this one, because the watcher was slow.
	Missed int
}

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
	e.reporter.watchers[w], e.core.Cache.Narrate = struct{}{}, true
	context.AfterFunc(ctx, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		delete(e.reporter.watchers, w)
		e.core.Cache.Narrate = len(e.reporter.watchers) > 0
		close(w.events)
	})
	return w.events
}

func (r *reporter) emit(event neigh.Event) {
	for w := range r.watchers {
		select {
		case w.events <- Event{time.Now(), string(event.Kind), event.Node, event.Name, event.Detail, w.missed}:
			w.missed = 0
		default:
			w.missed++
		}
	}
}
