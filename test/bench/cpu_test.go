package bench

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/miekg/dns"
)

var (
	rounds = flag.Int("rounds", 30, "rounds for each contender")
	legacy = flag.Bool("legacy", true, "ask for legacy hosts too, whose first check takes two minutes at the rate limit")
)

const (
	clusterSize = 50_000
	roundTime   = time.Second
)

// BenchmarkWarmA holds A queries for 50,000 hosts, a quarter of them legacy,
// against the hosts plugin with the same answers. The target is 0.90.
func BenchmarkWarmA(b *testing.B) {
	names := hostNames(clusterSize, *legacy)
	ours := startIbarp(b, clusterSize, 1)
	var lines []string
	for i, answer := range ours.warm(names, dns.TypeA, 1) {
		lines = append(lines, answer[0].(*dns.A).A.String()+" "+names[i])
	}
	theirs := start(b, "hosts", fmt.Sprintf("hosts %s {\nreload 0\n}", writeLines(b, lines)), 1)
	theirs.warm(names, dns.TypeA, 1)
	ours.discardPeers()
	compareCPU(b, ours.load(names, "A"), theirs.load(names, "A"))
}

// BenchmarkWarmTXT holds answers of two address records against the file plugin
// with the same records. The target is 0.55.
func BenchmarkWarmTXT(b *testing.B) {
	names := hostNames(clusterSize, *legacy)
	ours := startIbarp(b, clusterSize, 1)
	lines := []string{zone + " 5 IN SOA localhost. hostmaster 1 7200 1800 86400 1"}
	for _, answer := range ours.warm(names, dns.TypeTXT, 2) {
		lines = append(lines, answer[0].String(), answer[1].String())
	}
	theirs := start(b, "file", fmt.Sprintf("file %s {\nreload 0\n}", writeLines(b, lines)), 1)
	theirs.warm(names, dns.TypeTXT, 2)
	ours.discardPeers()
	compareCPU(b, ours.load(names, "TXT"), theirs.load(names, "TXT"))
}

// BenchmarkTenfold holds TXT queries at 500,000 hosts against those at 50,000.
// The target is 1.15. It asks for aware hosts alone: the rate limit would make
// minutes of the first check of so many legacy ones.
func BenchmarkTenfold(b *testing.B) {
	load := func(hosts int) *load {
		s, names := startIbarp(b, hosts, 1), hostNames(hosts, false)
		s.warm(names, dns.TypeTXT, 2)
		return s.load(names, "TXT")
	}
	compareCPU(b, load(10*clusterSize), load(clusterSize))
}

// BenchmarkNewKinds holds A queries of each kind against plain ones for as many names. The target is 1.2.
func BenchmarkNewKinds(b *testing.B) {
	const hosts = 100 // beyond that the simulator's rails share LIDs
	for kind, nameOf := range map[string]func(n int) string{
		"scope": func(n int) string { return fmt.Sprintf("node%02d.ffff.pkey.ib1.via.%s", n, zone) },
		"lid":   func(n int) string { return fmt.Sprintf("%d.lid.%s", n, zone) },
		"pool":  func(int) string { return "demo.svc." + zone },
	} {
		b.Run(kind, func(b *testing.B) {
			var names, plain []string
			for n := 2; n <= hosts; n++ {
				names, plain = append(names, nameOf(n)), append(plain, fmt.Sprintf("node%02d.%s", n, zone))
			}
			load := func(names []string) *load {
				s := startIbarp(b, hosts, 1)
				s.warm(names, dns.TypeA, 1)
				return s.load(names, "A")
			}
			compareCPU(b, load(names), load(plain))
		})
	}
}

// A meter is a server's running totals.
type meter struct {
	cpu         time.Duration
	queries     int
	collections int64
}

// microsecondsSince returns the CPU time of a query between two readings.
func (m meter) microsecondsSince(earlier meter) float64 {
	return float64((m.cpu - earlier.cpu).Microseconds()) / float64(m.queries-earlier.queries)
}

// A contender is measured from the end of one garbage collection to the end of a
// later one. A large heap is collected seldom and at great cost, which the median
// round leaves out and a stretch of fixed length counts by luck.
type contender struct {
	*load
	first, last, now meter
}

func newContender(l *load) *contender {
	l.ask("collect") // the garbage of loading is no cost of a query
	c := &contender{load: l}
	c.now.collections = l.ask("collections")
	for c.last.collections == 0 { // until the heap has grown to its working size
		c.round()
	}
	c.first = c.last
	l.profile()
	return c
}

// round returns the cost of a query in one more round.
func (c *contender) round() float64 {
	before := c.now
	before.cpu = c.cpu()
	c.now.queries += c.run(roundTime).count("NOERROR")
	c.now.cpu, c.now.collections = c.cpu(), c.ask("collections")
	if c.now.collections > before.collections {
		c.last = c.now
	}
	return c.now.microsecondsSince(before)
}

func (c *contender) report() float64 {
	cost := c.last.microsecondsSince(c.first)
	c.b.ReportMetric(cost, c.name+"-µs/query")
	c.b.Logf("%s: %d queries, %d garbage collections, %d MiB of live heap",
		c.name, c.last.queries-c.first.queries, c.last.collections-c.first.collections, c.ask("heap")>>20)
	return cost
}

func compareCPU(b *testing.B, subject, baseline *load) {
	ours, theirs := newContender(subject), newContender(baseline)
	var ratios []float64
	for len(ratios) < *rounds || ours.last == ours.first || theirs.last == theirs.first {
		ratios = append(ratios, ours.round()/theirs.round())
	}
	b.ReportMetric(ours.report()/theirs.report(), "ratio")
	b.ReportMetric(quantile(ratios, 0.5), "median-round-ratio")
	b.ReportMetric(0, "ns/op")
}
