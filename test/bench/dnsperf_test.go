package bench

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"time"
)

// A load is a cycle of queries for one server.
type load struct {
	*server
	queries []string
	file    string
	// sent is where the next run takes up the cycle, so that every name has its turn.
	sent int
}

func (s *server) load(names []string, qtype string) *load {
	l := &load{server: s, file: writeLines(s.b, nil)}
	for _, name := range names {
		l.queries = append(l.queries, name+" "+qtype)
	}
	return l
}

func (l *load) dnsperf(d time.Duration, args ...string) *exec.Cmd {
	next := l.sent % len(l.queries)
	check(l.b, os.WriteFile(l.file, joinLines(slices.Concat(l.queries[next:], l.queries[:next])), 0o600))
	common := []string{"-s", "127.0.0.1", "-p", l.port, "-d", l.file, "-l", fmt.Sprint(d.Seconds())}
	return exec.CommandContext(l.b.Context(), "dnsperf", append(common, args...)...)
}

// A report is what dnsperf printed.
type report []byte

func (l *load) run(d time.Duration, args ...string) report {
	l.b.Helper()
	out, err := l.dnsperf(d, args...).Output()
	check(l.b, err)
	r := report(out)
	l.sent += r.count("Queries sent:")
	if answered := r.count("NOERROR"); answered == 0 || answered != r.count("Queries completed:") {
		l.b.Fatalf("%s failed to answer:\n%s", l.name, out[max(0, len(out)-1000):])
	}
	return r
}

// count returns the figure after a label in the closing statistics, or zero.
func (r report) count(label string) int {
	match := regexp.MustCompile(`(?s)Statistics:.*?` + label + `\s+(\d+)`).FindSubmatch(r)
	if match == nil {
		return 0
	}
	n, _ := strconv.Atoi(string(match[1]))
	return n
}

var latencyLine = regexp.MustCompile(`(?m)^> NOERROR \S+ \S+ ([0-9.]+)$`)

// latencies returns the microseconds that each query took. It needs dnsperf's -v.
func (r report) latencies() []float64 {
	var all []float64
	for _, match := range latencyLine.FindAllSubmatch(r, -1) {
		seconds, _ := strconv.ParseFloat(string(match[1]), 64)
		all = append(all, seconds*1e6)
	}
	return all
}

func quantile(values []float64, q float64) float64 {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)))]
}
