package sa

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/internal/mad"
)

// A table can cost the SA as much as thousands of paths. So the client sends its query at once and only
// once, and meanwhile holds back most queries for single paths, which the table is likely to make needless.
//
// A hardened SA drops the query in silence. So one single query still goes out. The SA
// serves in order, and the answer to that query shows that the rest should wait no longer.

// heldWindow is how many queries for single paths may be in flight meanwhile.
const heldWindow = 1

// tableGrace is how long the hold lasts after the SA has reached the table's place in its queue.
// A table takes longer to send than a later path does.
const tableGrace = 100 * time.Millisecond

// cancelGrace is how long no query for a path is sent after a table has come, so that its caller
// can cancel the needless ones. Otherwise each that it cancels would make room for the next.
const cancelGrace = 20 * time.Millisecond

var errBusy = fmt.Errorf("%w: it is busy", hw.ErrSASilent)

// QueryPathTable implements hw.SA.
func (c *Client) QueryPathTable(ctx context.Context, q hw.TableQuery) ([]hw.Path, error) {
	r := c.ask(ctx, question{PathQuery: hw.PathQuery{Port: q.Port, SGID: q.SGID, PKey: q.PKey}, isForTable: true})
	return r.table, r.err
}

// isStrayInTable reports whether a path is from another port than was asked for, or in another partition.
func (q question) isStrayInTable(path hw.Path) bool {
	return path.SGID.GUID() != q.SGID.GUID() || path.PKey.Partition() != q.PKey.Partition()
}

// A hold narrows the window while a table is on its way.
type hold struct {
	// table is the request that the hold waits for.
	table mad.TID
	until time.Time
	// closedUntil is the end of the cancelGrace.
	closedUntil time.Time
}

// noteAnswer takes the SA's answer to any request.
func (h *hold) noteAnswer(now time.Time, tid mad.TID) {
	if !isBefore(tid, h.table) {
		h.endSoon(now)
	}
}

func (h *hold) endSoon(now time.Time) {
	if end := now.Add(tableGrace); end.Before(h.until) {
		h.until = end
	}
}

// window returns how many queries for single paths may await an answer.
func (c *Client) window(now time.Time) int {
	if now.Before(c.hold.closedUntil) {
		return 0
	}
	// Behind a slower SA, a lookup that was held for one round trip would have no time left for its own.
	hasTimeToWait := 2*c.pace.roundTrip+tableGrace < Patience
	if now.Before(c.hold.until) && hasTimeToWait {
		return heldWindow
	}
	return c.pace.window
}

// admitTable returns a query for a table that has yet to be sent, or nil.
func (c *Client) admitTable(now time.Time) *query {
	i := slices.IndexFunc(c.tables, func(q *query) bool { return q.tries == 0 })
	if i < 0 {
		return nil
	}
	q := c.tables[i]
	q.expiry = now.Add(Lifetime)
	return q
}

// expireTables gives up the tables whose lifetime is over.
func (c *Client) expireTables(now time.Time) {
	for _, q := range c.tables {
		if q.tries > 0 && !now.Before(q.expiry) {
			c.giveUp(q)
		}
	}
	c.tables = slices.DeleteFunc(c.tables, func(q *query) bool { return q.finished })
}

// tableWait returns how long the tables and the hold will need no attention.
func (c *Client) tableWait(now time.Time) time.Duration {
	wait := Lifetime
	for _, q := range c.tables {
		wait = min(wait, q.expiry.Sub(now))
	}
	for _, end := range []time.Time{c.hold.until, c.hold.closedUntil} {
		if now.Before(end) {
			wait = min(wait, end.Sub(now))
		}
	}
	return wait
}
