package ibarp

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/core"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/paths"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/probe"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/internal/logqueue"
	"github.com/ibarp/coredns-ibarp/internal/mono"
	"github.com/ibarp/coredns-ibarp/internal/view"
)

// An Engine is one host's ARP engine and cache. Its methods may be called from
// many goroutines.
type Engine struct {
	host        hw.Host
	views       *view.Table[viewKey, *nodeView]
	lids        lidDirectory
	started     chan struct{}
	markStarted func()
	awake       chan struct{}
	// life ends after the goodbye, and with it the host's watch and the SA queries.
	life    context.Context
	endLife context.CancelFunc
	workers sync.WaitGroup

	// turnstile is passed on the way to mu by each lookup that has waited.
	turnstile sync.Mutex

	// mu guards the rest. It is never held while sending, logging or waiting.
	mu      sync.Mutex
	core    *core.Core
	cfg     Config
	stopped bool
	// Run's goroutine sends the outbox, and sleeps until alarm.
	outbox   []probe.Packet
	alarm    mono.Time
	waiters  map[core.Awaited]chan struct{}
	fetches  map[*paths.Fetch]context.CancelFunc
	reporter reporter
}

// New returns an engine that is idle until Run.
func New(host hw.Host, cfg Config) *Engine {
	e := &Engine{
		host: host, core: core.New(), views: view.NewTable[viewKey, *nodeView](), lids: newLIDDirectory(),
		started: make(chan struct{}), awake: make(chan struct{}, 1), alarm: mono.Never,
		waiters: map[core.Awaited]chan struct{}{}, fetches: map[*paths.Fetch]context.CancelFunc{},
		reporter: reporter{
			stats: newStats(), watchers: map[*watcher]struct{}{},
			logLimit: rate.NewLimiter(rate.Every(logInterval), logBurst), logQueue: new(logqueue.Queue),
		},
	}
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

// unlock ends the step, and sets going the work that it has left.
func (e *Engine) unlock() {
	e.dispatch()
	if len(e.outbox) > 0 || e.core.Due() < e.alarm {
		e.wake()
	}
	e.mu.Unlock()
}

func (e *Engine) wake() {
	select {
	case e.awake <- struct{}{}:
	default:
	}
}

func (e *Engine) dispatch() {
	work := e.core.Work()
	e.reporter.report(&work, &e.core.Self)
	if !e.stopped {
		e.outbox = append(e.outbox, work.Packets...)
	}
	for _, q := range work.Advanced {
		e.release(core.Awaited{Inquiry: q})
	}
	for _, f := range work.SA.Start {
		e.fetch(f)
	}
	for _, f := range work.SA.Cancel {
		if cancel := e.fetches[f]; cancel != nil {
			cancel()
		}
	}
}

// Run serves until ctx ends, says goodbye, and returns nil once all its
// goroutines have ended. It fails only if the host does. Call it once.
func (e *Engine) Run(ctx context.Context) error {
	failed := make(chan error, 1)
	e.workers.Go(func() { failed <- e.host.Watch(e.life, observer{e}) })
	defer e.stop()

	timer := time.AfterFunc(time.Hour, e.wake)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case err := <-failed:
			return fmt.Errorf("watching the interfaces: %w", err)
		case <-e.awake:
		}
		e.lock()
		e.core.Tick()
		e.dispatch()
		if e.alarm = e.core.Due(); e.alarm <= e.core.Now {
			e.wake()
		} else if e.alarm != mono.Never {
			timer.Reset(e.alarm.Sub(e.core.Now))
		}
		e.unlockAndSend()
	}
}

func (e *Engine) stop() {
	e.lock()
	e.core.Prober.Goodbye()
	e.core.Board.ChangeAll()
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
		var err error
		if p := &packets[i]; p.Solicit.IsValid() {
			err = e.host.Solicit(p.From, p.Solicit)
		} else {
			err = e.host.Send(p.From, p.To, p.Message.Append(nil))
		}
		if err != nil { // a lost packet is no news: whoever needs an answer asks again
			e.mu.Lock()
			e.reporter.sendFailed(err)
			e.mu.Unlock()
		}
	}
}

// fetch puts a query to the SA, on a goroutine of its own. It outlasts the lookups that want it.
func (e *Engine) fetch(f *paths.Fetch) {
	const withItsWaitForATurn = 30 * time.Second
	ctx, cancel := context.WithTimeout(e.life, withItsWaitForATurn)
	e.fetches[f] = cancel
	e.workers.Go(func() {
		defer cancel()
		answer, err := e.QueryPath(ctx, f.Query)
		e.lock()
		defer e.unlock()
		delete(e.fetches, f)
		e.release(core.Awaited{Fetch: f})
		if ctx.Err() != nil {
			f.Table.Drop(f, false)
			return
		}
		from, news := e.core.PathAnswered(f, answer, err)
		e.reporter.reportSA(from, news, slog.String("dgid", f.Dest.GID.String()))
	})
}

// QueryPath asks the SA, and leaves the cache alone.
func (e *Engine) QueryPath(ctx context.Context, q hw.PathQuery) (hw.Path, error) {
	start := time.Now()
	answer, err := e.host.QueryPath(ctx, q)
	if ctx.Err() == nil {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.reporter.stats.countPathQuery(err, time.Since(start))
	}
	return answer, err
}

// Started is closed once the host has first reported its interfaces, or Run has ended.
func (e *Engine) Started() <-chan struct{} { return e.started }

// Ready returns nil if the engine can ask the fabric, and otherwise why not:
// ErrNoInterface, ErrLinkDown or ErrStopped.
func (e *Engine) Ready() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch err := e.core.Self.Usable(); {
	case e.stopped:
		return ErrStopped
	case err == nil && !e.core.Self.Links.CanSend(self.AnyPartition):
		return ErrLinkDown
	default:
		return err
	}
}

// OnLink reports whether the prefix of a local interface, up or down, covers ip.
func (e *Engine) OnLink(ip netip.Addr) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.core.Self.Links.For(ip) != nil
}

// CheckScope returns nil if a scope has an interface, up or down. Otherwise the error
// is ErrOffLink, or ErrNoInterface if there is none among its patterns.
func (e *Engine) CheckScope(s Scope) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.core.CheckScope(s.toCore(), e.core.Self.Links.Within(s.toCore()))
}

// Reconfigure applies a new Config, and keeps the cache.
func (e *Engine) Reconfigure(cfg Config) {
	cfg = cfg.withDefaults()
	e.lock()
	defer e.unlock()
	e.cfg, e.reporter.logger = cfg, e.reporter.logQueue.Logger(cfg.Log.Handler())
	e.core.Configure(core.Config{
		Name: cfg.Name, GUID: cfg.GUID, Refresh: cfg.Refresh, Capacity: cfg.Capacity,
		Mark: cfg.Mark, Derive: derivingModes[cfg.Paths], NoPaths: cfg.Paths == PathsOff,
	})
}

// Publish advertises a service until withdraw is called: on one interface, or on
// all if iface is empty. A QPN belongs to one port, so it needs an interface
// unless the host has only one. After Run has ended, the error is ErrStopped.
func (e *Engine) Publish(iface string, s Service) (withdraw func(), err error) {
	e.lock()
	defer e.unlock()
	if e.stopped {
		return nil, ErrStopped
	}
	p := &self.Publication{Service: s, Interface: iface}
	changes, err := e.core.Self.Publish(p)
	if err != nil {
		return nil, fmt.Errorf("service %q: %w", s.Name, err)
	}
	e.core.Apply(changes)
	return func() {
		e.lock()
		defer e.unlock()
		e.core.Apply(e.core.Self.Withdraw(p))
	}, nil
}
