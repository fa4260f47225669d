//go:build nss

package test

import (
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
)

// refusals counts the datagrams that have found no server, in the tests' network namespace.
func refusals(t *testing.T) int {
	t.Helper()
	counters, err := os.ReadFile("/proc/net/snmp")
	must(t, err)
	udp := strings.Split(string(counters), "\nUdp: ")
	if len(udp) != 3 || strings.Fields(udp[1])[1] != "NoPorts" {
		t.Fatalf("no NoPorts in:\n%s", counters)
	}
	n, err := strconv.Atoi(strings.Fields(udp[2])[1])
	must(t, err)
	return n
}

// makeFolder makes a folder in which nothing has happened for a minute, and likewise /run/ibarp.
func makeFolder(t *testing.T, path string) {
	t.Helper()
	must(t, os.MkdirAll(path, 0o755))
	must(t, os.Chtimes("/run/ibarp", time.Time{}, time.Now().Add(-time.Minute)))
}

func TestAStoppedServerCostsOneDatagram(t *testing.T) {
	for name, leftBehind := range map[string]bool{"by systemd": false, "by hand, long ago": true} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t)
			h.configure("bare_names yes")
			h.ibarp.stop()
			if leftBehind {
				makeFolder(t, "/run/ibarp")
			}
			before := refusals(t)
			h.expect(results{"ipv4 node02.ib.internal": "EAI_NONAME", "ipv4 node02": "192.0.2.2", "reverse 10.0.0.2": "node02-ib.site.example"})
			if n := refusals(t) - before; n != 3 {
				t.Errorf("three lookups sent %d datagrams", n)
			}
			h.expectReason("no server listens")
		})
	}
}

func TestARestartIsRiddenOut(t *testing.T) {
	for name, prepare := range map[string]func(*testing.T){
		"after a crash under systemd": func(t *testing.T) { makeFolder(t, "/run/ibarp/supervised") },
		"by hand":                     func(t *testing.T) { must(t, os.Mkdir("/run/ibarp", 0o750)) },
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t)
			h.ibarp.stop()
			prepare(t)
			before := refusals(t)
			wait := h.start("lookup", "ipv4", "node02.ib.internal")
			eventually(t, "it asks again", func() bool { return refusals(t) > before+1 })

			write(t, "/run/ibarp/control.sock", "")
			notReady := 2
			h.ibarp.alter(func(m *dns.Msg) {
				if notReady--; notReady >= 0 {
					m.Rcode = dns.RcodeServerFailure
				}
			})
			h.ibarp.start()
			if got := wait(); got != "10.0.0.2" {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestTheWaitEndsWhenTheServiceIsStopped(t *testing.T) {
	h := newHost(t)
	h.ibarp.stop()
	makeFolder(t, "/run/ibarp/supervised")
	before := refusals(t)
	wait := h.start("lookup", "ipv4", "node02.ib.internal")
	eventually(t, "it asks again", func() bool { return refusals(t) > before+1 })
	must(t, os.RemoveAll("/run/ibarp"))
	if got := wait(); got != "EAI_NONAME" {
		t.Errorf("got %q, where the site's DNS has no such name", got)
	}
}

func TestAServerThatCannotStartIsWaitedForOnce(t *testing.T) {
	h := newHost(t)
	h.ibarp.stop()
	makeFolder(t, "/run/ibarp/supervised")
	before := refusals(t)
	h.expect(results{"reverse 192.0.2.80": "www.site.example"})
	if n := refusals(t) - before; n != 1 {
		t.Errorf("a reverse lookup sent %d datagrams", n)
	}

	const lookups, mostInAWait = 3, 5000/20 + 1
	h.expect(results{strings.TrimSpace(strings.Repeat("ipv4 node02.ib.internal ", lookups)): "EAI_AGAIN\nEAI_AGAIN\nEAI_AGAIN"})
	if n := refusals(t) - before - 1; n > mostInAWait+lookups {
		t.Errorf("%d lookups sent %d datagrams", lookups, n)
	}
}

func TestServfailLongAfterAStartIsNotWaitedOut(t *testing.T) {
	h := newHost(t)
	makeFolder(t, "/run/ibarp/supervised")
	h.expect(results{"ipv4 failing.ib.internal": "EAI_AGAIN"})
	if asked := h.ibarp.questions(); len(asked) != 1 {
		t.Errorf("it asked for %q", asked)
	}
}
