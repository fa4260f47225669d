package sa

import (
	"errors"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/internal/mad"
)

// maxJitter is the share by which a pause can be longer or shorter than usual.
const maxJitter = 0.25

// wake makes the sender look for work.
func (c *Client) wake() {
	select {
	case c.awake <- struct{}{}:
	default:
	}
}

// runSender sends each request when it is due, until no query is open. One goroutine
// does all the sending, so that requests leave in the order of their TIDs.
func (c *Client) runSender() {
	timer := time.AfterFunc(Lifetime, c.wake)
	defer timer.Stop()
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		now := time.Now()
		c.finishWithFallbacks(now)
		c.expire(now)
		c.expireTables(now)
		if len(c.open) == 0 {
			break
		}

		q, wait := c.nextRetry(now)
		if q == nil {
			q = c.admitTable(now)
		}
		if q == nil {
			q = c.admit(now)
		}
		if q != nil {
			c.try(now, q)
			continue
		}
		timer.Reset(min(wait, c.tableWait(now)))
		c.mu.Unlock()
		<-c.awake
		c.mu.Lock()
	}
	c.pathQueue, c.lidQueue = nil, nil
	c.sent = nil
	c.tables = nil
	c.sending = false
}

// nextRetry returns a query that is to be sent again now. If there is none, it
// returns how long the queries in flight will need no attention.
func (c *Client) nextRetry(now time.Time) (*query, time.Duration) {
	wait := Lifetime
	for i, q := range c.sent {
		wait = min(wait, q.expiry.Sub(now))
		if q.fallback != nil {
			wait = min(wait, q.fallback.due.Sub(now))
			continue
		}
		due, known := c.pace.retryAt(q, i == 0)
		if !known {
			continue
		}
		if !now.Before(due) {
			return q, 0
		}
		wait = min(wait, due.Sub(now))
	}
	return nil, wait
}

// admit moves a waiting query into the window. It returns nil if none waits, or there is no room.
func (c *Client) admit(now time.Time) *query {
	lids := c.lidsInFlight()
	var q *query
	if lids < max(1, c.pace.window/lidWindowShare) {
		q = takeFirstOpen(&c.lidQueue)
	}
	if q == nil && len(c.sent)-lids < c.window(now) {
		q = takeFirstOpen(&c.pathQueue)
	}
	if q != nil {
		q.expiry = now.Add(Lifetime)
		c.sent = append(c.sent, q)
	}
	return q
}

// takeFirstOpen removes and returns the oldest query that is still wanted, or nil.
func takeFirstOpen(queue *[]*query) *query {
	for len(*queue) > 0 {
		q := (*queue)[0]
		*queue = (*queue)[1:]
		if !q.finished && !q.isAbandoned() {
			return q
		}
	}
	return nil
}

// expire gives up the queries whose lifetime is over. If the SA has answered nothing
// in all that time, it also gives up those that wait for a turn.
func (c *Client) expire(now time.Time) {
	expired := false
	for _, q := range c.sent {
		if !q.finished && !now.Before(q.expiry) {
			c.giveUp(q)
			expired = true
		}
	}
	c.sent = slices.DeleteFunc(c.sent, func(q *query) bool { return q.finished })

	if expired && now.Sub(c.pace.heardAt) >= Lifetime {
		for _, q := range slices.Concat(c.pathQueue, c.lidQueue) {
			c.giveUp(q)
		}
		c.pathQueue, c.lidQueue = nil, nil
	}
}

func (c *Client) giveUp(q *query) {
	if q.finished {
		return
	}
	c.stats.Timeouts++
	c.finish(q, result{err: q.timeoutError()})
}

// try sends a query, for the first time or again.
func (c *Client) try(now time.Time, q *query) {
	kinds := c.requestKinds(now, q)
	q.tries++
	q.sentAt = now
	q.jitter = 1 + maxJitter*(2*c.random.Float64()-1)
	for _, kind := range kinds {
		if !q.finished {
			c.send(q, kind)
		}
	}
}

// send sends one request. It releases c.mu while the transport works.
func (c *Client) send(q *query, kind mad.Kind) {
	// The kernel refuses a TID that is still awaited, so each request has its own.
	// An answer to any of them will do.
	c.lastTID++
	request := mad.Request{TID: c.lastTID, Kind: kind, SGID: q.SGID, DGID: q.DGID, PKey: q.PKey, LID: q.lid}
	q.tids = append(q.tids, request.TID)
	c.attempts[request.TID] = attempt{query: q, kind: kind, sentAt: q.sentAt, inFlight: len(c.sent)}
	if q.isForTable {
		c.hold = hold{table: request.TID, until: q.expiry}
	}
	c.stats.Sent++
	if q.tries > 1 {
		c.stats.Retries++
	}

	c.mu.Unlock()
	err := c.transport.Send(request.Encode())
	c.mu.Lock()

	q.sendErr = err
	if errors.Is(err, hw.ErrNoSAAccess) {
		c.finish(q, result{err: err})
	}
}
