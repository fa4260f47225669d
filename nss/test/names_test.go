//go:build nss

package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestNamesInTheZoneNeverReachTheSitesDNS(t *testing.T) {
	onEachGlibc(t, func(h *host) {
		h.expect(results{
			"any node02.ib.internal":         "10.0.0.2",
			"any NODE02.IB.Internal.":        "10.0.0.2",
			"any+canon node02.ib.internal.":  "node02.ib.internal 10.0.0.2",
			"any node04.ib.internal":         "fd00::4",
			"ipv4 node03.ib.internal":        "10.0.0.3",
			"ipv4+canon node03.ib.internal":  "node03.ib.internal 10.0.0.3",
			"ipv6 node03.ib.internal":        "fd00::3",
			"ipv6+mapped node02.ib.internal": "::ffff:10.0.0.2",
			"hostent node03.ib.internal":     "node03.ib.internal 10.0.0.3",
			"hostent6 node03.ib.internal":    "node03.ib.internal fd00::3",

			"any node99.ib.internal":        "EAI_NONAME",
			"ipv4 node99.ib.internal":       "EAI_NONAME",
			"ipv4+canon node99.ib.internal": "EAI_NONAME",
			"ipv6 node99.ib.internal":       "EAI_NONAME",
			"hostent node99.ib.internal":    "HOST_NOT_FOUND",

			"any dead.ib.internal":        "EAI_NODATA",
			"hostent6 node02.ib.internal": "NO_DATA",
		})
		both := strings.Fields(h.lookup("any node03.ib.internal"))
		slices.Sort(both) // libc chooses their order.
		if !slices.Equal(both, []string{"10.0.0.3", "fd00::3"}) {
			h.t.Errorf("a host with both families has %q", both)
		}
		h.site.expectNoQuestion()
	})
}

func TestServfailIsTryAgain(t *testing.T) {
	onEachGlibc(t, func(h *host) {
		h.expect(results{
			"any failing.ib.internal":         "EAI_AGAIN",
			"any+canon failing.ib.internal":   "EAI_AGAIN",
			"ipv4 failing.ib.internal":        "EAI_AGAIN",
			"hostent failing.ib.internal":     "TRY_AGAIN",
			"ipv4+canon failing.ib.internal":  "EAI_SYSTEM EAGAIN",
			"ipv6 failing.ib.internal":        "EAI_SYSTEM EAGAIN",
			"ipv6+mapped failing.ib.internal": "EAI_SYSTEM EAGAIN",
		})
		h.site.expectNoQuestion()
	})
}

func TestOtherNamesSendNothingAndResolveAsWithoutTheModule(t *testing.T) {
	onEachGlibc(t, func(h *host) {
		var calls []string
		for _, name := range []string{
			"www.site.example", "www", "node02", "nowhere.example", "notib.internal", "internal", "node02.ib.internal.example",
			`node02\.ib.internal`, "node02..ib.internal", "nöde.ib.internal", "", ".",
			strings.Repeat("a", 64) + ".ib.internal", strings.Repeat("a.", 122) + "ib.internal",
		} {
			for _, call := range []string{"any", "ipv4", "ipv4+canon", "ipv6", "hostent"} {
				calls = append(calls, call, name)
			}
		}
		with := h.start("lookup", calls...).wait()
		write(h.t, "/etc/nsswitch.conf", "hosts: files dns\n")
		without := h.start("lookup", calls...).wait()
		if with != without || !strings.HasPrefix(with, "192.0.2.80\n") {
			h.t.Errorf("with the module:\n%s\nwithout:\n%s", with, without)
		}
		h.ibarp.expectNoQuestion()
	})
}

func TestBareNames(t *testing.T) {
	onEachGlibc(t, func(h *host) {
		h.configure("bare_names yes")
		h.expect(results{"any www.site.example": "192.0.2.80", "any node02.": "EAI_NONAME", "any localhost": "EAI_NONAME"})
		h.ibarp.expectNoQuestion()
		h.expect(results{
			"any+canon node02": "node02.ib.internal 10.0.0.2",
			"hostent node02":   "node02.ib.internal 10.0.0.2",
			"any www":          "192.0.2.80",
			"any dead":         "192.0.2.9",
			"any failing":      "192.0.2.10",
			"ipv4 failing":     "192.0.2.10",
		})
	})
}

func TestTheLongestName(t *testing.T) {
	h := newHost(t)
	name := strings.Repeat("a.", 121) + "ib.internal"
	h.ibarp.add(name + ". A 10.0.0.9")
	h.expect(results{"any+canon " + name + ".": name + " 10.0.0.9"})
}

// The best 29 members fill a reply of 512 bytes. They also overflow libc's first buffer, so libc calls again.
func TestALargePoolGivesItsBestMembers(t *testing.T) {
	onEachGlibc(t, func(h *host) {
		var members []string
		for i := range 200 {
			members = append(members, fmt.Sprint("10.0.2.", 200-i))
			h.ibarp.add("kv.svc.ib.internal. A " + members[i])
		}
		best := strings.Join(members[:29], " ")
		h.expect(results{"any kv.svc.ib.internal": best, "hostent kv.svc.ib.internal": "kv.svc.ib.internal " + best})
	})
}

func TestReverseLookups(t *testing.T) {
	onEachGlibc(t, func(h *host) {
		h.configure("reverse yes")
		// No fabric can have these addresses.
		for _, address := range []string{"127.0.0.2", "0.0.0.0", "224.0.0.1", "::1", "fe80::1", "ff02::1", "::ffff:127.0.0.1"} {
			h.expect(results{"reverse " + address: "EAI_NONAME"})
		}
		h.ibarp.expectNoQuestion()

		h.ibarp.add("192-0-2-7.ip.ib.internal. PTR admin.site.example.")
		h.expect(results{
			"reverse 10.0.0.2":        "node02.ib.internal",
			"reverse ::ffff:10.0.0.2": "node02.ib.internal",
			"reverse fd00::3":         "node03.ib.internal",
			"reverse 192.0.2.80":      "www.site.example",
			"reverse 192.0.2.7":       "EAI_NONAME", // The server may name only hosts of its zone.
		})
	})
}

func TestManyThreads(t *testing.T) {
	for _, build := range []string{"address", "thread"} {
		t.Run(build, func(t *testing.T) {
			h := newHostWithBuild(t, build)
			h.configure("reverse yes\n")
			stress := h.start("stress", "node02.ib.internal", "10.0.0.2", "node99.ib.internal", "failing.ib.internal")
			if output := stress.wait(); output != "" {
				t.Error(output)
			}
		})
	}
}
