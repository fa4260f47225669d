package logqueue

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
)

// A gate is a writer that blocks until open is closed. It keeps each line from its message on.
type gate struct {
	open  chan struct{}
	lines []string
}

func (g *gate) Write(p []byte) (int, error) {
	<-g.open
	_, line, _ := strings.Cut(strings.TrimSpace(string(p)), "msg=")
	g.lines = append(g.lines, line)
	return len(p), nil
}

func flushTime(q *Queue) time.Duration {
	start := time.Now()
	q.Flush()
	return time.Since(start)
}

func TestLinesKeepOrderAndAttributes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := new(Queue)
		out := &gate{open: make(chan struct{})}
		log := q.Logger(slog.NewTextHandler(out, nil))
		log.Info("a")
		log.Debug("below the level")
		log.With("port", 1).Info("b")
		q.Drop()
		log.Info("c")
		log.WithGroup("sa").Info("d", "tries", 2)
		time.AfterFunc(time.Millisecond, func() { close(out.open) })
		busy := flushTime(q)
		idle := flushTime(q)
		if busy != time.Millisecond || idle != 0 {
			t.Errorf("Flush took %v, and then %v; want as long as the writer, and then no time", busy, idle)
		}
		if diff := cmp.Diff([]string{"a", "b port=1", "c earlier_lines_dropped=1", "d sa.tries=2"}, out.lines); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	})
}

func TestBlockedWriterHoldsNobodyUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := new(Queue)
		out := &gate{open: make(chan struct{})}
		log := q.Logger(slog.NewTextHandler(out, nil))
		var want []string
		for i := range 1 + backlog + 7 {
			log.Info(fmt.Sprint(i))
			synctest.Wait() // The writer takes the first line off the queue, and blocks.
			want = append(want, fmt.Sprint(i))
		}
		if took := flushTime(q); took != time.Second {
			t.Errorf("Flush gave up after %v, want 1s", took)
		}
		close(out.open)
		q.Flush()
		log.Info("next")
		q.Flush()
		want = append(want[:1+backlog], "next earlier_lines_dropped=7")
		if diff := cmp.Diff(want, out.lines); diff != "" || q.Dropped() != 7 {
			t.Errorf("%d lines dropped, want 7; written (-want +got):\n%s", q.Dropped(), diff)
		}
	})
}
