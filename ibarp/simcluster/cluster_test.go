package simcluster_test

import (
	"context"
	"fmt"
	"net/netip"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/ibarp/simcluster"
)

// runCluster runs a cluster until the test ends.
func runCluster(tb testing.TB, hosts int) *simcluster.Cluster {
	c, err := simcluster.New(hosts)
	if err != nil {
		tb.Fatal(err)
	}
	background(tb, c.Run)
	<-c.Started()
	return c
}

func background(tb testing.TB, run func(context.Context) error) {
	var group sync.WaitGroup
	group.Go(func() {
		if err := run(tb.Context()); err != nil {
			tb.Error(err)
		}
	})
	tb.Cleanup(group.Wait)
}

// inCluster runs a test on node01's engine, in virtual time.
func inCluster(t *testing.T, hosts int, test func(*testing.T, *simcluster.Cluster, *host)) {
	synctest.Test(t, func(t *testing.T) {
		c := runCluster(t, hosts)
		local := &host{Host: c.Node(1).Host, lab: newLab(t, c.Fabric(), *labSeed), name: "node01"}
		defer local.start(ibarp.Config{}).stop()
		test(t, c, local)
	})
}

func TestSizeIsBounded(t *testing.T) {
	for _, hosts := range []int{-1, 0, simcluster.MaxHosts + 1} {
		if _, err := simcluster.New(hosts); err == nil || !strings.Contains(err.Error(), fmt.Sprint(hosts)) {
			t.Errorf("New(%d) gives %v", hosts, err)
		}
	}
}

func TestAddressesWidenWithTheCluster(t *testing.T) {
	for hosts, want := range map[int]string{
		1:    "node01 [10.0.0.1/24] [10.0.1.1/24]",
		254:  "node254 [10.0.0.254/24] [10.0.1.254/24]",
		255:  "node255 [10.0.0.255/23] [10.0.2.255/23]",
		1000: "node1000 [10.0.3.232/22] [10.0.7.232/22]",
	} {
		last := runCluster(t, hosts).Node(hosts)
		if got := fmt.Sprintf("%s %v %v", last.Name, last.Interfaces[0].State().Prefixes, last.Interfaces[1].State().Prefixes); got != want {
			t.Errorf("the last of %d hosts is %s, want %s", hosts, got, want)
		}
	}
}

func TestHostsFileNamesEveryFourthHost(t *testing.T) {
	const want = "10.0.0.4 node04\n10.0.1.4 node04\n10.0.0.8 node08\n10.0.1.8 node08\n"
	if got := string(runCluster(t, 9).HostsFile()); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestEnginesAndStandInsAnswerAlike(t *testing.T) {
	for _, hosts := range []int{simcluster.DefaultHosts, 1000} {
		inCluster(t, hosts, func(t *testing.T, c *simcluster.Cluster, local *host) {
			peer, legacy := c.Node(hosts-1), c.Node(hosts)
			for _, target := range []query.Target{
				{Name: peer.Name}, byIP(peer.IPs[0]), byIP(peer.IPs[1]), byGUID(peer.GUID), byGUID(gidOf(peer.Interfaces[1]).GUID()),
			} {
				pass(announcing)
				local.engine.Flush(query.Target{})
				if node := local.expect(target, query.Aware, peer.Interfaces...); node.GUID != peer.GUID || node.Name != peer.Name {
					t.Errorf("%v is node %v, %q", target, node.GUID, node.Name)
				}
			}
			local.expect(byIP(legacy.IPs[1]), query.Legacy, legacy.Interfaces[1])
			for _, absent := range []query.Target{
				{Name: legacy.Name}, {Name: "node2"}, {Name: fmt.Sprint("node", hosts+1)}, byIP(legacy.IPs[0].Next()), byGUID(peer.GUID + 2),
			} {
				local.expectError(absent, query.ErrNotFound)
			}

			pass(expiry)
			local.expect(byGUID(peer.GUID), query.Aware, peer.Interfaces...)
			peer.Interfaces[0].Port().Unplug()
			added := peer.Host.AddInterface(peer.Host.AddPort(c.Rail(1), sim.PortConfig{}), sim.InterfaceConfig{
				Prefixes: []netip.Prefix{prefix("fd00::7/64")},
			})
			c.Announce(hosts - 1)
			pass(promptly)
			local.expect(byGUID(peer.GUID), query.Aware, peer.Interfaces[1], added)
		})
	}
}

func TestAnnounceAllFillsTheCache(t *testing.T) {
	const hosts = 1000
	inCluster(t, hosts, func(t *testing.T, c *simcluster.Cluster, local *host) {
		c.AnnounceAll(t.Context())
		synctest.Wait()
		if got := local.engine.Stats().Level1.Entries; got != 2*(hosts-1) {
			t.Errorf("level 1 holds %d IPs, want %d", got, 2*(hosts-1))
		}
	})
}

func liveHeap() int {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// BenchmarkHeapPerNode reports an engine's memory for each dual-port aware peer
// with two IPs and two paths.
func BenchmarkHeapPerNode(b *testing.B) {
	for _, hosts := range []int{4000, 40000} {
		b.Run(fmt.Sprint("hosts=", hosts), func(b *testing.B) {
			c := runCluster(b, hosts)
			for b.Loop() {
				b.ReportMetric(heapPerNode(b, c), "heap-B/node")
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

func heapPerNode(b *testing.B, c *simcluster.Cluster) float64 {
	ctx, cancel := context.WithCancel(b.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	engine := ibarp.New(c.Node(1).Host, ibarp.Config{Refresh: time.Hour})
	running.Go(func() {
		if err := engine.Run(ctx); err != nil {
			b.Error(err)
		}
	})
	<-engine.Started()

	before := liveHeap()
	for n := 2; n <= c.Len(); n++ {
		if peer := c.Node(n); !peer.Legacy {
			c.Announce(n)
			for c.Node(1).Host.Backlog() > 0 {
				runtime.Gosched()
			}
			if routes, err := routesOf(engine, query.Query{Target: byGUID(peer.GUID)}); err != nil || len(routes) != 2 {
				b.Fatalf("the routes to %s are %+v, %v", peer.Name, routes, err)
			}
		}
	}
	return float64(liveHeap()-before) / float64(engine.Stats().Level2.Entries)
}
