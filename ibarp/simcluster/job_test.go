package simcluster_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// These tests start a job in which every host wants paths to every other.

const (
	// openSMRate is the paths a second that test/ibsim measures.
	openSMRate = 25_500
	// These three are what ibarpctl warm does: how many hosts it asks for at once, its
	// pause before it asks again, and how long it goes on while no host becomes warm.
	warmAtOnce   = 32
	warmPause    = 200 * time.Millisecond
	warmPatience = 15 * time.Second
)

// raceDetector is set in a race build.
var raceDetector bool

// underRace returns the smaller size in a race build, and the usual size in any other.
func underRace(smaller, usual int) int {
	if raceDetector {
		return smaller
	}
	return usual
}

// sized returns the whole size under -full, and otherwise the quick one.
func sized(quick, whole int) int {
	if *full {
		return whole
	}
	return quick
}

// A job says how a job starts.
type job struct {
	hosts int
	mode  ibarp.PathMode
	// warms is set if each host asks again for the paths that it did not get, as ibarpctl warm does.
	warms   bool
	prepare func(*lab)
}

// A jobResult is what happened at a job's start.
type jobResult struct {
	// failed counts the pairs of hosts that were left without a fresh path on each rail.
	failed int64
	// wrong and derived count paths.
	wrong, derived int64
	queriesPerPort float64
	tablesPerPort  float64
	took           time.Duration
}

func (r jobResult) isExact() bool { return r.failed == 0 && r.wrong == 0 && r.derived == 0 }

func (r jobResult) String() string {
	return fmt.Sprintf("%d failed, %d paths wrong and %d derived; %.1f queries a port, of which %.1f for tables; done in %v",
		r.failed, r.wrong, r.derived, r.queriesPerPort, r.tablesPerPort, r.took.Round(time.Millisecond))
}

// limitSAs slows the SAs down for a small cluster, so that their queues are as long as among 512 hosts.
func (l *lab) limitSAs() {
	rate := openSMRate
	if len(l.hosts) < 256 {
		rate = openSMRate * len(l.hosts) / 512
	}
	for _, rail := range l.rails {
		rail.LimitSA(rate)
	}
}

func (l *lab) tableQueries() int { return l.rails[0].TableQueries() + l.rails[1].TableQueries() }

func (l *lab) setTablePolicy(policy sim.TablePolicy) {
	for _, rail := range l.rails {
		rail.SetTablePolicy(policy)
	}
}

// strangersUnder adds hosts that know nothing of each other. Under PathsDerive they do, as each must first announce its MTU.
func (l *lab) strangersUnder(mode ibarp.PathMode, count int) {
	l.strangers(count, ibarp.Config{Paths: mode})
	if mode == ibarp.PathsDerive {
		pass(hw.SAQueryLifetime)
	}
}

func (j job) start(t *testing.T, name string) jobResult {
	t.Helper()
	var result jobResult
	inLab(t, func(_ *testing.T, l *lab) {
		l.strangersUnder(j.mode, j.hosts)
		l.SetConditions(busyFabric(0))
		l.limitSAs()
		if j.prepare != nil {
			j.prepare(l)
		}
		before := l.queries()
		visits := jobVisits{job: j}
		result.took = visits.run(l.hosts)
		pass(time.Minute)

		ports := float64(j.hosts * len(l.rails))
		result.failed = visits.failed.Load()
		result.wrong = visits.wrong.Load()
		result.derived = visits.derived.Load()
		result.queriesPerPort = float64(l.queries()-before) / ports
		result.tablesPerPort = float64(l.tableQueries()) / ports
	})
	t.Logf("%d hosts, %s: %v", j.hosts, name, result)
	return result
}

// jobVisits makes a job's lookups, and holds each path against the fabric.
type jobVisits struct {
	job
	failed, wrong, derived atomic.Int64
}

// run starts every host at about the same time, and returns how long the last one takes.
func (v *jobVisits) run(hosts []*host) time.Duration {
	random, start := rand.New(rand.NewPCG(1, 1)), time.Now()
	var running sync.WaitGroup
	for n, from := range hosts {
		launch := time.Duration(random.Int64N(int64(usualSpread)))
		running.Go(func() {
			time.Sleep(launch)
			v.visitAll(from, slices.Concat(hosts[n+1:], hosts[:n]))
		})
	}
	running.Wait()
	return time.Since(start)
}

// visitAll asks for the paths to some peers. If the job warms, it asks again for as long as that makes progress.
func (v *jobVisits) visitAll(from *host, peers []*host) {
	progressAt := time.Now()
	for {
		asked := len(peers)
		peers = v.visitOnce(from, peers)
		if len(peers) < asked {
			progressAt = time.Now()
		}
		if len(peers) == 0 || !v.warms || time.Since(progressAt) >= warmPatience {
			v.failed.Add(int64(len(peers)))
			return
		}
		time.Sleep(warmPause)
	}
}

// visitOnce returns the peers whose paths it did not get.
func (v *jobVisits) visitOnce(from *host, peers []*host) []*host {
	missed := slices.Clone(peers)
	var asking sync.WaitGroup
	for worker := range warmAtOnce {
		asking.Go(func() {
			for n := worker; n < len(peers); n += warmAtOnce {
				if v.getPaths(from, peers[n]) {
					missed[n] = nil
				}
			}
		})
	}
	asking.Wait()
	return slices.DeleteFunc(missed, func(peer *host) bool { return peer == nil })
}

// getPaths reports whether one lookup gives a fresh path to each of a peer's ports.
func (v *jobVisits) getPaths(from, to *host) bool {
	routes, err := from.routes(byIP(to.ip(0)))
	routes = slices.DeleteFunc(routes, func(r query.Route) bool { return r.Stale })
	for _, route := range routes {
		if !slices.ContainsFunc(to.ib, func(i *sim.Interface) bool { return from.isTrue(route, i) }) {
			v.wrong.Add(1)
		}
		if route.Derived {
			v.derived.Add(1)
		}
	}
	return err == nil && len(routes) == len(to.ib)
}

func TestAJobsStartGetsExactPathsFromTables(t *testing.T) {
	hosts := sized(80, 512)
	singly := job{hosts: hosts, mode: ibarp.PathsSA}.start(t, "paths sa")
	byDefault := job{hosts: hosts}.start(t, "by default")
	if !byDefault.isExact() || byDefault.queriesPerPort > 64 || byDefault.took > 2*time.Second {
		t.Error("by default, want every path exact within 2 s, and 64 queries a port at most")
	}

	dropTables := func(l *lab) { l.setTablePolicy(sim.DropTables) }
	hardened := job{hosts: hosts, warms: true, prepare: dropTables}.start(t, "warm, while the SA drops tables")
	ratio := float64(hardened.took) / float64(singly.took)
	t.Logf("that is %.2f times the time of paths sa", ratio)
	if !hardened.isExact() || ratio > 1.2 {
		t.Error("without tables, want every path exact within 1.2 times the time of paths sa")
	}
}

func TestAJobsStartBeatsTheKernelsWay(t *testing.T) {
	if !*full {
		t.Skip("needs -full")
	}
	const hosts = 1024
	inLab(t, func(t *testing.T, l *lab) {
		many(hosts, l.legacy)
		l.limitSAs()
		// One rail is enough, as the two work side by side. The model is kind: ARP is free, and nothing times out.
		failed, took := everyPairBy(warmAtOnce, l.hosts, usualSpread, func(from, to *host) bool {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			_, err := from.QueryPath(ctx, pathQuery(from.ib[0], to.ib[0]))
			return err == nil
		})
		t.Logf("%d hosts, a query for each connection: %d failed, done in %v", hosts, failed, took.Round(time.Millisecond))
	})
	warmed := job{hosts: hosts, warms: true}.start(t, "warm")
	if !warmed.isExact() || warmed.took > 5*time.Second {
		t.Error("want every path exact within 5 s")
	}
	derived := job{hosts: hosts, mode: ibarp.PathsDerive}.start(t, "paths derive")
	if derived.failed > 0 || derived.wrong > 0 {
		t.Error("under paths derive, want no failure and no wrong path")
	}
}

func pathQuery(from, to *sim.Interface) hw.PathQuery {
	own := from.State()
	return hw.PathQuery{Port: own.Port.ID, SGID: own.Addr.GID, DGID: gidOf(to), PKey: own.PKey}
}

func TestASlowSAIsAskedOnceForEachPath(t *testing.T) {
	hosts := sized(48, 256)
	result := job{hosts: hosts, mode: ibarp.PathsSA}.start(t, "paths sa")
	if !result.isExact() || result.queriesPerPort > 1.1*float64(hosts-1) || result.tablesPerPort > 0 {
		t.Error("want no failure, no table, and 1.1 queries a path at most")
	}
}

func TestAJobsStartHonoursAQoSPolicy(t *testing.T) {
	setSomeApart := func(l *lab) {
		for n, h := range l.hosts {
			if n%8 == 0 || n == 47 {
				h.port(0).SetSL(3)
				h.port(1).SetSL(3)
			}
		}
	}
	result := job{hosts: sized(underRace(48, 80), 256), prepare: setSomeApart}.start(t, "some with another SL")
	if !result.isExact() {
		t.Error("want every path from the SA")
	}
}
