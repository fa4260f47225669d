package inventorybench

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
	_ "github.com/coredns/coredns/plugin/bind"
	_ "github.com/coredns/coredns/plugin/hosts"

	"github.com/ibarp/coredns-ibarp/resolver/inventory"
)

const hosts = 50_000

// A format writes the line of host n.
type format func(n int) string

func hostsLine(n int) string {
	return fmt.Sprintf("10.%d.%d.%d node%06d.ib.internal\n", n>>16, n>>8&0xff, n&0xff, n)
}

func dumpLine(n int) string {
	return fmt.Sprintf("CA %5d  1 0x0002c903%08x 4x NDR - SW     1  1 0x0002c90200000100 ( 'node%06d HCA-1' - 'leaf1' )\n", n%0xbfff+1, n+1, n)
}

// BenchmarkLoad loads files with the inventory and with the hosts plugin by turns, and reports ratios of the medians.
// The targets are at most 1 against the hosts plugin, and 12 for ten times the hosts.
func BenchmarkLoad(b *testing.B) {
	caddy.Quiet = true
	dnsserver.Quiet = true
	peerFile := writeFile(b, hostsLine, hosts)
	emptyFile := writeFile(b, hostsLine, 0)
	for _, c := range []struct {
		name string
		line format
	}{{"hosts-file", hostsLine}, {"ibnetdiscover", dumpLine}} {
		b.Run(c.name, func(b *testing.B) {
			smallFile := writeFile(b, c.line, hosts)
			largeFile := writeFile(b, c.line, 10*hosts)
			var peer, idlePeer, small, large costs
			for b.Loop() {
				peer.measure(func() func() { return startHostsPlugin(b, peerFile) })
				idlePeer.measure(func() func() { return startHostsPlugin(b, emptyFile) })
				small.measure(func() func() { return open(b, smallFile, hosts) })
				large.measure(func() func() { return open(b, largeFile, 10*hosts) })
			}
			// The plugin's time leaves out the server's start, which the empty file measures.
			peerTime := median(peer.ms) - median(idlePeer.ms)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(small.ms), "ms")
			b.ReportMetric(peerTime, "ms-hosts-plugin")
			b.ReportMetric(median(small.ms)/peerTime, "time/hosts-plugin")
			b.ReportMetric(median(small.bytes)/hosts, "B/host")
			b.ReportMetric(median(large.ms)/median(small.ms), "time-at-10x")
			b.ReportMetric(median(large.bytes)/median(small.bytes), "heap-at-10x")
		})
	}
}

type costs struct{ ms, bytes []float64 }

// measure records how long a load takes, and how much heap it keeps. It first returns
// the free memory to the kernel, so that the load runs as it would at a server's start.
func (c *costs) measure(load func() (release func())) {
	debug.FreeOSMemory()
	before := liveHeap()
	start := time.Now()
	release := load()
	c.ms = append(c.ms, time.Since(start).Seconds()*1000)
	c.bytes = append(c.bytes, liveHeap()-before)
	release()
}

func liveHeap() float64 {
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc)
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func open(b *testing.B, path string, want int) (release func()) {
	source, err := inventory.Open(inventory.Config{Files: []string{path}})
	if err != nil {
		b.Fatal(err)
	}
	return func() {
		if got := source.Stats(); got.Hosts != want || got.Problems != 0 {
			b.Fatalf("loaded %+v, want %d hosts", got, want)
		}
	}
}

// startHostsPlugin starts a server, since the plugin reads its file no other way.
func startHostsPlugin(b *testing.B, path string) (release func()) {
	corefile := fmt.Sprintf("ib.internal:0 {\nbind 127.0.0.1\nhosts %s {\nreload 0\n}\n}\n", path)
	server, err := caddy.Start(caddy.CaddyfileInput{Contents: []byte(corefile), ServerTypeName: "dns"})
	if err != nil {
		b.Fatal(err)
	}
	return func() {
		if err := server.Stop(); err != nil {
			b.Fatal(err)
		}
	}
}

func writeFile(b *testing.B, line format, lines int) string {
	var text bytes.Buffer
	for n := range lines {
		text.WriteString(line(n))
	}
	path := filepath.Join(b.TempDir(), "inventory")
	if err := os.WriteFile(path, text.Bytes(), 0o600); err != nil {
		b.Fatal(err)
	}
	return path
}
