package core

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// playSchedule makes random lookups and faults on a lossy subnet, and returns all that happened.
func playSchedule(t *testing.T, seed uint64) []string {
	const awareHosts, legacyHosts, steps = 6, 3, 150
	s := newSubnet(t, seed)
	s.loss = 0.05
	for range awareHosts {
		s.addAware()
	}
	for range legacyHosts {
		s.addLegacy()
	}
	for range steps {
		aware := s.hosts[s.random.IntN(awareHosts)]
		number := s.random.IntN(len(s.hosts))
		peer := s.hosts[number]
		switch s.random.IntN(8) {
		case 0:
			peer.cutOff = !peer.cutOff
		case 1:
			aware.iface.Port.Reregistrations++
			aware.step(func(c *Core) { c.SetInterfaces([]hw.Interface{aware.iface}) })
		case 2:
			publication := &self.Publication{Service: query.Service{Name: "kv", Port: 7471}}
			aware.step(func(c *Core) { _ = c.Publish(publication) }) // A second one is refused.
		case 3:
			aware.start(query.Query{Target: query.Target{Pool: "kv"}})
		case 4:
			aware.start(query.Query{Target: query.Target{Name: fmt.Sprint("node", number+1)}})
		case 5:
			for _, each := range s.hosts {
				aware.start(query.Query{Target: query.Target{IP: each.ip()}, Routes: true})
			}
		default:
			aware.start(byIP(peer))
		}
		if s.random.IntN(3) > 0 {
			s.run(mono.Below(s.random, 2*time.Second))
		}
	}
	return s.trace
}

func TestASeedReplaysExactly(t *testing.T) {
	for seed := range uint64(10) {
		first := playSchedule(t, seed)
		second := playSchedule(t, seed)
		if diff := cmp.Diff(first, second); diff != "" {
			t.Fatalf("seed %d gave two histories:\n%.2000s", seed, diff)
		}
		for _, wanted := range []string{"sends", "asks the SA", "1 endpoints", "0 endpoints"} {
			if !slices.ContainsFunc(first, func(line string) bool { return strings.Contains(line, wanted) }) {
				t.Errorf("seed %d: no line of the history has %q", seed, wanted)
			}
		}
	}
	if slices.Equal(playSchedule(t, 1), playSchedule(t, 2)) {
		t.Error("two seeds gave one history")
	}
}
