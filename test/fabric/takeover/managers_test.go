//go:build fabric

package takeover

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

// isolate gives a network manager its own /etc and /run, and copies the folder $0 into that /etc.
// The rig runs no udev. A manager waits for udev unless /sys is read-only, but it also writes below /sys/devices.
const isolate = `
cp -a /etc/. "$0/base"
mount --bind "$0/base" /etc
cp -a "$0/etc/." /etc
mount -t tmpfs own /run
mount -t tmpfs own /var/cache
mount --bind /sys/devices /sys/devices
mount -o remount,bind,ro /sys
`

// The shell stays the first process of its PID namespace. In that place systemd-networkd would
// outlive the test, because a process that changes its user is no longer killed with its parent.
const runNetworkd = `
echo 'systemd-network:x:998:998::/:/bin/false' >>/etc/passwd
echo 0123456789abcdef0123456789abcdef >/etc/machine-id
mkdir -p /run/systemd/netif/links /run/systemd/netif/leases
chown -R 998:998 /run/systemd/netif
SYSTEMD_LOG_TARGET=console /lib/systemd/systemd-networkd &
wait
`

const runNetworkManager = `
unpacked=/mnt/bin/networkmanager
export LD_LIBRARY_PATH=$unpacked/usr/lib/x86_64-linux-gnu:$unpacked/lib/x86_64-linux-gnu
cp -a $unpacked/etc/. /etc
mkdir /run/dbus
$unpacked/usr/bin/dbus-daemon --config-file=/etc/bus.conf &
until [ -S /run/dbus/system_bus_socket ]; do sleep 0.1; done
$unpacked/usr/sbin/NetworkManager --debug --log-level=INFO --state-file=/run/state --intern-config=/run/intern
`

const busConfig = `<busconfig>
  <listen>unix:path=/run/dbus/system_bus_socket</listen>
  <policy context="default">
    <allow own="*"/> <allow send_destination="*"/> <allow receive_sender="*"/>
  </policy>
</busconfig>
`

// A networkManager is one of Debian's two.
type networkManager struct {
	name   string
	script string
	// files returns the files below /etc that give the host's interfaces their IPs, and change no other setting.
	// With keepIPs, they also have the setting that doctor recommends.
	files func(h *rig.Host, keepIPs bool) map[string]string
	// advice is part of what doctor says.
	advice string
}

var networkManagers = []networkManager{
	{"systemd-networkd", runNetworkd, networkdFiles, "ConfigureWithoutCarrier=yes under [Network]"},
	{"NetworkManager", runNetworkManager, networkManagerFiles, "match-device=interface-name:ib0 and ignore-carrier=yes under [device-ib0]"},
}

func networkdFiles(h *rig.Host, keepIPs bool) map[string]string {
	files := map[string]string{}
	for _, link := range h.IB {
		text := fmt.Sprintf("[Match]\nName=%s\n[Network]\nAddress=%s/24\n", link.Name, link.IP)
		if keepIPs {
			text += "ConfigureWithoutCarrier=yes\n"
		}
		files["systemd/network/"+link.Name+".network"] = text
	}
	return files
}

func networkManagerFiles(h *rig.Host, keepIPs bool) map[string]string {
	files := map[string]string{
		"bus.conf": busConfig,
		// The root namespace also has the interfaces of unused adapters, which later tests need as they are.
		"NetworkManager/conf.d/rig.conf": "[keyfile]\nunmanaged-devices=*,except:interface-name:ib0,except:interface-name:ib1\n",
	}
	if keepIPs {
		files["NetworkManager/conf.d/ib0.conf"] = "[device-ib0]\nmatch-device=interface-name:ib0\nignore-carrier=yes\n"
	}
	const profile = "[connection]\nid=%[1]s\ntype=infiniband\ninterface-name=%[1]s\n" +
		"[infiniband]\ntransport-mode=datagram\n[ipv4]\nmethod=manual\naddress1=%[2]s/24\n[ipv6]\nmethod=ignore\n"
	for _, link := range h.IB {
		files["NetworkManager/system-connections/"+link.Name+".nmconnection"] = fmt.Sprintf(profile, link.Name, link.IP)
	}
	return files
}

// manage takes the host's IPs away, and waits until the manager has added them.
func (m networkManager) manage(t *testing.T, h *rig.Host, keepIPs bool) {
	t.Helper()
	dir := t.TempDir()
	for name, text := range m.files(h, keepIPs) {
		path := filepath.Join(dir, "etc", name)
		rig.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		// NetworkManager ignores a profile that others can read. systemd-networkd reads as a user of its own.
		mode := os.FileMode(0o644)
		if strings.HasSuffix(name, ".nmconnection") {
			mode = 0o600
		}
		rig.Must(t, os.WriteFile(path, []byte(text), mode))
	}

	h.IP("addr flush dev ib0", "addr flush dev ib1")
	// In a PID namespace, all of the manager's processes end with the test.
	h.Start("unshare", "--pid", "--kill-child", "--mount-proc", "--uts", "sh", "-ec", isolate+m.script, dir)
	for _, link := range h.IB {
		rig.Eventually(t, h.Holds(link.IP, link.Name))
		link.AwaitCarrier()
	}
}

func TestNFSSurvivesAPullUnderANetworkManager(t *testing.T) {
	for _, manager := range networkManagers {
		t.Run(manager.name, func(t *testing.T) {
			f, _ := rig.Start(t)
			server, client := f.RootHost(), f.Host("b")
			ip := server.IB[0].IP
			manager.manage(t, server, false)
			server.Serve("takeover", "interfaces ib0 ib1")
			client.Launch()
			s := newStorage(t, f, client, server)
			s.mountNFS()
			awaitPairing(t, server)
			s.verify("at first", server.Ports[0])

			// The manager takes the IP off ib0, at once or after 6 s. The copy must outlast that.
			server.Ports[0].Pull()
			rig.Eventually(t, server.Holds(ip, "ib1"))
			rig.Throughout(t, 4*time.Second, server.Holds(ip, "ib1"))
			s.verify("the manager has removed the IP", server.Ports[1])
			client.AwaitTXT(rig.IPTarget(ip), rig.Record{"gid": server.Ports[1].GID()})
			client.AwaitValue(server.Target(), dns.TypeA, server.IB[1].IP)
			requireText(t, doctor(server), ip+" of ib0 has moved to ib1", manager.advice)

			server.Ports[0].Plug()
			rig.Eventually(t, server.Holds(ip, "ib0"))
			s.verify("the IP is back", server.Ports[:]...)
			server.Ports[1].Pull()
			s.verify("the other port is pulled", server.Ports[0])
		})
	}
}

func TestTheSettingsThatDoctorGivesKeepAnIP(t *testing.T) {
	f, _ := rig.Start(t)
	hosts := []*rig.Host{f.Host("a"), f.Host("b")}
	for n, manager := range networkManagers {
		manager.manage(t, hosts[n], true)
	}
	for _, h := range hosts {
		h.Ports[0].Pull()
	}
	time.Sleep(12 * time.Second) // This is twice NetworkManager's usual delay.
	for _, h := range hosts {
		rig.Must(t, h.Holds(h.IB[0].IP, "ib0")())
	}
}
