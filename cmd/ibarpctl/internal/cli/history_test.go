package cli

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/test/controltest"
	"github.com/ibarp/coredns-ibarp/test/plugintest"
)

// flap pulls a cable and plugs it in again, and waits until the history has both.
func (c *tool) flap(host, device string) {
	c.t.Helper()
	for _, step := range []struct{ fault, event string }{{"pull", "went down"}, {"plug", "came up"}} {
		since := time.Now().Add(-time.Millisecond).Format(time.RFC3339Nano)
		c.expect(fmt.Sprintf("sim %s %s %s", step.fault, host, device), exitOK)
		c.settle("history --since "+since+" "+host, device+"/1 "+step.event)
	}
}

func TestHistoryAndFlaps(t *testing.T) {
	c := withInventory(t, "simulate 3", "CA 2 1 0x0002c90300000021 4x EDR - SW 240 5 0x5eed000000000a00 ( 'node02 mlx5_0' - 'leaf1' )")
	c.expect("flaps", exitOK, "^no port went down$")
	c.flap("node03", "mlx5_1")
	c.expect("flaps", exitOK, `^node03 mlx5_1/1 \w{16} 1 `)
	c.flap("node02", "mlx5_0")
	c.flap("node02", "mlx5_0")

	c.expect("flaps --since 1h", exitFinding, `CABLE\nnode02 mlx5_0/1 0002c90300000021 2 \d{4}-\S+ \S+ switch leaf1 port 5\nnode03 `)
	c.expect("flaps --since 0s node02", exitOK, "^no port went down$")
	c.expect("flaps --since 2999-01-01", exitUsage, "in the future")
	c.expect("flaps node03", exitOK, `CABLE\nnode03 .*\n\z`)
	c.expect("flaps ndoe03", exitFinding, "no event of ndoe03")
	if got := decode[flapsReport](c, "flaps", exitFinding); got.Ports[0].Downs != 2 || got.Ports[0].Cable.SwitchPort != 5 {
		t.Errorf("got %+v", got)
	}
	for _, target := range []string{"node02", "node02.ib.internal", "10.0.1.2", "0002c90300000021", "2.lid"} {
		c.expect("history "+target, exitOK, `port_down node02 mlx5_0/1 went down\n.* port_up node02 mlx5_0/1 came up$`)
	}
	c.expect("history node99", exitFinding, "has started listening", "no event of node99")

	c.Stdin = strings.NewReader("peer 10.0.0.2<40117>\n")
	c.expect("explain", exitOK, `node02 mlx5_0/1 went down 2 times, last at .*, and came back; is cabled to switch leaf1 port 5$`)
}

func TestExplainAfterLIDsHaveMoved(t *testing.T) {
	c, _ := onCluster(t)
	c.settle("history node05", "mlx5_0/1 is up")
	before := time.Now()
	// The history's times are in milliseconds.
	time.Sleep(2 * time.Millisecond)
	c.expect("sim swap-lids node02 node05", exitOK)
	c.settle("history node02", "mlx5_0/1 has LID 5 in place of 2")
	c.settle("history node05", "mlx5_0/1 has LID 2 in place of 5")

	for line, want := range map[string]string{
		"explain": `^rlid\x{a0}2 \[node05 mlx5_0/1; node02 mlx5_0/1 until \d{4}-\S+ \S+\]$`,
		"explain --at " + before.Format(time.RFC3339Nano): `^rlid\x{a0}2 \[node02 mlx5_0/1\]$`,
		"explain --at 0s": `^rlid\x{a0}2 \[node05 mlx5_0/1\]$`,
		"explain --at 7d": `history starts only at .*\nrlid\x{a0}2 \[now node05 mlx5_0/1\]$`,
	} {
		c.Stdin = strings.NewReader("rlid\u00a02\n")
		c.expect(line, exitOK, want)
	}
}

func TestHealthAndRailsOfGPUHosts(t *testing.T) {
	c := newTool(t, plugintest.Start(t, "ib.internal", "simulate 3 gpu").Socket)
	c.expect("health --expect 8x400,2x100", exitOK, "^ok: 10 active ports$")
	c.expect("rails --expect 8x400", exitOK, `^node\[02-03\] `)
	c.expect("rails --expect 9x400", exitFinding, `^node\[02-03\]: only 8 of 9 ports are up at 400 Gb/s or more$`)

	c.expect("sim pull node01 mlx5_5", exitOK)
	c.settle("health", "mlx5_5/1 is down")
	c.expect("health --expect 8x400", exitFinding, "^mlx5_5/1 is down, only 7 of 8 ports")
	c.expect("health --only-flaps", exitOK)
	c.expect("sim plug node01 mlx5_5", exitOK)
	c.settle("health", "ok")
	c.flap("node01", "mlx5_5")
	c.expect("health", exitOK)
	c.flap("node01", "mlx5_5")
	c.expect("health", exitFinding, "^mlx5_5/1 is flapping$")
}

func TestHealthAsksTheKernelWhileTheServerIsStopped(t *testing.T) {
	c := newTool(t, controltest.SocketPath(t))
	c.Machine.Ports = func() ([]hw.Port, error) {
		return []hw.Port{{ID: hw.PortID{Device: "mlx5_0", Number: 1}, State: hw.PortActive, LID: 1, Rate: 100 * hw.Gbps}}, nil
	}
	c.expect("health", exitOK, `^ok: 1 active port \(only the kernel was asked: no ibarp server`)
	c.expect("health --expect 1x400", exitFinding, "^only 0 of 1 ports")
	c.expect("health --only-flaps", exitNoServer)
}

func TestOnlyASimulationMakesFaults(t *testing.T) {
	c := newTool(t, plugintest.Start(t, "ib.internal", "interfaces absent0").Socket)
	c.expect("sim poweroff node02", exitUsage, "only a server with the option `simulate`")
}

func TestPools(t *testing.T) {
	c, _ := onCluster(t)
	c.expect("lookup demo.svc", exitOK)
	c.expect("pools", exitOK, `^demo\.svc node05 7471 live$`)
	c.start("publish kv --port 7000").await("published")
	c.expect("status", exitOK, "^Publishes kv on port 7000$")
	c.settle("history kv.svc", "joined the pool kv")
}
