package bench

import (
	"fmt"
	"testing"

	"github.com/miekg/dns"
)

// BenchmarkHeapPerNode reports a server's memory for each dual-port aware peer with two IPs.
// It has the peer's two paths cached, and its TXT answer ready. The target is 1.5 KiB.
func BenchmarkHeapPerNode(b *testing.B) {
	for _, hosts := range []int{4000, 40_000} {
		b.Run(fmt.Sprint("hosts=", hosts), func(b *testing.B) {
			s := start(b, "ibarp", fmt.Sprintf("ibarp {\nsimulate %d\nrefresh 1h\nstate %s\n}", hosts, b.TempDir()), 1)
			names := hostNames(hosts, false)
			before := s.liveHeap()

			var pathNames []string
			for _, name := range names {
				pathNames = append(pathNames, "_path."+name)
			}
			s.askForAll(pathNames, dns.TypeTXT, 2)
			s.warm(names, dns.TypeTXT, 2)
			perNode := func() float64 { return float64(s.liveHeap()-before) / float64(len(names)) }
			b.ReportMetric(perNode(), "with-TXT-B/node")
			s.warm(names, dns.TypeA, 1)
			b.ReportMetric(perNode(), "with-A-too-B/node")
			b.ReportMetric(0, "ns/op")
		})
	}
}

func (s *server) liveHeap() int64 {
	s.ask("collect")
	return s.ask("heap")
}
