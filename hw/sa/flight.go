package sa

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/internal/mad"
)

// A query asks for a path, or else whose a LID is.
type query struct {
	hw.PathQuery
	lid hw.LID
}

// A flight is one query, shared by all who wait for it.
type flight struct {
	query query
	done  chan struct{} // closed once outcome is set
	outcome

	// Guarded by Client.mu.
	waiters []context.Context
	tids    []mad.TID
	// expiry is set by the first attempt, and the rest by the last.
	expiry, sentAt time.Time
	jitter         float64
	sendErr        error
	landed         bool
}

// An attempt is one request of a flight.
type attempt struct {
	*flight
	sentAt time.Time
	// among is how many flights then awaited an answer.
	among int
}

type outcome struct {
	path hw.Path
	node hw.NodeRecord
	err  error
}

func outcomeOf(r mad.Response) outcome {
	switch r.Status {
	case mad.StatusOK:
		return outcome{path: r.Path, node: r.Node}
	case mad.StatusNoRecords, mad.StatusInvalidGID:
		return outcome{err: hw.ErrNoPath}
	}
	return outcome{err: fmt.Errorf("%w with status %#04x", hw.ErrSADeclined, r.Status)}
}

// abandoned asks the contexts themselves, as their goroutines may not have woken
// yet. Whoever cancels a query because the fabric changed, and asks again at
// once, must not get the answer from before the change.
func (f *flight) abandoned() bool {
	return !slices.ContainsFunc(f.waiters, func(ctx context.Context) bool { return ctx.Err() == nil })
}

func (c *Client) join(ctx context.Context, q query) *flight {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f := c.flights[q]; f != nil {
		if !f.abandoned() {
			f.waiters = append(f.waiters, ctx)
			c.stats.Merged++
			return f
		}
		c.land(f, outcome{err: context.Canceled})
	}
	f := &flight{query: q, done: make(chan struct{}), waiters: []context.Context{ctx}}
	c.flights[q] = f
	c.queued = append(c.queued, f)
	if c.wake(); !c.running {
		c.running = true
		go c.run()
	}
	return f
}

// leave returns a flight's outcome, or silence if it has none yet. timely is false
// if the caller has been cancelled.
func (c *Client) leave(f *flight, timely bool) outcome {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f.landed && !errors.Is(f.err, context.Canceled) {
		return f.outcome
	}
	if timely {
		c.stats.Timeouts++
	}
	if f.abandoned() {
		c.land(f, outcome{err: context.Canceled})
	}
	return f.silence()
}

// land ends a flight, unless it has ended already. The caller holds c.mu.
func (c *Client) land(f *flight, o outcome) {
	if f.landed {
		return
	}
	f.landed, f.outcome = true, o
	delete(c.flights, f.query)
	for _, tid := range f.tids {
		delete(c.pending, tid)
	}
	close(f.done)
	c.wake()
}

func (f *flight) silence() outcome {
	switch {
	case f.sendErr != nil:
		return outcome{err: fmt.Errorf("%w: %w", hw.ErrSASilent, f.sendErr)}
	case len(f.tids) == 0:
		return outcome{err: fmt.Errorf("%w: earlier queries are still waiting", hw.ErrSASilent)}
	}
	return outcome{err: hw.ErrSASilent}
}
