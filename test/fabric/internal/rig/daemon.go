package rig

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"syscall"

	"github.com/miekg/dns"
)

// UseRelease makes the host's next daemon that of the release.
func (h *Host) UseRelease() { h.program = "coredns-release" }

// Twin returns the same host, for a second daemon with a name, ports and control socket of its own.
func (h *Host) Twin(name string) *Host {
	twin := *h
	twin.node, twin.DNS, twin.metricsAddress = name, "127.0.0.1:54", "127.0.0.1:9154"
	return &twin
}

// Corefile writes the host's Corefile, with these lines in its ibarp block, and returns its path.
func (h *Host) Corefile(options ...string) string {
	h.t.Helper()
	_, port, _ := strings.Cut(h.DNS, ":")
	return h.f.File("Corefile."+h.node, fmt.Sprintf(`.:%s {
	bind 127.0.0.1
	errors
	prometheus %s
	ibarp %s in-addr.arpa ip6.arpa {
		name %s
		control %s
		%s
	}
}
`, port, h.metricsAddress, Zone, h.node, h.socket(), strings.Join(options, "\n\t\t")))
}

// Serve starts the host's daemon, with these lines in its ibarp block, and waits until it serves.
func (h *Host) Serve(options ...string) *Process {
	h.t.Helper()
	daemon := h.Launch(options...)
	h.AwaitServing()
	return daemon
}

// Launch is Serve without the wait.
func (h *Host) Launch(options ...string) *Process {
	h.t.Helper()
	daemon := h.Start(h.program, "-conf", h.Corefile(options...))
	h.t.Cleanup(func() {
		if h.t.Failed() {
			report := h.start("sh", "-c", "ibarpctl status; ibarpctl cache")
			report.Wait()
			h.t.Logf("%s's daemon reports:\n%s", h.Name, report.Output())
		}
	})
	return daemon
}

// Reload has a daemon read its Corefile again, and waits until it has. Meanwhile it serves no metrics.
func (p *Process) Reload() {
	p.t.Helper()
	const complete = "Reloading complete"
	before := p.output.Count(complete)
	p.Signal(syscall.SIGUSR1)
	Eventually(p.t, func() error {
		if p.output.Count(complete) == before {
			return fmt.Errorf("%s has not reloaded", p.name)
		}
		return nil
	})
}

// AwaitServing waits until the host's daemon answers for the host's own name.
func (h *Host) AwaitServing() {
	h.t.Helper()
	Eventually(h.t, h.Answers(h.Target(), dns.RcodeSuccess))
}

// Metric returns the sum of the daemon's samples whose lines hold all of these texts.
func (h *Host) Metric(texts ...string) float64 {
	h.t.Helper()
	var sum float64
	for line := range strings.Lines(h.metrics()) {
		if strings.HasPrefix(line, "coredns_ibarp_") && containsAll(line, texts) {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			Must(h.t, err)
			sum += value
		}
	}
	return sum
}

// AwaitMetric waits until Metric is above zero.
func (h *Host) AwaitMetric(texts ...string) {
	h.t.Helper()
	Eventually(h.t, func() error {
		if h.Metric(texts...) == 0 {
			return fmt.Errorf("%s has counted nothing under %q", h.Name, texts)
		}
		return nil
	})
}

func (h *Host) metrics() string {
	h.t.Helper()
	client := http.Client{Timeout: queryTimeout, Transport: &http.Transport{
		DisableKeepAlives:  true,
		DisableCompression: true,
		DialContext:        func(_ context.Context, network, address string) (net.Conn, error) { return h.dial(network, address) },
	}}
	response, err := client.Get("http://" + h.metricsAddress + "/metrics")
	Must(h.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	Must(h.t, err)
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
