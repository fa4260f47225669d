package bench

import (
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"time"
)

// A load is a file of queries for one server.
type load struct {
	*server
	queries string
}

func (s *server) load(names []string, qtype string) load {
	lines := make([]string, len(names))
	for i, name := range names {
		lines[i] = name + " " + qtype
	}
	return load{s, writeLines(s.b, lines)}
}

func (l load) dnsperf(d time.Duration, args ...string) *exec.Cmd {
	common := []string{"-s", "127.0.0.1", "-p", l.port, "-d", l.queries, "-l", fmt.Sprint(d.Seconds())}
	return exec.CommandContext(l.b.Context(), "dnsperf", append(common, args...)...)
}

// A report is what dnsperf printed.
type report []byte

func (l load) run(d time.Duration, args ...string) report {
	l.b.Helper()
	out, err := l.dnsperf(d, args...).Output()
	check(l.b, err)
	r := report(out)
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
