package simcluster_test

import (
	"context"
	"flag"
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

var (
	longSchedules = flag.Int("long-schedules", 60, "the number of long schedules to run")
	firstSeed     = flag.Uint64("first-seed", 0, "the seed of the first long schedule")
)

const (
	siteMachines  = 4
	faultsPerSite = 12
	// watchedFor is how long after a fault the busy asker goes on asking every second.
	watchedFor = 8 * time.Second
)

// pauses are the times that can pass between two faults.
var pauses = []time.Duration{0, time.Second, watchedFor, watchedFor, time.Minute, 20 * time.Minute, 61 * time.Minute, day}

// TestLongSchedules runs a small site with default options through days of faults and repairs.
// It holds every answer against the simulator's own state. To run one schedule again:
// go test -run LongSchedules -first-seed 7 -long-schedules 1
func TestLongSchedules(t *testing.T) {
	for n := range uint64(*longSchedules) {
		seed := *firstSeed + n
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			inSeededLab(t, seed, func(t *testing.T, l *lab) {
				s := newSite(l, seed)
				for n := 0; n < faultsPerSite && !t.Failed(); n++ {
					s.step()
				}
				s.finish(t)
			})
		})
	}
}

// A site has machines that suffer faults, and askers that look them up.
type site struct {
	*lab
	*schedule
	machines []*machine
	// busy asks every second after a fault, and also floods. rare asks only now and then.
	busy, rare *host
	// floatingAt has the floating IP, whether or not it is running.
	floatingAt *machine
	ledger     *ledger
	// absent counts the names and IPs that the floods have used up.
	absent int
}

func newSite(l *lab, seed uint64) *site {
	s := &site{lab: l, schedule: newSchedule(seed), ledger: newLedger()}
	l.SetConditions(sim.Conditions{Duplication: 0.05, Delay: linkDelay, Jitter: announcedJitter})
	for _, rail := range l.rails {
		rail.RequirePaths()
	}
	s.busy, s.rare = l.aware(), l.aware()
	for n := range siteMachines {
		m := newMachine(l.legacy())
		m.publishes = n < 2
		m.isInstalled = n < siteMachines-1
		m.startDaemon()
		s.machines = append(s.machines, m)
	}
	s.floatingAt = s.anyMachine()
	s.floatingAt.ib[0].AddIP(floating)
	s.ledger.update(s)
	pass(announcing)
	return s
}

func (s *site) anyMachine() *machine { return s.machines[s.random.IntN(len(s.machines))] }

// step applies one fault, and has the askers look everything up while time passes.
func (s *site) step() {
	m := s.anyMachine()
	for {
		what := siteFaults[s.random.IntN(len(siteFaults))](s, m)
		if what != "" {
			s.note("%s: %s", m.name, what)
			break
		}
	}
	s.ledger.update(s)

	pause := pauses[s.random.IntN(len(pauses))]
	watched := min(pause, watchedFor)
	if s.random.IntN(8) == 0 {
		s.flood(watched)
	}
	for range watched / time.Second {
		s.askForAll(s.busy)
		pass(time.Second)
	}
	pass(pause - watched)
	for _, asker := range []*host{s.busy, s.rare} {
		if s.random.IntN(2) == 0 {
			s.askForAll(asker)
		}
	}
	// Most faults so come between lookups, and some in the middle of them.
	if s.random.IntN(4) > 0 {
		s.lookups.Wait()
	}
	pass(0)
}

// askForAll starts a lookup of each target, in a random order and a little apart.
func (s *site) askForAll(asker *host) {
	targets := s.ledger.targets()
	s.random.Shuffle(len(targets), func(a, b int) { targets[a], targets[b] = targets[b], targets[a] })
	engine := asker.engine
	for _, target := range targets {
		q := query.Query{Target: target, LIDs: true, Routes: s.random.IntN(4) == 0}
		delay := s.upTo(100 * time.Millisecond)
		s.lookups.Go(func() {
			time.Sleep(delay)
			r := result{asker: engine, target: target, began: time.Now()}
			r.Answer, r.err = engine.Lookup(context.Background(), q, nil)
			if wrong := s.ledger.judge(r); wrong != nil {
				s.t.Errorf("at %v, %s looked %v up for %v: %v", r.began.Sub(s.began), asker.name, target, time.Since(r.began), wrong)
			}
		})
	}
}

// flood has another user of the busy asker look up names and IPs that nobody has.
func (s *site) flood(length time.Duration) {
	const gap = 20 * time.Millisecond
	s.note("a flood of %v", length)
	engine := s.busy.engine
	for delay := time.Duration(0); delay < length; delay += gap {
		s.absent++
		q := query.Query{Asker: 1, Target: query.Target{Name: fmt.Sprint("absent", s.absent)}}
		if s.absent%2 == 0 {
			q.Target = byIP(netip.AddrFrom4([4]byte{10, 0, byte(100 + s.absent>>8), byte(s.absent)}))
		}
		s.lookups.Go(func() {
			time.Sleep(delay)
			if answer, err := engine.Lookup(context.Background(), q, nil); err == nil {
				s.t.Errorf("%v, which nobody has, gave\n%s", q.Target, served(answer))
			}
		})
	}
}
