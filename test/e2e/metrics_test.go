package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"testing"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/test/loopback"
)

func fetch(t *testing.T, url string) string {
	t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}
	response, err := client.Get("http://" + url)
	check(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check(t, err)
	return string(body)
}

// metricsPage returns what the prometheus plugin would serve.
func metricsPage() string {
	page := httptest.NewRecorder()
	promhttp.Handler().ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return page.Body.String()
}

var sample = regexp.MustCompile(`(?m)^coredns_ibarp_(\S+) (\S+)$`)

// metrics returns the plugin's samples, by their name and labels without the prefix.
func metrics(t *testing.T) map[string]float64 {
	t.Helper()
	samples := map[string]float64{}
	for _, match := range sample.FindAllStringSubmatch(metricsPage(), -1) {
		value, err := strconv.ParseFloat(match[2], 64)
		check(t, err)
		samples[match[1]] = value
	}
	return samples
}

func TestMetrics(t *testing.T) {
	address := "127.0.0.1:" + loopback.Port(t)
	s := start(t, block("ib.internal", "prometheus "+address, ibarpWith("simulate", "capacity 100")))
	before := metrics(t)

	s.ask("TXT node04")
	s.ask("TXT node04")
	s.ask("MX node04")
	s.ask("A a.b")
	cluster().Node(1).Interfaces[0].Inject(hw.Broadcast, []byte("not ARP"))
	eventually(t, "the packet is dropped", func() bool { return metrics(t)[`arp_drops_total{reason="malformed"}`] == 1 })
	unplugHost(1)
	eventually(t, "the plugin is not ready", func() bool { return metrics(t)["ready"] == 0 })
	s.ask("A node99")

	after := metrics(t)
	for name, want := range map[string]float64{
		`lookups_total{result="answer"}`:                    2,
		`lookups_total{result="nodata"}`:                    1,
		`lookups_total{result="nxdomain"}`:                  1,
		`lookups_total{result="servfail"}`:                  1,
		`failures_total{cause="link_down"}`:                 1,
		`cache_misses_total{level="1"}`:                     2,
		`cache_hits_total{level="1"}`:                       4,
		`sa_queries_total{result="ok"}`:                     2,
		`sa_query_duration_seconds_count`:                   2,
		`ready`:                                             -1,
		`port_up{device="mlx5_1",interface="ib1",port="1"}`: -1,
	} {
		if got := after[name] - before[name]; got != want {
			t.Errorf("%s changed by %v, not %v", name, got, want)
		}
	}
	for _, name := range []string{
		`cache_entries{level="1"}`,
		`cache_entries{level="2"}`,
		`arp_messages_total{direction="out",group="standard",kind="request"}`,
	} {
		if after[name] == 0 {
			t.Errorf("%s is zero", name)
		}
	}
	wantContains(t, fetch(t, address+"/metrics"), "coredns_ibarp_cache_capacity 100\n", "coredns_ibarp_inventory_hosts 4\n")
}
