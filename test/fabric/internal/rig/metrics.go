package rig

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
)

// Metric returns the sum of the daemon's samples whose lines hold all of these texts.
func (c *Client) Metric(texts ...string) float64 {
	c.t.Helper()
	var sum float64
	for line := range strings.Lines(c.metricsPage()) {
		if !strings.HasPrefix(line, "coredns_ibarp_") || !containsAll(line, texts) {
			continue
		}
		fields := strings.Fields(line)
		value, err := strconv.ParseFloat(fields[len(fields)-1], 64)
		Must(c.t, err)
		sum += value
	}
	return sum
}

// AwaitMetric waits until Metric is above zero.
func (c *Client) AwaitMetric(texts ...string) {
	c.t.Helper()
	Eventually(c.t, func() error {
		if c.Metric(texts...) == 0 {
			return fmt.Errorf("%s has counted nothing under %q", c.Name, texts)
		}
		return nil
	})
}

func (c *Client) metricsPage() string {
	c.t.Helper()
	transport := &http.Transport{
		DisableKeepAlives:  true,
		DisableCompression: true,
		DialContext: func(_ context.Context, network, address string) (net.Conn, error) {
			return c.dial(network, address)
		},
	}
	client := http.Client{Timeout: queryTimeout, Transport: transport}
	response, err := client.Get("http://" + c.metricsAddress + "/metrics")
	Must(c.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	Must(c.t, err)
	return string(body)
}

func containsAll(line string, texts []string) bool {
	for _, text := range texts {
		if !strings.Contains(line, text) {
			return false
		}
	}
	return true
}
