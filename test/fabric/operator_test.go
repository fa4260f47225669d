//go:build fabric

package fabric

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

// exitFinding is ibarpctl's status when it has found something wrong.
const exitFinding = 1

// ibarpctl runs a command with --json, decodes its report and returns its exit status.
func ibarpctl[Report any](t *testing.T, h *rig.Host, arguments ...string) (report Report, status int) {
	t.Helper()
	process := h.Start(append([]string{"ibarpctl", "--json"}, arguments...)...)
	status = process.Wait()
	rig.Must(t, json.NewDecoder(strings.NewReader(process.Output())).Decode(&report))
	return report, status
}

type diagnosis struct{ Check, Subject, Result, Detail, Fix string }

// doctor returns the checks that failed.
func doctor(t *testing.T, h *rig.Host) []diagnosis {
	t.Helper()
	report, status := ibarpctl[struct{ Checks []diagnosis }](t, h, "doctor")
	failed := slices.DeleteFunc(report.Checks, func(d diagnosis) bool { return d.Result != "fail" })
	reportsFinding := status == exitFinding
	hasFailure := len(failed) > 0
	if reportsFinding != hasFailure {
		t.Fatalf("doctor's status is %d, with these failures: %+v", status, failed)
	}
	return failed
}

func awaitHealth(t *testing.T, h *rig.Host) {
	t.Helper()
	rig.Eventually(t, func() error {
		failed := doctor(t, h)
		if len(failed) > 0 {
			return fmt.Errorf("doctor finds fault with the healthy host %s: %+v", h.Name, failed)
		}
		return nil
	})
}

func TestDoctorNamesEachFault(t *testing.T) {
	p := awarePair(t)
	a := p.a
	// Doctor reports the daemon's view, and the daemon has to poll for a changed sysctl.
	awaitFault := func(check, detail string) {
		t.Helper()
		rig.Eventually(t, func() error {
			failed := doctor(t, a)
			for _, d := range failed {
				if d.Check == check && strings.Contains(d.Detail, detail) && d.Fix != "" {
					return nil
				}
			}
			return fmt.Errorf("no failure of %s with %q and a fix: %+v", check, detail, failed)
		})
	}
	awaitHealth(t, a)

	a.Sysctl("net/ipv4/conf/all/arp_ignore", "0")
	awaitFault("arp_ignore", "arp_ignore=0")
	a.Sysctl("net/ipv4/conf/all/arp_ignore", "1")

	// Each port has an IP subnet of its own. So a host that passes the checks can connect without its first port.
	a.Ports[0].Pull()
	a.AwaitValue(p.b.Target(), dns.TypeA, p.b.IB[1].IP)
	a.Rping(p.b, p.b.Target())
	a.Ports[0].Plug()
	a.IB[0].AwaitCarrier()

	a.Ports[1].Pull()
	awaitFault("port", "cable")
	a.Ports[1].Plug()
	a.IB[1].AwaitCarrier()
	awaitHealth(t, a)

	p.sm.Kill()
	awaitFault("sm", "")
}

func TestDoctorSeesTheHostsLimits(t *testing.T) {
	const (
		table = "net/ipv4/neigh/default/gc_thresh"
		limit = "net/core/rmem_max"
	)
	f, _ := rig.Start(t)
	a, b := f.RootHost(), f.Host("b")
	for _, name := range []string{table + "1", table + "2", table + "3", limit} {
		before := a.Run("cat", "/proc/sys/"+name)
		t.Cleanup(func() { a.Sysctl(name, before) })
	}
	// expect runs doctor on h against a's daemon, requires these results, and returns every check by name.
	expect := func(h *rig.Host, want map[string]string) map[string]diagnosis {
		t.Helper()
		report, _ := ibarpctl[struct{ Checks []diagnosis }](t, h, "doctor", "--socket", a.Socket())
		got := map[string]diagnosis{}
		for _, d := range report.Checks {
			got[d.Check] = d
		}
		for check, result := range want {
			if got[check].Result != result {
				t.Fatalf("%s should be %q: %+v", check, result, report.Checks)
			}
		}
		return got
	}
	start := func() *rig.Process {
		daemon := startAsNobody(a, "+net_raw")
		for _, link := range b.IB {
			a.AwaitValue(link.Target(), dns.TypeA, link.IP)
		}
		return daemon
	}
	a.Sysctl(limit, "212992")
	a.Sysctl(table+"2", "1")
	daemon := start()
	found := expect(a, map[string]string{"gc_thresh": "warn", "rmem_max": "warn"})
	expect(b, map[string]string{"sysctls": "skip", "rmem_max": ""})

	// The fix for rmem_max has two steps: raise the limit, and restart the daemon.
	raise, restart, _ := strings.Cut(found["rmem_max"].Fix, " && ")
	paste(a, found["gc_thresh"], diagnosis{Fix: raise})
	found = expect(a, map[string]string{"gc_thresh": "ok", "rmem_max": "warn"})
	if d := found["rmem_max"]; d.Fix != restart || !strings.Contains(d.Detail, "212992") {
		t.Fatalf("before a restart: %+v", d)
	}
	daemon.Stop()
	start()
	expect(a, map[string]string{"rmem_max": "ok"})
}

func TestVerifyFindsAMovedLID(t *testing.T) {
	type difference struct{ GID, Field, Cached, Actual string }
	type report struct {
		Checked     int
		Differences []difference
	}
	p := legacyPair(t, noRefresh)
	a, link := p.a, p.b.IB[0]
	a.AwaitTXT(link.Target(), link.Record("legacy"))
	r, status := ibarpctl[report](t, a, "verify")
	if status != 0 || r.Checked == 0 {
		t.Fatalf("before the move: status %d, %+v", status, r)
	}

	old := link.Port.LID()
	p.sm.MoveLIDsQuietly(map[rig.Port]int{link.Port: 66})
	r, status = ibarpctl[report](t, a, "verify")
	if status != exitFinding || !slices.Contains(r.Differences, difference{link.Port.GID(), "dlid", old, "66"}) {
		t.Fatalf("after the move from %s to 66: status %d, %+v", old, status, r)
	}

	a.Run("ibarpctl", "flush")
	r, status = ibarpctl[report](t, a, "verify")
	if status != 0 {
		t.Fatalf("after the flush: status %d, %+v", status, r)
	}

	// A lookup needs broadcasts, so the ports must first register again. The quiet SM does not know
	// that a is in the broadcast group, and at the next join of any group it erases the broadcast
	// group from the switch. No broadcast then arrives, not even the kernel's.
	p.sm.MoveLIDs(map[rig.Port]int{link.Port: 66})
	a.AwaitTXT(link.Target(), link.Record("legacy"))
}
