package history

import (
	"context"
	"sync"

	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// watcherBacklog is how many events a watcher may fall behind.
const watcherBacklog = 1024

// watchers streams events to those who want them as they happen. The zero value has none.
type watchers struct {
	mu sync.Mutex
	// missed has each watcher's channel, and how many events it has just had no room for.
	missed map[chan api.Event]int
}

func (w *watchers) add(ctx context.Context) <-chan api.Event {
	events := make(chan api.Event, watcherBacklog)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.missed == nil {
		w.missed = map[chan api.Event]int{}
	}
	w.missed[events] = 0
	context.AfterFunc(ctx, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.missed, events)
		close(events)
	})
	return events
}

func (w *watchers) send(e api.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for events, missed := range w.missed {
		e.Detail = e.Describe()
		e.Missed = missed
		select {
		case events <- e:
			w.missed[events] = 0
		default:
			w.missed[events]++
		}
	}
}
