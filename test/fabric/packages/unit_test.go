//go:build fabric

package packages

// fakeDrivers writes stand-ins for modprobe and for NVIDIA's openibd.service. They only
// note in /run/calls that they were run. It also adds two of systemd's stock targets.
const fakeDrivers = `
cat >/usr/sbin/modprobe <<'END'
#!/bin/sh
echo "modprobe $*" >>/run/calls
END
chmod +x /usr/sbin/modprobe

cd /usr/lib/systemd/system
cat >openibd.service <<'END'
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh -c 'echo openibd >>/run/calls'
END
for target in nss-lookup remote-fs-pre; do
	printf '[Unit]\nRefuseManualStart=yes\n' >$target.target
done
systemctl daemon-reload
systemctl start openibd
`

func installFakeDrivers(m machine) {
	m.t.Helper()
	m.sh(fakeDrivers)
}

func checkUnit(m machine) {
	m.t.Helper()
	// Network mounts and the services that need names are ordered after these targets.
	for _, target := range []string{"nss-lookup.target", "remote-fs-pre.target"} {
		m.expectOutput("systemctl show -p After "+target, "ibarp.service")
		m.expectOutput("systemctl show -p ActiveState "+target, "ActiveState=active")
	}
	checkStartsWithTheDrivers(m)
}

// checkStartsWithTheDrivers stops and starts the drivers in two commands, which PartOf alone does not cover.
func checkStartsWithTheDrivers(m machine) {
	m.t.Helper()
	m.sh("systemctl stop openibd; rm /run/calls")
	m.expectOutput("systemctl show -p ActiveState ibarp", "ActiveState=inactive")
	m.sh("systemctl start openibd")

	// Starting openibd does not wait for the units that it wants.
	m.sh(`while [ -n "$(systemctl list-jobs --no-legend)" ]; do sleep 0.1; done`)
	m.expectOutput("systemctl show -p ActiveState ibarp", "ActiveState=active")
	m.expectOutput("cat /run/calls", "openibd\nmodprobe -a -b -q ib_umad rdma_ucm")
	m.sh("systemctl start ibarp")
	m.AwaitServing()
}

// startUnitThatNamesIbarp starts a site's own service. While a running unit names ibarp's,
// systemd keeps that loaded, and notices its removal only at a daemon-reload.
func startUnitThatNamesIbarp(m machine) {
	m.t.Helper()
	m.sh(`printf '[Unit]\nAfter=ibarp.service\n[Service]\nExecStart=/bin/sleep infinity\n' >/etc/systemd/system/site.service
		systemctl start site`)
}
