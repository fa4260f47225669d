package sa

import (
	"time"

	"github.com/ibarp/coredns-ibarp/hw/internal/mad"
)

// A hardened SA, such as NVIDIA's under sa_enhanced_trust_model, silently drops queries for
// NodeRecords. It still gives the path to a LID, and that path names the port's GUID. So the
// client asks for a NodeRecord first, and for the path as well when it has to retry.

const (
	// lidWindowShare gives queries for LIDs a window of their own, a quarter as wide. So they never hold up paths.
	lidWindowShare = 4
	// nodeRecordGrace is the least time that a NodeRecord may lag behind the path. An SA has several threads.
	nodeRecordGrace = 100 * time.Millisecond
	// maxFallbacks in a row show that the SA drops NodeRecord queries, and that the fabric has not just lost some.
	maxFallbacks = 3
	// nodeRecordPause is how long the client then asks for paths alone.
	nodeRecordPause = 10 * time.Minute
)

// A fallback is what a path has told of a LID. It becomes the result if no NodeRecord has come when it is due.
type fallback struct {
	result result
	due    time.Time
}

// nodeRecordSupport tracks whether the SA answers queries for NodeRecords.
type nodeRecordSupport struct {
	// fallbacks counts the queries that only a path has answered, since the last NodeRecord came.
	fallbacks   int
	pausedUntil time.Time
}

func (s *nodeRecordSupport) noteAnswered() { *s = nodeRecordSupport{} }

func (s *nodeRecordSupport) noteFallback(now time.Time) {
	s.fallbacks++
	if s.fallbacks >= maxFallbacks {
		s.pausedUntil = now.Add(nodeRecordPause)
	}
}

func (s *nodeRecordSupport) isPaused(now time.Time) bool { return now.Before(s.pausedUntil) }

// requestKinds returns the requests that make up a query's next try.
func (c *Client) requestKinds(now time.Time, q *query) []mad.Kind {
	switch {
	case q.isForTable:
		return []mad.Kind{mad.PathTable}
	case !q.isForLID():
		return []mad.Kind{mad.PathToGID}
	case c.nodeRecords.isPaused(now):
		return []mad.Kind{mad.PathToLID}
	case q.tries == 0:
		return []mad.Kind{mad.NodeAtLID}
	default:
		return []mad.Kind{mad.NodeAtLID, mad.PathToLID}
	}
}

// takeFallback takes a path's answer to a query for a LID.
func (c *Client) takeFallback(now time.Time, q *query, r result) {
	if c.nodeRecords.isPaused(now) {
		c.finish(q, r)
		return
	}
	if q.fallback == nil {
		q.fallback = &fallback{result: r, due: now.Add(max(nodeRecordGrace, c.pace.roundTrip))}
		c.wake()
	}
}

// finishWithFallbacks finishes each query whose NodeRecord has not followed its path in time.
func (c *Client) finishWithFallbacks(now time.Time) {
	for _, q := range c.sent {
		if q.finished || q.fallback == nil || now.Before(q.fallback.due) {
			continue
		}
		c.nodeRecords.noteFallback(now)
		c.finish(q, q.fallback.result)
	}
}

func (c *Client) lidsInFlight() int {
	inFlight := 0
	for _, q := range c.sent {
		if q.isForLID() {
			inFlight++
		}
	}
	return inFlight
}
