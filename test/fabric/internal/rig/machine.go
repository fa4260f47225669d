package rig

import (
	"fmt"
	"os"
	"strings"
)

// bootScript is the first process of a machine. It takes a host name and an empty folder.
const bootScript = `
hostname "$0"

# The machine's changes to /usr and /etc go to the folder.
mkdir "$1/upper" "$1/work"
mount -t overlay -o "lowerdir=/usr,upperdir=$1/upper,workdir=$1/work" usr /usr
cp -a /etc "$1/etc"
mount --bind "$1/etc" /etc

# It starts with no state, and sees none of the real host's units and generators.
for folder in /run /var /usr/lib/systemd/system /usr/lib/systemd/system-generators; do
	mount -t tmpfs -o mode=755 own $folder
done
mkdir -p /var/lib/dpkg /var/log /var/tmp /etc/systemd/system.conf.d

# dpkg is told that the package's dependencies are there.
for package in systemd procps kmod; do
	cat <<END
Package: $package
Status: install ok installed
Version: 1
Architecture: all
Maintainer: none
Description: none

END
done >/var/lib/dpkg/status
printf '[Manager]\nDefaultStandardOutput=null\n' >/etc/systemd/system.conf.d/no-journal.conf
for target in sysinit basic multi-user; do
	printf '[Unit]\nDefaultDependencies=no\n' >/usr/lib/systemd/system/$target.target
done
container=rig exec /lib/systemd/systemd --unit=multi-user.target
`

// Boot returns the same host as a machine of its own, on which dpkg can install packages. It runs
// systemd, and what its programs change in /usr, /etc, /var and /run lasts as long as the test.
func (h *Host) Boot() *Host {
	t := h.t
	t.Helper()
	Modprobe(t, "overlay")
	unshare := h.Start("unshare", "--pid", "--kill-child", "--mount-proc", "--uts", "--ipc",
		"sh", "-ec", bootScript, h.node, t.TempDir())

	// The machine has booted when systemd, the child of unshare, has made its socket.
	var pid string
	Eventually(t, func() error {
		children := readFile(t, fmt.Sprintf("/proc/%[1]d/task/%[1]d/children", unshare.cmd.Process.Pid))
		pid, _, _ = strings.Cut(children, " ")
		_, err := os.Stat("/proc/" + pid + "/root/run/systemd/private")
		return err
	})
	machine := *h
	machine.wrapper = []string{"nsenter", "--target", pid, "--mount", "--pid", "--uts", "--ipc", "env", "-u", "IBARP_SOCKET"}
	return &machine
}
