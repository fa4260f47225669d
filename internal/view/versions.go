package view

import (
	"encoding/binary"
	"net/netip"
	"sync/atomic"

	"github.com/puzpuzpuz/xsync/v4"
)

// A Key names something that answers are made from, such as a node or a port by its
// GUID. Two things may have the same Key. That ends some leases early, and does no harm.
type Key uint64

// IPKey returns the Key of an IP.
func IPKey(ip netip.Addr) Key {
	raw := ip.As16()
	return Key(binary.BigEndian.Uint64(raw[8:]))
}

// slotBits gives Versions few enough slots to stay in the CPU's cache.
const slotBits = 12

// A slot holds the version of all the keys that hash to it.
type slot uint16

func (k Key) slot() slot {
	const goldenRatio = 0x9e3779b97f4a7c15
	return slot(k * goldenRatio >> (64 - slotBits))
}

// A Level is one of the cache's two.
type Level uint8

const (
	// Level1 maps IPs to GUIDs.
	Level1 Level = iota
	// Level2 maps GUIDs to nodes.
	Level2
	// Levels is their number.
	Levels
)

// lastVersion numbers all changes, so that a lease can tell which came after its start.
var lastVersion atomic.Uint64

// Versions is where an engine posts its changes. One goroutine at a time may post.
type Versions struct {
	// hits counts the cache hits that ready answers have stood for.
	hits [Levels]*xsync.Counter
	// all is the version of the last change to everything.
	all atomic.Uint64
	// slots has the version of the last change to each slot's keys.
	slots [1 << slotBits]atomic.Uint64
	// latest is the version of the last change of any kind.
	latest atomic.Uint64
}

// NewVersions returns Versions in which nothing has changed.
func NewVersions() *Versions {
	return &Versions{hits: [Levels]*xsync.Counter{xsync.NewCounter(), xsync.NewCounter()}}
}

// Change ends the leases that depend on a key.
func (v *Versions) Change(key Key) {
	version := lastVersion.Add(1)
	v.slots[key.slot()].Store(version)
	v.latest.Store(version)
}

// ChangeAll ends every lease.
func (v *Versions) ChangeAll() {
	version := lastVersion.Add(1)
	v.all.Store(version)
	v.latest.Store(version)
}

// Hits returns the hits in one level of the cache that ready answers have stood for.
func (v *Versions) Hits(level Level) uint64 { return uint64(v.hits[level].Value()) }
