package ibarp

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// A draw is one of few values each, so that operations collide often.
type draw struct {
	guid      hw.GUID
	name      string
	addr      hw.Addr
	partition hw.PKey
	ip        netip.Addr
}

func newDraw(r *rand.Rand) draw {
	d := draw{
		guid: hw.GUID(1 + r.IntN(4)), name: fmt.Sprint("n", r.IntN(3)), addr: portAddr(hw.GUID(1 + r.IntN(3))),
		partition: hw.DefaultPKey - hw.PKey(r.IntN(2)), ip: netip.AddrFrom4([4]byte{10, 0, 0, byte(r.IntN(6))}),
	}
	d.addr.QPN += hw.QPN(r.IntN(3))
	return d
}

// randomMessage is well formed, but apt to contradict all that came before.
func randomMessage(r *rand.Rand) *wire.Message {
	peer := func() draw {
		d := newDraw(r)
		d.addr.GID[8] = 1
		return d
	}
	d := peer()
	m := &wire.Message{Kind: wire.Kind(r.IntN(3)), Sender: d.addr, SenderIP: d.ip, Questions: []query.Target{{IP: peer().ip}}}
	if r.IntN(2) == 0 {
		m.Sender.Flags = hw.Flags(r.IntN(2)) * hw.FlagAware
		return m
	}
	m.Kind, m.Extended, m.GUID, m.Parts = wire.Kind(r.IntN(4)), true, peer().addr.GID.GUID(), 1
	m.Record = wire.Record{Incarnation: wire.Incarnation(1 + r.IntN(3)), Sequence: wire.Sequence(r.IntN(4)), Name: d.name}
	for i := range 1 + r.IntN(3) {
		m.Record.Endpoints = append(m.Record.Endpoints, wire.Endpoint{
			Addr: d.addr, LID: hw.LID(1 + r.IntN(2)), Up: i == 0 || r.IntN(2) == 0, IPs: []netip.Addr{d.ip, peer().ip}[:r.IntN(3)],
		})
		d = peer()
	}
	return m
}

// disturb does one of the things that take entries away while lookups hold them.
func (f *fixture) disturb(r *rand.Rand, target query.Target) {
	switch r.IntN(30) {
	case 0:
		f.Flush(target)
	case 1:
		f.Reconfigure(Config{Name: "self", Capacity: 1 + r.IntN(6)})
	case 2:
		_, _ = f.RoutesTo(f.tb.Context(), query.Query{}, nil, []query.Port{{GUID: target.GUID}})
	case 3:
		interfaces := []hw.Interface{localInterface(ib0, "10.0.0.1/24"), localInterface(ib1, "10.0.1.1/24")}
		interfaces[r.IntN(2)].Carrier = r.IntN(2) == 0
		interfaces[1].PKey -= hw.PKey(r.IntN(2))
		observer{f.Engine}.InterfacesChanged(interfaces[:1+r.IntN(2)])
	}
}

func TestContradictoryTrafficKeepsTheCacheSoundAndDiesDown(t *testing.T) {
	for seed := range uint64(100) {
		running(t, func(t *testing.T, f *fixture) {
			r := rand.New(rand.NewPCG(seed, 1))
			for step := range 150 {
				f.hear(ib0+hw.InterfaceID(r.IntN(2)), hw.Delivery(r.IntN(3)), randomMessage(r))
				d := newDraw(r)
				target := []query.Target{{IP: d.ip}, {Name: d.name}, {GUID: d.guid | 1<<56}}[r.IntN(3)]
				go func() { _, _ = f.Lookup(t.Context(), query.Query{Target: target, LIDs: true}, nil) }()
				f.disturb(r, target)
				time.Sleep(time.Duration(r.IntN(200)) * time.Millisecond)
				if err := f.checkIndexes(); err != nil {
					t.Fatalf("seed %d, step %d: %v", seed, step, err)
				}
			}
			time.Sleep(10 * time.Second)
			f.takeSent()
			time.Sleep(time.Minute)
			if all := f.takeSent(); len(all) > 0 || f.Stats().Pending > 0 {
				t.Fatalf("seed %d: still sending %+v", seed, all)
			}
		})
	}
}

func TestEvictionPrefersNodesThatNobodyAskedFor(t *testing.T) {
	f := newFixture(t, Config{Capacity: 2})
	f.hear(ib0, hw.Multicast, peerRecord())
	if _, err := f.Lookup(t.Context(), query.Query{Target: query.Target{Name: "peer"}}, nil); err != nil {
		t.Fatal(err)
	}
	for n := range 100 {
		f.hear(ib0, hw.Broadcast, kernelARP(portAddr(hw.GUID(0x100+n)), fmt.Sprint("10.0.0.", 100+n)))
	}
	f.wantCache("163/ legacy port=163 lid=0 [10.0.0.199] [ib0]", peerPort1, peerPort2)
	if got := f.Stats().Evictions; got != 99 {
		t.Errorf("%d evictions, want 99", got)
	}
}
