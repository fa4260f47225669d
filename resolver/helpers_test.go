package resolver

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/inventory"
)

// A world is a simulated fabric with two rails, in virtual time. Host n has the
// IPs 10.0.0.n and 10.0.1.n, the port GUIDs 0xn1 and 0xn2, and the LIDs n1 and n2.
// Host 1 is the asker.
type world struct {
	*testing.T
	fabric *sim.Fabric
	self   *sim.Host
	rails  [2]*sim.Rail
	engine *ibarp.Engine
}

func inWorld(t *testing.T, cfg ibarp.Config, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, fabric: sim.New(1)}
		w.rails = [2]*sim.Rail{w.fabric.AddRail(0), w.fabric.AddRail(0)}
		w.self = w.legacy(1)
		w.engine = w.start(w.self, cfg)
		test(w)
	})
}

func (w *world) legacy(n int) *sim.Host {
	h := w.fabric.AddHost()
	for i, rail := range w.rails {
		port := h.AddPort(rail, sim.PortConfig{GUID: hw.GUID(n<<4 + i + 1), LID: hw.LID(n*10 + i + 1)})
		h.AddInterface(port, sim.InterfaceConfig{Prefixes: prefixes(fmt.Sprintf("10.0.%d.%d/24", i, n))})
	}
	return h
}

func (w *world) aware(n int, name string) *sim.Host {
	h := w.legacy(n)
	w.start(h, ibarp.Config{Name: name})
	return h
}

func (w *world) start(h *sim.Host, cfg ibarp.Config) *ibarp.Engine {
	engine := ibarp.New(h, cfg)
	var running sync.WaitGroup
	running.Go(func() {
		if err := engine.Run(w.Context()); err != nil {
			w.Error(err)
		}
	})
	w.Cleanup(running.Wait)
	time.Sleep(10 * time.Second) // until its announcements are over
	return engine
}

func (w *world) resolver(upstream askFunc, files ...string) *Resolver {
	return New(Config{Engine: w.engine, Upstream: Upstream{Ask: upstream}, Inventory: source(w.T, files...)})
}

func source(t *testing.T, texts ...string) *inventory.Source {
	t.Helper()
	var paths []string
	for _, text := range texts {
		path := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		paths = append(paths, path)
	}
	s, err := inventory.Open(inventory.Config{Files: paths})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func prefixes(s string) []netip.Prefix { return []netip.Prefix{netip.MustParsePrefix(s)} }

func portOf(h *sim.Host, rail int) *sim.Port { return h.Interfaces()[rail].Port() }

// dump returns what ibnetdiscover -p once said of host n, whose LIDs have since moved from 9n1 and 9n2.
func dump(name string, n int) string {
	const line = "CA 9%[2]d%[3]d 1 0x%[2]d%[3]d 4x EDR - SW 1 1 0xfff ( '%[1]s HCA-%[3]d' - 'leaf' )\n"
	return fmt.Sprintf(line, name, n, 1) + fmt.Sprintf(line, name, n, 2)
}

type askFunc = func(ctx context.Context, name string) ([]netip.Addr, time.Duration, error)

// site is an upstream that has the given addresses for each name.
func site(zone map[string]string) askFunc {
	return func(_ context.Context, name string) (ips []netip.Addr, _ time.Duration, _ error) {
		for ip := range strings.FieldsSeq(zone[name]) {
			ips = append(ips, netip.MustParseAddr(ip))
		}
		return ips, time.Minute, nil
	}
}

// target reads an IP, a GUID after 0x, or a name.
func target(s string) query.Target {
	if ip, err := netip.ParseAddr(s); err == nil {
		return query.Target{IP: ip}
	}
	if guid, err := hw.ParseGUID(s); err == nil && strings.HasPrefix(s, "0x") {
		return query.Target{GUID: guid}
	}
	return query.Target{Name: s}
}

// ask looks a target up. The query says how much is wanted.
func ask(ctx context.Context, r *Resolver, what string, q query.Query) (*query.Answer, error) {
	q.Target = target(what)
	node, err := r.Lookup(ctx, q, nil)
	return &node, err
}

func askRoutes(ctx context.Context, r *Resolver, what string) ([]query.Route, error) {
	node, err := ask(ctx, r, what, query.Query{Routes: true})
	return node.Routes(), err
}

func lookup(t *testing.T, r *Resolver, what string, q query.Query) *query.Answer {
	t.Helper()
	node, err := ask(t.Context(), r, what, q)
	if err != nil {
		t.Fatalf("%s: %v", what, err)
	}
	return node
}

func show(node *query.Answer) []string {
	var lines []string
	for _, e := range node.Endpoints {
		lines = append(lines, fmt.Sprintf("%s %s lid=%d %v", e.Kind, e.GID, e.LID, e.IPs))
	}
	return lines
}

// wantEndpoints checks a target's whole records, in any order.
func wantEndpoints(t *testing.T, r *Resolver, what string, want ...string) *query.Answer {
	t.Helper()
	node := lookup(t, r, what, query.Query{LIDs: true})
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(show(node)))); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
	return node
}

func wantFirst(t *testing.T, node *query.Answer, port hw.GUID) {
	t.Helper()
	if len(node.Endpoints) == 0 || node.Endpoints[0].GID.GUID() != port {
		t.Errorf("got %q, want port %s first", show(node), port)
	}
}

func wantName(t *testing.T, r *Resolver, what, want string) {
	t.Helper()
	if got := lookup(t, r, what, query.Query{Named: true}).Name; got != want {
		t.Errorf("%s is named %q, want %q", what, got, want)
	}
}

func wantError(t *testing.T, r *Resolver, what string, want error) {
	t.Helper()
	if _, err := ask(t.Context(), r, what, query.Query{LIDs: true}); !errors.Is(err, want) {
		t.Errorf("%s: got error %v, want %v", what, err, want)
	}
}

// both returns the records of host n's two endpoints, as the fabric has them.
func both(kind query.Kind, n int) []string {
	return []string{
		fmt.Sprintf("%s fe80::%[2]d1 lid=%[2]d1 [10.0.0.%[2]d]", kind, n),
		fmt.Sprintf("%s fe80::%[2]d2 lid=%[2]d2 [10.0.1.%[2]d]", kind, n),
	}
}
