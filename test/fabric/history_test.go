//go:build fabric

package fabric

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

// awaitOutput repeats a command until its output matches a pattern, and returns its last status.
func awaitOutput(t *testing.T, h *rig.Host, pattern string, command ...string) (status int) {
	t.Helper()
	rig.Eventually(t, func() error {
		process := h.Start(command...)
		status = process.Wait()
		if !regexp.MustCompile(pattern).MatchString(process.Output()) {
			return fmt.Errorf("%q gives no match for %s in:\n%s", command, pattern, process.Output())
		}
		return nil
	})
	return status
}

func TestTheHistoryOfABareRailOutlastsItsObserver(t *testing.T) {
	f, sm := rig.Start(t)
	// Linux shows a port's counters only in the root namespace.
	a, b, c := f.RootHost(), f.Host("b"), f.Host("c")
	state := "state " + t.TempDir()
	a.IP("link set ib1 down")
	rail := a.Ports[1]
	observer := b.Serve(state)
	a.Serve("interfaces ib0 ib1")
	c.Serve()
	b.AwaitTXT(c.Target(), c.Records("aware")...)
	awaitOutput(t, b, rail.Device()+"/2 is up", "ibarpctl", "history", "a")

	watch := b.Start("ibarpctl", "watch", "a")
	watch.AwaitOutput("watching")
	awaitEvents := func(text string, count int) {
		start := time.Now()
		rig.Eventually(t, func() error {
			if strings.Count(watch.Output(), text) < count {
				return fmt.Errorf("want %d of %q in:\n%s", count, text, watch.Output())
			}
			return nil
		})
		t.Logf("%q was heard after %v", text, time.Since(start))
	}
	for n := 1; n <= 2; n++ {
		rail.Pull()
		awaitEvents("went down", n)
		rail.Plug()
		awaitEvents("came up", n)
	}
	// Only the port's counter shows a flap that is over before the next reading.
	rail.Pull()
	rail.Plug()
	awaitEvents("went down", 3)

	lid := a.Ports[0].LID()
	before := time.Now().Format(time.RFC3339Nano)
	swapLIDs(t, sm, a.Ports[0], c.Ports[0])
	awaitOutput(t, b, "has LID "+lid+" in place of", "ibarpctl", "history", "c")
	awaitOutput(t, b, "in place of "+lid+"\n", "ibarpctl", "history", "a")
	observer.Kill()
	b.Serve(state)

	status := awaitOutput(t, b, `CABLE\na +`+rail.Device()+`/2 +`+rail.GUID()+` +3 `, "ibarpctl", "flaps")
	if status != 1 {
		t.Errorf("flaps gave status %d", status)
	}
	log := f.File("job.log", "rlid "+lid+"\n")
	awaitOutput(t, b, `rlid \d+ \[a \w+/1\]`, "ibarpctl", "explain", "--at", before, log)
	awaitOutput(t, b, `rlid \d+ \[c \w+/1; a \w+/1 until `, "ibarpctl", "explain", log)
	awaitOutput(t, a, `/2 is flapping`, "ibarpctl", "health")
}

func TestAFullDiskStopsNeitherLookupsNorTheHistory(t *testing.T) {
	f, _ := rig.Start(t)
	a, b := f.Host("a"), f.Host("b")
	disk := t.TempDir()
	rig.Must(t, unix.Mount("disk", disk, "tmpfs", 0, "size=4k"))
	t.Cleanup(func() { rig.Must(t, unix.Unmount(disk, unix.MNT_DETACH)) })
	filler := filepath.Join(disk, "filler")
	rig.Must(t, os.WriteFile(filler, make([]byte, 4096), 0o600))

	daemon := a.Serve("state " + disk)
	daemon.AwaitOutput("no space left")
	b.Serve()
	a.AwaitTXT(b.Target(), b.Records("aware")...)
	awaitOutput(t, a, "/2 is up", "ibarpctl", "history", "b")

	rig.Must(t, unix.Mount("disk", disk, "tmpfs", unix.MS_REMOUNT, "size=1m"))
	b.Ports[1].Pull()
	daemon.AwaitOutput("the history can be written again")
	daemon.Kill()
	a.Serve("state " + disk)
	awaitOutput(t, a, `(?s)/2 is up.*listening again`, "ibarpctl", "history", "b")
}
