package sa

import (
	"context"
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
	// Lifetime is how long a query stays open once it is sent. OpenSM serves its
	// queue until that is so far behind.
	Lifetime = 10 * time.Second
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

	mu      sync.Mutex
	flights map[query]*flight
	// A flight is queued for its turn, and then sent. Both lists are oldest first,
	// and hold on to those that have landed until run next looks.
	queued, sent []*flight
	running      bool
	pending      map[mad.TID]attempt
	lastTID      mad.TID
	pace         pace
	random       *rand.Rand
	stats        Stats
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
		flights:   make(map[query]*flight),
		pending:   make(map[mad.TID]attempt),
		pace:      pace{window: cfg.MaxInFlight, widest: cfg.MaxInFlight},
		random:    rand.New(rand.NewPCG(cfg.Seed, 0)),
	}
}

// QueryPath implements hw.SA.
func (c *Client) QueryPath(ctx context.Context, q hw.PathQuery) (hw.Path, error) {
	o := c.ask(ctx, query{PathQuery: q})
	return o.path, o.err
}

// QueryLID asks whose a LID is, as hw.SA describes.
func (c *Client) QueryLID(ctx context.Context, lid hw.LID) (hw.NodeRecord, error) {
	if !lid.IsUnicast() {
		return hw.NodeRecord{}, hw.ErrNoPath
	}
	o := c.ask(ctx, query{lid: lid})
	return o.node, o.err
}

func (c *Client) ask(ctx context.Context, q query) outcome {
	if err := ctx.Err(); err != nil {
		return outcome{err: err}
	}
	patient := ctx
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		patient, cancel = context.WithTimeout(ctx, Patience)
		defer cancel()
	}
	f := c.join(patient, q)
	select {
	case <-f.done:
	case <-patient.Done():
	}
	o := c.leave(f, ctx.Err() == nil)
	if err := ctx.Err(); err != nil {
		return outcome{err: err}
	}
	return o
}

// Deliver takes a MAD from the SA, without blocking and without keeping it. It
// may be called from within Transport.Send.
func (c *Client) Deliver(datagram []byte) {
	response, err := mad.DecodeResponse(datagram)

	c.mu.Lock()
	defer c.mu.Unlock()
	switch a, ok := c.pending[response.TID]; {
	case err != nil:
		c.stats.Malformed++
	case !ok:
		c.stats.Late++
	case response.Status == mad.StatusOK && !answers(response, a.query):
		c.stats.Malformed++
	case response.Status == mad.StatusBusy || response.Status == mad.StatusNoResources:
		c.pace.answered(response.TID, a, true) // the next retry is the backoff that such an SA asks for
	default:
		c.pace.answered(response.TID, a, false)
		c.land(a.flight, outcomeOf(response))
	}
}

// Stats returns the counts so far.
func (c *Client) Stats() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.stats
}

// answers leaves the prefixes aside: an SA may put its subnet's in place of fe80::.
func answers(r mad.Response, q query) bool {
	if q.lid != 0 {
		const mostLIDs = 1 << 7 // of one port
		return r.Node.GUID != 0 && q.lid-r.Node.LID < mostLIDs
	}
	p := r.Path
	return p.SGID.GUID() == q.SGID.GUID() && p.DGID.GUID() == q.DGID.GUID() && p.PKey.Partition() == q.PKey.Partition()
}
