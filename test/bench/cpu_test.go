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
// against the hosts plugin with the same answers. The target is 0.95.
func BenchmarkWarmA(b *testing.B) {
	names := hostNames(clusterSize, *legacy)
	ours := startIbarp(b, clusterSize, 1)
	var lines []string
	for i, answer := range ours.warm(names, dns.TypeA, 1) {
		lines = append(lines, answer[0].(*dns.A).A.String()+" "+names[i])
	}
	theirs := start(b, "hosts", fmt.Sprintf("hosts %s {\nreload 0\n}", writeLines(b, lines)), 1)
	theirs.warm(names, dns.TypeA, 1)
	compareCPU(b, ours.load(names, "A"), theirs.load(names, "A"))
}

// BenchmarkWarmTXT holds answers of two address records against the file plugin
// with the same records. The target is 0.6.
func BenchmarkWarmTXT(b *testing.B) {
	names := hostNames(clusterSize, *legacy)
	ours := startIbarp(b, clusterSize, 1)
	lines := []string{zone + " 5 IN SOA localhost. hostmaster 1 7200 1800 86400 1"}
	for _, answer := range ours.warm(names, dns.TypeTXT, 2) {
		lines = append(lines, answer[0].String(), answer[1].String())
	}
	theirs := start(b, "file", fmt.Sprintf("file %s {\nreload 0\n}", writeLines(b, lines)), 1)
	theirs.warm(names, dns.TypeTXT, 2)
	compareCPU(b, ours.load(names, "TXT"), theirs.load(names, "TXT"))
}

// BenchmarkTenfold holds TXT queries at 500,000 hosts against those at 50,000.
// The target is 1.15. It asks for aware hosts alone: the rate limit would make
// minutes of the first check of so many legacy ones.
func BenchmarkTenfold(b *testing.B) {
	load := func(hosts int) load { return startIbarp(b, hosts, 1).load(hostNames(hosts, false), "TXT") }
	compareCPU(b, load(10*clusterSize), load(clusterSize))
}

// A tally is a server's work since a comparison began.
type tally struct {
	load
	cpuBefore         time.Duration
	collectionsBefore int64
	queries           int
}

func newTally(l load) *tally {
	l.ask("collect") // the garbage of loading is no cost of a query
	l.run(roundTime)
	l.profile()
	return &tally{load: l, collectionsBefore: l.ask("collections"), cpuBefore: l.cpu()}
}

// round returns the microseconds of CPU time for a query in one more round.
func (t *tally) round() float64 {
	before := t.cpu()
	queries := t.run(roundTime).count("NOERROR")
	t.queries += queries
	return float64((t.cpu() - before).Microseconds()) / float64(queries)
}

// report gives the cost of a query over the whole comparison, with the garbage
// collections that a median of rounds would leave out.
func (t *tally) report() float64 {
	cost := float64((t.cpu() - t.cpuBefore).Microseconds()) / float64(t.queries)
	t.b.ReportMetric(cost, t.name+"-µs/query")
	t.b.Logf("%s: %d queries, %d garbage collections", t.name, t.queries, t.ask("collections")-t.collectionsBefore)
	return cost
}

func compareCPU(b *testing.B, subject, baseline load) {
	ours, theirs := newTally(subject), newTally(baseline)
	var ratios []float64
	for range *rounds {
		ratios = append(ratios, ours.round()/theirs.round())
	}
	b.ReportMetric(ours.report()/theirs.report(), "ratio")
	b.ReportMetric(quantile(ratios, 0.5), "median-round-ratio")
	b.ReportMetric(0, "ns/op")
}
