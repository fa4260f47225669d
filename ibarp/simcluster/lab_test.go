package simcluster_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/logtest"
)

// The bounds to which these tests hold the engine.
const (
	refresh = ibarp.DefaultRefresh
	// promptly is how soon an announced change is served.
	promptly = 250 * time.Millisecond
	// checkTime covers a miss or a failed check.
	checkTime = time.Second
	// deadline is the longest that a lookup takes.
	deadline = 2*time.Second + time.Millisecond
	// announcing covers every repeat of an announcement.
	announcing = 4 * time.Second
	holdDown   = 5 * time.Second
	// window is how long a peer is served after its last answer, while few are in use.
	window = 3 * time.Second
	// lingering is how long a silent engine's record is served, and rejoining how long an SM restart excuses silence.
	lingering = 10 * time.Second
	rejoining = 30 * time.Second
	// expiry is the age past which nothing is served without a check.
	expiry = 2*refresh + time.Millisecond

	linkDelay = 50 * time.Microsecond
)

// A lab is a fabric of two rails in virtual time. Both use the same prefix and LIDs.
type lab struct {
	*sim.Fabric
	t     *testing.T
	rails [2]*sim.Rail
	hosts []*host
	// engineSeeds gives each engine its seed.
	engineSeeds *rand.Rand
}

var labSeed = flag.Uint64("seed", 1, "the seed of the tests that have none of their own")

func newLab(t *testing.T, fabric *sim.Fabric, seed uint64) *lab {
	return &lab{Fabric: fabric, t: t, engineSeeds: rand.New(rand.NewPCG(seed, 0))}
}

func inLab(t *testing.T, test func(*testing.T, *lab)) {
	t.Helper()
	inSeededLab(t, *labSeed, test)
}

func inSeededLab(t *testing.T, seed uint64, test func(*testing.T, *lab)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		l := newLab(t, sim.New(seed), seed)
		l.rails = [2]*sim.Rail{l.AddRail(0), l.AddRail(0)}
		l.SetConditions(sim.Conditions{Delay: linkDelay})
		defer l.close()
		test(t, l)
	})
}

func (l *lab) close() {
	for _, h := range l.hosts {
		h.Crash() // or everyone would hear everyone's goodbye
	}
	for _, h := range l.hosts {
		h.stop()
	}
	pass(time.Minute) // for the SA's answers in flight
}

// pass lets time go by, and everything that is due by then happen.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// expectSilence fails if anything is sent for several times the refresh period.
func (l *lab) expectSilence() {
	l.t.Helper()
	sent := func() [3]int {
		counts := l.Counts()
		return [3]int{counts.Sent(), counts.Solicitations, l.queries()}
	}
	before := sent()
	pass(10 * refresh)
	if after := sent(); after != before {
		l.t.Errorf("an idle cluster went from %v to %v ARP packets, solicitations and SA queries", before, after)
	}
}

func (l *lab) queries() int { return l.rails[0].Queries() + l.rails[1].Queries() }

// A host is a simulated host, with or without an engine.
type host struct {
	*sim.Host
	lab     *lab
	number  int
	name    string
	ib      []*sim.Interface
	engine  *ibarp.Engine // nil while it is legacy
	log     logBuffer
	started time.Time
	cancel  func()
}

// bare adds a host with no ports. Hosts are numbered from 1.
func (l *lab) bare() *host {
	h := &host{Host: l.AddHost(), lab: l, number: len(l.hosts) + 1}
	h.name = fmt.Sprintf("node%02d", h.number)
	l.hosts = append(l.hosts, h)
	return h
}

// legacy adds a host with a port on each rail, at 10.0.0.N/16 and 10.1.0.N/16.
func (l *lab) legacy() *host {
	h := l.bare()
	for r := range l.rails {
		h.plug(r, h.prefix(r))
	}
	return h
}

func (l *lab) aware() *host { return l.legacy().start(ibarp.Config{}) }

// pair adds two aware hosts, and lets their announcements end.
func (l *lab) pair() (a, b *host) {
	a, b = l.aware(), l.aware()
	pass(announcing)
	return a, b
}

// strangers adds aware hosts that know nothing of each other, as their announcements were lost.
func (l *lab) strangers(count int, cfg ibarp.Config) (hosts []*host) {
	silence := func(h *host, on bool) *host {
		h.port(0).SetBlackHole(on)
		h.port(1).SetBlackHole(on)
		return h
	}
	for range count {
		hosts = append(hosts, silence(l.legacy(), true).start(cfg))
	}
	pass(announcing)
	for _, h := range hosts {
		silence(h, false)
	}
	return hosts
}

func (h *host) prefix(network int) netip.Prefix {
	return netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(network), byte(h.number >> 8), byte(h.number)}), 16)
}

func (h *host) ip(network int) netip.Addr { return h.prefix(network).Addr() }

func (h *host) port(n int) *sim.Port { return h.ib[n].Port() }

func (h *host) guid() hw.GUID { return h.ib[0].State().Addr.GID.GUID() }

// plug adds a port on a rail, with one interface.
func (h *host) plug(rail int, prefixes ...netip.Prefix) *sim.Interface {
	return h.add(h.AddPort(h.lab.rails[rail], sim.PortConfig{}), sim.InterfaceConfig{Prefixes: prefixes})
}

func (h *host) add(port *sim.Port, cfg sim.InterfaceConfig) *sim.Interface {
	i := h.AddInterface(port, cfg)
	h.ib = append(h.ib, i)
	return i
}

// start runs a new engine, under the host's name unless cfg has one.
func (h *host) start(cfg ibarp.Config) *host {
	if cfg.Name == "" {
		cfg.Name = h.name
	}
	cfg.Seed = h.lab.engineSeeds.Uint64()
	cfg.Log = slog.New(slog.NewTextHandler(&h.log, nil))
	engine := ibarp.New(h.Host, cfg)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- engine.Run(ctx) }()
	<-engine.Started()
	h.engine, h.started = engine, time.Now()
	h.cancel = func() {
		cancel()
		if err := <-done; err != nil {
			h.lab.t.Errorf("%s: Run: %v", h.name, err)
		}
	}
	return h
}

// stop ends the engine, if there is one, and lets it say goodbye.
func (h *host) stop() {
	if h.engine != nil {
		h.cancel()
		h.engine = nil
	}
}

// kill ends the engine without a goodbye.
func (h *host) kill() {
	h.Crash()
	h.stop()
}

func (h *host) powerOff() {
	h.kill()
	for n := range h.ib {
		h.port(n).Unplug()
	}
}

type logBuffer struct{ logtest.Buffer }

func (b *logBuffer) count(text string) int { return b.Count(text) }

func byName(h *host) query.Target      { return query.Target{Name: h.name} }
func byIP(ip netip.Addr) query.Target  { return query.Target{IP: ip} }
func byGUID(guid hw.GUID) query.Target { return query.Target{GUID: guid} }

func (h *host) query(q query.Query) (query.Answer, error) {
	start := time.Now()
	node, err := h.engine.Lookup(context.Background(), q, nil)
	if took := time.Since(start); took > deadline {
		h.lab.t.Errorf("%s took %v to look %v up", h.name, took, q.Target)
	}
	return node, err
}

func (h *host) lookup(target query.Target) (query.Answer, error) {
	return h.query(query.Query{Target: target, LIDs: true})
}

func (h *host) find(target query.Target) query.Answer {
	h.lab.t.Helper()
	node, err := h.lookup(target)
	if err != nil {
		h.lab.t.Fatalf("%s looked %v up: %v", h.name, target, err)
	}
	return node
}

// best returns the GID of the target's first endpoint.
func (h *host) best(target query.Target) hw.GID {
	h.lab.t.Helper()
	node := h.find(target)
	if len(node.Endpoints) == 0 {
		h.lab.t.Fatalf("%s finds no endpoint for %v", h.name, target)
	}
	return node.Endpoints[0].GID
}

func gidOf(i *sim.Interface) hw.GID { return i.State().Addr.GID }

// expect fails unless the target has exactly these endpoints, in any order, with
// every field as the fabric has it.
func (h *host) expect(target query.Target, kind query.Kind, want ...*sim.Interface) query.Answer {
	h.lab.t.Helper()
	node := h.find(target)
	if got, want := served(node), truth(kind, want); got != want {
		h.lab.t.Fatalf("%s looked %v up and got\n%s\nwant\n%s", h.name, target, got, want)
	}
	return node
}

// expectNothing fails if an endpoint is served for the target, or the lookup has trouble.
func (h *host) expectNothing(target query.Target) {
	h.lab.t.Helper()
	if node, err := h.lookup(target); err == nil && len(node.Endpoints) > 0 || err != nil && !errors.Is(err, query.ErrNotFound) {
		h.lab.t.Fatalf("%s looked %v up and got %v\n%s\nwant nothing", h.name, target, err, served(node))
	}
}

func (h *host) expectError(target query.Target, want error) {
	h.lab.t.Helper()
	if node, err := h.lookup(target); !errors.Is(err, want) {
		h.lab.t.Fatalf("%s looked %v up and got %v\n%s\nwant %q", h.name, target, err, served(node), want)
	}
}

func (h *host) expectNoConflict() {
	h.lab.t.Helper()
	for kind, count := range h.engine.Stats().Conflicts {
		if count > 0 {
			h.lab.t.Errorf("%s counts %d conflicts of kind %q; its log:\n%s", h.name, count, kind, &h.log)
		}
	}
}

func served(node query.Answer) string {
	var lines []string
	for _, e := range node.Endpoints {
		lines = append(lines, describe(e))
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

func truth(kind query.Kind, interfaces []*sim.Interface) string {
	var node query.Answer
	for _, i := range interfaces {
		node.Endpoints = append(node.Endpoints, endpointOf(i, kind))
	}
	return served(node)
}

func endpointOf(i *sim.Interface, kind query.Kind) query.Endpoint {
	state := i.State()
	e := query.Endpoint{GID: state.Addr.GID, QPN: state.Addr.QPN, LID: state.Port.LID, PKey: state.PKey, Kind: kind}
	for _, prefix := range state.Prefixes {
		if !prefix.Addr().IsLinkLocalUnicast() {
			e.IPs = append(e.IPs, prefix.Addr())
		}
	}
	return e
}

// describe leaves out the IPs of other than aware endpoints, as only those asked for are known.
func describe(e query.Endpoint) string {
	text := fmt.Sprintf("\t%v gid=%v qpn=%v lid=%v pkey=%v", e.Kind, e.GID, e.QPN, e.LID, e.PKey)
	if e.Kind == query.Aware {
		text += fmt.Sprint(" ip=", slices.SortedFunc(slices.Values(e.IPs), netip.Addr.Compare))
	}
	return text
}

func (h *host) routes(target query.Target) ([]query.Route, error) {
	return routesOf(h.engine, query.Query{Target: target})
}

func routesOf(engine *ibarp.Engine, q query.Query) ([]query.Route, error) {
	q.Routes = true
	node, err := engine.Lookup(context.Background(), q, nil)
	return node.Routes(), err
}

// expectRoutes fails unless there is one fresh route to each of these endpoints,
// and it is what the SA would say now.
func (h *host) expectRoutes(target query.Target, want ...*sim.Interface) {
	h.lab.t.Helper()
	routes, err := h.routes(target)
	if err != nil || len(routes) != len(want) {
		h.lab.t.Fatalf("%s has routes %+v, %v to %v; want %d", h.name, routes, err, target, len(want))
	}
	for _, to := range want {
		if !slices.ContainsFunc(routes, func(r query.Route) bool { return h.isTrue(r, to) }) {
			h.lab.t.Fatalf("%s has no true route to %v at LID %v: %+v", h.name, gidOf(to), to.State().Port.LID, routes)
		}
	}
}

func (h *host) isTrue(route query.Route, to *sim.Interface) bool {
	return slices.ContainsFunc(h.Interfaces(), func(from *sim.Interface) bool {
		state := from.State()
		path, ok := from.Port().PathTo(to.Port(), to.State().PKey)
		return ok && route == query.Route{Path: path, Port: state.Port.ID, Via: state.Name, Derived: route.Derived}
	})
}

// cutOff makes a host lose all its traffic, or get it again. It has no event of that.
func (h *host) cutOff(on bool) {
	for n := range h.ib {
		h.port(n).SetBlackHole(on)
	}
}

// pod adds a container with a child interface on one of a host's ports.
func (l *lab) pod(on *sim.Port, qpn hw.QPN, ip netip.Prefix) *host {
	h := l.bare()
	h.add(on, sim.InterfaceConfig{Child: true, QPN: qpn, Prefixes: []netip.Prefix{ip}})
	return h
}

// scrap ends a host for good, and leaves its ports free for another.
func (h *host) scrap() {
	h.powerOff()
	for _, i := range h.ib {
		i.Remove()
	}
}

func (h *host) publish(service string) (withdraw func()) {
	h.lab.t.Helper()
	withdraw, err := h.engine.Publish("", query.Service{Name: service, Port: 7471})
	if err != nil {
		h.lab.t.Fatal(err)
	}
	return withdraw
}
