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
	// Patience is the longest that a query takes, its wait for a turn included.
	Patience = 1700 * time.Millisecond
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
	// MaxInFlight caps the queries that await an answer. Zero means DefaultMaxInFlight.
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
	turns     chan struct{} // holds one token for each query in flight

	mu      sync.Mutex
	flights map[hw.PathQuery]*flight
	pending map[mad.TID]*flight
	lastTID mad.TID
	random  *rand.Rand
	stats   Stats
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
		turns:     make(chan struct{}, cfg.MaxInFlight),
		flights:   make(map[hw.PathQuery]*flight),
		pending:   make(map[mad.TID]*flight),
		random:    rand.New(rand.NewPCG(cfg.Seed, 0)),
	}
}

// QueryPath implements hw.SA.
func (c *Client) QueryPath(ctx context.Context, q hw.PathQuery) (hw.Path, error) {
	if err := ctx.Err(); err != nil {
		return hw.Path{}, err
	}
	f := c.join(ctx, q)
	select {
	case <-f.done:
	case <-ctx.Done():
		c.leave(f)
	}
	if err := ctx.Err(); err != nil {
		return hw.Path{}, err
	}
	return f.path, f.err
}

// Deliver takes a MAD from the SA, without blocking and without keeping it. It
// may be called from within Transport.Send.
func (c *Client) Deliver(datagram []byte) {
	response, err := mad.DecodeResponse(datagram)

	c.mu.Lock()
	defer c.mu.Unlock()
	switch f := c.pending[response.TID]; {
	case err != nil:
		c.stats.Malformed++
	case f == nil:
		c.stats.Late++
	case response.Status == mad.StatusBusy || response.Status == mad.StatusNoResources:
		// The next retry is the backoff that such an SA asks for.
	case response.Status == mad.StatusOK && !answers(response.Path, f.query):
		c.stats.Malformed++
	default:
		c.land(f, outcomeOf(response))
	}
}

// Stats returns the counts so far.
func (c *Client) Stats() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.stats
}

// answers leaves the prefixes aside: an SA may put its subnet's in place of fe80::.
func answers(p hw.Path, q hw.PathQuery) bool {
	return p.SGID.GUID() == q.SGID.GUID() && p.DGID.GUID() == q.DGID.GUID() && p.PKey.Partition() == q.PKey.Partition()
}
