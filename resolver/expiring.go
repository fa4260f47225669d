package resolver

import (
	"sync"
	"time"
)

// maxRemembered bounds each expiring map.
const maxRemembered = 65536

// An expiring is a bounded map whose values go stale. Its zero value is empty.
type expiring[K comparable, V upstreamAnswer | struct{}] struct {
	mu      sync.RWMutex
	entries map[K]expiringEntry[V]
}

type expiringEntry[V upstreamAnswer | struct{}] struct {
	value   V
	expires time.Time
}

// get returns a value even when it is no longer fresh.
func (m *expiring[K, V]) get(key K) (value V, fresh bool) {
	m.mu.RLock()
	e, ok := m.entries[key]
	m.mu.RUnlock()
	return e.value, ok && time.Until(e.expires) > 0
}

func (m *expiring[K, V]) put(key K, value V, ttl time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.entries == nil {
		m.entries = map[K]expiringEntry[V]{}
	}
	if _, ok := m.entries[key]; !ok && len(m.entries) >= maxRemembered {
		for victim := range m.entries { // starts at random
			delete(m.entries, victim)
			break
		}
	}
	m.entries[key] = expiringEntry[V]{value, time.Now().Add(ttl)}
}

func (m *expiring[K, V]) remove(key K) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.entries, key)
}
