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

// strayRail is where a cable is plugged in by mistake.
const strayRail = 9

func TestRandomSchedules(t *testing.T) {
	for seed := range *schedules {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { newSchedule(t, uint64(seed)).run() })
		})
	}
}

// A schedule makes random faults in a world, and checks takeover against the truth about the cables.
type schedule struct {
	*world
	random *rand.Rand
	truths []truth // There is one for each interface.
	// hasStrayed is set once a cable has been in the stray rail.
	hasStrayed bool
}

// A truth is what the schedule knows of an interface.
type truth struct {
	// rail is the rail to which the interface belongs.
	rail int
	// changedAt is when the interface last came or went, or a server started.
	changedAt time.Time
	// learnable is set if the server has had the means to learn that the interface is on its rail.
	learnable bool
}

// newSchedule makes a host with two to six ports. Each has one or two partitions, with up to three IPs in each.
func newSchedule(t *testing.T, seed uint64) *schedule {
	s := &schedule{random: rand.New(rand.NewPCG(seed, 0))}
	var interfaces []string
	for port := range 2 + s.random.IntN(5) {
		rail := []int{1, 1, 2}[s.random.IntN(3)]
		partitions := []int{0xffff, 0x8001}[:1+s.random.IntN(2)]
		for _, pkey := range partitions {
			text := fmt.Sprintf("%d/%d %d %x", port/2, 1+port%2, rail, pkey)
			ipFormats := []string{" 10.0.%d.1/24", " fd00:%d::1/64", " 10.0.%d.2/24"}[:s.random.IntN(4)]
			for _, format := range ipFormats {
				text += fmt.Sprintf(format, len(interfaces))
			}
			interfaces = append(interfaces, text)
			s.truths = append(s.truths, truth{rail: rail, learnable: true})
		}
	}
	s.world = newWorld(t, interfaces...)
	s.proxyARP = s.random.IntN(2) == 0
	if s.random.IntN(2) == 0 {
		s.stateDir = ""
	}
	return s
}

func (s *schedule) run() {
	s.startServer()
	for range 40 {
		s.makeFault()
		for range 1 + s.random.IntN(3) {
			s.pass(3*probeWait + s.randomTime(holdDown)>>s.random.IntN(6))
			s.check()
		}
	}

	// With every cable back in place, no copy may be left.
	for n, truth := range s.truths {
		s.cable(n, unplugged)
		s.cable(n, truth.rail)
	}
	s.pass(holdDown)
	s.want()
	s.check()
}

func (s *schedule) randomTime(limit time.Duration) time.Duration {
	return time.Duration(s.random.Int64N(int64(limit)))
}

func (s *schedule) startServer() {
	s.start()
	// A port that has been on another rail loses its pairings, which may have been a dead port's only ones.
	remembered := s.stateDir != "" && !s.hasStrayed
	for n, i := range s.interfaces {
		truth := &s.truths[n]
		truth.changedAt = time.Now()
		truth.learnable = i.rail == truth.rail || remembered
	}
}

// cable plugs the port of interface n into a rail.
func (s *schedule) cable(n, rail int) {
	s.plug(n, rail)
	for m, i := range s.interfaces {
		if i.Port.ID != s.interfaces[n].Port.ID {
			continue
		}
		s.truths[m].changedAt = time.Now()
		if rail == strayRail {
			s.truths[m].learnable = false
			s.hasStrayed = true
		}
	}
}

func (s *schedule) makeFault() {
	n := s.random.IntN(len(s.interfaces))
	kind := s.random.IntN(20)
	switch {
	case kind == 0:
		s.stop()
		s.pass(time.Second)
		s.startServer()
	case kind == 1:
		s.crash()
		s.pass(s.randomTime(2 * hw.CopyLifetime))
		s.startServer()
	case kind == 2:
		s.restartSM(n)
	case s.interfaces[n].rail != unplugged:
		s.cable(n, unplugged)
	case kind == 3 && len(s.interfaces[n].Prefixes) == 0 && s.hasPortToItself(n):
		s.cable(n, strayRail)
	default:
		s.cable(n, s.truths[n].rail)
	}
}

// restartSM takes an interface's carrier away for a second, as an SM does that gives its port another LID.
func (s *schedule) restartSM(n int) {
	i := s.interfaces[n]
	if !i.Up() {
		return
	}
	made := s.count().copiesMade
	s.setCarrier(n, false)
	s.pass(time.Second)
	s.change(func() {
		i.Carrier = true
		i.Port.Reregistrations++
	})
	s.truths[n].changedAt = time.Now()
	s.wantCopiesMade(made)
}

func (s *schedule) hasPortToItself(n int) bool {
	own := s.interfaces[n]
	return !slices.ContainsFunc(s.interfaces, func(i *cabled) bool { return i != own && i.Port.ID == own.Port.ID })
}

func (s *schedule) check() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for n, home := range s.interfaces {
		for _, prefix := range home.Prefixes {
			if problem := s.problemWith(n, prefix); problem != "" {
				s.t.Fatalf("%v of %s %s\n%s", prefix, home.Name, problem, s.log.String())
			}
		}
	}
}

// problemWith says what is wrong with one IP of interface n, or returns "".
func (s *schedule) problemWith(n int, prefix netip.Prefix) string {
	home, truth := s.interfaces[n], s.truths[n]
	couldServe := func(i *cabled) bool { return i.Up() && i.rail == truth.rail && i.PKey == home.PKey }

	copies := slices.DeleteFunc(s.heldCopies(), func(cp hw.Copy) bool { return cp.Prefix != prefix })
	if len(copies) > 1 {
		return "has several copies"
	}
	holder := home
	if len(copies) == 1 {
		holder = s.interfaces[copies[0].On-1]
		if !couldServe(holder) {
			return "is copied to " + holder.Name + ", which is down or elsewhere"
		}
		if home.Up() && time.Since(truth.changedAt) > holdDown {
			return "is still on two working ports"
		}
	}

	if holder.Up() {
		if s.believed[ipOnRail{holder.rail, addressKey{home.PKey, prefix.Addr()}}] != holder.Addr {
			return "is not where peers were told"
		}
		return ""
	}
	for m, i := range s.interfaces {
		if couldServe(i) && truth.learnable && s.truths[m].learnable {
			return "is down, though " + i.Name + " could have it"
		}
	}
	return ""
}
