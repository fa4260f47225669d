package sa

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/internal/mad"
)

// A question asks for a path, for a table of paths or, if it has a LID, for the port that has this LID.
type question struct {
	hw.PathQuery
	lid        hw.LID
	isForTable bool
}

func (q question) isForLID() bool { return q.lid != 0 }

// A result holds a path, a table, a node or an error.
type result struct {
	path  hw.Path
	table []hw.Path
	node  hw.NodeRecord
	err   error
}

// A query is one question on its way, shared by all callers who wait for it. Client.mu guards it.
type query struct {
	question
	waiters []context.Context

	// tids has the TID of every request that was sent for the query.
	tids []mad.TID
	// tries counts the first transmission and each retry. One try can send two requests.
	tries int
	// expiry is set at the first try.
	expiry time.Time
	// These describe the last try. The jitter scales the pause that follows it.
	sentAt  time.Time
	jitter  float64
	sendErr error

	// fallback is nil until a path has answered a question for a LID.
	fallback *fallback

	finished bool
	result   result
	done     chan struct{} // This is closed when the query is finished.
}

// An attempt is one request of a query.
type attempt struct {
	query  *query
	kind   mad.Kind
	sentAt time.Time
	// inFlight is how many queries awaited an answer when it was sent.
	inFlight int
}

// isAbandoned reports whether every caller has stopped waiting.
//
// It looks at the contexts, because the callers' goroutines may not have woken yet. A caller
// that cancels because the fabric has changed, and asks again at once, must not get the
// answer from before the change.
func (q *query) isAbandoned() bool {
	isWaiting := func(ctx context.Context) bool { return ctx.Err() == nil }
	return !slices.ContainsFunc(q.waiters, isWaiting)
}

// timeoutError says why the query has no answer.
func (q *query) timeoutError() error {
	switch {
	case q.sendErr != nil:
		return fmt.Errorf("%w: %w", hw.ErrSASilent, q.sendErr)
	case q.tries == 0:
		return fmt.Errorf("%w: earlier queries are still waiting", hw.ErrSASilent)
	default:
		return hw.ErrSASilent
	}
}

func (q *query) jittered(d time.Duration) time.Duration { return time.Duration(float64(d) * q.jitter) }
