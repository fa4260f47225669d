//go:build fabric

package packages

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

// The script prepare has put the packages here, with these versions.
const (
	deb            = "/mnt/bin/ibarp.deb"
	version        = "2.0.0"
	releaseDeb     = "/mnt/bin/ibarp-release.deb"
	releaseVersion = "1.0.0"
)

// ibarpctl is the packaged one. The rig's own comes first on the PATH.
const ibarpctl = "/usr/bin/ibarpctl"

// This is one long test, because each boot and each run of dpkg is slow under emulation.
func TestFromInstallToRemoval(t *testing.T) {
	m := boot(t)
	installFakeDrivers(m)
	// apt needs its folders, but no sources.
	m.sh("mkdir -p /etc/apt/apt.conf.d /etc/apt/preferences.d /var/lib/apt/lists/partial /var/cache/apt/archives/partial /var/log/apt")

	t.Log("These are the README's steps.")
	m.sh("apt install --yes " + deb)
	m.sh("systemctl enable --now ibarp")
	m.sh(ibarpctl + " nss enable")
	m.Rping(m.peer, peerName)
	m.requireResolving(version)
	m.requireLookup("ipv4", siteName, siteAddress)

	checkIbarpctl(m)
	checkSysctlsSatisfyDoctor(m)
	checkUnit(m)
	checkKernelOptions(m)
	m.requireLookupsToOutlast("systemctl reload ibarp")
	m.requireLookupsToOutlast("systemctl restart ibarp")
	m.requireLookupsToOutlast("systemctl kill --signal KILL ibarp")
	checkLookupsFollowTheFabric(m)

	t.Log("A purge leaves nothing behind, and other names keep working.")
	startUnitThatNamesIbarp(m)
	m.sh("dpkg --purge ibarp")
	if left := m.sh("find /run /etc -xdev -name 'ibarp*' ! -path '/run/systemd/*'"); left != "" {
		t.Errorf("these are left:\n%s", left)
	}
	m.expectOutput("systemctl show -p LoadState ibarp", "LoadState=not-found")
	m.requireOnlyTheSitesNames()
}

func TestUpgradeFromTheRelease(t *testing.T) {
	m := boot(t)
	installFakeDrivers(m)

	t.Log("These are the steps of the release's README.")
	m.sh("dpkg --install " + releaseDeb)
	m.sh("systemctl enable --now ibarp")
	m.sh(`sed -i '/^hosts:/s/files/& ibarp/' /etc/nsswitch.conf`)
	m.requireResolving(releaseVersion)

	t.Log("The release's module believes any user who takes the port of a stopped server.")
	withImpostor(m, func() { m.requireLookup("ipv4", peerName, impostorsAddress) })

	t.Log("Names resolve throughout an upgrade with an unedited Corefile.")
	m.requireLookupsToOutlast("dpkg --install " + deb)
	m.requireResolving(version)
	m.Rping(m.peer, peerName)
	m.expectOutput(ibarpctl+" nss enable", "already enabled")
	checkStartsWithTheDrivers(m)

	t.Log("This version's module does not believe that user, and neither does ibarpctl.")
	withImpostor(m, func() {
		m.requireOnlyTheSitesNames()
		m.expectOutput(ibarpctl+" lookup node02", "no answer from the DNS server at /run/ibarp/dns.sock")
	})

	t.Log("A host can go back, and upgrade again with a Corefile that has lost its control line.")
	m.sh("dpkg --install " + releaseDeb)
	m.requireResolving(releaseVersion)
	m.sh("sed -i '/ control /d' /etc/ibarp/Corefile; cp /etc/ibarp/Corefile /run/edited")
	m.sh("dpkg --force-confold --install " + deb)
	m.sh("cmp /etc/ibarp/Corefile /run/edited; test ! -e /run/ibarp/control.sock")
	m.requireResolving(version)
}

const impostorsAddress = "192.0.2.66"

// withImpostor stops ibarp, and runs check while an unprivileged user answers for the peer on port 1053.
func withImpostor(m machine, check func()) {
	m.t.Helper()
	m.sh("systemctl stop ibarp")
	corefile := fmt.Sprintf("ib.internal:1053 {\nbind 127.0.0.1\nhosts {\n%s %s\n}\n}\n", impostorsAddress, peerName)
	m.sh("echo '" + corefile + "' >/run/Corefile.impostor; chmod a+r /run/Corefile.impostor")
	impostor := m.Start("sh", "-c", "echo $$ >/run/impostor.pid; exec "+asNobody+"coredns -conf /run/Corefile.impostor")
	impostor.AwaitOutput("CoreDNS-")

	check()

	m.sh("kill $(cat /run/impostor.pid)")
	impostor.Wait()
	m.sh("systemctl start ibarp")
	m.AwaitServing()
}

func checkIbarpctl(m machine) {
	m.t.Helper()
	m.expectOutput(ibarpctl+" doctor", "the host's resolver serves ib.internal")
	m.sh("echo zone >/etc/ibarp/nss.conf")
	m.expectOutput(ibarpctl+" doctor", "nss.conf, line 1: zone takes")
	m.sh("rm /etc/ibarp/nss.conf")

	// This user may use neither the control socket nor write to /etc.
	m.expectOutput(asNobody+ibarpctl+" lookup --no-paths node02", m.peer.IB[0].IP)
	m.expectOutput(asNobody+ibarpctl+" nss disable", "run this as root")

	m.sh(ibarpctl + " nss disable")
	m.requireOnlyTheSitesNames()
	m.expectOutput(ibarpctl+" doctor", "fix: ibarpctl nss enable")
	m.sh(ibarpctl + " nss enable")
}

func checkKernelOptions(m machine) {
	m.t.Helper()
	m.sh(ibarpctl + " kernel enable")
	m.AwaitServing()
	m.expectOutput(ibarpctl+" doctor", "the kernel asks ibarp before it broadcasts")
	m.sh("ip neigh flush dev ib0")
	m.Rping(m.peer, m.peer.IB[0].IP)
	m.expectOutput("ip neigh show protocol 73", m.peer.IB[0].IP)

	m.sh(ibarpctl + " kernel disable")
	m.AwaitServing()
	m.sh(`test -z "$(ip neigh show | grep extern_learn)"; grep -qx 0 /proc/sys/net/ipv4/neigh/ib0/app_solicit`)
}

func checkLookupsFollowTheFabric(m machine) {
	m.t.Helper()
	m.requireLookup("reverse", m.peer.IB[0].IP, "EAI_NONAME")
	m.sh("echo 'reverse yes' >/etc/ibarp/nss.conf")
	defer m.sh("rm /etc/ibarp/nss.conf")
	m.awaitLookup("reverse", m.peer.IB[0].IP, peerName)

	m.peer.Ports[0].Pull()
	m.awaitLookup("any", peerName, m.peer.IB[1].IP)
	m.Rping(m.peer, peerName)

	m.IP("addr add fd00::1/64 dev ib1 nodad")
	m.peer.IP("addr add fd00::2/64 dev ib1 nodad")
	m.awaitLookup("ipv6", peerName, "fd00::2")
	m.awaitLookup("reverse", "fd00::2", peerName)

	m.Ports[0].Pull()
	m.Ports[1].Pull()
	m.awaitLookup("any", peerName, "EAI_AGAIN")
}

func checkSysctlsSatisfyDoctor(m machine) {
	m.t.Helper()
	restoreSysctlsAfterTheTest(m)
	m.Sysctl("net/ipv4/conf/all/arp_ignore", "0")
	doctor := func() string { return m.sh(ibarpctl + " doctor || true") }
	rig.Eventually(m.t, func() error {
		report := doctor()
		for _, setting := range []string{"net.ipv4.conf.all.arp_ignore", "net.core.rmem_max"} {
			if !strings.Contains(report, "sysctl -w "+setting) {
				return fmt.Errorf("doctor does not ask for %s:\n%s", setting, report)
			}
		}
		return nil
	})

	m.sh(`mkdir /etc/sysctl.d
		cp /usr/share/ibarp/60-ibarp.conf /etc/sysctl.d/
		sysctl -p /etc/sysctl.d/60-ibarp.conf
		systemctl try-restart ibarp`)
	m.AwaitServing()
	report := doctor()
	if strings.Contains(report, "sysctl -w") || !strings.Contains(report, "keeps 16384 IPs") {
		m.t.Errorf("with the package's settings:\n%s", report)
	}
}

// restoreSysctlsAfterTheTest covers the settings in the package's file. Later tests share this kernel.
func restoreSysctlsAfterTheTest(m machine) {
	m.t.Helper()
	settings := m.sh(`sed -n 's/^-*\(net[^ ]*\) =.*/\1/p' /usr/share/ibarp/60-ibarp.conf`)
	for setting := range strings.FieldsSeq(settings) {
		path := "/proc/sys/" + strings.ReplaceAll(setting, ".", "/")
		before, err := os.ReadFile(path)
		rig.Must(m.t, err)
		m.t.Cleanup(func() { rig.Must(m.t, os.WriteFile(path, before, 0)) })
	}
}
