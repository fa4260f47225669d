package takeover

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

var schedules = flag.Int("schedules", 100, "how many random schedules to run")

func TestRandomSchedules(t *testing.T) {
	for seed := range *schedules {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { newSchedule(t, uint64(seed)).run() })
		})
	}
}

// A schedule brings faults on a world, and judges it by the truth about its cables.
type schedule struct {
	*world
	random *rand.Rand
	// rails has each interface's first. A cable is moved to rail 9, which is its own.
	rails []int
	// changed is when each interface last came or went, or a process started.
	changed []time.Time
	// known is set for an interface whose place on its first rail the process has had the means to learn.
	known []bool
}

func newSchedule(t *testing.T, seed uint64) *schedule {
	s := &schedule{random: rand.New(rand.NewPCG(seed, 0))}
	var interfaces []string
	for port := range 2 + s.random.IntN(5) {
		rail := 1 + s.random.IntN(3)/2
		for _, pkey := range []int{0xffff, 0x8001}[:1+s.random.IntN(2)] {
			text, n := fmt.Sprintf("%d/%d %d %x", port/2, 1+port%2, rail, pkey), len(interfaces)
			for _, form := range []string{" 10.0.%d.1/24", " fd00:%d::1/64", " 10.0.%d.2/24"}[:s.random.IntN(4)] {
				text += fmt.Sprintf(form, n)
			}
			interfaces, s.rails = append(interfaces, text), append(s.rails, rail)
		}
	}
	s.world = newWorld(t, interfaces...)
	s.changed, s.known = make([]time.Time, len(interfaces)), make([]bool, len(interfaces))
	return s
}

func (s *schedule) run() {
	s.begin()
	for range 40 {
		s.fault()
		for range 1 + s.random.IntN(3) {
			s.pass(3*probeWait + time.Duration(s.random.Int64N(int64(holdDown)))>>s.random.IntN(6))
			s.check()
		}
	}
	for n, rail := range s.rails {
		s.cable(n, 0)
		s.cable(n, rail)
	}
	s.pass(holdDown)
	s.want()
	s.check()
}

func (s *schedule) begin() {
	s.start(true)
	for n, i := range s.interfaces {
		s.changed[n], s.known[n] = time.Now(), i.rail == s.rails[n]
	}
}

func (s *schedule) cable(n, rail int) {
	s.plug(n, rail)
	for m, i := range s.interfaces {
		if i.Port.ID == s.interfaces[n].Port.ID {
			s.changed[m], s.known[m] = time.Now(), s.known[m] && (rail == 0 || rail == s.rails[m])
		}
	}
}

func (s *schedule) fault() {
	switch n, kind := s.random.IntN(len(s.interfaces)), s.random.IntN(20); {
	case kind == 0:
		s.stop()
		s.pass(time.Second)
		s.begin()
	case kind == 1:
		s.crash()
		s.pass(time.Duration(s.random.Int64N(int64(2 * hw.CopyLifetime))))
		s.begin()
	case kind == 2: // an SM restarts, and the port is given another LID
		if i := s.interfaces[n]; i.Up() {
			made := s.read(&s.made)
			s.change(func() { i.Carrier = false })
			s.pass(time.Second)
			s.change(func() { i.Carrier = true; i.Port.Reregistrations++ })
			if s.changed[n] = time.Now(); s.read(&s.made) != made {
				s.t.Fatalf("an SM restart on %s made a copy", i.Name)
			}
		}
	case s.interfaces[n].rail != 0:
		s.cable(n, 0)
	case kind == 3 && len(s.interfaces[n].Prefixes) == 0 && s.isAlone(n):
		s.cable(n, 9)
	default:
		s.cable(n, s.rails[n])
	}
}

func (s *schedule) isAlone(n int) bool {
	return !slices.ContainsFunc(s.interfaces, func(i *cabled) bool { return i != s.interfaces[n] && i.Port.ID == s.interfaces[n].Port.ID })
}

func (s *schedule) check() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for n, home := range s.interfaces {
		for _, prefix := range home.Prefixes {
			if problem := s.judge(n, prefix); problem != "" {
				s.t.Fatalf("%v of %s %s\n%s", prefix, home.Name, problem, s.log.String())
			}
		}
	}
}

func (s *schedule) judge(n int, prefix netip.Prefix) string {
	home := s.interfaces[n]
	fits := func(i *cabled) bool { return i.Up() && i.rail == s.rails[n] && i.PKey == home.PKey }
	copies := slices.DeleteFunc(s.held(), func(cp hw.Copy) bool { return cp.Prefix != prefix })
	server := home
	if len(copies) > 0 {
		server = s.interfaces[copies[0].On-1]
	}
	switch {
	case len(copies) > 1:
		return "has several copies"
	case server != home && !fits(server):
		return "is copied to " + server.Name + ", which is down or elsewhere"
	case server != home && home.Up() && time.Since(s.changed[n]) > holdDown:
		return "is still on two live ports"
	case server.Up() && s.believed[heardOn{server.rail, key{home.PKey, prefix.Addr()}}] != server.Addr:
		return "is not where peers were told"
	}
	for m, i := range s.interfaces {
		if !server.Up() && fits(i) && s.known[n] && s.known[m] {
			return "is down, though " + i.Name + " could have it"
		}
	}
	return ""
}
