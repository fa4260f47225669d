package main

import (
	"bytes"
	"encoding/json"
	"flag"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"
)

var (
	server   = flag.String("prometheus", "", "the `URL` of a Prometheus that test/monitoring/run has set up")
	instance = flag.String("instance", "", "the scraped server whose cable has been pulled")
)

func TestTheFilesAreUpToDate(t *testing.T) {
	for _, b := range boards {
		want, err := b.document()
		if err != nil {
			t.Fatal(err)
		}
		got, err := os.ReadFile(b.file())
		if err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s is not what `go run .` writes: %v", b.file(), err)
		}
	}
}

// values runs a query, with Grafana's variables filled in.
func values(t *testing.T, query string) []string {
	t.Helper()
	if *server == "" {
		t.Skip("it needs a Prometheus: run test/monitoring/run")
	}
	query = strings.NewReplacer("$instance", *instance, "$__range", "1h", "$__rate_interval", "1m").Replace(query)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, *server+"/api/v1/query?query="+url.QueryEscape(query), nil)
	if err != nil {
		t.Fatal(err)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	var reply struct {
		Error string `json:"error"`
		Data  struct {
			Result []struct {
				Value [2]json.RawMessage `json:"value"`
			} `json:"result"`
		} `json:"data"`
	}
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil || reply.Error != "" {
		t.Fatalf("%s: %v %s", query, err, reply.Error)
	}
	var found []string
	for _, series := range reply.Data.Result {
		found = append(found, strings.Trim(string(series.Value[1]), `"`))
	}
	return found
}

// Two servers of the simulated GPU host are scraped, and one has lost a cable.
func TestEveryPanelHasData(t *testing.T) {
	want := map[string]string{
		"Hosts that are ready":                     "2",
		"Hosts that are not ready, or not scraped": "0",
		"Ports that are down or gone":              "1",
		"Ports that are slow":                      "0",
		"Ports that are down (1) or gone (0) now":  "1",
		"Versions":     "2",
		"Active ports": "9",
	}
	deadline := time.Now().Add(time.Minute)
	for len(values(t, downsInPeriod)) == 0 && time.Now().Before(deadline) {
		time.Sleep(200 * time.Millisecond)
	}
	for _, b := range boards {
		for _, p := range b.panels {
			got := strings.Join(values(t, p.query), " ")
			exact, isKnown := want[p.title]
			if got == "" || isKnown && got != exact {
				t.Errorf("%s, %q: got %q from %s", b.name, p.title, got, p.query)
			}
			delete(want, p.title)
		}
	}
	if len(want) > 0 {
		t.Errorf("no panel has these titles: %v", want)
	}
}

// The manual shows this join with node_exporter, which needs the label that scrape.yaml adds.
func TestPortsHaveTheLabelsOfTheJoin(t *testing.T) {
	got := values(t, `count(coredns_ibarp_link_info{instance="$instance",host="127.0.0.1",device="mlx5_2",port="1"})`)
	if len(got) != 1 {
		t.Errorf("got %v", got)
	}
}
