package rig

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

const serviceName = "tested.service"

// A Service is a unit that a real systemd runs.
type Service struct{ host *Host }

// StartService boots a systemd that has only this unit, and has it start the unit.
// The lines of dropIn are added to the unit's [Service] section. The service sees the host's name.
func (h *Host) StartService(unit, dropIn string) Service {
	t := h.t
	t.Helper()
	units := t.TempDir()
	log := h.f.File("service.log", "")
	writeFile(t, filepath.Join(units, serviceName), unit+"\n[Service]\nStandardOutput=append:"+log+"\n"+dropIn)
	for _, target := range []string{"sysinit.target", "basic.target"} {
		writeFile(t, filepath.Join(units, target), "[Unit]\nDefaultDependencies=no\n")
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the service printed:\n%s", tail(readFile(t, log)))
		}
	})

	// systemd is the first process of a PID namespace, so all the other processes there end with it.
	h.Start("unshare", "--pid", "--kill-child", "--mount-proc", "--uts", "--ipc", "sh", "-c",
		`hostname "$0" && container=rig SYSTEMD_UNIT_PATH="$1" exec /lib/systemd/systemd --unit="$2"`,
		h.Name, units, serviceName)
	return Service{h}
}

// PID returns the ID of the service's one process.
func (s Service) PID() int {
	t := s.host.t
	t.Helper()
	const list = "/sys/fs/cgroup/system.slice/" + serviceName + "/cgroup.procs"
	procs := s.host.Run("sh", "-c", "mount -t cgroup2 none /sys/fs/cgroup && cat "+list)
	pid, err := strconv.Atoi(strings.TrimSpace(procs))
	Must(t, err)
	return pid
}

// ApplyUdevRules has a real udev apply rules to the umad devices. After the test, only root may use them again.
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
