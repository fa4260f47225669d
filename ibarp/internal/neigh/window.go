package neigh

import (
	"time"

	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// The window is how long an answer vouches for an endpoint. It grows with the number
// of nodes that are being checked, as RTCP's interval does (RFC 3550, section 6.2).
const (
	narrowestWindow = 3 * time.Second
	// windowPerAware keeps a subnet's extended group to about 200 packets a second.
	windowPerAware = 12 * time.Millisecond
	// windowPerLegacy does as much for this host's own unicast, with two ports to a host.
	windowPerLegacy = 6 * time.Millisecond
)

// A census counts the nodes that were checked in this window and the last. Each
// that is in use is checked at least once in every one.
type census struct {
	perNode           time.Duration
	began             mono.Time
	current, previous int
	// stamp marks the nodes that have been counted in this window.
	stamp uint16
}

func (s *census) window(now mono.Time, refresh time.Duration) time.Duration {
	size := func() time.Duration {
		return min(refresh, max(narrowestWindow, time.Duration(max(s.current, s.previous))*s.perNode))
	}
	switch age, window := now.Sub(s.began), size(); {
	case age >= 2*window:
		s.began, s.current, s.previous, s.stamp = now, 0, 0, s.stamp+2
	case age >= window:
		s.began, s.current, s.previous, s.stamp = s.began.Add(window), 0, s.current, s.stamp+2
	}
	return size()
}

func (c *Cache) censusOf(kind Kind) *census {
	if kind == Aware {
		return &c.aware
	}
	return &c.legacy
}

// Window returns how long an endpoint of a kind is served without waiting for a check.
func (c *Cache) Window(now mono.Time, kind Kind) time.Duration {
	return c.censusOf(kind).window(now, c.Refresh)
}

// count notes that an endpoint is being checked, by us or by anyone whose answer we hear.
func (c *Cache) count(ep *Endpoint) {
	s := c.censusOf(ep.Kind)
	if s.window(c.now, c.Refresh); ep.Node.counted != s.stamp {
		ep.Node.counted = s.stamp
		s.current++
	}
}
