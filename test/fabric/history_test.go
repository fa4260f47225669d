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
	a, b, c := f.Host("a"), f.Host("b"), f.Host("c")
	state := "state " + t.TempDir()
	b.IP("link set ib1 down")
	rail := b.Ports[1]
	observer := a.Serve(state)
	b.Serve()
	c.Serve()
	a.AwaitTXT(c.Target(), c.Records("aware")...)
	awaitOutput(t, a, rail.Device()+"/2 is up", "ibarpctl", "history", "b")

	watch := a.Start("ibarpctl", "watch", "b")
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

	lid := b.Ports[0].LID()
	before := time.Now().Format(time.RFC3339Nano)
	swapLIDs(t, sm, b.Ports[0], c.Ports[0])
	awaitOutput(t, a, "has LID "+lid+" in place of", "ibarpctl", "history", "c")
	awaitOutput(t, a, "in place of "+lid+"\n", "ibarpctl", "history", "b")
	observer.Kill()
	a.Serve(state)

	status := awaitOutput(t, a, `CABLE\nb +`+rail.Device()+`/2 +`+rail.GUID()+` +3 `, "ibarpctl", "flaps")
	if status != 1 {
		t.Errorf("flaps gave status %d", status)
	}
	log := f.File("job.log", "rlid "+lid+"\n")
	awaitOutput(t, a, `rlid \d+ \[b \w+/1\]`, "ibarpctl", "explain", "--at", before, log)
	awaitOutput(t, a, `rlid \d+ \[c \w+/1; b \w+/1 until `, "ibarpctl", "explain", log)
	awaitOutput(t, b, `/2 is flapping`, "ibarpctl", "health")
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
