//go:build fabric

package packages

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

// These are where prepare has put them, and have its versions.
const (
	deb, version               = "/mnt/bin/ibarp.deb", "2.0.0"
	releaseDeb, releaseVersion = "/mnt/bin/ibarp-release.deb", "1.0.0"
)

// It is one test, since each boot and each run of dpkg is slow under emulation.
func TestFromInstallToRemoval(t *testing.T) {
	m := boot(t)
	m.sh("dpkg --install " + deb + `; sed -i '/^hosts:/s/files/& ibarp/' /etc/nsswitch.conf`)
	m.requireOnlyTheSitesNames()
	m.sh("systemctl enable --now ibarp")
	m.requireServing(version)
	m.Rping(m.peer, peerName)
	rig.Must(t, m.gives("ipv4", siteName, siteAddress))

	requireIbarpctlToKnowTheModule(m)
	requireSysctlsToSatisfyDoctor(m)
	requireLookupsToOutlast(m, "systemctl restart ibarp")
	requireLookupsToOutlast(m, "systemctl kill --signal KILL ibarp")
	goBackToTheReleaseAndUpgrade(m)
	requireLookupsToFollowTheFabric(m)

	m.sh("dpkg --purge ibarp; for path in /run/ibarp /etc/ibarp /etc/systemd/system/*/ibarp.service; do test ! -e $path -a ! -L $path; done")
	m.requireOnlyTheSitesNames()
}

// goBackToTheReleaseAndUpgrade leaves the release's Corefile, as a site that has edited it would.
func goBackToTheReleaseAndUpgrade(m machine) {
	m.t.Helper()
	m.sh("dpkg --install " + releaseDeb)
	m.requireServing(releaseVersion)
	m.Rping(m.peer, peerName)

	m.sh("echo '# edited' >>/etc/ibarp/Corefile; cp /etc/ibarp/Corefile /run/edited; dpkg --force-confold --install " + deb)
	m.requireServing(version)
	m.sh("cmp /etc/ibarp/Corefile /run/edited; systemctl is-enabled ibarp")
}

func requireLookupsToFollowTheFabric(m machine) {
	m.t.Helper()
	m.await("reverse", m.peer.IB[0].IP, peerName)
	m.peer.Ports[0].Pull()
	m.await("any", peerName, m.peer.IB[1].IP)
	m.Rping(m.peer, peerName)

	m.IP("addr add fd00::1/64 dev ib1 nodad")
	m.peer.IP("addr add fd00::2/64 dev ib1 nodad")
	m.await("ipv6", peerName, "fd00::2")
	m.await("reverse", "fd00::2", peerName)

	m.Ports[0].Pull()
	m.Ports[1].Pull()
	m.await("any", peerName, "EAI_AGAIN")
}

// requireLookupsToOutlast runs commands that restart the server, with lookups going on from before to after.
// Emulation can make a restart outlast the module's patience, so a lookup may say "try again" once that is spent.
func requireLookupsToOutlast(m machine, restart string) {
	const patience = 3 * time.Second // for a reply; for a server to listen, it is longer
	m.t.Helper()
	lookups := m.Start("bash", "-ec", `rm -f /run/enough
		until [[ -e /run/enough ]]; do start=${EPOCHREALTIME/.}; echo "$(lookup any $0) $((${EPOCHREALTIME/.} - start))"; done`, peerName)
	lookups.AwaitOutput("10.0.")
	m.sh(restart)
	m.AwaitServing()
	m.sh("touch /run/enough")

	var longest time.Duration
	for line := range strings.Lines(lookups.Succeed()) {
		result, micros, _ := strings.Cut(strings.TrimSpace(line), " ")
		took, err := strconv.Atoi(micros)
		rig.Must(m.t, err)
		wait := time.Duration(took) * time.Microsecond
		if result != m.peer.IB[0].IP && result != m.peer.IB[1].IP && (result != "EAI_AGAIN" || wait < patience) {
			m.t.Errorf("during %q, a lookup gave %s after %v", restart, result, wait)
		}
		longest = max(longest, wait)
	}
	m.t.Logf("during %q, the longest lookup took %v", restart, longest)
}

func requireSysctlsToSatisfyDoctor(m machine) {
	m.t.Helper()
	settings := strings.Fields(m.sh(`sed -n 's/^-*\(net[^ ]*\) =.*/\1/p' /usr/share/ibarp/60-ibarp.conf`))
	for _, setting := range settings { // later tests share this kernel
		path := "/proc/sys/" + strings.ReplaceAll(setting, ".", "/")
		before, err := os.ReadFile(path)
		rig.Must(m.t, err)
		m.t.Cleanup(func() { rig.Must(m.t, os.WriteFile(path, before, 0)) })
	}
	m.Sysctl("net/ipv4/conf/all/arp_ignore", "0")

	doctor := func() string { return m.sh("/usr/bin/ibarpctl doctor || true") }
	rig.Eventually(m.t, func() error {
		if report := doctor(); !strings.Contains(report, "sysctl -w net.ipv4.conf.all.arp_ignore") || !strings.Contains(report, "sysctl -w net.core.rmem_max") {
			return fmt.Errorf("doctor does not ask for both settings:\n%s", report)
		}
		return nil
	})
	m.sh(`mkdir /etc/sysctl.d; cp /usr/share/ibarp/60-ibarp.conf /etc/sysctl.d/
		sysctl -p /etc/sysctl.d/60-ibarp.conf; systemctl try-restart ibarp`)
	m.AwaitServing()
	if report := doctor(); strings.Contains(report, "sysctl -w") || !strings.Contains(report, "keeps 16384 IPs") {
		m.t.Errorf("with the package's settings:\n%s", report)
	}
}
