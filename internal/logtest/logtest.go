// Package logtest collects output that a test reads while it is still being written.
package logtest

import (
	"strings"
	"sync"
)

// A Buffer is an io.Writer for many goroutines. The zero value is empty.
type Buffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// Count returns how often the buffer holds text.
func (b *Buffer) Count(text string) int { return strings.Count(b.String(), text) }

// Take returns the contents, and empties the buffer.
func (b *Buffer) Take() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	text := b.text.String()
	b.text.Reset()
	return text
}
