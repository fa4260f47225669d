package simcluster_test

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// TestShapeSchedules puts peers in steady use, on clusters of each shape, through faults
// of which nobody is told. No live host may be denied, and no dead port long served.
func TestShapeSchedules(t *testing.T) {
	for seed := range uint64(*schedules / 10) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			inSeededLab(t, seed, func(t *testing.T, l *lab) {
				s := newShape(l, seed)
				defer func() {
					if t.Failed() {
						t.Logf("the schedule:\n%v", s.world)
					}
				}()
				for range 8 {
					s.strike()
				}
			})
		})
	}
}

// A shape is a world whose first host, to which nothing happens, uses all the others.
type shape struct {
	*world
	asker *host
	// deadSince has the ports that are of no use.
	deadSince map[*sim.Interface]time.Time
	restarted time.Time
}

func newShape(l *lab, seed uint64) *shape {
	s := &shape{world: &world{lab: l, schedule: newSchedule(seed)}, deadSince: map[*sim.Interface]time.Time{}}
	ports, subnets, awareShare := []int{1, 2, 8}[seed%3], 1+int(seed/3%2), []float64{1, 0.25}[seed/6%2]
	s.note("%d ports on %d subnets, %v aware", ports, subnets, awareShare)
	for n := range 6 {
		h := l.bare()
		for network := range ports {
			h.add(h.AddPort(l.rails[network%subnets], sim.PortConfig{}), sim.InterfaceConfig{Prefixes: []netip.Prefix{h.prefix(network)}, MTU: 1020})
		}
		if n == 0 || s.random.Float64() < awareShare {
			h.start(ibarp.Config{Paths: ibarp.PathsAuto})
		}
	}
	for _, rail := range l.rails {
		rail.RequirePaths()
		rail.LimitSA(200)
	}
	s.asker = l.hosts[0]
	s.use(announcing)
	return s
}

func (s *shape) strike() {
	h := s.hosts[1+s.random.IntN(len(s.hosts)-1)]
	i := h.ib[s.random.IntN(len(h.ib))]
	_, isDead := s.deadSince[i]
	switch fault := s.random.IntN(5); {
	case fault == 0:
		for _, each := range s.hosts {
			for n := range each.ib {
				each.port(n).SetRejoinTime(s.upTo(17 * time.Second))
			}
		}
		i.Port().Rail().RestartSM()
		s.restarted = time.Now()
		s.note("SM restarted")
	case fault == 1:
		h.Stall(2500 * time.Millisecond)
		s.note("%s stalled", h.name)
	case !isDead:
		[]func(bool){i.Port().SetDeaf, i.Port().SetBlackHole, func(bool) { i.Port().Unplug() }}[fault-2](true)
		s.deadSince[i] = time.Now()
		s.note("%s loses %s, by fault %d", h.name, i.State().Name, fault)
	}
	s.use(s.upTo(40 * time.Second))
}

func (s *shape) use(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); pass(s.upTo(time.Second)) {
		for _, peer := range s.hosts[1:] {
			s.check(peer)
		}
	}
}

func (s *shape) check(peer *host) {
	start := time.Now()
	node, err := s.asker.query(query.Query{Target: byIP(peer.ip(0))})
	excusedUntil := s.restarted.Add(rejoining + deadline)
	if _, isDead := s.deadSince[peer.ib[0]]; !isDead && (isDenial(node, err) || err != nil && start.After(excusedUntil)) {
		s.t.Fatalf("at %v, %s gives %v and no endpoint", time.Since(s.began), peer.name, err)
	}
	for _, i := range peer.ib {
		died, isDead := s.deadSince[i]
		isServed := slices.ContainsFunc(node.Endpoints, func(e query.Endpoint) bool { return e.GID == gidOf(i) })
		if isDead && isServed && start.Sub(died) > window && start.After(excusedUntil) {
			s.t.Fatalf("at %v, %s's dead %s is served", time.Since(s.began), peer.name, i.State().Name)
		}
		if !isDead && !isServed && peer.engine != nil && start.After(excusedUntil) {
			s.t.Fatalf("at %v, %s's live %s is left out: %v", time.Since(s.began), peer.name, i.State().Name, err)
		}
	}
}
