package history

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/state"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

const (
	// maxQueued observations wait for the Recorder. Any more are lost, and an event says so.
	maxQueued = 1 << 16
	// mergePeriod is the time in which a port gets its share of stored events.
	mergePeriod = 15 * time.Minute
	// diskTimeout is how long a stop or a reading waits for a disk that hangs.
	diskTimeout = 2 * time.Second
)

// A Config sets up a Recorder.
type Config struct {
	// Folder holds the files. If it has no path, the history is in memory.
	Folder *state.Folder
	// IsSimulated gives the files other names, so that a made-up fabric never enters a real one's history.
	IsSimulated bool
	Log         *slog.Logger
}

// A Namer gives the name that is configured for a legacy port, or "".
type Namer func(port hw.GUID, ips []netip.Addr) string

// A Recorder keeps one engine's history. Its methods may be called from many goroutines.
type Recorder struct {
	namer    atomic.Pointer[Namer]
	own      *ownPorts
	watchers watchers
	journal  journal
	// snapshots takes the requests of readers.
	snapshots chan chan<- snapshot

	// queueMu guards the queue, and lost, which counts the observations that it had no room for.
	queueMu sync.Mutex
	queue   []timedObservation
	lost    int
	queued  chan struct{}

	// knownMu guards known. Only Run's goroutine changes it.
	knownMu sync.Mutex
	known   *known

	// Only Run's goroutine uses these.
	merger     merger
	store      *store
	lastNumber uint64
}

type timedObservation struct {
	query.Observation
	at time.Time
}

// NewRecorder returns a Recorder that only queues observations until Run.
func NewRecorder(cfg Config) *Recorder {
	prefix := ""
	if cfg.IsSimulated {
		prefix = "simulated-"
	}
	r := &Recorder{
		own:       newOwnPorts(cfg.Folder, prefix+"ports.json"),
		journal:   newJournal(cfg.Log),
		snapshots: make(chan chan<- snapshot),
		queued:    make(chan struct{}, 1),
		store:     &store{dir: cfg.Folder.Dir, name: prefix + "history", log: cfg.Log},
	}
	r.known = newKnown(r.nameOf)
	return r
}

// NameWith sets how legacy ports are named from now on.
func (r *Recorder) NameWith(namer Namer) { r.namer.Store(&namer) }

func (r *Recorder) nameOf(port hw.GUID, ips []netip.Addr) string {
	if namer := r.namer.Load(); namer != nil {
		return (*namer)(port, ips)
	}
	return ""
}

// Observe takes an observation of the engine. It never waits.
func (r *Recorder) Observe(o query.Observation) {
	r.queueMu.Lock()
	defer r.queueMu.Unlock()
	if len(r.queue) >= maxQueued {
		r.lost++
		return
	}
	r.queue = append(r.queue, timedObservation{o, now()})
	select {
	case r.queued <- struct{}{}:
	default:
	}
}

// now has no more digits than are worth storing.
func now() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }

// Run records until ctx ends. Call it once.
func (r *Recorder) Run(ctx context.Context) {
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		r.record(ctx)
	}()
	<-ctx.Done()
	// A system call that hangs cannot be cancelled, so the goroutine is then left to end by itself.
	select {
	case <-ended:
	case <-time.After(diskTimeout):
	}
}

func (r *Recorder) record(ctx context.Context) {
	startedAt := now()
	r.queueMu.Lock()
	if len(r.queue) > 0 {
		startedAt = r.queue[0].at
	}
	r.queueMu.Unlock()
	r.start(startedAt)
	defer r.stop()

	ticker := time.NewTicker(mergePeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.queued:
			r.takeQueue()
		case <-ticker.C:
			r.storeMerged()
			r.merger.newPeriod()
			r.store.touch()
		case reply := <-r.snapshots:
			r.takeQueue()
			r.storeMerged()
			reply <- r.store.snapshot()
		}
	}
}

// start takes in the stored events, and notes for how long this server has not been listening.
func (r *Recorder) start(at time.Time) {
	r.own.load()
	stored := r.store.snapshot()
	defer stored.close()
	lastAliveAt := stored.modifiedAt
	r.knownMu.Lock()
	err := stored.each(Filter{}, func(line []byte) error {
		var e api.Event
		if err := json.Unmarshal(line, &e); err == nil {
			r.known.replay(&e)
			r.lastNumber = max(r.lastNumber, e.Number)
		}
		return nil
	})
	started := api.Event{Time: at, Type: api.ServerStarted, Kind: api.ServerStarted.Kind(true), After: lastAliveAt}
	r.known.replay(&started)
	r.knownMu.Unlock()
	if err != nil {
		r.store.log.Warn("cannot read all of the history", "error", err)
	}
	r.publish(started)
	r.store.flush()
}

func (r *Recorder) stop() {
	r.takeQueue()
	r.storeMerged()
	r.publish(api.Event{Time: now(), Type: api.ServerStopped, Kind: api.ServerStopped.Kind(true)})
	r.store.close()
}

func (r *Recorder) takeQueue() {
	r.queueMu.Lock()
	queue, lost := r.queue, r.lost
	r.queue = nil
	r.lost = 0
	r.queueMu.Unlock()

	for _, o := range queue {
		r.knownMu.Lock()
		events := r.known.eventsOf(o)
		r.knownMu.Unlock()
		if o.IsOwn && o.What == query.Described {
			events = append(events, r.own.follow(o, events)...)
		}
		for _, e := range events {
			r.publish(e)
		}
	}
	if lost > 0 {
		r.publish(api.Event{Time: now(), Type: api.EventsLost, Kind: api.EventsLost.Kind(true), Count: lost})
	}
	r.store.flush()
}

// publish numbers an event, and gives it to the watchers, the log and the store.
func (r *Recorder) publish(e api.Event) {
	r.lastNumber++
	e.Format = api.EventFormat
	e.Number = r.lastNumber
	r.watchers.send(e)
	r.journal.note(&e)
	// Forgetting says nothing about the fabric.
	if e.Type == api.HostForgotten {
		return
	}
	if isAdmitted := r.merger.admit(e); isAdmitted {
		r.store.add(&e)
	}
}

func (r *Recorder) storeMerged() {
	for _, e := range r.merger.take() {
		r.store.add(&e)
	}
	r.store.flush()
}

// Read calls a function with the JSON of each stored event that passes a filter. The
// events are in about the order of their times. A damaged line may be among them.
func (r *Recorder) Read(ctx context.Context, filter Filter, each func(line []byte) error) error {
	stored, err := r.takeSnapshot(ctx)
	if err != nil {
		return err
	}
	defer stored.close()
	return stored.each(filter, each)
}

// CatchUp waits until the Recorder has taken in every observation so far.
func (r *Recorder) CatchUp(ctx context.Context) error {
	stored, err := r.takeSnapshot(ctx)
	stored.close()
	return err
}

func (r *Recorder) takeSnapshot(ctx context.Context) (snapshot, error) {
	// At a start, the Recorder first reads the whole history itself.
	const patience = 5 * diskTimeout
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errors.New("the state folder does not respond"))
	defer cancel()
	reply := make(chan snapshot, 1)
	select {
	case r.snapshots <- reply:
	case <-ctx.Done():
		return snapshot{}, context.Cause(ctx)
	}
	select {
	case stored := <-reply:
		return stored, nil
	case <-ctx.Done():
		return snapshot{}, context.Cause(ctx) // If the snapshot ever comes, the collector closes its files.
	}
}

// Watch streams events until ctx ends, and then closes the channel. A watcher that falls behind loses events.
func (r *Recorder) Watch(ctx context.Context) <-chan api.Event { return r.watchers.add(ctx) }

// OwnPorts describes this host's ports, and those that it has lost, in the order of their names.
func (r *Recorder) OwnPorts() []api.Port { return r.own.list() }

// Peers returns the names of the hosts whose ports have been seen, in no order. A name may come several times.
func (r *Recorder) Peers() []string {
	r.knownMu.Lock()
	defer r.knownMu.Unlock()
	var names []string
	for _, p := range r.known.ports {
		names = append(names, p.owner.Value().name)
	}
	return names
}
