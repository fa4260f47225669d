package bench

import (
	"bytes"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/miekg/dns"
)

const (
	// Queries a second.
	warmRate  = 2000
	floodRate = 5000

	floodedHosts = 1000

	// floodLead lets the flood build up a full backlog of waiting lookups.
	floodLead = 2 * time.Second
	// latencyRound is the time for which latencies are taken.
	latencyRound = 2 * time.Second

	timeoutSeconds = 1
	lostLatency    = timeoutSeconds * 1e6
)

// BenchmarkFlood holds the 99th percentile of warm TXT queries during a flood of misses against that of
// a quiet server, at the same query rate. The target is 3, in 80 MiB of resident memory.
func BenchmarkFlood(b *testing.B) { compareLatency(b, floodedHosts, false) }

// BenchmarkFloodAndUpdates does the same for a large cluster, in which 1,000 LIDs also change each second.
func BenchmarkFloodAndUpdates(b *testing.B) { compareLatency(b, clusterSize, true) }

func compareLatency(b *testing.B, hosts int, withUpdates bool) {
	s := startIbarp(b, hosts, runtime.NumCPU())
	names := hostNames(hosts, false)
	s.warm(names, dns.TypeTXT, 2)
	warm := s.load(names, "TXT")
	s.ask("collect")
	s.profile()

	var quiet, busy, uncollected, ratios []float64
	var total storm
	var resident int64
	for round := range max(1, *rounds/3) {
		before := warm.latencies()
		stop := s.startStorm(round, withUpdates)
		time.Sleep(floodLead)
		collections := s.ask("collections")
		during := warm.latencies()
		resident = max(resident, s.ask("resident"))
		total.add(stop())
		if s.ask("collections") == collections {
			uncollected = append(uncollected, during...)
		}

		quiet, busy = append(quiet, before...), append(busy, during...)
		ratios = append(ratios, quantile(during, 0.99)/quantile(before, 0.99))
	}
	b.Logf("median latency: %.0f µs quiet, %.0f µs busy", quantile(quiet, 0.5), quantile(busy, 0.5))
	if len(uncollected) > 0 {
		b.Logf("p99 of the %d busy queries in rounds with no garbage collection: %.0f µs", len(uncollected), quantile(uncollected, 0.99))
	}
	b.Logf("lost: %d of %d quiet, %d of %d busy", countLost(quiet), len(quiet), countLost(busy), len(busy))
	b.Logf("while busy: %.0f updates and %.0f misses a second", total.updates/total.seconds, total.misses/total.seconds)
	b.ReportMetric(quantile(quiet, 0.99), "quiet-p99-µs")
	b.ReportMetric(quantile(busy, 0.99), "busy-p99-µs")
	b.ReportMetric(quantile(busy, 0.99)/quantile(quiet, 0.99), "ratio")
	b.ReportMetric(quantile(ratios, 0.5), "median-round-ratio")
	b.ReportMetric(float64(resident>>20), "resident-MiB")
	b.ReportMetric(0, "ns/op")
}

// latencies runs one round. A query that is lost counts as having taken dnsperf's timeout.
func (l *load) latencies() []float64 {
	r := l.run(latencyRound, "-v", "-Q", strconv.Itoa(warmRate), "-t", strconv.Itoa(timeoutSeconds))
	all := r.latencies()
	for range r.count("Queries lost:") {
		all = append(all, lostLatency)
	}
	return all
}

func countLost(latencies []float64) int {
	return len(slices.DeleteFunc(slices.Clone(latencies), func(l float64) bool { return l < lostLatency }))
}

// A storm counts what disturbed the server, and for how long.
type storm struct{ updates, misses, seconds float64 }

func (s *storm) add(more storm) {
	s.updates, s.misses, s.seconds = s.updates+more.updates, s.misses+more.misses, s.seconds+more.seconds
}

// startStorm starts a flood of names that are never asked for twice, and perhaps the
// updates. stop waits for the flood to end and for its last lookups to fail.
func (s *server) startStorm(round int, withUpdates bool) (stop func() storm) {
	const length = floodLead + latencyRound + 200*time.Millisecond
	names := make([]string, int(length.Seconds()+1)*floodRate)
	for i := range names {
		names[i] = fmt.Sprintf("absent-%d-%d.%s", round, i, zone)
	}
	flood := s.load(names, "A").dnsperf(length, "-Q", strconv.Itoa(floodRate), "-q", "20000", "-t", "3")
	var out bytes.Buffer
	flood.Stdout = &out
	began := time.Now()
	if withUpdates {
		s.ask("churn")
	}
	check(s.b, flood.Start())
	return func() storm {
		time.Sleep(time.Until(began.Add(length)))
		updates, seconds := s.ask("calm"), time.Since(began).Seconds()
		check(s.b, flood.Wait())
		return storm{float64(updates), float64(report(out.Bytes()).count("Queries sent:")), seconds}
	}
}
