package ibarp

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/core"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/paths"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
)

// These are the values of a Config's fields that are left zero.
const (
	DefaultRefresh  = timers.DefaultRefresh
	DefaultCapacity = 65536
)

// A PathMode says where path records come from.
type PathMode uint8

const (
	// PathsAuto asks the SA for each path, and for its whole table of paths once that is cheaper.
	PathsAuto PathMode = iota
	// PathsSA asks the SA for each path.
	PathsSA
	// PathsDerive copies one SA answer for aware peers that are alike, and verifies a sample.
	// It is PathsAuto for the rest.
	PathsDerive
	// PathsOff never asks the SA.
	PathsOff
)

var pathModes = map[PathMode]paths.Mode{PathsAuto: paths.Auto, PathsSA: paths.Singly, PathsDerive: paths.Derive}

// A Config sets up an Engine. The zero Config works, for a node without a name.
type Config struct {
	// Name is the name that this node advertises. See query.ValidName.
	Name string
	// GUID is this node's IPoIB GUID. Zero takes its lowest port GUID, and a virtual function's only
	// if it has no physical port. A node with only child interfaces then makes up a GUID.
	GUID  hw.GUID
	Paths PathMode
	// Refresh is the longest that an endpoint or a path is used without a check.
	Refresh time.Duration
	// Capacity is the most nodes that the cache holds.
	Capacity int
	// Mark flags standard requests as coming from an aware node.
	Mark bool
	// Log takes messages at a limited rate. Nil discards them. While it blocks, lines are dropped.
	Log *slog.Logger
	// Listeners tells whether anything listens on a published port. With nil, every port is offered. Only New reads it.
	Listeners hw.Listeners
	// Seed fixes the engine's random choices, for tests. Zero draws a seed. Only New reads it.
	Seed uint64
}

func (c Config) withDefaults() Config {
	c.Refresh = cmp.Or(c.Refresh, DefaultRefresh)
	c.Capacity = cmp.Or(c.Capacity, DefaultCapacity)
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	return c
}

func (c Config) forCore() core.Config {
	return core.Config{
		Name:     c.Name,
		GUID:     c.GUID,
		Refresh:  c.Refresh,
		Capacity: c.Capacity,
		Mark:     c.Mark,
		Paths:    pathModes[c.Paths],
		NoPaths:  c.Paths == PathsOff,
	}
}
