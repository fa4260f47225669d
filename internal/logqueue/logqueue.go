// Package logqueue puts a queue between a logger and its writer, so that a writer
// that blocks does not stop the goroutines that log.
package logqueue

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

const (
	// backlog is the most lines that wait to be written.
	backlog = 1024
	// flushTimeout bounds Flush, so that a blocked writer cannot keep a process from ending.
	flushTimeout = time.Second
)

// A Queue writes lines in order, on a goroutine that runs only while lines wait. Lines
// that do not fit are dropped and counted. Its zero value is ready.
type Queue struct {
	mu    sync.Mutex
	lines []line
	// drained is closed when the last line has been written. It is nil while the queue is idle.
	drained chan struct{}
	dropped uint64
	// unreported counts the lines dropped since the last line that was queued. The next line reports them.
	unreported uint64
}

type line struct {
	to     slog.Handler
	record slog.Record
}

// Logger returns a logger that writes to a handler through the queue.
func (q *Queue) Logger(to slog.Handler) *slog.Logger { return slog.New(handler{to, q}) }

// Drop counts a line that the caller has left out.
func (q *Queue) Drop() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.dropped++
	q.unreported++
}

// Dropped returns the number of lines that were never written.
func (q *Queue) Dropped() uint64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.dropped
}

// Flush waits until the queued lines have been written, for a second at most.
func (q *Queue) Flush() {
	q.mu.Lock()
	drained := q.drained
	q.mu.Unlock()
	if drained != nil {
		select {
		case <-drained:
		case <-time.After(flushTimeout):
		}
	}
}

func (q *Queue) add(l line) (fits bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.lines) >= backlog {
		return false
	}
	if q.unreported > 0 {
		l.record.AddAttrs(slog.Uint64("earlier_lines_dropped", q.unreported))
	}
	q.unreported = 0
	q.lines = append(q.lines, l)
	if q.drained == nil {
		q.drained = make(chan struct{})
		go q.drain()
	}
	return true
}

func (q *Queue) drain() {
	for {
		l, ok := q.next()
		if !ok {
			return
		}
		_ = l.to.Handle(context.Background(), l.record) // There is nowhere to report a failure to log.
	}
}

// next takes the oldest line off the queue. If there is none, it marks the queue as idle.
func (q *Queue) next() (line, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.lines) == 0 {
		close(q.drained)
		q.drained = nil
		q.lines = nil
		return line{}, false
	}
	oldest := q.lines[0]
	q.lines = q.lines[1:]
	return oldest, true
}

type handler struct {
	slog.Handler
	queue *Queue
}

func (h handler) Handle(_ context.Context, r slog.Record) error {
	queued := h.queue.add(line{to: h.Handler, record: r.Clone()})
	if !queued {
		h.queue.Drop()
	}
	return nil
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{h.Handler.WithAttrs(attrs), h.queue}
}

func (h handler) WithGroup(name string) slog.Handler {
	return handler{h.Handler.WithGroup(name), h.queue}
}
