package rig

import (
	"fmt"
	"os"
	"strings"
)

// boot is the first process of a machine. Of the host's units and generators, it sees none.
const boot = `
hostname "$0"
mkdir "$1/upper" "$1/work"
mount -t overlay -o "lowerdir=/usr,upperdir=$1/upper,workdir=$1/work" usr /usr
cp -a /etc "$1/etc"
mount --bind "$1/etc" /etc
for folder in /run /var /usr/lib/systemd/system /usr/lib/systemd/system-generators; do mount -t tmpfs -o mode=755 own $folder; done

mkdir -p /var/lib/dpkg /var/log /var/tmp /etc/systemd/system.conf.d
printf 'Package: systemd\nStatus: install ok installed\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: none\n' >/var/lib/dpkg/status
printf '[Manager]\nDefaultStandardOutput=null\n' >/etc/systemd/system.conf.d/no-journal.conf
for target in sysinit basic multi-user; do printf '[Unit]\nDefaultDependencies=no\n' >/usr/lib/systemd/system/$target.target; done
container=rig exec /lib/systemd/systemd --unit=multi-user.target
`

// Boot returns the same host as a machine of its own, on which dpkg can install packages. It runs
// systemd, and what its programs change in /usr, /etc, /var and /run lasts as long as the test.
func (h *Host) Boot() *Host {
	t := h.t
	t.Helper()
	h.Run("/mnt/kernel/tools/modprobe", "-d", "/mnt/kernel/root", "overlay")
	init := h.Start("unshare", "--pid", "--kill-child", "--mount-proc", "--uts", "--ipc", "sh", "-ec", boot, h.node, t.TempDir())

	var pid string
	Eventually(t, func() error {
		children := readFile(t, fmt.Sprintf("/proc/%[1]d/task/%[1]d/children", init.cmd.Process.Pid))
		pid, _, _ = strings.Cut(children, " ")
		_, err := os.Stat("/proc/" + pid + "/root/run/systemd/private")
		return err
	})
	machine := *h
	machine.wrapper = []string{"nsenter", "--target", pid, "--mount", "--pid", "--uts", "--ipc", "env", "-u", "IBARP_SOCKET"}
	return &machine
}
