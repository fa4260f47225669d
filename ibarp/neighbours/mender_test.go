package neighbours_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/neighbours"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

var (
	peerIP   = netip.MustParseAddr("10.0.0.2")
	peerIPv6 = netip.MustParseAddr("fd00::2")
	// oldAddr is that of an adapter which is gone.
	oldAddr = hw.Addr{GID: hw.NewGID(hw.DefaultPrefix, 0xdead), QPN: 0x48}
)

// A cluster has a host with an engine and a Mender, and a peer that has neither yet.
type cluster struct {
	t         *testing.T
	fabric    *sim.Fabric
	rail      *sim.Rail
	own, peer *sim.Interface
	engine    *ibarp.Engine
	mender    *neighbours.Mender
	host      *countingHost
}

// A countingHost counts the Mender's requests, and can lose them. It can also be late with the kernel's news.
type countingHost struct {
	*sim.Host
	requests atomic.Int64
	isMute   atomic.Bool
	isLate   atomic.Bool
}

func (h *countingHost) WatchNeighbours(ctx context.Context, o hw.NeighbourObserver) error {
	return h.Host.WatchNeighbours(ctx, lateObserver{o, h})
}

type lateObserver struct {
	hw.NeighbourObserver
	host *countingHost
}

func (o lateObserver) NeighbourChanged(entry hw.NeighbourEntry) {
	if o.host.isLate.Load() {
		time.Sleep(5 * time.Millisecond)
	}
	o.NeighbourObserver.NeighbourChanged(entry)
}

func (h *countingHost) Send(from hw.InterfaceID, to hw.Addr, arp []byte) error {
	h.requests.Add(1)
	if h.isMute.Load() {
		return nil
	}
	return h.Host.Send(from, to, arp)
}

func run(t *testing.T, test func(*cluster)) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{t: t, fabric: sim.New(1)}
		c.fabric.SetConditions(sim.Conditions{Delay: time.Millisecond})
		c.rail = c.fabric.AddRail(hw.DefaultPrefix)
		c.own = c.addHost("10.0.0.1/16", "fd00::1/64")
		c.peer = c.addHost("10.0.0.2/16", "fd00::2/64")
		c.engine = c.startEngine(c.own, "self")
		c.host = &countingHost{Host: c.own.Host()}
		c.mender = neighbours.NewMender(c.host, c.own.Host(), c.engine, slog.New(slog.DiscardHandler))
		go c.mender.Run(t.Context())
		time.Sleep(time.Minute)
		test(c)
	})
}

func (c *cluster) addHost(prefixes ...string) *sim.Interface {
	var cfg sim.InterfaceConfig
	for _, prefix := range prefixes {
		cfg.Prefixes = append(cfg.Prefixes, netip.MustParsePrefix(prefix))
	}
	h := c.fabric.AddHost()
	return h.AddInterface(h.AddPort(c.rail, sim.PortConfig{}), cfg)
}

func (c *cluster) startEngine(on *sim.Interface, name string) *ibarp.Engine {
	engine := ibarp.New(on.Host(), ibarp.Config{Name: name, Seed: uint64(on.State().Addr.GID.GUID())})
	go func() {
		if err := engine.Run(c.t.Context()); err != nil {
			c.t.Error(err)
		}
	}()
	<-engine.Started()
	return engine
}

// startQuietPeer starts the peer's engine, and lets what was heard of it grow old.
func (c *cluster) startQuietPeer() {
	c.startEngine(c.peer, "peer")
	time.Sleep(time.Hour)
}

func (c *cluster) lookUpPeer() {
	c.t.Helper()
	_, err := c.engine.Lookup(context.Background(), query.Query{Target: query.Target{Name: "peer"}}, nil)
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) wantEntry(ip netip.Addr, want hw.Addr) {
	c.t.Helper()
	if got := c.own.Neighbour(ip); got != want {
		c.t.Errorf("the kernel has %v for %v, want %v", got, ip, want)
	}
}

func (c *cluster) wantWork(requests int64, stats neighbours.Stats) {
	c.t.Helper()
	if got := c.host.requests.Load(); got != requests {
		c.t.Errorf("the mender has sent %d ARP requests, want %d", got, requests)
	}
	if got := c.mender.Stats(); got != stats {
		c.t.Errorf("the mender has counted %+v, want %+v", got, stats)
	}
}

func TestALookupMendsWrongEntries(t *testing.T) {
	run(t, func(c *cluster) {
		c.startQuietPeer()
		c.own.SetNeighbour(peerIP, oldAddr)
		c.own.SetNeighbour(peerIPv6, oldAddr)
		time.Sleep(time.Minute)
		c.wantEntry(peerIP, oldAddr) // The engine's word is too old to act on.

		c.lookUpPeer()
		time.Sleep(100 * time.Millisecond)
		c.wantEntry(peerIP, c.peer.State().Addr)
		c.wantEntry(peerIPv6, c.peer.State().Addr)
		time.Sleep(time.Hour)
		c.wantWork(1, neighbours.Stats{Mended: 2})
	})
}

func TestAnAnnouncementMendsAWrongEntry(t *testing.T) {
	run(t, func(c *cluster) {
		c.startQuietPeer()
		c.own.SetNeighbour(peerIP, c.peer.State().Addr)
		time.Sleep(time.Minute)

		c.peer.SetQPN(0x99, hw.FlagConnected)
		time.Sleep(time.Second)
		c.wantEntry(peerIP, c.peer.State().Addr)
		c.wantWork(1, neighbours.Stats{Mended: 1})
	})
}

// A ready answer does not reach the engine, so the entry must be mended with no further lookup.
func TestAnEntryThatTurnsWrongAfterTheLookupIsMendedOnceItsLockEnds(t *testing.T) {
	run(t, func(c *cluster) {
		c.startQuietPeer()
		c.lookUpPeer()
		c.own.SetNeighbour(peerIP, oldAddr)
		time.Sleep(1100 * time.Millisecond)
		c.wantEntry(peerIP, c.peer.State().Addr)
	})
}

func TestALegacyHostsEntryIsMended(t *testing.T) {
	run(t, func(c *cluster) {
		_, err := c.engine.Lookup(context.Background(), query.Query{Target: query.Target{IP: peerIP}}, nil)
		if err != nil {
			t.Fatal(err)
		}
		c.own.SetNeighbour(peerIP, oldAddr)
		time.Sleep(1100 * time.Millisecond)
		c.wantEntry(peerIP, c.peer.State().Addr)
	})
}

func TestRightAndFailedEntriesCostNothing(t *testing.T) {
	otherFlags := func(c *cluster) hw.Addr {
		addr := c.peer.State().Addr
		addr.Flags = 0
		return addr
	}
	for name, entry := range map[string]func(*cluster) hw.Addr{
		"right":       func(c *cluster) hw.Addr { return c.peer.State().Addr },
		"other flags": otherFlags,
		"failed":      func(*cluster) hw.Addr { return hw.Addr{} },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				c.startQuietPeer()
				c.own.SetNeighbour(peerIP, entry(c))
				c.lookUpPeer()
				time.Sleep(time.Hour)
				c.wantWork(0, neighbours.Stats{})
			})
		})
	}
}

func TestAPermanentEntryIsLeftAloneAndReportedOnce(t *testing.T) {
	run(t, func(c *cluster) {
		c.startQuietPeer()
		c.own.FixNeighbour(peerIP, oldAddr)
		for range 3 {
			c.lookUpPeer()
			time.Sleep(10 * time.Second)
		}
		c.wantEntry(peerIP, oldAddr)
		c.wantWork(0, neighbours.Stats{Permanent: 1})
	})
}

func TestTheMenderGivesUpUntilTheNextLookup(t *testing.T) {
	run(t, func(c *cluster) {
		c.startQuietPeer()
		c.host.isMute.Store(true)
		c.own.SetNeighbour(peerIP, oldAddr)
		c.lookUpPeer()
		time.Sleep(time.Hour)
		c.wantWork(6, neighbours.Stats{Failed: 1})

		c.host.isMute.Store(false)
		c.lookUpPeer()
		time.Sleep(100 * time.Millisecond)
		c.wantWork(7, neighbours.Stats{Failed: 1, Mended: 1})
	})
}

// A floating IP is often announced by its new host before the old one has let it go.
func TestAMovingIPIsNotHandedBackToItsOldHolder(t *testing.T) {
	run(t, func(c *cluster) {
		c.startQuietPeer()
		c.own.SetNeighbour(peerIP, c.peer.State().Addr)
		c.lookUpPeer()

		successor := c.addHost("10.0.0.2/16")
		successor.KernelAnnounce()
		time.Sleep(3 * time.Second)
		c.peer.RemoveIP(peerIP)
		time.Sleep(time.Second)
		c.wantEntry(peerIP, successor.State().Addr)
	})
}

func TestManyAnnouncedChangesArePacedButALookupDoesNotQueue(t *testing.T) {
	run(t, func(c *cluster) {
		const peers = 100
		c.startQuietPeer()
		c.own.SetNeighbour(peerIP, oldAddr)
		var rack []*sim.Interface
		for n := range peers {
			rack = append(rack, c.addHost(fmt.Sprintf("10.0.1.%d/16", n+1)))
			c.own.SetNeighbour(rack[n].State().Prefixes[0].Addr(), oldAddr)
		}
		time.Sleep(time.Minute)
		for n, peer := range rack {
			c.startEngine(peer, fmt.Sprint("rack", n))
		}
		time.Sleep(time.Second)
		if sent := c.host.requests.Load(); sent > 32+20 {
			t.Errorf("%d requests in the first second", sent)
		}

		c.lookUpPeer()
		time.Sleep(100 * time.Millisecond)
		c.wantEntry(peerIP, c.peer.State().Addr)
		time.Sleep(10 * time.Second)
		c.wantWork(peers+1, neighbours.Stats{Mended: peers + 1})
	})
}

func TestTheMenderAddsNoAllocationToALookup(t *testing.T) {
	run(t, func(c *cluster) {
		plain := c.startEngine(c.addHost("10.0.0.3/16", "fd00::3/64"), "plain")
		c.startQuietPeer()
		c.own.SetNeighbour(peerIP, c.peer.State().Addr)
		c.lookUpPeer()
		with := testing.AllocsPerRun(100, c.lookUpPeer)

		c.engine = plain
		c.lookUpPeer()
		if without := testing.AllocsPerRun(100, c.lookUpPeer); with > without {
			t.Errorf("a lookup makes %v allocations, and %v with no mender", with, without)
		}
	})
}

// A legacy peer's reply fills the kernel's entry just before the Mender writes it. The news of that can come after the write.
func TestAnEntryStaysOursThoughOlderNewsOfItComesLate(t *testing.T) {
	run(t, func(c *cluster) {
		c.fabric.SetConditions(sim.Conditions{Delay: time.Millisecond, ReadTime: time.Millisecond})
		c.host.isLate.Store(true)
		c.mender.SetKernelARP(true)
		synctest.Wait()
		if _, err := c.own.Connect(peerIP); err != nil {
			c.t.Fatal(err)
		}

		c.peer.Port().Unplug()
		time.Sleep(5 * time.Second)
		answer, _ := c.engine.Lookup(context.Background(), query.Query{Target: query.Target{IP: peerIP}}, nil)
		if len(answer.Endpoints) > 0 {
			c.t.Fatalf("the dead peer is served: %+v", answer)
		}
		time.Sleep(100 * time.Millisecond)
		c.wantEntry(peerIP, hw.Addr{})
	})
}
