package rig

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

const (
	serviceName = "tested.service"
)

// A Service is a unit that a real systemd runs.
type Service struct{ host *Host }

// StartService boots a systemd on the host that knows one service, with these
// extra [Service] lines, and starts it. The host name is the host's.
func (h *Host) StartService(unit, dropIn string) Service {
	t := h.t
	t.Helper()
	units, log := t.TempDir(), h.f.File("service.log", "")
	writeFile(t, filepath.Join(units, serviceName), unit+"\n[Service]\nStandardOutput=append:"+log+"\n"+dropIn)
	for _, target := range []string{"sysinit.target", "basic.target"} {
		writeFile(t, filepath.Join(units, target), "[Unit]\nDefaultDependencies=no\n")
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the service printed:\n%s", tail(readFile(t, log)))
		}
	})

	// systemd is the first process of a namespace, whose other processes end with it.
	h.Start("unshare", "--pid", "--kill-child", "--mount-proc", "--uts", "--ipc", "sh", "-c",
		`hostname "$0" && container=rig SYSTEMD_UNIT_PATH="$1" exec /lib/systemd/systemd --unit="$2"`,
		h.Name, units, serviceName)
	return Service{h}
}

// PID returns the ID of the service's one process.
func (s Service) PID() int {
	t := s.host.t
	t.Helper()
	procs := s.host.Run("sh", "-c", "mount -t cgroup2 none /sys/fs/cgroup && cat /sys/fs/cgroup/system.slice/"+serviceName+"/cgroup.procs")
	pid, err := strconv.Atoi(strings.TrimSpace(procs))
	Must(t, err)
	return pid
}

// ApplyUdevRules has a real udev apply rules to the umad devices. They are root's again after the test.
func (h *Host) ApplyUdevRules(rules string) {
	t := h.t
	t.Helper()
	Must(t, os.MkdirAll("/run/udev/rules.d", 0o755))
	writeFile(t, "/run/udev/rules.d/70-tested.rules", rules)
	t.Cleanup(func() {
		Must(t, os.RemoveAll("/run/udev"))
		for _, port := range h.f.Ports() {
			Must(t, errors.Join(os.Chown(port.Umad(), 0, 0), os.Chmod(port.Umad(), 0o600)))
		}
	})

	// Device events reach only the root namespace.
	udev := start(t, "udev", nil, "/lib/systemd/systemd-udevd").showOnFailure()
	Eventually(t, func() error {
		_, err := os.Stat("/run/udev/control")
		return err
	})
	start(t, "udevadm", nil, "udevadm", "trigger", "--settle", "--subsystem-match=infiniband_mad").Succeed()
	udev.Stop()
}
