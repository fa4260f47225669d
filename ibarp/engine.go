package ibarp

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

// An Engine is one host's ARP engine and cache. Its methods may be called from
// many goroutines.
type Engine struct {
	host    hw.Host
	started chan struct{}
	awake   chan struct{}
	// life ends after the goodbye, and with it the host's watch and the SA queries.
	life    context.Context
	endLife context.CancelFunc
	workers sync.WaitGroup

	mu sync.Mutex
	clock
	cfg     Config
	stopped bool
	agenda  agenda
	outbox  outbox
	local   local
	cache   cache
	asking  asking
	speaker speaker
	paths   pathState
	// partial holds the records of which some parts have come.
	partial  map[recordKey]*partialRecord
	contests map[claim]*contest
	watchers map[*watcher]struct{}
	counters counters
	// members is scratch space for one pass of a lookup.
	members []member
}

// New returns an engine that is idle until Run.
func New(host hw.Host, cfg Config) *Engine {
	e := &Engine{
		host:     host,
		started:  make(chan struct{}),
		awake:    make(chan struct{}, 1),
		clock:    clock{epoch: time.Now()},
		cfg:      cfg.withDefaults(),
		outbox:   newOutbox(),
		asking:   newAsking(),
		paths:    pathState{fetches: map[hw.PathQuery]*fetch{}},
		partial:  map[recordKey]*partialRecord{},
		contests: map[claim]*contest{},
		watchers: map[*watcher]struct{}{},
		counters: newCounters(),
	}
	e.life, e.endLife = context.WithCancel(context.Background())
	e.cache.init()
	e.local.node = &node{}
	return e
}

// lock takes the engine's lock and sets e.now.
func (e *Engine) lock() {
	e.mu.Lock()
	e.read()
}

func (e *Engine) wake() {
	select {
	case e.awake <- struct{}{}:
	default:
	}
}

// Run serves until ctx ends, says goodbye, and returns nil once all its
// goroutines have ended. It fails only if the host does. Call it once.
func (e *Engine) Run(ctx context.Context) error {
	failed := make(chan error, 1)
	e.workers.Go(func() { failed <- e.host.Watch(e.life, observer{e}) })
	defer e.stop()

	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case err := <-failed:
			return fmt.Errorf("watching the interfaces: %w", err)
		case <-e.awake:
		case <-timer.C:
		}
		e.lock()
		e.runDueTasks()
		if len(e.agenda) > 0 {
			timer.Reset(e.agenda[0].due.since(e.now))
		}
		e.unlockAndSend()
	}
}

func (e *Engine) stop() {
	e.lock()
	e.sayGoodbye()
	e.stopped = true
	e.markStarted()
	e.unlockAndSend()
	e.endLife()
	e.workers.Wait()
}

// Started is closed once the host has first reported its interfaces, or Run has ended.
func (e *Engine) Started() <-chan struct{} { return e.started }

func (e *Engine) markStarted() {
	select {
	case <-e.started:
	default:
		close(e.started)
	}
}

// Ready returns nil if the engine can ask the fabric, and otherwise why not:
// ErrNoInterface, ErrNoGUID, ErrLinkDown or ErrStopped.
func (e *Engine) Ready() error {
	e.lock()
	defer e.mu.Unlock()
	if err := e.usable(); err != nil {
		return err
	}
	if !e.local.canSpeak(anyPartition) {
		return ErrLinkDown
	}
	return nil
}

func (e *Engine) usable() error {
	switch {
	case e.stopped:
		return ErrStopped
	case len(e.local.links) == 0:
		return ErrNoInterface
	case e.local.node.guid == 0:
		return ErrNoGUID
	}
	return nil
}

// Reconfigure applies a new Config, and keeps the cache.
func (e *Engine) Reconfigure(cfg Config) {
	e.lock()
	defer e.mu.Unlock()
	old := e.cfg
	e.cfg = cfg.withDefaults()
	if e.cfg.GUID != old.GUID {
		e.sayGoodbye()
		e.local.node = &node{}
	}
	if e.cfg.Paths != old.Paths {
		for _, l := range e.local.links {
			e.voidPaths(l)
		}
	}
	e.describeSelf()
	if e.cfg.Mark && !old.Mark {
		e.announce(anyPartition)
	}
	e.trim()
}

// An observer keeps the host's callbacks out of the Engine's own methods.
type observer struct{ *Engine }
