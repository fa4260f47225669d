// Package logqueue keeps a log whose writer blocks from holding up those who log.
package logqueue

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

const (
	backlog = 1024
	// flushPatience bounds Flush, so that a blocked writer cannot keep a process from ending.
	flushPatience = time.Second
)

// A Queue writes lines in order, on a goroutine that runs while it has any. Lines
// that do not fit are dropped and counted. Its zero value is ready.
type Queue struct {
	mu    sync.Mutex
	lines []line
	// drained is nil while there is nothing to write.
	drained chan struct{}
	// untold is the lines dropped since the last that was not.
	dropped, untold uint64
}

type line struct {
	to     slog.Handler
	record slog.Record
}

// Logger returns one that logs through the queue.
func (q *Queue) Logger(to slog.Handler) *slog.Logger { return slog.New(handler{to, q}) }

// Drop counts a line that the caller has left out.
func (q *Queue) Drop() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.dropped, q.untold = q.dropped+1, q.untold+1
}

// Dropped returns the number of lines that were never written.
func (q *Queue) Dropped() uint64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.dropped
}

// Flush waits for the lines so far to be written, for a second at most.
func (q *Queue) Flush() {
	q.mu.Lock()
	drained := q.drained
	q.mu.Unlock()
	if drained != nil {
		select {
		case <-drained:
		case <-time.After(flushPatience):
		}
	}
}

func (q *Queue) add(l line) (fits bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.lines) >= backlog {
		return false
	}
	if q.untold > 0 {
		l.record.AddAttrs(slog.Uint64("earlier_lines_dropped", q.untold))
	}
	q.lines, q.untold = append(q.lines, l), 0
	if q.drained == nil {
		q.drained = make(chan struct{})
		go q.drain()
	}
	return true
}

func (q *Queue) drain() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.lines) > 0 {
		l := q.lines[0]
		q.lines = q.lines[1:]
		q.mu.Unlock()
		_ = l.to.Handle(context.Background(), l.record) // there is nowhere to report it
		q.mu.Lock()
	}
	close(q.drained)
	q.lines, q.drained = nil, nil
}

type handler struct {
	slog.Handler
	queue *Queue
}

func (h handler) Handle(_ context.Context, r slog.Record) error {
	if !h.queue.add(line{h.Handler, r.Clone()}) {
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
