package rig

import (
	"fmt"
	"strings"
	"syscall"

	"github.com/miekg/dns"
)

// UseRelease has the host run the release's server from now on, and not this checkout's.
func (h *Host) UseRelease() { h.program = "coredns-release" }

// Twin returns the same host, for a second daemon with a name, ports and control socket of its own.
func (h *Host) Twin(name string) *Host {
	twin := *h
	twin.setNodeName(name)
	twin.DNS = "127.0.0.1:54"
	twin.metricsAddress = "127.0.0.1:9154"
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
`, port, h.metricsAddress, Zone, h.node, h.Socket(), strings.Join(options, "\n\t\t")))
}

// Serve starts the host's daemon, with these lines in its ibarp block, and waits until it serves.
func (h *Host) Serve(options ...string) *Process {
	h.t.Helper()
	daemon := h.Launch(options...)
	h.AwaitServing()
	return daemon
}

// Launch starts the host's daemon as Serve does, and does not wait for it.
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

// Reload has a daemon read its Corefile again, and waits until it has.
// A daemon serves no metrics during a reload.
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
