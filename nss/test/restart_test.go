//go:build nss

package test

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/miekg/dns"
)

// waitMessage is what the module prints under IBARP_NSS_DEBUG when it starts to wait.
const waitMessage = "waiting for the server to restart"

// supervise makes the folder that systemd keeps while it means the server to run.
func supervise(t *testing.T) {
	t.Helper()
	must(t, os.MkdirAll(runtimeFolder+"/supervised", 0o755))
	ageRuntimeFolder(t)
}

// lastLine returns the result of a lookup, without the module's messages before it.
func lastLine(output string) string { return output[strings.LastIndex(output, "\n")+1:] }

// refusedDatagrams counts the datagrams that have found no server, in the tests' network namespace.
func refusedDatagrams(t *testing.T) int {
	t.Helper()
	counters, err := os.ReadFile("/proc/net/snmp")
	must(t, err)
	// The file has a line of names that starts with "Udp: ", and then such a line of values.
	parts := strings.Split(string(counters), "\nUdp: ")
	if len(parts) != 3 || strings.Fields(parts[1])[1] != "NoPorts" {
		t.Fatalf("no NoPorts in:\n%s", counters)
	}
	n, err := strconv.Atoi(strings.Fields(parts[2])[1])
	must(t, err)
	return n
}

func TestAStoppedServerIsNotWaitedFor(t *testing.T) {
	for name, stop := range map[string]func(*host){
		"stopped by systemd": func(h *host) {
			h.ibarp.stop()
			must(h.t, os.Remove(runtimeFolder))
		},
		"stopped by hand, long ago": func(h *host) {
			h.ibarp.stop()
			ageRuntimeFolder(h.t)
		},
		"killed": func(h *host) { h.ibarp.crash() },
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t)
			h.configure("bare_names yes\nreverse yes")
			stop(h)
			h.expect(results{
				"ipv4 node02.ib.internal": "EAI_NONAME",
				"ipv4 node02":             "192.0.2.2",
				"reverse 10.0.0.2":        "node02-ib.site.example",
			})
			output := h.startDebugging("ipv4 node02.ib.internal").wait()
			if !strings.Contains(output, "no server listens") || strings.Contains(output, waitMessage) {
				t.Errorf("the module said:\n%s", output)
			}
		})
	}
}

// Any user can listen on port 1053 while ibarp is stopped.
func TestAPortIsNotAskedUnlessTheFileNamesIt(t *testing.T) {
	h := newHostWithoutIbarp(t, "address")
	impostor := serveIbarp(t, "127.0.0.1:1053")
	h.expect(results{"any node02.ib.internal": "EAI_NONAME"})
	h.configure("bare_names yes\nreverse yes")
	h.expect(results{"any node02": "192.0.2.2", "reverse 10.0.0.2": "node02-ib.site.example"})
	impostor.expectNoQuestion()
}

func TestALookupWaitsForARestart(t *testing.T) {
	for name, interrupt := range map[string]func(*host){
		"after a crash under systemd": func(h *host) {
			h.ibarp.crash()
			supervise(h.t)
		},
		"by hand": func(h *host) { h.ibarp.stop() },
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t)
			interrupt(h)
			program := h.startDebugging("ipv4 node02.ib.internal")
			program.awaitOutput(waitMessage)

			// A new server listens a moment before it has its interfaces.
			failuresLeft := 2
			h.ibarp.alter(func(m *dns.Msg) {
				if failuresLeft > 0 {
					failuresLeft--
					m.Rcode = dns.RcodeServerFailure
				}
			})
			must(t, os.RemoveAll(dnsSocket))
			h.ibarp.start()
			if got := lastLine(program.wait()); got != "10.0.0.2" {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestTheWaitEndsWhenTheServiceIsStopped(t *testing.T) {
	onSocketAndPort(t, func(h *host) {
		h.ibarp.stop()
		supervise(h.t)
		program := h.startDebugging("ipv4 node02.ib.internal")
		program.awaitOutput(waitMessage)
		must(h.t, os.RemoveAll(runtimeFolder))
		if got := lastLine(program.wait()); got != "EAI_NONAME" {
			h.t.Errorf("got %q, where the site's DNS has no such name", got)
		}
	})
}

// This test uses the port, because the kernel counts the tries there.
func TestAServerThatCannotStartIsWaitedForOnce(t *testing.T) {
	h := newHostOnPort(t, "reverse yes")
	h.ibarp.stop()
	supervise(t)

	before := refusedDatagrams(t)
	h.expect(results{"reverse 192.0.2.80": "www.site.example"})
	if tries := refusedDatagrams(t) - before; tries != 1 {
		t.Errorf("a reverse lookup sent %d datagrams", tries)
	}

	const lookups = 3
	const mostInOneWait = 5000/20 + 1 // The module pauses for 20 ms, and gives up after 5 s.
	before = refusedDatagrams(t)
	h.expect(results{strings.Repeat("ipv4 node02.ib.internal ", lookups): "EAI_AGAIN\nEAI_AGAIN\nEAI_AGAIN"})
	if tries := refusedDatagrams(t) - before; tries > mostInOneWait+lookups {
		t.Errorf("%d lookups sent %d datagrams", lookups, tries)
	}
}

func TestServfailLongAfterAStartIsNotWaitedOut(t *testing.T) {
	h := newHost(t)
	supervise(t)
	h.expect(results{"ipv4 failing.ib.internal": "EAI_AGAIN"})
	if asked := h.ibarp.questions(); len(asked) != 1 {
		t.Errorf("the module asked for %q", asked)
	}
}
