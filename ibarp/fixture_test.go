package ibarp

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// These tests feed one engine by hand. Those of whole clusters are in simcluster.

var ip = netip.MustParseAddr

const (
	ib0 hw.InterfaceID = iota + 1
	ib1
)

func portAddr(port hw.GUID) hw.Addr {
	return hw.Addr{QPN: 0x48, GID: hw.NewGID(hw.DefaultPrefix, port)}
}

func flagged(addr hw.Addr) hw.Addr {
	addr.Flags |= hw.FlagAware
	return addr
}

func localInterface(id hw.InterfaceID, prefix string) hw.Interface {
	return hw.Interface{
		ID: id, Name: fmt.Sprint("ib", int(id-ib0)), Addr: portAddr(hw.GUID(id)), Carrier: true,
		Broadcast: hw.BroadcastGroup(hw.DefaultPKey), PKey: hw.DefaultPKey,
		Port:     hw.Port{ID: hw.PortID{Device: "mlx5_0", Number: uint8(id)}, State: hw.PortActive, LID: 1},
		Prefixes: []netip.Prefix{netip.MustParsePrefix(prefix)},
	}
}

// A fixture is node "self", with GUID 1, 10.0.0.1/24 on ib0 and 10.0.1.1/24 on ib1. It is its own hw.Host.
type fixture struct {
	*Engine
	tb   testing.TB
	sent chan sent
	// sa is 0 for no access to the SA, 1 for "no records", 2 for another LID, and more for the usual one.
	sa atomic.Uint32
}

type sent struct {
	to hw.Addr
	wire.Message
}

func newFixture(tb testing.TB, cfg Config) *fixture {
	f := &fixture{tb: tb, sent: make(chan sent, 1024)}
	cfg.Name = "self"
	f.Engine = New(fixtureHost{f}, cfg)
	observer{f.Engine}.InterfacesChanged([]hw.Interface{localInterface(ib0, "10.0.0.1/24"), localInterface(ib1, "10.0.1.1/24")})
	return f
}

// running gives test an engine that has finished announcing itself, in virtual time.
func running(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Config{})
		go func() {
			if err := f.Run(t.Context()); err != nil {
				t.Error(err)
			}
		}()
		time.Sleep(10 * time.Second)
		f.takeSent()
		test(t, f)
	})
}

type fixtureHost struct{ *fixture }

func (fixtureHost) Watch(ctx context.Context, _ hw.Observer) error {
	<-ctx.Done()
	return nil
}

func (fixtureHost) Solicit(hw.InterfaceID, netip.Addr) error { return nil }

func (fixtureHost) QueryPathTable(context.Context, hw.TableQuery) ([]hw.Path, error) {
	return nil, hw.ErrNoSAAccess
}

func (fixtureHost) QueryLID(context.Context, hw.PortID, hw.LID) (hw.NodeRecord, error) {
	return hw.NodeRecord{}, hw.ErrNoSAAccess
}

func (h fixtureHost) QueryPath(_ context.Context, q hw.PathQuery) (hw.Path, error) {
	switch h.sa.Load() {
	case 0:
		return hw.Path{}, hw.ErrNoSAAccess
	case 1:
		return hw.Path{}, hw.ErrNoPath
	}
	return hw.Path{SGID: q.SGID, DGID: q.DGID, PKey: q.PKey, DLID: hw.LID(min(h.sa.Load(), 3))}, nil
}

func (h fixtureHost) Send(_ hw.InterfaceID, to hw.Addr, arp []byte) error {
	s := sent{to: to}
	if err := s.Decode(arp); err != nil {
		h.tb.Errorf("the engine sent %x: %v", arp, err)
	}
	select {
	case h.sent <- s:
	default:
	}
	return nil
}

func (f *fixture) takeSent() (all []sent) {
	for synctest.Wait(); len(f.sent) > 0; {
		all = append(all, <-f.sent)
	}
	return all
}

func (f *fixture) hear(on hw.InterfaceID, by hw.Delivery, m *wire.Message) {
	observer{f.Engine}.Received(hw.Packet{Interface: on, Delivery: by, ARP: m.Append(nil)})
}

// kernelARP is a request for an IP that is none of ours.
func kernelARP(sender hw.Addr, senderIP string) *wire.Message {
	m := &wire.Message{Sender: sender, Questions: []query.Target{{IP: ip("10.0.0.254")}}}
	if senderIP != "" {
		m.SenderIP = ip(senderIP)
	}
	return m
}

// peerRecord is a reply from node "peer", GUID 0x20, with 10.0.0.2 on port 0x21 and 10.0.1.2 on port 0x22.
func peerRecord() *wire.Message {
	return &wire.Message{
		Kind: wire.Reply, Sender: portAddr(0x21), Extended: true, GUID: 0x20, Parts: 1,
		Record: wire.Record{Incarnation: 5, Sequence: 1, Name: "peer", Endpoints: []wire.Endpoint{
			{Addr: portAddr(0x21), LID: 7, Up: true, IPs: []netip.Addr{ip("10.0.0.2")}},
			{Addr: portAddr(0x22), LID: 8, Up: true, IPs: []netip.Addr{ip("10.0.1.2")}},
		}},
	}
}

// wantCache compares level 2 with a line for each endpoint.
func (f *fixture) wantCache(want ...string) {
	f.tb.Helper()
	var got []string
	for _, entry := range f.Entries(query.Target{}) {
		for _, ep := range entry.Endpoints {
			got = append(got, fmt.Sprintf("%x/%s %s port=%x lid=%d %v %v",
				uint64(entry.GUID), entry.Name, ep.Kind, uint64(ep.GID.GUID()), ep.LID, ep.IPs, ep.Reached))
		}
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		f.tb.Errorf("the cache holds\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
	if err := f.checkIndexes(); err != nil {
		f.tb.Error(err)
	}
}

func (f *fixture) wantDrops(reason neigh.Drop, want uint64) {
	f.tb.Helper()
	if got := f.Stats().Drops[string(reason)]; got != want {
		f.tb.Errorf("%d packets dropped as %s, want %d", got, reason, want)
	}
}

// checkIndexes holds level 1, the names and the ports against level 2.
func (f *fixture) checkIndexes() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	index := &f.core.Cache.Index
	var ips, endpoints int
	for _, guid := range index.GUIDs() {
		n := index.Node(guid)
		if n.GUID != guid || len(n.Endpoints) == 0 || n.Name != "" && index.Named(n.Name) != n {
			return fmt.Errorf("node %v is empty or misfiled", guid)
		}
		for _, ep := range n.Endpoints {
			endpoints, ips = endpoints+1, ips+len(ep.IPs)
			misfiled := slices.ContainsFunc(ep.IPs, func(ip netip.Addr) bool { return index.Holder(ip, ep.Partition) != ep })
			if misfiled || ep.Node != n || index.Endpoint(ep.Addr(), ep.Partition) != ep {
				return fmt.Errorf("endpoint %v is misfiled", ep)
			}
		}
	}
	if gotIPs, _, gotEndpoints := index.Size(); gotIPs != ips || gotEndpoints != endpoints {
		return fmt.Errorf("%d IPs and %d endpoints, want %d and %d", gotIPs, gotEndpoints, ips, endpoints)
	}
	return nil
}
