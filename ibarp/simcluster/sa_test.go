package simcluster_test

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
)

// openSMRate is the paths a second that test/ibsim measures.
const openSMRate = 25_500

// A jobStart is what happened when every host wanted paths to every other, 32 at a time.
type jobStart struct {
	failed, wrong, derived int64
	queriesPerPort         float64
	took                   time.Duration
}

func (j jobStart) String() string {
	return fmt.Sprintf("%d lookups failed, %d paths wrong and %d derived, %.1f queries a port, done in %v",
		j.failed, j.wrong, j.derived, j.queriesPerPort, j.took.Round(time.Millisecond))
}

// startJob scales the SA down with a small cluster, so that its queue is as long as among 512 hosts.
func startJob(t *testing.T, size int, mode ibarp.PathMode, prepare func(*lab)) (j jobStart) {
	inLab(t, func(_ *testing.T, l *lab) {
		l.strangers(size, ibarp.Config{Paths: mode})
		l.SetConditions(busyFabric(0))
		for _, rail := range l.rails {
			rail.LimitSA(openSMRate)
			if size < 256 {
				rail.LimitSA(openSMRate * size / 512)
			}
		}
		if prepare != nil {
			prepare(l)
		}
		var wrong, derived atomic.Int64
		j.failed, j.took = everyPairBy(32, l.hosts, usualSpread, func(from, to *host) bool {
			routes, err := from.routes(byIP(to.ip(0)))
			for _, r := range routes {
				if !slices.ContainsFunc(to.ib, func(i *sim.Interface) bool { return from.isTrue(r, i) }) {
					wrong.Add(1)
				}
				if r.Derived {
					derived.Add(1)
				}
			}
			return err == nil && len(routes) == len(to.ib)
		})
		pass(time.Minute)
		j.wrong, j.derived, j.queriesPerPort = wrong.Load(), derived.Load(), float64(l.queries())/float64(size*len(l.rails))
	})
	t.Logf("%d hosts: %v", size, j)
	return j
}

// raceDetector is set in a race build.
var raceDetector bool

// underRace returns the smaller size in a race build, and the usual size in any other.
func underRace(smaller, usual int) int {
	if raceDetector {
		return smaller
	}
	return usual
}

func sized(quick, whole int) int {
	if *full {
		return whole
	}
	return quick
}

func TestAJobsStartSparesASlowSA(t *testing.T) {
	if j := startJob(t, sized(80, 512), ibarp.PathsAuto, nil); j.failed+j.wrong > 0 || j.queriesPerPort > 64 {
		t.Error("want no failure, and 64 queries a port at most")
	}
}

func TestAJobsStartBeatsTheKernelsWay(t *testing.T) {
	if !*full {
		t.Skip("needs -full")
	}
	const size = 1024
	var kernels time.Duration
	inLab(t, func(t *testing.T, l *lab) {
		for range size {
			l.legacy()
		}
		// One rail is enough, as the two work side by side. The model is kind: ARP is free, and nothing times out.
		l.rails[0].LimitSA(openSMRate)
		var failed int64
		failed, kernels = everyPairBy(32, l.hosts, usualSpread, func(from, to *host) bool {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			own := from.ib[0].State()
			_, err := from.QueryPath(ctx, hw.PathQuery{Port: own.Port.ID, SGID: own.Addr.GID, DGID: gidOf(to.ib[0]), PKey: own.PKey})
			return err == nil
		})
		t.Logf("a query for each connection: %d failed, done in %v", failed, kernels.Round(time.Millisecond))
	})
	if j := startJob(t, size, ibarp.PathsAuto, nil); j.failed+j.wrong > 0 || j.took > kernels/10 {
		t.Error("want no failure, and a tenth of the time")
	}
}

func TestASlowSAIsAskedOnceForEachPath(t *testing.T) {
	size := sized(48, 256)
	if j := startJob(t, size, ibarp.PathsSA, nil); j.failed+j.wrong+j.derived > 0 || j.queriesPerPort > 1.1*float64(size-1) {
		t.Error("want no failure, and 1.1 queries a path at most")
	}
}

func TestNothingIsDerivedUnaskedUnderAQoSPolicy(t *testing.T) {
	size := sized(80, 256)
	for name, isApart := range map[string]func(n int) bool{
		"every eighth": func(n int) bool { return n%8 == 0 },
		"one rack":     func(n int) bool { return n >= size-16 },
		"one host":     func(n int) bool { return n == 47 },
	} {
		if raceDetector && name != "one rack" {
			continue // with fewer hosts nothing would be derived anyway, so a race build runs fewer policies
		}
		j := startJob(t, size, ibarp.PathsAuto, func(l *lab) {
			for n, h := range l.hosts {
				if isApart(n) {
					h.port(0).SetSL(3)
					h.port(1).SetSL(3)
				}
			}
		})
		if j.failed+j.wrong+j.derived > 0 {
			t.Errorf("%s: want every path from the SA", name)
		}
	}
}

func TestPeersThatALookupReachesLastAreSampledToo(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, peers := l.legacy().start(ibarp.Config{Paths: ibarp.PathsAuto}), many(64, l.aware)
		pass(announcing)
		for _, peer := range peers[40:] {
			peer.port(0).SetSL(3)
		}
		l.rails[0].DelaySA(300 * time.Millisecond)
		for _, peer := range peers {
			a.expectRoutes(byName(peer), peer.ib...)
		}
	})
}

func TestNothingIsDerivedFromALIDThatWasAdvertisedBeforeAnSMRestart(t *testing.T) {
	for _, mode := range []ibarp.PathMode{ibarp.PathsAuto, ibarp.PathsDerive} {
		inLab(t, func(_ *testing.T, l *lab) {
			a, peers := l.legacy().start(ibarp.Config{Paths: mode}), many(40, l.aware)
			pass(announcing)
			x, y := peers[38], peers[39]
			for rail := range l.rails {
				x.port(rail).SetRejoinTime(25 * time.Second)
				y.port(rail).SetRejoinTime(25 * time.Second)
				l.rails[rail].DelaySA(300 * time.Millisecond)
				l.rails[rail].RestartSM()
			}
			xLID, yLID := x.ib[0].State().Port.LID, y.ib[0].State().Port.LID
			x.port(0).SetLID(yLID)
			y.port(0).SetLID(xLID)
			pass(time.Second)
			for _, peer := range peers[:38] {
				a.expectRoutes(byName(peer), peer.ib...)
			}
			_, _ = a.routes(byName(x)) // which may be spent on checking it
			a.expectRoutes(byName(x), x.ib...)
		})
	}
}

func TestAVirtualFunctionGetsNoPhysicalPortsPath(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, peers := deriving(l)
		guest := func(cfg sim.PortConfig) *host {
			h := l.bare()
			h.add(h.AddPort(l.rails[0], cfg), sim.InterfaceConfig{Prefixes: []netip.Prefix{h.prefix(0)}})
			return h.start(ibarp.Config{})
		}
		// The release does not say that a port is virtual, but a LID that is shared shows it.
		virtual, sharing := guest(sim.PortConfig{Virtual: true}), guest(sim.PortConfig{LID: peers[9].ib[0].State().Port.LID})
		sharing.port(0).SetSL(2)
		pass(promptly)
		for _, peer := range []*host{peers[0], peers[1], virtual, sharing, peers[2]} {
			a.expectRoutes(byName(peer), peer.ib...)
		}
	})
}

func TestAnSAThatTakesSecondsStillGivesPaths(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, peers := l.aware(), []*host{l.aware(), l.aware(), l.aware()}
		pass(announcing)
		l.rails[0].DelaySA(3 * time.Second)
		l.rails[1].DelaySA(3 * time.Second)
		for n, peer := range peers {
			before, start := l.rails[0].Queries(), time.Now()
			_, _ = a.routes(byName(peer)) // which gives up
			a.expectRoutes(byName(peer), peer.ib...)
			if took, queries := time.Since(start), l.rails[0].Queries()-before; took > 5*time.Second || queries > 4 || n > 0 && queries > 1 {
				t.Errorf("peer %d took %v and %d queries", n, took, queries)
			}
		}
		before := l.queries()
		a.expectRoutes(byName(peers[0]), peers[0].ib...)
		if l.queries() > before || a.log.count("SA") > 0 {
			t.Errorf("slowness was taken for a new SM:\n%s", &a.log)
		}

		crowd := many(24, l.aware)
		pass(announcing)
		for _, peer := range crowd {
			go func() { _, _ = a.routes(byName(peer)) }()
		}
		pass(5 * time.Second)
		for _, peer := range crowd {
			a.expectRoutes(byName(peer), peer.ib...)
		}
	})
}

func TestDoubtStaysWithOnePeer(t *testing.T) {
	for name, trouble := range map[string]func(*host){
		"announced move": func(h *host) { h.port(0).SetLID(900) },
		"untold move":    func(h *host) { h.Crash(); h.port(0).SetLID(900) },
		"refusal":        func(h *host) { h.Crash(); h.port(0).Unplug() },
	} {
		t.Run(name, func(t *testing.T) {
			inLab(t, func(t *testing.T, l *lab) {
				a, odd := l.pair()
				var others []*host
				for range 30 {
					others = append(others, l.aware())
				}
				visit := func() {
					for _, peer := range others {
						a.expectRoutes(byName(peer), peer.ib...)
					}
				}
				visit()
				trouble(odd)
				pass(promptly)
				_, _ = a.routes(byName(odd))
				before := l.queries()
				visit()
				if l.queries() > before {
					t.Errorf("%d other paths were fetched again", l.queries()-before)
				}
			})
		})
	}
}

func TestDerivingResumesWhenAllPathsHaveChangedAlike(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, peers := deriving(l)
		for _, sl := range []uint8{0, 3} {
			for _, peer := range peers {
				peer.port(0).SetSL(sl)
			}
			pass(expiry)
			before := l.rails[0].Queries()
			for _, peer := range peers {
				a.expectRoutes(byName(peer), peer.ib...)
			}
			if queries := l.rails[0].Queries() - before; queries > 10 || !a.engine.Status().Interfaces[0].Deriving {
				t.Errorf("with SL %d, %d peers took %d queries", sl, len(peers), queries)
			}
		}
	})
}
