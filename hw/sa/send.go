package sa

import (
	"errors"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/internal/mad"
)

// jitterShare is how far a pause can be from its usual length, each way.
const jitterShare = 0.25

func (c *Client) wake() {
	select {
	case c.awake <- struct{}{}:
	default:
	}
}

// run sends each request as it falls due, in the order of their TIDs, until no flight is left.
func (c *Client) run() {
	timer := time.AfterFunc(Lifetime, c.wake)
	defer timer.Stop()
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.flights) > 0 {
		switch f, wait := c.next(time.Now()); {
		case f != nil:
			c.send(f)
		case len(c.flights) > 0:
			timer.Reset(wait)
			c.mu.Unlock()
			<-c.awake
			c.mu.Lock()
		}
	}
	c.queued, c.sent, c.running = nil, nil, false
}

// next returns a flight that is to be sent now, or else how long there will be none.
func (c *Client) next(now time.Time) (_ *flight, wait time.Duration) {
	c.expire(now)
	wait = Lifetime
	for i, f := range c.sent {
		wait = min(wait, f.expiry.Sub(now))
		if due := c.pace.retryAt(f, i == 0); !due.IsZero() {
			if wait = min(wait, due.Sub(now)); wait <= 0 {
				return f, 0
			}
		}
	}
	for len(c.queued) > 0 && len(c.sent) < c.pace.window {
		f := c.queued[0]
		if c.queued = c.queued[1:]; !f.landed {
			f.expiry, c.sent = now.Add(Lifetime), append(c.sent, f)
			return f, 0
		}
	}
	return nil, wait
}

// expire gives up the flights whose time is over. If the SA has answered nothing
// in all that time, those that wait for a turn go with them.
func (c *Client) expire(now time.Time) {
	silent := false
	for _, f := range c.sent {
		if !f.landed && !now.Before(f.expiry) {
			silent = now.Sub(c.pace.heardAt) >= Lifetime
			c.giveUp(f)
		}
	}
	if silent {
		for _, f := range c.queued {
			c.giveUp(f)
		}
		c.queued = nil
	}
	c.sent = slices.DeleteFunc(c.sent, func(f *flight) bool { return f.landed })
}

func (c *Client) giveUp(f *flight) {
	if !f.landed {
		c.stats.Timeouts++
		c.land(f, f.silence())
	}
}

// send makes one attempt. It lets go of c.mu meanwhile.
func (c *Client) send(f *flight) {
	// The kernel refuses a TID that is still awaited, so each attempt has its
	// own. An answer to any of them will do.
	c.lastTID++
	request := mad.Request{TID: c.lastTID, SGID: f.query.SGID, DGID: f.query.DGID, PKey: f.query.PKey, LID: f.query.lid}
	f.tids, f.sentAt, f.jitter = append(f.tids, request.TID), time.Now(), 1+jitterShare*(2*c.random.Float64()-1)
	c.pending[request.TID] = attempt{f, f.sentAt, len(c.sent)}
	c.stats.Sent++
	if len(f.tids) > 1 {
		c.stats.Retries++
	}
	c.mu.Unlock()
	err := c.transport.Send(request.Encode())
	c.mu.Lock()
	if f.sendErr = err; errors.Is(err, hw.ErrNoSAAccess) {
		c.land(f, outcome{err: err})
	}
}
