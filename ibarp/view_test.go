package ibarp

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/internal/view"
)

var cachedQueries = map[string]*Query{
	"name":  {Target: Target{Name: "peer"}, LIDs: true},
	"IP":    {Target: Target{IP: ip("10.0.1.2")}},
	"GUID":  {Target: Target{GUID: 0x20}},
	"group": {Group: Group{IPs: []netip.Addr{ip("10.0.0.2"), ip("10.0.1.2")}}},
}

// cachedLookup returns a lookup of peerRecord's node.
func cachedLookup(tb testing.TB, q *Query) func() {
	f, ctx := newFixture(tb, Config{Refresh: time.Hour}), tb.Context()
	f.hear(ib0, hw.Multicast, peerRecord())
	var n Node
	return func() {
		onStack := *q
		if err := f.Lookup(ctx, &onStack, &n); err != nil || len(n.Endpoints) != 2 {
			tb.Fatalf("Lookup found %d endpoints: %v", len(n.Endpoints), err)
		}
	}
}

func TestCachedLookupAllocatesNothing(t *testing.T) {
	for by, q := range cachedQueries {
		if allocs := testing.AllocsPerRun(100, cachedLookup(t, q)); allocs != 0 {
			t.Errorf("by %s: %v allocations", by, allocs)
		}
	}
}

func BenchmarkCachedLookup(b *testing.B) {
	for by, q := range cachedQueries {
		b.Run(by, func(b *testing.B) {
			lookup := cachedLookup(b, q)
			b.ReportAllocs()
			for b.Loop() {
				lookup()
			}
		})
	}
}

func TestCachedLookupTakesNoLock(t *testing.T) {
	for _, q := range cachedQueries {
		f := newFixture(t, Config{})
		f.hear(ib0, hw.Multicast, peerRecord())
		for range 2 {
			if err := f.Lookup(t.Context(), q, new(Node)); err != nil {
				t.Fatal(err)
			}
			f.mu.TryLock() // for good: a second lookup that wanted it would never return
		}
	}
}

// A keptAnswer is what a layer above would keep.
type keptAnswer struct {
	query Query
	node  Node
	lease *view.Lease
}

func randomQuery(r *rand.Rand) Query {
	d, other := newDraw(r), newDraw(r)
	q := Query{Target: []Target{{IP: d.ip}, {Name: d.name}, {GUID: d.guid | 1<<56}}[r.IntN(3)], LIDs: r.IntN(2) == 0}
	if port := other.guid | 1<<56; r.IntN(3) == 0 {
		q.Target.Name, q.Group = "", Group{GUID: port, IPs: []netip.Addr{d.ip, other.ip}[:r.IntN(3)], Ports: []hw.GUID{port}}
		q.Group.Endpoints = []Endpoint{{GID: hw.NewGID(hw.DefaultPrefix, port), LID: 9}}[:r.IntN(2)]
	}
	return q
}

// questions counts those that are open on the fabric, and those ever put to the SA.
func (f *fixture) questions() [2]uint64 {
	synctest.Wait()
	s := f.Stats()
	return [2]uint64{uint64(s.Pending), s.PathLatency.Count + s.PathQueries["no_access"]}
}

func TestAnswerIsWhatALookupWouldGiveWhileItsLeaseHolds(t *testing.T) {
	compared := 0
	for seed := range uint64(20) {
		running(t, func(t *testing.T, f *fixture) {
			r := rand.New(rand.NewPCG(seed, 2))
			impatient, cancel := context.WithCancel(t.Context())
			cancel()
			var kept []keptAnswer
			for step := range 200 {
				f.hear(ib0+hw.InterfaceID(r.IntN(2)), hw.Delivery(r.IntN(3)), randomMessage(r))
				f.disturb(r, randomQuery(r).Target)
				f.sa.Store(uint32(r.IntN(20)))
				time.Sleep(time.Duration(r.ExpFloat64() * float64(time.Second) * float64(1+seed%3*5)))
				synctest.Wait()
				kept = slices.DeleteFunc(kept, func(k keptAnswer) bool { return !k.lease.Holds() })
				for _, k := range kept {
					var fresh Node
					ctx, _ := view.Begin(impatient) // under which no kept answer is used
					asked := f.questions()
					err := f.Lookup(ctx, &k.query, &fresh)
					if diff := cmp.Diff(k.node, fresh, cmpopts.EquateComparable(netip.Addr{}), cmpopts.EquateEmpty()); diff != "" || err != nil {
						t.Fatalf("seed %d, step %d: %+v gives %v (-kept +fresh):\n%s", seed, step, k.query, err, diff)
					}
					if compared++; f.questions() != asked {
						t.Fatalf("seed %d, step %d: %+v is kept, but is due to be checked", seed, step, k.query)
					}
				}
				for range 4 {
					k := keptAnswer{query: randomQuery(r)}
					var ctx context.Context
					ctx, k.lease = view.Begin(impatient)
					_ = f.Lookup(ctx, &k.query, &k.node)
					synctest.Wait()
					kept = append(kept, k)
				}
			}
		})
	}
	if compared < 1000 {
		t.Errorf("only %d answers were kept for long enough to compare", compared)
	}
}

// crowdedFixture has so many dual-port peers, and returns a query for each.
func crowdedFixture(tb testing.TB, peers int) (*fixture, []Query) {
	f, queries := newFixture(tb, Config{Refresh: time.Hour}), make([]Query, peers)
	for n := range peers {
		m := peerRecord()
		m.GUID, m.Record.Name = hw.GUID(0x100+2*n), fmt.Sprint("peer", n)
		for rail := range m.Record.Endpoints {
			m.Record.Endpoints[rail] = wire.Endpoint{
				Addr: portAddr(m.GUID + hw.GUID(rail)), LID: 7, Up: true, IPs: []netip.Addr{netip.AddrFrom4([4]byte{10, byte(1 + rail), byte(n >> 8), byte(n)})},
			}
		}
		for rail, ep := range m.Record.Endpoints {
			m.Sender = ep.Addr
			f.hear(ib0+hw.InterfaceID(rail), hw.Multicast, m)
		}
		queries[n].Target.Name = m.Record.Name
	}
	rand.New(rand.NewPCG(1, 1)).Shuffle(peers, func(i, j int) { queries[i], queries[j] = queries[j], queries[i] })
	return f, queries
}

// medianRatio runs two pieces of work in turn, and compares the times that they take.
func medianRatio(b *testing.B, numerator, denominator func()) float64 {
	took := func(work func()) float64 {
		start := time.Now()
		work()
		return time.Since(start).Seconds()
	}
	var ratios []float64
	for b.Loop() {
		ratios = append(ratios, took(numerator)/took(denominator))
	}
	b.ReportMetric(0, "ns/op")
	return slices.Sorted(slices.Values(ratios))[len(ratios)/2]
}

// BenchmarkTwoCores holds warm lookups a second on two cores against one. The target is 1.8.
func BenchmarkTwoCores(b *testing.B) {
	if runtime.GOMAXPROCS(0) < 2 {
		b.Skip("needs two cores")
	}
	f, queries := crowdedFixture(b, 50_000)
	ctx := b.Context()
	lookUp := func(some []Query) {
		var n Node
		for range 4 {
			for i := range some {
				if err := f.Lookup(ctx, &some[i], &n); err != nil || len(n.Endpoints) != 2 {
					b.Errorf("Lookup found %d endpoints: %v", len(n.Endpoints), err)
					return
				}
			}
		}
	}
	lookUp(queries)
	runtime.GC()
	b.ReportMetric(medianRatio(b, func() { lookUp(queries) }, func() {
		var both sync.WaitGroup
		both.Go(func() { lookUp(queries[:len(queries)/2]) })
		lookUp(queries[len(queries)/2:])
		both.Wait()
	}), "ratio")
}

// BenchmarkLocalAddress holds the time for which a new local address takes the
// lock with 50,000 peers in the cache against that with 50.
func BenchmarkLocalAddress(b *testing.B) {
	readdress := func(peers int) func() {
		f, _ := crowdedFixture(b, peers)
		return func() {
			for _, prefix := range []string{"10.1.0.1/16", "10.0.0.1/24"} {
				observer{f.Engine}.InterfacesChanged([]hw.Interface{localInterface(ib0, prefix), localInterface(ib1, "10.0.1.1/24")})
			}
		}
	}
	b.ReportMetric(medianRatio(b, readdress(50_000), readdress(50)), "ratio")
}
