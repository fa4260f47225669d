//go:build fabric

package programs

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

// Each program is told to move at least this many bytes. Setting up a connection takes far fewer.
const payload = 10 * 4096

// A run is one program's client and server. The client knows the server only by name.
type run struct {
	t              *testing.T
	client, server *rig.Host
	// named is the server's interface that the name leads to.
	named *rig.Interface
}

var programs = []struct {
	name string
	run  func(run)
	// picksPorts is set if the program uses the name only to make contact, and picks the ports for its data itself.
	picksPorts bool
}{
	{name: "ib_send_bw", run: func(r run) {
		const command = "ib_send_bw -R -F -n 10 -s 4096"
		// rdma_cm picks the port. But the server does not start if the port of -i is down, and that is 1 by default.
		r.pair(command+" -i "+strconv.Itoa(r.named.Port.Number), command, "rdma_cm QPs\t : ON")
	}},
	{name: "qperf", run: func(r run) {
		r.server.Listen("qperf") // it never ends
		requireOutput(r.t, r.client.Run("qperf", "-t", "1", "-cm1", r.server.Target(), "rc_bw"), "bw  =")
	}},
	{name: "ucmatose", run: func(r run) {
		const command = "ucmatose -C 10 -S 4096"
		r.pair(command, command+" -s", "data transfers complete")
	}},
	{name: "rstream", run: func(r run) {
		const command = "rstream -C 10 -S 4096 -T verify"
		r.pair(command, command+" -s", "custom")
	}},
	{name: "fi_pingpong", run: func(r run) {
		const command = "fi_pingpong -p verbs -e msg -c -I 10 -S 4096"
		// Left to itself, the server offers its first interface for the data, even if that is down.
		r.pair("env FI_VERBS_IFACE="+r.named.Name+" "+command, command, "=10")
	}},
	{name: "ucx_perftest", picksPorts: true, run: func(r run) {
		const command = "env UCX_TLS=rc_v,ud_v ucx_perftest"
		r.pair(command, command+" -t tag_lat -n 10 -w 1 -s 4096", "Final:")
	}},
	{name: "mpirun", picksPorts: true, run: run.mpiJob},
}

func TestByNameBeforeAndAfterACablePull(t *testing.T) {
	f, _ := rig.Start(t)
	a, b := f.Host("a"), f.Host("b")
	a.Launch()
	b.Launch()
	chosen, other := b.IB[0], b.IB[1]
	records := a.AwaitTXT(b.Target(), b.Records("aware")...)
	if records[0]["ip"] != chosen.IP {
		chosen, other = other, chosen
	}

	t.Run("both ports up", func(t *testing.T) { runAll(t, a, b, chosen, other) })

	chosen.Port.Pull()
	a.AwaitValue(b.Target(), dns.TypeA, other.IP)
	t.Run("chosen port pulled", func(t *testing.T) { runAll(t, a, b, other, chosen) })

	// Programs favour a device's first port, whichever port the name leads to. So the test pulls each port once.
	chosen.Port.Plug()
	a.AwaitTXT(b.Target(), b.Records("aware")...)
	other.Port.Pull()
	a.AwaitTXT(b.Target(), chosen.Record("aware"))
	t.Run("other port pulled", func(t *testing.T) { runAll(t, a, b, chosen, other) })
}

func TestUCXUnderTheSettingOfIbarpctl(t *testing.T) {
	f, _ := rig.Start(t)
	a, b := f.Host("a"), f.Host("b")
	a.Launch()
	b.Launch()
	a.AwaitTXT(b.Target(), b.Records("aware")...)
	a.Ports[0].Pull()
	a.AwaitValue(b.Target(), dns.TypeA, b.IB[1].IP)

	before := a.Ports[1].ConnectedBytes()
	server := b.Alone(t).Listen("env", "UCX_TLS=rc_v,ud_v", "ucx_perftest")
	output := a.Alone(t).Run("sh", "-ec", `eval "$(ibarpctl env ucx b)"; printenv UCX_NET_DEVICES
		UCX_TLS=rc_v,ud_v ucx_perftest -t tag_lat -n 10 -w 1 -s 4096 `+b.Target())
	server.Succeed()
	for _, want := range []string{"left out sim0:1: it is down\n", "\nsim0:2\n", "Final:"} {
		requireOutput(t, output, want)
	}
	if moved := a.Ports[1].ConnectedBytes() - before; moved < payload {
		t.Errorf("that port carried %d bytes", moved)
	}
}

// runAll requires that each program's data goes by RDMA, through the port that the name leads to.
func runAll(t *testing.T, client, server *rig.Host, named, other *rig.Interface) {
	for _, program := range programs {
		t.Run(program.name, func(t *testing.T) {
			namedBefore, otherBefore := named.Port.ConnectedBytes(), other.Port.ConnectedBytes()
			program.run(run{t, client.Alone(t), server.Alone(t), named})
			right := named.Port.ConnectedBytes() - namedBefore
			wrong := other.Port.ConnectedBytes() - otherBefore
			t.Logf("%s carried %d bytes, and %s %d", named.Name, right, other.Name, wrong)
			if program.picksPorts && other.Port.Sysfs("state") == "4: ACTIVE" {
				// Either port will do.
				right += wrong
				wrong = 0
			}
			if right < payload || wrong != 0 {
				t.Errorf("want at least %d bytes, all through %s", payload, named.Name)
			}
		})
	}
}

// pair runs a server, and a client that takes the server's name last. Both must succeed.
func (r run) pair(server, client, want string) {
	r.t.Helper()
	listener := r.server.Listen(strings.Fields(server)...)
	output := r.client.Run(append(strings.Fields(client), r.server.Target())...)
	requireOutput(r.t, output, want)
	listener.Succeed()
}

func requireOutput(t *testing.T, output, want string) {
	t.Helper()
	if !strings.Contains(output, want) {
		t.Errorf("want %q in:\n%s", want, output)
	}
}

// remoteShell stands in for ssh. Like ssh, it looks the name up through libc and connects by TCP.
const remoteShell = `#!/bin/bash
exec 3<>"/dev/tcp/$1/514" && echo "${*:2}; exit" >&3 && exec cat <&3
`

// mpiJob runs NetPIPE's integrity check, with a rank on each host.
func (r run) mpiJob() {
	folder := r.t.TempDir()
	agent := filepath.Join(folder, "remote-shell")
	rig.Must(r.t, os.WriteFile(agent, []byte(remoteShell), 0o755))
	r.server.Listen("busybox", "nc", "-ll", "-p", "514", "-e", "/bin/sh")

	job := r.client.Start(strings.Fields(`mpirun.openmpi --allow-run-as-root --bind-to none
		--mca plm_rsh_agent ` + agent + ` --mca orte_keep_fqdn_hostnames 1
		--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any --mca btl self -x UCX_TLS=rc_v,ud_v,self
		-H ` + r.client.Name + "," + r.server.Target() + `
		NPopenmpi -i -l 4096 -u 4096 -n 10 -p 0 -o ` + filepath.Join(folder, "results"))...)
	job.WaitFor(3 * time.Minute) // it loads some hundred libraries
	output := job.Succeed()
	requireOutput(r.t, output, "1: "+r.server.Name)
	requireOutput(r.t, output, "Integrity check passed")
}
