package sa

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/internal/mad"
)

const (
	// DefaultMaxInFlight keeps an SA busy without letting one port crowd others out.
	DefaultMaxInFlight = 32
	// Patience is how long a caller with no deadline waits, for its turn and the answer together.
	Patience = 1700 * time.Millisecond
	// Lifetime is how long a query stays open once it is sent. OpenSM drops a query
	// only when its queue is this far behind.
	Lifetime = hw.SAQueryLifetime
)

// A Transport carries management datagrams (MADs) from one port to its SA. Its
// owner passes what comes back to [Client.Deliver].
type Transport interface {
	// Send sends one MAD, which it may keep, without waiting for the answer. An
	// error that wraps hw.ErrNoSAAccess ends the query; any other counts as a loss.
	Send(mad []byte) error
}

// Config tunes a Client. The zero value is right for a real fabric.
type Config struct {
	// MaxInFlight caps the queries that await an answer, which are fewer while the SA
	// is slow. Zero means DefaultMaxInFlight.
	MaxInFlight int
	// Seed, unless zero, makes the jitter of retries repeatable.
	Seed uint64
}

// Stats counts what a Client has done.
type Stats struct {
	Sent      uint64 // requests, retries included
	Retries   uint64
	Merged    uint64 // calls that shared another's query
	Timeouts  uint64 // queries given up
	Malformed uint64 // MADs that could not be read, or that answered another question
	Late      uint64 // answers that nobody was waiting for
}

// A Client queries the SA of one port, so that a silent SA never holds up
// another rail. Its methods may be called from many goroutines.
type Client struct {
	transport Transport
	awake     chan struct{}

	mu sync.Mutex
	// open holds each query until it is finished.
	open map[question]*query
	// A query waits in the queue for its kind, and then moves to sent. These lists are
	// oldest first. A finished query stays in its list until the sender comes across it.
	pathQueue, lidQueue, sent []*query
	// tables has the queries for tables, which take no room in the window.
	tables []*query
	hold   hold
	// sending is set while the sender's goroutine runs.
	sending     bool
	attempts    map[mad.TID]attempt
	lastTID     mad.TID
	pace        pace
	nodeRecords nodeRecordSupport
	random      *rand.Rand
	stats       Stats
}

// NewClient returns a client that sends through t. It needs no closing.
func NewClient(t Transport, cfg Config) *Client {
	if cfg.MaxInFlight <= 0 {
		cfg.MaxInFlight = DefaultMaxInFlight
	}
	if cfg.Seed == 0 {
		cfg.Seed = rand.Uint64()
	}
	return &Client{
		transport: t,
		awake:     make(chan struct{}, 1),
		open:      make(map[question]*query),
		attempts:  make(map[mad.TID]attempt),
		pace:      pace{window: cfg.MaxInFlight, maxWindow: cfg.MaxInFlight},
		random:    rand.New(rand.NewPCG(cfg.Seed, 0)),
	}
}

// QueryPath implements hw.SA.
func (c *Client) QueryPath(ctx context.Context, q hw.PathQuery) (hw.Path, error) {
	r := c.ask(ctx, question{PathQuery: q})
	return r.path, r.err
}

// QueryLID asks which port has a LID, as hw.SA describes. The GID is that of the client's own port.
func (c *Client) QueryLID(ctx context.Context, from hw.GID, lid hw.LID) (hw.NodeRecord, error) {
	if !lid.IsUnicast() {
		return hw.NodeRecord{}, hw.ErrNoPath
	}
	r := c.ask(ctx, question{PathQuery: hw.PathQuery{SGID: from}, lid: lid})
	return r.node, r.err
}

// Stats returns the counts so far.
func (c *Client) Stats() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.stats
}

func (c *Client) ask(ctx context.Context, about question) result {
	if err := ctx.Err(); err != nil {
		return result{err: err}
	}
	limited := ctx
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, Patience)
		defer cancel()
	}

	q := c.join(limited, about)
	select {
	case <-q.done:
	case <-limited.Done():
	}
	return c.leave(ctx, q)
}

// join adds a caller to the open query for a question, or opens one.
func (c *Client) join(ctx context.Context, about question) *query {
	c.mu.Lock()
	defer c.mu.Unlock()
	if q := c.open[about]; q != nil {
		if !q.isAbandoned() {
			q.waiters = append(q.waiters, ctx)
			c.stats.Merged++
			return q
		}
		c.finish(q, result{err: context.Canceled})
	}

	q := &query{question: about, done: make(chan struct{}), waiters: []context.Context{ctx}}
	c.open[about] = q
	switch {
	case about.isForTable:
		c.tables = append(c.tables, q)
	case about.isForLID():
		c.lidQueue = append(c.lidQueue, q)
	default:
		c.pathQueue = append(c.pathQueue, q)
	}
	c.wake()
	if !c.sending {
		c.sending = true
		go c.runSender()
	}
	return q
}

// leave returns the result for a caller that has stopped waiting. The last caller to leave closes the query.
func (c *Client) leave(ctx context.Context, q *query) result {
	c.mu.Lock()
	defer c.mu.Unlock()
	if q.isAbandoned() {
		c.finish(q, result{err: context.Canceled})
	}
	if err := ctx.Err(); err != nil {
		return result{err: err}
	}
	if q.finished && !errors.Is(q.result.err, context.Canceled) {
		return q.result
	}
	c.stats.Timeouts++
	return result{err: q.timeoutError()}
}

// finish gives a query its result, unless it has one. The caller holds c.mu.
func (c *Client) finish(q *query, r result) {
	if q.finished {
		return
	}
	q.finished = true
	q.result = r
	delete(c.open, q.question)
	for _, tid := range q.tids {
		delete(c.attempts, tid)
	}
	if q.isForTable {
		c.hold.endSoon(time.Now())
	}
	if q.isForTable && errors.Is(r.err, hw.ErrSADeclined) {
		c.hold.until = time.Now() // No table is on its way, and the lookups have lost a round trip already.
	}
	if len(r.table) > 0 && len(c.pathQueue) > 0 {
		c.hold.closedUntil = time.Now().Add(cancelGrace)
	}
	close(q.done)
	c.wake()
}
