//go:build fabric

package takeover

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

const (
	trials = 7
	giveUp = 10 * time.Second
)

// BenchmarkTakeover pulls a server's cable, and takes two times: from the pull to the first rping
// that works, and from the kernel's event to the first announcement. Each has pulls of its own,
// because starting rping occupies the emulated processors.
func BenchmarkTakeover(b *testing.B) {
	for _, method := range []string{"takeover", "bond", "none"} {
		b.Run(method, func(b *testing.B) { benchmarkMethod(b, method) })
	}
}

func benchmarkMethod(b *testing.B, method string) {
	s := newBench(b, method)
	b.ReportMetric(0, "ns/op")
	var announced, connected []time.Duration
	for range trials {
		took := s.timeRping()
		if took >= giveUp {
			b.ReportMetric(milliseconds(giveUp), "ms-and-still-down")
			return
		}
		connected = append(connected, took)
		announced = append(announced, s.timeAnnouncement())
	}
	reportMedianAndWorst(b, "ms-announced", announced)
	reportMedianAndWorst(b, "ms-rping", connected)
}

// A bench is a client, and a server that has one method to keep its IP reachable.
type bench struct {
	b              *testing.B
	method         string
	client, server *rig.Host
	ip             string
	tap            *rig.Tap
}

func newBench(b *testing.B, method string) *bench {
	f, _ := rig.Start(b)
	s := &bench{b: b, method: method, client: f.Host("a"), server: f.Host("b")}
	s.ip = s.server.IB[0].IP
	switch method {
	case "takeover":
		s.server.Launch("takeover")
		awaitPairing(b, s.server)
	case "bond":
		s.server.Bond(s.ip + "/24")
	}
	s.server.Listen("rping", "-s", "-P", "-a", "0.0.0.0")
	s.tap = s.client.IB[0].Tap()
	return s
}

func (s *bench) connects() bool {
	rping := s.client.Start("timeout", "3", "rping", "-c", "-v", "-C", "1", "-a", s.ip)
	rping.Wait()
	return strings.Contains(rping.Output(), "rdma-ping-0:")
}

func (s *bench) timeRping() time.Duration {
	s.prepare()
	defer s.replug()
	pulled := time.Now()
	s.server.Ports[0].Pull()
	for time.Since(pulled) < giveUp {
		if s.connects() {
			break
		}
	}
	return time.Since(pulled)
}

func (s *bench) timeAnnouncement() time.Duration {
	s.prepare()
	defer s.replug()
	lost, _ := s.server.IB[0].NextOutage()
	heard := s.tap.NextAnnouncement(s.ip, s.server.Ports[1])
	s.server.Ports[0].Pull()
	lostAt := <-lost
	heardAt := <-heard
	return heardAt.Sub(lostAt)
}

func (s *bench) prepare() {
	if !s.connects() {
		s.b.Fatal("rping fails before the pull")
	}
	time.Sleep(3 * time.Second) // The kernel holds back a carrier event that closely follows another.
}

func (s *bench) replug() {
	s.server.Ports[0].Plug()
	s.server.IB[0].AwaitCarrier()
	if s.method == "takeover" {
		rig.Eventually(s.b, s.server.Holds(s.ip, "ib0"))
	}
}

func reportMedianAndWorst(b *testing.B, unit string, times []time.Duration) {
	slices.Sort(times)
	b.ReportMetric(milliseconds(times[len(times)/2]), unit)
	b.ReportMetric(milliseconds(slices.Max(times)), unit+"-worst")
}

func milliseconds(d time.Duration) float64 { return float64(d.Milliseconds()) }
