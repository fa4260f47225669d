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
// A hardened SA drops the query in silence. So a few single queries still go out. The SA
// serves in order, and an answer to one of those shows that the rest should wait no longer.

// tableGrace is how long the hold lasts after the SA has reached the table's place in its queue. A table
// takes longer to send than a later path does, and its caller needs a moment to cancel the needless queries.
const tableGrace = 100 * time.Millisecond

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

// A hold keeps the window at its narrowest while a table is on its way.
type hold struct {
	// table is the request that the hold waits for.
	table mad.TID
	until time.Time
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

// window returns how many queries for single records may await an answer.
func (c *Client) window(now time.Time) int {
	// Behind a slower SA, a lookup that was held for one round trip would have no time left for its own.
	hasTimeToWait := 2*c.pace.roundTrip+tableGrace < Patience
	if now.Before(c.hold.until) && hasTimeToWait {
		return min(c.pace.window, minWindow)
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
	if now.Before(c.hold.until) {
		wait = min(wait, c.hold.until.Sub(now))
	}
	return wait
}
