package cli

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// eraseLine returns to the start of a terminal's line, and clears it.
	eraseLine = "\r\x1b[K"

	terminalInterval = 100 * time.Millisecond
	logInterval      = 2 * time.Second
)

// A progress shows how far a long command has come: in place on a terminal, and
// elsewhere as a line now and then.
type progress struct {
	w        io.Writer
	terminal bool
	total    int

	mu           sync.Mutex
	done, failed int
	shown        time.Time
}

func newProgress(w io.Writer, total int, quiet bool) *progress {
	if quiet {
		w = io.Discard
	}
	return &progress{w: w, terminal: isTerminal(w), total: total, shown: time.Now()}
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	if !ok {
		return false
	}
	_, err := unix.IoctlGetTermios(int(file.Fd()), unix.TCGETS)
	return err == nil
}

func (p *progress) step(failed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done++
	if failed {
		p.failed++
	}
	before, after, interval := "", "\n", logInterval
	if p.terminal {
		before, after, interval = eraseLine, "", terminalInterval
	}
	if time.Since(p.shown) >= interval {
		p.shown = time.Now()
		_, _ = fmt.Fprintf(p.w, "%s%d of %d done, %d failed%s", before, p.done, p.total, p.failed, after)
	}
}

func (p *progress) clear() {
	if p.terminal {
		_, _ = io.WriteString(p.w, eraseLine)
	}
}
