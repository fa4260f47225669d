package simcluster_test

import (
	"context"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/neighbours"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// These tests connect by IP, as an unmodified program does.

// answerKernel gives a host's engine the options kernel_arp and kernel_paths, until stop is called or the host's engine ends.
func (h *host) answerKernel() (stop func()) {
	mender := neighbours.NewMender(h.Host, h.Host, h.engine, slog.New(slog.NewTextHandler(&h.log, nil)))
	mender.SetKernelARP(true)
	h.ServeKernelPaths(h.engine.ConfirmedPath)
	stop = h.runBesideEngine(mender.Run)
	pass(0)
	return stop
}

// runBesideEngine runs a part of the daemon until stop is called or the host's engine ends.
func (h *host) runBesideEngine(run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { run(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	stopEngine := h.cancel
	h.cancel = func() {
		stop()
		stopEngine()
	}
	return stop
}

// expectConnection returns how long the connection took.
func (h *host) expectConnection(ip netip.Addr, want *sim.Interface) time.Duration {
	h.lab.t.Helper()
	start := time.Now()
	if got, err := h.ib[0].Connect(ip); got != want {
		h.lab.t.Fatalf("%s connected to %v and got %v, or the wrong port", h.name, ip, err)
	}
	return time.Since(start)
}

// A cost counts what the whole fabric has sent.
type cost struct{ broadcasts, saQueries int }

func (l *lab) costOf(work func()) cost {
	count := func() cost {
		return cost{l.Counts().Broadcast, l.queries() + l.rails[0].KernelQueries() + l.rails[1].KernelQueries()}
	}
	before := count()
	work()
	after := count()
	return cost{after.broadcasts - before.broadcasts, after.saQueries - before.saQueries}
}

func (l *lab) useRealKernels() {
	l.KeepNeighbours()
	for _, rail := range l.rails {
		rail.RequirePaths()
	}
}

// The rig's TestKernelARPSparesTheBroadcastAndTheSA counts the same on Linux.
func TestTheCostOfAFirstConnection(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		l.useRealKernels()
		a, b, c := l.legacy(), l.legacy(), l.legacy()
		if got, want := l.costOf(func() { a.expectConnection(b.ip(0), b.ib[0]) }), (cost{1, 2}); got != want {
			t.Errorf("the kernel alone costs %+v, want %+v", got, want)
		}
		if got, want := l.costOf(func() { b.expectConnection(a.ip(0), a.ib[0]) }), (cost{0, 1}); got != want {
			t.Errorf("the way back costs %+v, want %+v", got, want)
		}

		a.start(ibarp.Config{}).answerKernel()
		c.start(ibarp.Config{})
		pass(announcing)
		a.expectRoutes(byName(c), c.ib...)
		if got := l.costOf(func() { a.expectConnection(c.ip(0), c.ib[0]) }); got != (cost{}) {
			t.Errorf("a cached peer costs %+v, want nothing", got)
		}
	})
}

func TestTheKernelGetsEachKindOfPeerAtOnce(t *testing.T) {
	for _, prefixes := range [][2]string{{"10.5.0.1/24", "10.5.0.2/24"}, {"fd00::1/64", "fd00::2/64"}, {"fe80::1/64", "fe80::2/64"}} {
		for _, kind := range []query.Kind{query.Aware, query.Legacy} {
			inLab(t, func(t *testing.T, l *lab) {
				own, peers := netip.MustParsePrefix(prefixes[0]), netip.MustParsePrefix(prefixes[1])
				b := l.legacy()
				b.ib[0].AddIP(peers)
				b.become(kind)
				pass(announcing)
				a := l.aware()
				a.answerKernel()
				a.ib[0].AddIP(own)
				pass(announcing)

				if took := a.expectConnection(peers.Addr(), b.ib[0]); took > promptly {
					t.Errorf("the connection to a %v peer at %v took %v", kind, peers, took)
				}
				if got, want := a.ib[0].Neighbour(peers.Addr()), b.ib[0].State().Addr; got != want {
					t.Errorf("the kernel has %v for %v, want %v with the peer's flags", got, peers, want)
				}
			})
		}
	}
}

func TestTheKernelGetsTheHolderInItsOwnPartition(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b, c := l.aware(), l.aware(), l.aware()
		a.answerKernel()
		child := a.add(a.port(0), sim.InterfaceConfig{Child: true, PKey: 0x8001, Prefixes: []netip.Prefix{a.prefix(0)}})
		tenant := c.add(c.port(0), sim.InterfaceConfig{Child: true, PKey: 0x8001, Prefixes: []netip.Prefix{b.prefix(0)}})
		pass(announcing)

		spent := l.costOf(func() {
			a.expectConnection(b.ip(0), b.ib[0])
			if got, err := child.Connect(b.ip(0)); got != tenant {
				t.Errorf("the child interface got %v, or another partition's host", err)
			}
		})
		if spent.broadcasts > 0 {
			t.Errorf("that took %d broadcasts", spent.broadcasts)
		}
	})
}

func TestTheKernelsEntryFollowsItsHolder(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b, c := l.aware(), l.aware(), l.aware()
		a.answerKernel()
		ip := floating.Addr()
		b.ib[0].AddIP(floating)
		pass(announcing)
		a.expectConnection(ip, b.ib[0])
		expectEntry := func(after string, want hw.Addr) {
			t.Helper()
			pass(promptly)
			if got := a.ib[0].Neighbour(ip); got != want {
				t.Fatalf("after %s the kernel has %v, want %v", after, got, want)
			}
		}

		b.ib[0].SetQPN(0x99, 0)
		expectEntry("a new QPN", b.ib[0].State().Addr)
		b.ib[0].SetQPN(0x99, hw.FlagConnected)
		expectEntry("new flags", b.ib[0].State().Addr)
		b.ib[0].RemoveIP(ip)
		expectEntry("the IP's removal", hw.Addr{})
		c.ib[0].AddIP(floating)
		pass(promptly)
		a.expectConnection(ip, c.ib[0])
		c.port(0).Unplug()
		expectEntry("a pulled cable", hw.Addr{})
	})
}

func TestAnEntryThatNobodyVouchesForIsTakenBack(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, old, heir := l.aware(), l.legacy(), l.legacy()
		a.answerKernel()
		old.ib[0].AddIP(floating)
		a.expectConnection(floating.Addr(), old.ib[0])

		old.powerOff()
		heir.ib[0].AddIP(floating)
		pass(expiry + 15*time.Second)
		l.expectSilence()
		a.expectConnection(floating.Addr(), heir.ib[0])
	})
}

func TestTheKernelKeepsWhatItHasLearnedSinceTheEnginesLastWord(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, old, heir := l.aware(), l.legacy(), l.legacy()
		moving := netip.MustParsePrefix("fd00::9/64")
		a.ib[0].AddIP(netip.MustParsePrefix("fd00::1/64"))
		old.ib[0].AddIP(moving)
		a.answerKernel()
		a.expectConnection(moving.Addr(), old.ib[0])
		pass(time.Second)

		// The kernel reads an unsolicited advertisement, which the engine does not see.
		old.ib[0].RemoveIP(moving.Addr())
		heir.ib[0].AddIP(moving)
		a.ib[0].SetNeighbour(moving.Addr(), heir.ib[0].State().Addr)
		for range 50 {
			pass(100 * time.Millisecond)
			if got := a.ib[0].Neighbour(moving.Addr()); got.GID == gidOf(old.ib[0]) {
				t.Fatal("the old holder is back in the kernel's table")
			}
		}
	})
}

func TestAnAdministratorsEntryIsLeftAlone(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b, c := l.aware(), l.legacy(), l.legacy()
		stop := a.answerKernel()
		fixed := c.ib[0].State().Addr
		a.ib[0].FixNeighbour(b.ip(0), fixed)
		b.start(ibarp.Config{})
		pass(announcing)
		a.find(byName(b))
		pass(expiry)
		stop()
		if got := a.ib[0].Neighbour(b.ip(0)); got != fixed {
			t.Errorf("the kernel has %v, want the administrator's %v", got, fixed)
		}
	})
}

func TestAStopLeavesNothingAndACrashOnlyDelays(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b, c := l.aware(), l.aware(), l.aware()
		expectNothingLeft := func(after string) {
			t.Helper()
			if a.ib[0].Intercepted() || a.ib[0].Neighbour(b.ip(0)) != (hw.Addr{}) {
				t.Errorf("after %s, the kernel still has our setting or our entry", after)
			}
		}
		stop := a.answerKernel()
		a.expectConnection(b.ip(0), b.ib[0])
		stop()
		expectNothingLeft("a stop")

		a.answerKernel()
		a.expectConnection(b.ip(0), b.ib[0])
		a.kill()
		a.expectConnection(b.ip(0), b.ib[0])
		if took := a.expectConnection(c.ip(0), c.ib[0]); took > time.Second+promptly {
			t.Errorf("after a crash, a new peer took %v", took)
		}

		a.start(ibarp.Config{})
		a.runBesideEngine(neighbours.NewMender(a.Host, a.Host, a.engine, slog.New(slog.DiscardHandler)).Run)
		pass(0)
		expectNothingLeft("a start without the option")
	})
}

// A connecting is what it took to connect every host to every other, on one rail.
type connecting struct {
	failed                int64
	arpPerHost, saPerPort float64
	took                  time.Duration
}

func connectAll(t *testing.T, name string, prepare func(*lab)) connecting {
	var result connecting
	inLab(t, func(t *testing.T, l *lab) {
		l.useRealKernels()
		prepare(l)
		l.SetConditions(busyFabric(0))
		l.limitSAs()
		var packets atomic.Int64
		defer l.Tap(func(frame sim.Frame) {
			if frame.From.Port().Rail() == l.rails[0] {
				packets.Add(1)
			}
		})()
		spent := l.costOf(func() {
			result.failed, result.took = everyPair(l.hosts, usualSpread, func(from, to *host) bool {
				got, _ := from.ib[0].Connect(to.ip(0))
				return got == to.ib[0]
			})
		})
		result.arpPerHost = float64(packets.Load()) / float64(len(l.hosts))
		result.saPerPort = float64(spent.saQueries) / float64(len(l.hosts))
		t.Logf("%d hosts, %s: %d failed; %.1f ARP messages for each host, and %.1f SA queries for each port; done in %v",
			len(l.hosts), name, result.failed, result.arpPerHost, result.saPerPort, result.took.Round(time.Millisecond))
	})
	return result
}

func TestUnmodifiedProgramsConnectAllToAll(t *testing.T) {
	hosts := sized(underRace(48, 96), 1024)
	alone := connectAll(t, "the kernel alone", func(l *lab) { many(hosts, l.legacy) })
	served := connectAll(t, "kernel_arp and kernel_paths", func(l *lab) {
		for _, h := range l.strangers(hosts, ibarp.Config{}) {
			h.answerKernel()
		}
	})
	if served.failed > 0 || served.arpPerHost > 4 || served.saPerPort > 64 {
		t.Error("want no failure, 4 ARP messages for each host at most, and 64 SA queries for each port")
	}
	// In a small cluster, the queries before the first table are most of the work.
	if limit := alone.took / time.Duration(sized(2, 10)); served.took > limit {
		t.Errorf("want all connected within %v", limit)
	}
}
