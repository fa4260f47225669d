package ibarp

import (
	"context"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

// An Event is a change to the cache or to this host.
type Event struct {
	Time time.Time
	// Kind is "learned", "changed", "withdrawn", "restored", "forgotten", "goodbye", "conflict" or "local".
	Kind string
	Node hw.GUID
	Name string
	// Detail is for people to read.
	Detail string
	// Missed is the number of events dropped just before this one, because the watcher was slow.
	Missed int
}

type eventKind string

const (
	eventLearned   eventKind = "learned"
	eventChanged   eventKind = "changed"
	eventWithdrawn eventKind = "withdrawn"
	eventRestored  eventKind = "restored"
	eventForgotten eventKind = "forgotten"
	eventGoodbye   eventKind = "goodbye"
	eventConflict  eventKind = "conflict"
	eventLocal     eventKind = "local"
)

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
	e.watchers[w] = struct{}{}
	context.AfterFunc(ctx, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		delete(e.watchers, w)
		close(w.events)
	})
	return w.events
}

func (e *Engine) emit(kind eventKind, n *node, detail string) {
	for w := range e.watchers {
		select {
		case w.events <- Event{e.time(), string(kind), n.guid, n.name, detail, w.missed}:
			w.missed = 0
		default:
			w.missed++
		}
	}
}

func (e *Engine) emitEndpoint(kind eventKind, ep *endpoint) {
	if len(e.watchers) > 0 {
		e.emit(kind, ep.node, ep.String())
	}
}

func (e *Engine) emitRecord(n *node, partition hw.PKey, wasKnown bool) {
	kind := eventLearned
	if wasKnown {
		kind = eventChanged
	}
	for ep := range n.listed(partition) {
		if ep.isLive() {
			e.emitEndpoint(kind, ep)
		}
	}
}
