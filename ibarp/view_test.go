package ibarp

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/view"
)

// A keptAnswer is what a layer above would keep.
type keptAnswer struct {
	query query.Query
	node  query.Answer
	err   error
	lease *view.Lease
}

func randomQuery(r *rand.Rand) query.Query {
	d, other := newDraw(r), newDraw(r)
	q := query.Query{Target: []query.Target{{IP: d.ip}, {Name: d.name}, {GUID: d.guid | 1<<56}}[r.IntN(3)], LIDs: r.IntN(2) == 0}
	if port := other.guid | 1<<56; r.IntN(3) == 0 {
		q.Target.Name = ""
		q.Host = query.Host{GUID: port, IPs: []netip.Addr{d.ip, other.ip}[:r.IntN(3)], Ports: []hw.GUID{port}[:r.IntN(2)]}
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
					asked := f.questions()
					fresh, err := f.Lookup(impatient, k.query, nil)
					fresh.Began = k.node.Began
					if diff := cmp.Diff(k.node, fresh, cmpopts.EquateComparable(netip.Addr{}), cmpopts.EquateEmpty()); diff != "" || !errors.Is(err, k.err) {
						t.Fatalf("seed %d, step %d: %+v gives %v (-kept +fresh):\n%s", seed, step, k.query, err, diff)
					}
					compared++
					if f.questions() != asked {
						t.Fatalf("seed %d, step %d: %+v is kept, but is due to be checked", seed, step, k.query)
					}
				}
				for range 4 {
					k := keptAnswer{query: randomQuery(r), lease: view.NewLease()}
					k.node, k.err = f.Lookup(impatient, k.query, k.lease)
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

// crowdedFixture has so many dual-port peers.
func crowdedFixture(tb testing.TB, peers int) *fixture {
	f := newFixture(tb, Config{Refresh: time.Hour})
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
	}
	return f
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

// BenchmarkLocalAddress holds the time for which a new local address takes the
// lock with 50,000 peers in the cache against that with 50.
func BenchmarkLocalAddress(b *testing.B) {
	readdress := func(peers int) func() {
		f := crowdedFixture(b, peers)
		return func() {
			for _, prefix := range []string{"10.1.0.1/16", "10.0.0.1/24"} {
				observer{f.Engine}.InterfacesChanged([]hw.Interface{localInterface(ib0, prefix), localInterface(ib1, "10.0.1.1/24")})
			}
		}
	}
	b.ReportMetric(medianRatio(b, readdress(50_000), readdress(50)), "ratio")
}
