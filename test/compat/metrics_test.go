//go:build compat

package compat

import (
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/miekg/dns"
)

// A series is a sample without its value, or the line that gives a metric's type.
var series = regexp.MustCompile(`(?m)^(# TYPE coredns_ibarp_.*|coredns_ibarp_\w+(\{.*\})?)`)

func (s *server) series() []string {
	s.t.Helper()
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get("http://" + s.metrics + "/metrics")
	check(s.t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	check(s.t, err)
	return series.FindAllString(string(page), -1)
}

func TestReleasesMetricsKeepTheirNamesTypesAndLabels(t *testing.T) {
	scrape := func(v version) []string {
		simulated := v.serve(t, simulation("inventory hosts"))
		simulated.await(dns.TypeTXT, "_path.node02.ib.internal.", "v=ibpath1")
		simulated.await(dns.TypeTXT, "_path.node04.ib.internal.", "v=ibpath1")
		// Some are reported only for real interfaces, even if there are none.
		return append(simulated.series(), v.serve(t, corefileWith("interfaces absent0")).series()...)
	}
	released := scrape(release)
	wantKept(t, `coredns_ibarp_sa_drops_total{reason="late"}`, released, scrape(today))

	compared := []string{"kernel_paths_total"} // in test/fabric, as it needs RDMA netlink
	for _, line := range released {
		if rest, ok := strings.CutPrefix(line, "# TYPE coredns_ibarp_"); ok {
			compared = append(compared, strings.Fields(rest)[0])
		}
	}
	_, table, _ := strings.Cut(releaseFile(t, "plugin/README.md"), "## Metrics")
	var documented []string
	for _, match := range regexp.MustCompile("(?m)^\\| `(\\w+)` ").FindAllStringSubmatch(table, -1) {
		documented = append(documented, match[1])
	}
	wantKept(t, "ready", documented, compared)
}
