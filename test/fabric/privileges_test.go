//go:build fabric

package fabric

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/miekg/dns"
	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

// startAsNobody starts a host's daemon as an ordinary user who may bind port 53.
// The daemon gets one more capability, unless that is "".
func startAsNobody(h *rig.Host, capability string, options ...string) *rig.Process {
	granted := "+net_bind_service"
	if capability != "" {
		granted += "," + capability
	}
	return h.Start("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups",
		"--inh-caps="+granted, "--ambient-caps="+granted, "coredns", "-conf", h.Corefile(options...))
}

func TestWithoutCapNetRawItSaysHowToGrantIt(t *testing.T) {
	f, _ := rig.Start(t)
	daemon := startAsNobody(f.Host("a"), "")
	status := daemon.Wait()
	output := daemon.Output()
	if status == 0 || !strings.Contains(output, "CAP_NET_RAW") || !strings.Contains(output, "setcap") {
		t.Errorf("exit status %d", status)
	}
}

func TestTakeoverWithoutCapNetAdminSaysHowToGrantIt(t *testing.T) {
	f, _ := rig.Start(t)
	daemon := startAsNobody(f.Host("a"), "+net_raw", "takeover")
	status := daemon.Wait()
	output := daemon.Output()
	if status == 0 || !strings.Contains(output, "takeover") || !strings.Contains(output, "AmbientCapabilities=CAP_NET_ADMIN") {
		t.Errorf("exit status %d", status)
	}
}

func TestKernelARPWithoutCapNetAdminSaysHowToGrantIt(t *testing.T) {
	f, _ := rig.Start(t)
	daemon := startAsNobody(f.Host("a"), "+net_raw", "kernel_arp")
	status := daemon.Wait()
	output := daemon.Output()
	if status == 0 || !strings.Contains(output, "kernel_arp") || !strings.Contains(output, "AmbientCapabilities=CAP_NET_ADMIN") {
		t.Errorf("exit status %d", status)
	}
}

func TestWithoutUmadItServesAllThatNeedsNoSA(t *testing.T) {
	f, _ := rig.Start(t)
	a, b, c := f.Host("a"), f.Host("b"), f.Host("c")
	daemon := startAsNobody(a, "+net_raw")
	b.Serve()

	a.AwaitTXT(b.Target(), b.Records("aware")...)
	a.AwaitTXT(c.IB[0].Target(), c.IB[0].Record("legacy").With("lid", rig.Absent))
	rig.Must(t, a.Answers(pathTo(b.Target()), dns.RcodeServerFailure)())
	daemon.AwaitOutput("umad")
}

const packageFiles = "../../deploy/package/"

func TestPackagedUnitHasEnoughPrivileges(t *testing.T) {
	f, _ := rig.Start(t)
	a, b, c := f.Host("a"), f.Host("b"), f.Host("c")
	b.Serve()
	a.IP("addr add fd00::1/64 dev ib0 nodad")
	c.IP("addr add fd00::3/64 dev ib1 nodad")
	pid := startUnit(t, a, readPackageFile(t, "Corefile"), "")
	requirePrivileges(t, pid, 1<<unix.CAP_NET_RAW)

	a.AwaitTXT(b.Target(), b.Records("aware")...)
	a.AwaitTXT(pathTo(b.Target()), b.IB[0].Path(), b.IB[1].Path())
	b.AwaitTXT(a.Target(), a.IB[0].Record("aware").With("ip", "10.0.0.1,fd00::1"), a.IB[1].Record("aware"))
	a.AwaitTXT(rig.IPTarget("fd00::3"), c.IB[1].Record("legacy").With("ip", "fd00::3"))
	a.Run("ibarpctl", "--socket", fmt.Sprintf("/proc/%d/root/run/ibarp/control.sock", pid), "status")

	rig.Must(t, syscall.Kill(pid, syscall.SIGUSR1))
	a.AwaitTXT(c.IB[0].Target(), c.IB[0].Record("legacy"))
}

func TestPackagedUnitWithKernelPathsAndTakeover(t *testing.T) {
	f, sm := rig.Start(t)
	a, b := f.RootHost(), f.Host("b")
	corefile := strings.Replace(readPackageFile(t, "Corefile"), "# kernel_paths", "kernel_paths\ntakeover", 1)
	pid := startUnit(t, a, corefile, "AmbientCapabilities=CAP_NET_ADMIN\nCapabilityBoundingSet=CAP_NET_ADMIN\n")
	requirePrivileges(t, pid, 1<<unix.CAP_NET_RAW|1<<unix.CAP_NET_ADMIN)

	rig.Eventually(t, func() error {
		before := sm.PathQueries(a)
		a.Rping(b, b.IB[0].IP)
		if n := sm.PathQueries(a) - before; n != 0 {
			return fmt.Errorf("a connection still costs %d SA queries", n)
		}
		return nil
	})

	// The daemon notices the SM's restart only if the unit lets it open the rdma_cm device.
	c := f.Host("c")
	swapLIDs(t, sm, b.Ports[0], c.Ports[0])
	a.Ping(b.IB[0].IP)
	a.Rping(b, b.IB[0].IP)

	// The unit has a state folder, in which the daemon may write.
	rig.Eventually(t, func() error {
		_, err := os.Stat("/var/lib/ibarp/takeover-pairs.json")
		return err
	})

	// The unit cannot write /proc/sys. Even so, takeover must make the kernel ignore a dead port's route.
	t.Cleanup(func() { a.Sysctl("net/ipv4/conf/ib0/ignore_routes_with_linkdown", "0") })
	a.Ports[0].Pull()
	a.Ping(b.IB[0].IP)
}

func readPackageFile(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(packageFiles + name)
	rig.Must(t, err)
	return string(content)
}

// startUnit calls launchUnit, waits until the daemon serves, and returns the daemon's process ID.
func startUnit(t *testing.T, h *rig.Host, corefile, dropIn string) (pid int) {
	t.Helper()
	service := launchUnit(t, h, corefile, dropIn)
	h.AwaitServing()
	return service.PID()
}

// launchUnit installs the package's files, and has systemd start its unit.
func launchUnit(t *testing.T, h *rig.Host, corefile, dropIn string) rig.Service {
	t.Helper()
	sysusers, err := filepath.Abs(packageFiles + "ibarp.sysusers")
	rig.Must(t, err)
	h.Run("systemd-sysusers", sysusers)
	h.ApplyUdevRules(readPackageFile(t, "70-ibarp.rules"))

	// The guest's /usr is read-only, so the program is elsewhere.
	dropIn += "ExecStart=\nExecStart=/mnt/bin/coredns -conf /etc/ibarp/Corefile\n"
	rig.Must(t, os.MkdirAll("/etc/ibarp", 0o755))
	rig.Must(t, os.WriteFile("/etc/ibarp/Corefile", []byte(corefile), 0o644))
	t.Cleanup(func() { rig.Must(t, os.RemoveAll("/etc/ibarp")) }) // A later test installs the real package.
	h.DNS = "127.0.0.1:1053"
	return h.StartService(readPackageFile(t, "ibarp.service"), dropIn)
}

func requirePrivileges(t *testing.T, pid int, capabilities uint64) {
	t.Helper()
	content, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	rig.Must(t, err)
	status := string(content)
	for _, want := range []string{fmt.Sprintf("CapEff:\t%016x", capabilities), "NoNewPrivs:\t1", "Seccomp:\t2"} {
		if !strings.Contains(status, want) {
			t.Errorf("the daemon's status lacks %q:\n%s", want, status)
		}
	}
	if strings.Contains(status, "Uid:\t0\t") {
		t.Error("the daemon runs as root")
	}
}
