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

// A progress shows how far a long command has come. On a terminal it rewrites
// one line. Elsewhere it prints a new line now and then.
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

// step counts one host as done.
func (p *progress) step(failed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done++
	if failed {
		p.failed++
	}
	interval := logInterval
	if p.terminal {
		interval = terminalInterval
	}
	if time.Since(p.shown) < interval {
		return
	}
	p.shown = time.Now()
	text := fmt.Sprintf("%d of %d done, %d failed", p.done, p.total, p.failed)
	if p.terminal {
		_, _ = io.WriteString(p.w, eraseLine+text)
	} else {
		_, _ = io.WriteString(p.w, text+"\n")
	}
}

func (p *progress) clear() {
	if p.terminal {
		_, _ = io.WriteString(p.w, eraseLine)
	}
}
