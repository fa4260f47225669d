package simcluster_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw/sa"
	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

var schedules = flag.Int("schedules", 200, "the number of fault schedules to run")

const (
	worldHosts      = 5
	faultsPerWorld  = 25
	announcedJitter = 5 * time.Millisecond
)

// A schedule makes the random choices of one run, and keeps a log of them.
type schedule struct {
	random  *rand.Rand
	began   time.Time
	log     []string
	lookups sync.WaitGroup
}

func newSchedule(seed uint64) *schedule {
	return &schedule{random: rand.New(rand.NewPCG(seed, 1)), began: time.Now()}
}

func (s *schedule) upTo(limit time.Duration) time.Duration {
	return time.Duration(s.random.Int64N(int64(limit)))
}

func (s *schedule) note(format string, args ...any) {
	at := time.Since(s.began).Round(time.Microsecond)
	s.log = append(s.log, fmt.Sprintf("%12v  ", at)+fmt.Sprintf(format, args...))
}

// finish waits for the last lookups, and prints the log if the test has failed.
func (s *schedule) finish(t *testing.T) {
	s.lookups.Wait()
	if t.Failed() {
		t.Logf("the schedule:\n%s", strings.Join(s.log, "\n"))
	}
}

// TestFaultSchedules runs random faults and lookups in virtual time. A seed fixes
// the schedule, though not the order of goroutines within one instant. To run one
// again: go test -run 'FaultSchedules/seed=7$' -schedules 8 -count 20
func TestFaultSchedules(t *testing.T) {
	// These have two hosts that are deaf to each other, a dead host whose rests end during a lookup, and a contest that is reopened.
	seeds := []uint64{2435, 5451, 6067}
	for seed := range uint64(*schedules) {
		seeds = append(seeds, seed)
	}
	for _, seed := range slices.Compact(slices.Sorted(slices.Values(seeds))) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			inSeededLab(t, seed, func(t *testing.T, l *lab) {
				w := newWorld(l, seed)
				defer w.finish(t)
				if seed%4 == 0 {
					w.runAnnounced()
				} else {
					w.runAnything()
				}
				pass(rejoining + announcing + sa.Lifetime) // for the last announcement, and the last query
				w.expectSilence()
			})
		})
	}
}

func newWorld(l *lab, seed uint64) *world {
	w := &world{
		lab: l, schedule: newSchedule(seed),
		blackHoles: map[*sim.Port]bool{}, ended: map[fact]time.Time{},
	}
	for range worldHosts {
		w.floatingAt = l.legacy()
	}
	w.floatingAt.ib[0].AddIP(floating)
	w.noteTruth()
	return w
}

// runAnnounced loses no packet, and spares the first host, which must therefore
// know of each fault within the time of one check.
func (w *world) runAnnounced() {
	w.SetConditions(sim.Conditions{Duplication: 0.2, Delay: linkDelay, Jitter: announcedJitter})
	for _, h := range w.hosts {
		h.start(ibarp.Config{})
	}
	for range faultsPerWorld {
		w.strike(announcedFaults, w.hosts[1:])
		if w.random.IntN(3) == 0 {
			pass(max(checkTime, time.Until(w.confusedUntil)))
			w.expectTruth(w.hosts[0])
		}
	}
	w.lookups.Wait()
}

// runAnything loses packets and spares nobody. Once the fabric is calm again, the
// first lookup after the longest time that anything is cached must be right.
func (w *world) runAnything() {
	conditions := sim.Conditions{
		Loss: []float64{0, 0.01, 0.1, 0.4}[w.random.IntN(4)], Duplication: 0.1,
		Delay: linkDelay, Jitter: w.upTo(50 * time.Millisecond),
	}
	w.SetConditions(conditions)
	w.note("%+v", conditions)
	for _, rail := range w.rails {
		rail.RequirePaths()
	}
	for _, h := range w.hosts[:worldHosts-1] {
		h.start(ibarp.Config{})
	}
	for range faultsPerWorld {
		w.strike(allFaults, w.hosts)
	}
	w.lookups.Wait()

	w.SetConditions(sim.Conditions{Delay: linkDelay})
	for _, rail := range w.rails {
		rail.SilenceSA(false)
		rail.LimitSA(0)
	}
	w.note("calm")
	pass(rejoining)
	// A record that is new to an asker is believed, black holes and all, until it is checked.
	for _, w.believing = range []bool{true, false} {
		pass(expiry + deadline)
		for _, asker := range w.awareHosts() {
			w.expectTruth(asker)
		}
	}
}

// strike applies one fault, and starts a few lookups while time passes.
func (w *world) strike(faults []fault, victims []*host) {
	h, rail := victims[w.random.IntN(len(victims))], w.random.IntN(2)
	if what := faults[w.random.IntN(len(faults))](w, h, rail); what != "" {
		w.note("%s, rail %d: %s", h.name, rail, what)
	}
	w.noteTruth()
	gap := []time.Duration{time.Millisecond, 100 * time.Millisecond, time.Second, 5 * time.Second, refresh}[w.random.IntN(5)]
	for range 3 {
		pass(w.upTo(gap))
		w.startLookup(w.anyHost())
	}
	pass(0) // or the last lookup could see the next fault before noteTruth does
}

// startLookup holds an answer given amid faults to the one promise that no loss
// excuses: nothing is served that has been false for longer than the bound.
func (w *world) startLookup(asker *host) {
	engine, targets := asker.engine, w.targets(w.anyHost())
	q := query.Query{Target: targets[w.random.IntN(len(targets))], LIDs: true}
	withRoutes := w.random.IntN(3) == 0
	if engine == nil {
		return
	}
	w.note("%s looks %v up", asker.name, q.Target)
	w.lookups.Go(func() {
		start := time.Now()
		node, err := engine.Lookup(context.Background(), q, nil)
		if err != nil {
			node.Endpoints = nil
		}
		if took := time.Since(start); took > deadline {
			w.t.Errorf("%s took %v to look %v up", asker.name, took, q.Target)
		}
		for _, e := range node.Endpoints {
			if !w.wasTrueLately(e) {
				w.t.Errorf("at %v, %s gave a long dead endpoint for %v:\n%s", time.Since(w.began), asker.name, q.Target, describe(e))
			}
		}
		if withRoutes {
			_, _ = routesOf(engine, q) // to fill the cache for the final check
		}
	})
}

// targets returns the host's IP on each rail, then its other targets.
func (w *world) targets(h *host) []query.Target {
	targets := []query.Target{byIP(h.ip(0)), byIP(h.ip(1))}
	if w.floatingAt == h {
		targets = append(targets, byIP(floating.Addr()))
	}
	if h.engine != nil {
		targets = append(targets, byName(h), byGUID(h.guid()))
	}
	return targets
}

func (w *world) expectTruth(asker *host) {
	w.t.Helper()
	for _, n := range w.random.Perm(len(w.hosts)) {
		peer := w.hosts[n]
		targets := w.targets(peer)
		w.random.Shuffle(len(targets), func(a, b int) { targets[a], targets[b] = targets[b], targets[a] })
		for _, target := range targets {
			if err := w.verify(asker, peer, target); err != nil && peer != asker {
				w.t.Fatalf("at %v, %s looked %v up: %v\nits cache:\n%s",
					time.Since(w.began), asker.name, target, err, asker.cache())
			}
		}
	}
}

// verify holds one answer, and its routes, to the fabric's true state.
func (w *world) verify(asker, peer *host, target query.Target) error {
	required, allowed := w.expected(asker, peer, target)
	node, err := asker.lookup(target)
	switch {
	case err != nil && len(required) > 0:
		return err
	case (w.blackHoles[asker.port(0)] || w.blackHoles[asker.port(1)]) && err != nil:
		return nil // an asker that hears neither its groups nor the SA cannot deny anyone
	case err != nil && !errors.Is(err, query.ErrNotFound) && !errors.Is(err, query.ErrLinkDown):
		return err
	case err != nil:
		return nil
	case target.IP == floating.Addr() && len(required) == 0:
		return nil // nobody could have told the asker that it has left a dead port
	}

	kind := query.Legacy
	if peer.engine != nil {
		kind = query.Aware
	}
	var found []*sim.Interface
	for _, e := range node.Endpoints {
		at := slices.IndexFunc(allowed, func(i *sim.Interface) bool {
			// A record that is new has the floating IP only once its last holder has been asked.
			whole, contested := endpointOf(i, kind), endpointOf(i, kind)
			contested.IPs = slices.DeleteFunc(contested.IPs, func(ip netip.Addr) bool { return ip == floating.Addr() && ip != target.IP })
			return describe(e) == describe(whole) || w.believing && describe(e) == describe(contested)
		})
		if at < 0 || slices.Contains(found, allowed[at]) {
			return fmt.Errorf("got\n%s\nwant no more than\n%s", served(node), truth(kind, allowed))
		}
		found = append(found, allowed[at])
	}
	for _, i := range required {
		if !slices.Contains(found, i) {
			return fmt.Errorf("got\n%s\nwant no less than\n%s", served(node), truth(kind, required))
		}
	}
	return verifyRoutes(asker, target, required, found)
}

func verifyRoutes(asker *host, target query.Target, required, found []*sim.Interface) error {
	routes, err := asker.routes(target)
	for _, i := range required {
		if !slices.ContainsFunc(routes, func(r query.Route) bool { return asker.isTrue(r, i) }) {
			return fmt.Errorf("no true route to\n%s\nin %+v (error: %w)", truth(query.Legacy, []*sim.Interface{i}), routes, err)
		}
	}
	for _, r := range routes {
		if !r.Stale && !slices.ContainsFunc(found, func(i *sim.Interface) bool { return asker.isTrue(r, i) }) {
			return fmt.Errorf("the route %+v is false", r)
		}
	}
	return nil
}

// expected returns the endpoints that an answer must have, and those that it may have.
func (w *world) expected(asker, peer *host, target query.Target) (required, allowed []*sim.Interface) {
	works := func(rail int) bool { return w.carries(asker.ib[rail]) && w.carries(peer.ib[rail]) }
	askedOn := func(rail int) bool { return !target.IP.IsValid() || peer.prefix(rail).Contains(target.IP) }
	findable := works(0) && askedOn(0) || works(1) && askedOn(1)
	for rail, i := range peer.ib {
		state := i.State()
		// A legacy peer's ports are known to be siblings only if it was once aware.
		if works(rail) && findable && (peer.engine != nil || askedOn(rail)) {
			required = append(required, i)
		}
		// On a rail that the asker cannot use, it has only the peer's word.
		if works(rail) || peer.engine != nil && state.Up() && (w.believing || !w.carries(asker.ib[rail])) {
			allowed = append(allowed, i)
		}
	}
	return required, allowed
}

func (h *host) cache() string {
	var text strings.Builder
	for _, entry := range h.engine.Entries(query.Target{}) {
		fmt.Fprintf(&text, "node %v %q, unicast only: %v\n", entry.GUID, entry.Name, entry.UnicastOnly)
		for _, e := range entry.Endpoints {
			fmt.Fprintf(&text, "%s %v live=%v age=%v via=%v\n", describe(e.Endpoint), e.IPs, e.Live, e.Age, e.Reached)
		}
	}
	return text.String()
}
