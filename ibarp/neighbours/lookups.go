package neighbours

import (
	"context"
	"sync"
)

// maxLookups may be under way at once. The kernel broadcasts for any more.
const maxLookups = 1024

// lookups runs at most one lookup for each of the kernel's entries, each on a goroutine of its own.
type lookups struct {
	mu sync.Mutex
	// spawn is nil unless the set is open.
	spawn   func(func(context.Context))
	running map[key]struct{}
	ended   sync.WaitGroup
}

// open lets lookups start. They are cancelled when ctx ends.
func (l *lookups) open(ctx context.Context) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running = map[key]struct{}{}
	l.spawn = func(lookUp func(context.Context)) { l.ended.Go(func() { lookUp(ctx) }) }
}

// close waits for the lookups that are under way.
func (l *lookups) close() {
	l.mu.Lock()
	l.spawn = nil
	l.mu.Unlock()
	l.ended.Wait()
}

// start reports false if the entry has a lookup already, or there is no room for one.
func (l *lookups) start(k key, lookUp func(context.Context)) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, isRunning := l.running[k]
	if l.spawn == nil || isRunning || len(l.running) >= maxLookups {
		return false
	}
	l.running[k] = struct{}{}
	l.spawn(func(ctx context.Context) {
		lookUp(ctx)
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.running, k)
	})
	return true
}
