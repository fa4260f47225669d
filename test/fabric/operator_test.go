//go:build fabric

package fabric

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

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
	if (status == exitFinding) != (len(failed) > 0) {
		t.Fatalf("doctor's status is %d, with these failures: %+v", status, failed)
	}
	return failed
}

func TestDoctorNamesEachFault(t *testing.T) {
	p := awarePair(t)
	a := p.a
	awaitHealth := func() {
		t.Helper()
		rig.Eventually(t, func() error {
			if failed := doctor(t, a); len(failed) > 0 {
				return fmt.Errorf("doctor finds fault with a healthy host: %+v", failed)
			}
			return nil
		})
	}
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
	awaitHealth()

	a.Sysctl("net/ipv4/conf/all/arp_ignore", "0")
	awaitFault("arp_ignore", "arp_ignore=0")
	a.Sysctl("net/ipv4/conf/all/arp_ignore", "1")

	a.Ports[1].Pull()
	awaitFault("port", "cable")
	a.Ports[1].Plug()
	a.IB[1].AwaitCarrier()
	awaitHealth()

	p.sm.Kill()
	awaitFault("sm", "")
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
	if r, status := ibarpctl[report](t, a, "verify"); status != 0 || r.Checked == 0 {
		t.Fatalf("before the move: status %d, %+v", status, r)
	}

	old := link.Port.LID()
	p.sm.MoveLIDsQuietly(map[rig.Port]int{link.Port: 66})
	r, status := ibarpctl[report](t, a, "verify")
	if status != exitFinding || !slices.Contains(r.Differences, difference{link.Port.GID(), "dlid", old, "66"}) {
		t.Fatalf("after the move from %s to 66: status %d, %+v", old, status, r)
	}

	a.Run("ibarpctl", "flush")
	if r, status := ibarpctl[report](t, a, "verify"); status != 0 {
		t.Fatalf("after the flush: status %d, %+v", status, r)
	}

	// No lookup can be required of this fabric. The quiet SM does not know that a is in the
	// broadcast group, and the next join of any group makes it erase that group from the switch.
	// Broadcasts then reach nobody, the kernel's included, until the ports register again.
	p.sm.MoveLIDs(map[rig.Port]int{link.Port: 66})
	a.AwaitTXT(link.Target(), link.Record("legacy"))
}
