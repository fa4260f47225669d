package ibarp

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/core"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/paths"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/probe"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// An Engine is one host's ARP engine and cache. Its methods may be called from many goroutines.
type Engine struct {
	host  hw.Host
	links atomic.Pointer[Links]
	// follower is nil until Neighbours.Follow is called.
	follower      atomic.Pointer[NeighbourFollower]
	listenerCheck listenerCheck

	started     chan struct{}
	markStarted func()
	// wakeUp tells Run's goroutine that it has packets to send, or an earlier timer.
	wakeUp chan struct{}
	// life ends after the goodbye. The host's watch and the SA queries end with it.
	life    context.Context
	endLife context.CancelFunc
	workers sync.WaitGroup

	// wokenMu is taken before mu by each lookup that has waited. See lockAfterWaiting.
	wokenMu sync.Mutex

	// mu guards the rest. It is never held while sending, logging or waiting.
	mu      sync.Mutex
	core    *core.Core
	cfg     Config
	stopped bool
	// Run's goroutine sends the outbox, and sleeps until alarm.
	outbox   []probe.Packet
	alarm    mono.Time
	waiters  waiters
	fetcher  fetcher
	reporter *reporter
}

// New returns an engine that is idle until Run.
func New(host hw.Host, cfg Config) *Engine {
	seed := cmp.Or(cfg.Seed, rand.Uint64())
	e := &Engine{
		host:     host,
		started:  make(chan struct{}),
		wakeUp:   make(chan struct{}, 1),
		core:     core.New(rand.New(rand.NewPCG(seed, 0))),
		alarm:    mono.Never,
		waiters:  waiters{},
		reporter: newReporter(),
	}
	e.listenerCheck = listenerCheck{engine: e, listeners: cfg.Listeners, published: make(chan struct{}, 1)}
	e.fetcher = fetcher{engine: e, cancels: map[*paths.Fetch]context.CancelFunc{}}
	e.markStarted = sync.OnceFunc(func() { close(e.started) })
	e.life, e.endLife = context.WithCancel(context.Background())
	e.Reconfigure(cfg)
	return e
}

// lock begins a step of the core.
func (e *Engine) lock() {
	e.mu.Lock()
	e.core.SetTime(mono.Now())
}

// unlock ends the step, and starts the work that it has left.
func (e *Engine) unlock() {
	e.dispatch()
	if len(e.outbox) > 0 || e.core.Due() < e.alarm {
		e.wake()
	}
	e.mu.Unlock()
}

func (e *Engine) wake() {
	select {
	case e.wakeUp <- struct{}{}:
	default:
	}
}

// dispatch does or queues the work that the core has listed.
func (e *Engine) dispatch() {
	work := e.core.Work()
	if work.LinksChanged {
		e.publishLinks()
	}
	e.reporter.report(&work)
	e.Neighbours().reportClaimed(work.Claimed)
	for _, advanced := range work.Advanced {
		e.waiters.wake(advanced)
	}
	if e.stopped {
		return
	}
	e.outbox = append(e.outbox, work.Packets...)
	e.fetcher.start(&work)
}

// Run serves until ctx ends. It then says goodbye, and returns nil once all its
// goroutines have ended. It fails only if the host does. Call it once.
func (e *Engine) Run(ctx context.Context) error {
	watchEnded := make(chan error, 1)
	e.workers.Go(func() { watchEnded <- e.host.Watch(e.life, observer{e}) })
	if e.listenerCheck.listeners != nil {
		e.workers.Go(e.listenerCheck.follow)
	}
	defer e.stop()

	timer := time.AfterFunc(time.Hour, e.wake)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case err := <-watchEnded:
			return fmt.Errorf("watching the interfaces: %w", err)
		case <-e.wakeUp:
			e.tick(timer)
		}
	}
}

// tick does the work that is due, sets the timer for the next, and sends the outbox.
func (e *Engine) tick(timer *time.Timer) {
	e.lock()
	e.core.Tick()
	e.dispatch()
	e.alarm = e.core.Due()
	switch {
	case e.alarm <= e.core.Now:
		e.wake()
	case e.alarm != mono.Never:
		timer.Reset(e.alarm.Sub(e.core.Now))
	}
	e.unlockAndSend()
}

func (e *Engine) stop() {
	e.lock()
	e.core.Stop()
	e.dispatch()
	e.stopped = true
	e.unlockAndSend()

	e.markStarted()
	e.endLife()
	e.workers.Wait()
	e.reporter.logQueue.Flush()
}

func (e *Engine) unlockAndSend() {
	packets := e.outbox
	e.outbox = nil
	e.mu.Unlock()
	for i := range packets {
		// A failure is only counted, since whoever needs an answer asks again.
		if err := e.send(&packets[i]); err != nil {
			e.mu.Lock()
			e.reporter.sendFailed(err)
			e.mu.Unlock()
		}
	}
}

func (e *Engine) send(p *probe.Packet) error {
	if p.Solicit.IsValid() {
		return e.host.Solicit(p.From, p.Solicit)
	}
	return e.host.Send(p.From, p.To, p.Message.Append(nil))
}

// Started is closed once the host has first reported its interfaces, or Run has ended.
func (e *Engine) Started() <-chan struct{} { return e.started }

// Ready returns nil if the engine can ask the fabric. Otherwise it returns
// query.ErrNoInterface, query.ErrLinkDown or query.ErrStopped.
func (e *Engine) Ready() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.stopped {
		return query.ErrStopped
	}
	return e.core.Ready()
}

// Reconfigure applies a new Config, and keeps the cache.
func (e *Engine) Reconfigure(cfg Config) {
	cfg = cfg.withDefaults()
	e.lock()
	defer e.unlock()
	e.cfg = cfg
	e.reporter.logTo(cfg.Log)
	e.core.Configure(cfg.forCore())
}
