package ibarp

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

// What a zero Config field stands for.
const (
	DefaultRefresh  = 30 * time.Second
	DefaultCapacity = 65536
)

// A PathMode says where path records come from.
type PathMode uint8

const (
	// PathsAuto is PathsSA while the SA keeps up. It is PathsDerive while the SA is
	// slow, if its answers for alike peers have all agreed.
	PathsAuto PathMode = iota
	// PathsSA asks the SA for each path.
	PathsSA
	// PathsDerive copies one SA answer for aware peers that are alike, and verifies a sample.
	PathsDerive
	// PathsOff never asks the SA.
	PathsOff
)

// A Config sets up an Engine. The zero value works, for a node without a name.
type Config struct {
	// Name is the name that this node advertises: see ValidName.
	Name string
	// GUID is this node's IPoIB GUID. Zero takes its lowest port GUID, a virtual
	// function's only if it has no other; a node with only child interfaces makes one up.
	GUID  hw.GUID
	Paths PathMode
	// Refresh is the longest that an endpoint or a path is used without a check.
	Refresh time.Duration
	// Capacity is the most nodes that the cache holds.
	Capacity int
	// Mark flags standard requests as coming from an aware node.
	Mark bool
	// Log takes rate-limited messages. Nil discards them. If it blocks, lines are dropped.
	Log *slog.Logger
}

func (c Config) withDefaults() Config {
	c.Refresh = cmp.Or(c.Refresh, DefaultRefresh)
	c.Capacity = cmp.Or(c.Capacity, DefaultCapacity)
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	return c
}
