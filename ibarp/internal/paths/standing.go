package paths

import (
	"errors"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

const (
	// behind is an answer's delay that could make a peer's kernel miss our question.
	// It allows for one query that is lost.
	behind = 400 * time.Millisecond
	// standingMemory is how long an answer speaks for the SA.
	standingMemory = time.Second
)

// Try finds out how the SA stands, unless it has just answered, by asking for the
// path to the table's own port.
func (t *Table) Try(now mono.Time, pkey hw.PKey) {
	if now.Sub(t.answeredAt) >= standingMemory || t.answeredAt < t.Doubted {
		t.fetch(now, Peer{Dest: Dest{t.SGID, pkey.Partition()}, PKey: pkey})
	}
}

// Standing reports whether the SA has yet to answer since the last sign of a restart,
// and whether it is slow or silent. Neither is known without access to it.
func (t *Table) Standing(now mono.Time) (unheard, isBehind bool) {
	if errors.Is(t.failure, hw.ErrNoSAAccess) {
		return false, false
	}
	waiting := t.isOpen(t.trial) && now.Sub(t.trial.started) >= behind
	wasSlow := t.lastTook >= behind && now.Sub(t.answeredAt) < 4*standingMemory
	return t.answeredAt < t.Doubted, t.failure != nil || waiting || wasSlow
}
