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

const (
	maxAttempts  = 3
	firstTimeout = 300 * time.Millisecond // doubles with each attempt
	jitterShare  = 0.25                   // each way
)

// A flight is one query, shared by all who wait for it.
type flight struct {
	query hw.PathQuery
	done  chan struct{} // closed once outcome is set
	outcome

	// Guarded by Client.mu.
	waiters []context.Context
	tids    []mad.TID
	landed  bool
}

type outcome struct {
	path hw.Path
	err  error
}

func outcomeOf(r mad.Response) outcome {
	switch r.Status {
	case mad.StatusOK:
		return outcome{path: r.Path}
	case mad.StatusNoRecords, mad.StatusInvalidGID:
		return outcome{err: hw.ErrNoPath}
	}
	return outcome{err: fmt.Errorf("%w: it refused the query with status %#04x", hw.ErrSASilent, r.Status)}
}

// abandoned asks the contexts themselves, as their goroutines may not have woken
// yet. Whoever cancels a query because the fabric changed, and asks again at
// once, must not get the answer from before the change.
func (f *flight) abandoned() bool {
	return !slices.ContainsFunc(f.waiters, func(ctx context.Context) bool { return ctx.Err() == nil })
}

func (c *Client) join(ctx context.Context, q hw.PathQuery) *flight {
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
	go c.fly(f)
	return f
}

func (c *Client) leave(f *flight) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f.abandoned() {
		c.land(f, outcome{err: context.Canceled})
	}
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
}

// fly waits for a turn, and then sends until the flight lands or its time is up.
func (c *Client) fly(f *flight) {
	deadline := time.NewTimer(Patience)
	defer deadline.Stop()
	select {
	case c.turns <- struct{}{}:
		defer func() { <-c.turns }()
	case <-deadline.C:
		c.fail(f, fmt.Errorf("%w: %d earlier queries are still waiting", hw.ErrSASilent, cap(c.turns)))
		return
	case <-f.done:
		return
	}

	for {
		retry, sendErr := c.attempt(f)
		if errors.Is(sendErr, hw.ErrNoSAAccess) {
			c.fail(f, sendErr)
			return
		}
		select {
		case <-retry:
		case <-deadline.C:
			c.fail(f, silence(sendErr))
			return
		case <-f.done:
			return
		}
	}
}

// attempt sends one request, and says when to send the next, if ever.
func (c *Client) attempt(f *flight) (retry <-chan time.Time, err error) {
	c.mu.Lock()
	if f.landed {
		c.mu.Unlock()
		return nil, nil
	}
	// The kernel refuses a TID that is still awaited, so each attempt has its
	// own. An answer to any of them will do.
	c.lastTID++
	request := mad.Request{TID: c.lastTID, SGID: f.query.SGID, DGID: f.query.DGID, PKey: f.query.PKey}
	c.pending[request.TID] = f
	f.tids = append(f.tids, request.TID)
	c.stats.Sent++
	if len(f.tids) > 1 {
		c.stats.Retries++
	}
	if len(f.tids) < maxAttempts {
		retry = time.After(c.jitter(firstTimeout << (len(f.tids) - 1)))
	}
	c.mu.Unlock()
	return retry, c.transport.Send(request.Encode())
}

func (c *Client) jitter(d time.Duration) time.Duration {
	return time.Duration(float64(d) * (1 + jitterShare*(2*c.random.Float64()-1)))
}

func (c *Client) fail(f *flight, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !f.landed && errors.Is(err, hw.ErrSASilent) {
		c.stats.Timeouts++
	}
	c.land(f, outcome{err: err})
}

func silence(sendErr error) error {
	if sendErr == nil {
		return hw.ErrSASilent
	}
	return fmt.Errorf("%w: %w", hw.ErrSASilent, sendErr)
}
