// Package view keeps finished answers, each good until a time or until something
// that it was made from changes. Reading one takes no lock, and writes no memory
// that another core reads. It knows nothing of how they are made.
package view

import (
	"context"
	"encoding/binary"
	"math"
	"net/netip"
	"slices"
	"sync/atomic"

	"github.com/puzpuzpuz/xsync/v4"

	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// A Subject is something that answers are made from: a node or a port by its
// GUID, or an IP. Subjects may collide, which ends some leases early and does no harm.
type Subject uint64

// IPSubject returns the Subject of an IP.
func IPSubject(ip netip.Addr) Subject {
	raw := ip.As16()
	return Subject(binary.BigEndian.Uint64(raw[8:]))
}

// A Board has few enough slots to stay in the CPU's cache.
const slotBits = 12

type slot uint16

func (s Subject) slot() slot { return slot(s * 0x9e3779b97f4a7c15 >> (64 - slotBits)) }

// serial orders all changes, and the start of each answer among them.
var serial atomic.Uint64

// A Board is where an engine posts its changes. One goroutine at a time may post.
type Board struct {
	// hits stands in for the counts that the lookups which were spared would have made.
	hits [2]*xsync.Counter
	// Each of these holds the serial of its last change.
	everything atomic.Uint64
	slots      [1 << slotBits]atomic.Uint64
	anything   atomic.Uint64
}

// NewBoard returns a Board on which nothing has changed.
func NewBoard() *Board {
	return &Board{hits: [2]*xsync.Counter{xsync.NewCounter(), xsync.NewCounter()}}
}

// Change ends the leases that depend on s.
func (b *Board) Change(s Subject) {
	now := serial.Add(1)
	b.slots[s.slot()].Store(now)
	b.anything.Store(now)
}

// ChangeAll ends every lease.
func (b *Board) ChangeAll() {
	now := serial.Add(1)
	b.everything.Store(now)
	b.anything.Store(now)
}

// Hits returns the hits that kept answers have stood for, in cache level 1 or 2.
func (b *Board) Hits(level int) uint64 { return uint64(b.hits[level-1].Value()) }

// A Lease says how long an answer is good. Each layer that has a part in the
// answer narrows it, and finds it in the context as net/http finds a trace.
type Lease struct {
	board *Board
	// begun is the serial from before anything was read for the answer.
	begun uint64
	until mono.Time
	// slots has room for a host with eight ports. An answer that needs more is wide,
	// and ends with any change.
	slots [10]slot
	used  uint8
	wide  bool
	hits  [2]uint8
}

type leaseKey struct{}

// LeaseIn returns the lease of the answer that is being made under ctx. If
// nobody will keep that answer, it is one that goes nowhere.
func LeaseIn(ctx context.Context) *Lease {
	if l := wanted(ctx); l != nil {
		return l
	}
	return new(Lease)
}

func wanted(ctx context.Context) *Lease {
	l, _ := ctx.Value(leaseKey{}).(*Lease)
	return l
}

// Detach returns a context for work that may outlast the answer.
func Detach(ctx context.Context) context.Context {
	return context.WithValue(context.WithoutCancel(ctx), leaseKey{}, nil)
}

// Follow makes the lease subject to a Board.
func (l *Lease) Follow(b *Board) { l.board = b }

// DependOn ends the lease when s changes.
func (l *Lease) DependOn(s Subject) {
	switch {
	case slices.Contains(l.slots[:l.used], s.slot()):
	case int(l.used) == len(l.slots):
		l.wide = true
	default:
		l.slots[l.used] = s.slot()
		l.used++
	}
}

// EndBy ends the lease at t, if not before.
func (l *Lease) EndBy(t mono.Time) { l.until = min(l.until, t) }

// Void keeps the answer from being used again.
func (l *Lease) Void() { l.until = 0 }

// Hit notes that the answer stands for one more hit, up to 255, in cache level 1 or 2.
func (l *Lease) Hit(level int) {
	if l.hits[level-1] < math.MaxUint8 {
		l.hits[level-1]++
	}
}

// Holds reports whether the answer is still good. A nil lease never holds.
func (l *Lease) Holds() bool {
	if l == nil {
		return false
	}
	if b := l.board; b != nil && b.anything.Load() > l.begun {
		for _, s := range l.slots[:l.used] {
			if b.slots[s].Load() > l.begun {
				return false
			}
		}
		if l.wide || b.everything.Load() > l.begun {
			return false
		}
	}
	return mono.Now() < l.until
}
