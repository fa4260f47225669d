package linux

import (
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"testing"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/internal/state"
)

// A tunedHost has three interfaces in one IP subnet, and a strict rp_filter on ib1. Its ib0 has no carrier.
type tunedHost struct {
	t        *testing.T
	machine  machine
	stateDir string
}

const (
	originalSysctls = "linkdown=0 promote=0 rp_filter=1"
	tunedSysctls    = "linkdown=1 promote=1 rp_filter=2"
)

var copyOnIB1 = hw.Copy{On: 2, Prefix: netip.MustParsePrefix("10.0.0.1/24")}

func newTunedHost(t *testing.T) *tunedHost {
	h := &tunedHost{t: t, machine: machine{}, stateDir: t.TempDir()}
	h.machine.set(bootIDFile, "first")
	h.machine.setSysctls("ib1/rp_filter 1")
	return h
}

// serve starts a server that wants these copies, and stops it again.
func (h *tunedHost) serve(copies ...hw.Copy) {
	h.t.Helper()
	interfaces := []hw.Interface{
		{ID: 1, Name: "ib0", Prefixes: []netip.Prefix{copyOnIB1.Prefix}},
		{ID: 2, Name: "ib1", Carrier: true},
		{ID: 3, Name: "ib2", Carrier: true, Prefixes: []netip.Prefix{netip.MustParsePrefix("10.0.0.3/24")}},
	}
	write := func(s setting) error {
		h.machine.set(path.Join(ipv4Dir, s.Interface, s.Sysctl), fmt.Sprint(s.Value))
		return nil
	}
	folder := state.Open(h.stateDir, slog.New(slog.DiscardHandler))
	defer folder.Close()
	tuner := newTuner(h.machine.tree(), folder, copySysctlsFile)
	needed := tuner.needed(interfaces, copies)
	same(h.t, "setting", tuner.set(needed, write), nil)
	same(h.t, "restoring", tuner.restoreAllBut(needed, write), nil)
}

func (h *tunedHost) sysctls() string {
	t := h.machine.tree()
	return fmt.Sprintf("linkdown=%d promote=%d rp_filter=%d",
		t.ipv4Setting("ib0", ignoreDeadRoutes), t.ipv4Setting("ib1", promoteSecondaries), t.ipv4Setting("ib1", rpFilter))
}

func TestALaterServerRestoresTheSysctls(t *testing.T) {
	h := newTunedHost(t)
	h.serve(copyOnIB1)
	same(t, "with a copy", h.sysctls(), tunedSysctls)
	h.serve(copyOnIB1)
	same(t, "after a restart", h.sysctls(), tunedSysctls)
	h.serve()
	same(t, "with no copy", h.sysctls(), originalSysctls)

	h.machine.setSysctls("ib1/rp_filter 2")
	h.serve()
	same(t, "after the administrator's change", h.sysctls(), "linkdown=0 promote=0 rp_filter=2")
}

func TestTheAdministratorsLaterChangesStay(t *testing.T) {
	h := newTunedHost(t)
	h.serve(copyOnIB1)
	h.machine.setSysctls("ib1/rp_filter 0")
	h.serve()
	same(t, "sysctls", h.sysctls(), "linkdown=0 promote=0 rp_filter=0")
}

func TestNothingIsRestoredAfterAReboot(t *testing.T) {
	h := newTunedHost(t)
	h.serve(copyOnIB1)
	h.machine.set(bootIDFile, "second")
	h.serve()
	same(t, "sysctls", h.sysctls(), tunedSysctls)
}

// The sample is what version 1 of the format looks like. It must stay readable.
func TestTheSampleOfSysctlsIsReadAndWritten(t *testing.T) {
	sample, err := os.ReadFile(filepath.Join("testdata", copySysctlsFile))
	same(t, "reading the sample", err, nil)

	h := newTunedHost(t)
	h.serve(copyOnIB1)
	written, err := os.ReadFile(filepath.Join(h.stateDir, copySysctlsFile))
	same(t, "reading the file", err, nil)
	same(t, "the file", string(written), string(sample))

	h.stateDir = t.TempDir()
	same(t, "copying the sample", os.WriteFile(filepath.Join(h.stateDir, copySysctlsFile), sample, 0o600), nil)
	h.serve()
	same(t, "sysctls", h.sysctls(), originalSysctls)
}
