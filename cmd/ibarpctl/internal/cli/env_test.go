package cli

import (
	"os"
	"os/exec"
	"testing"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp/simcluster"
	"github.com/ibarp/coredns-ibarp/internal/logtest"
)

// addPorts gives each of some hosts one more port on a rail, and returns the port of the last.
func addPorts(cluster *simcluster.Cluster, rail *sim.Rail, rate hw.Rate, hosts ...int) *sim.Port {
	var port *sim.Port
	for _, n := range hosts {
		port = addBarePort(cluster, n, rail)
		port.SetRate(rate)
	}
	return port
}

// expectNoSetting checks that a command fails, and prints nothing for the shell to run.
func (c *tool) expectNoSetting(line string, want exitStatus) {
	c.t.Helper()
	var stdout, stderr logtest.Buffer
	got := c.run(c.t.Context(), line, &stdout, &stderr)
	if got != want || stdout.String() != "" {
		c.t.Errorf("%s: status %d, want %d; and %q for the shell", line, got, want, &stdout)
	}
}

func TestEnvPrintsWhatAShellCanRun(t *testing.T) {
	c, _ := onCluster(t)
	var stdout, stderr logtest.Buffer
	c.run(t.Context(), "env nccl node[02-04]", &stdout, &stderr)
	got, err := exec.Command("sh", "-c", `eval "$1"; printenv NCCL_IB_HCA`, "sh", stdout.String()).Output()
	if string(got) != "=mlx5_0:1,mlx5_1:1\n" || stderr.String() != "" {
		t.Errorf("%q gives %q, %v; and the warning %q", &stdout, got, err, &stderr)
	}
}

func TestEnvLeavesOutARailThatIsDeadOnAnyHost(t *testing.T) {
	c, cluster := onCluster(t)
	cluster.Node(3).Interfaces[0].Port().Unplug()
	c.settle("rails node03", "DEAD")
	c.expect("env ucx node[02-04]", exitOK, `^export UCX_NET_DEVICES='mlx5_1:1'$`, "left out mlx5_0:1: it is dead or out of reach on node03")
	if got := decode[envReport](c, "env ucx node03", exitOK); got.Value != "mlx5_1:1" || len(got.LeftOut) != 1 {
		t.Errorf("got %+v", got)
	}

	cluster.Node(2).Interfaces[1].Port().Unplug()
	c.settle("env ucx node[02-04]", "none of this host's ports")
	c.expectNoSetting("env ucx node[02-03]", exitFinding)
	c.expectNoSetting("env ucx node05 node99", exitFinding)
	c.expectNoSetting("env mpi node05", exitUsage)
	c.expectNoSetting("env ucx", exitUsage)
}

func TestEnvOnlyNarrowsTheSitesList(t *testing.T) {
	c, cluster := onCluster(t)
	c.Process.LookupEnv = variables(map[string]string{"NCCL_IB_HCA": "=mlx5_1:1:0:1", "UCX_NET_DEVICES": "mlx5_0:1,eth0"})
	c.expect("env nccl node02", exitOK,
		`^export NCCL_IB_HCA='=mlx5_1:1:0:1'$`,
		"left out mlx5_0:1: NCCL_IB_HCA in the environment does not allow it")
	c.expect("env ucx node02", exitOK, `^export UCX_NET_DEVICES='mlx5_0:1'$`, "left out eth0: it is not an InfiniBand port")

	conf := saved(t, "nccl.conf", "NCCL_DEBUG=WARN", "NCCL_IB_HCA=^mlx5_0")
	if err := os.Symlink(conf, c.Process.Root+"/job.conf"); err != nil {
		t.Fatal(err)
	}
	c.Process.LookupEnv = variables(map[string]string{"NCCL_CONF_FILE": "/job.conf"})
	c.expect("env nccl node02", exitOK, `^export NCCL_IB_HCA='=mlx5_1:1'$`, "in /job.conf:2 does not allow it")

	// The port that the site forbids is no substitute for the one that it allows.
	cluster.Node(2).Interfaces[1].Port().Unplug()
	c.settle("rails node02", "DEAD")
	c.expectNoSetting("env nccl node02", exitFinding)
}

func TestEnvKeepsToTheFastestRails(t *testing.T) {
	c, cluster := onCluster(t)
	compute := cluster.Fabric().AddRail(0)
	addPorts(cluster, compute, 400*hw.Gbps, 1, 2, 3)
	lastOfNode03 := addPorts(cluster, compute, 400*hw.Gbps, 1, 2, 3)
	c.settle("rails node[01-03]", "node[01-03]  mlx5_0/1@100  mlx5_1/1@100  mlx5_2/1@400  mlx5_3/1@400")
	c.expect("env nccl node[01-03]", exitOK,
		`^export NCCL_IB_HCA='=mlx5_2:1,mlx5_3:1'$`,
		"left out mlx5_0:1: it runs at 100 Gb/s, and other ports at 400$",
		"left out mlx5_1:1: it runs at 100 Gb/s")
	c.expect("env ucx node[01-03]", exitOK, `^export UCX_NET_DEVICES='mlx5_2:1,mlx5_3:1'$`)

	lastOfNode03.SetRate(200 * hw.Gbps)
	c.settle("rails node03", "SLOW")
	c.expect("env nccl node[01-03]", exitOK,
		`^export NCCL_IB_HCA='=mlx5_2:1'$`,
		"left out mlx5_3:1: it runs at 200 Gb/s on node03, and other ports at 400$")
}

func TestEnvLeavesOutPortsThatAHostLacks(t *testing.T) {
	c, cluster := onCluster(t)
	addPorts(cluster, cluster.Rail(0), 100*hw.Gbps, 1, 2)
	addPorts(cluster, cluster.Rail(1), 100*hw.Gbps, 1, 2)
	c.settle("rails node02", "node02  mlx5_0/1@100  mlx5_1/1@100  mlx5_2/1@100  mlx5_3/1@100")
	c.expect("env nccl node[01-03]", exitOK,
		`^export NCCL_IB_HCA='=mlx5_0:1,mlx5_1:1'$`,
		"left out mlx5_2:1: it is missing on node03$")
}

func TestEnvLeavesOutADeadPortThatSharesItsSubnet(t *testing.T) {
	c, cluster := onCluster(t)
	thirdOfNode03 := addPorts(cluster, cluster.Rail(0), 100*hw.Gbps, 1, 2, 3)
	addPorts(cluster, cluster.Rail(1), 100*hw.Gbps, 1, 2, 3)
	c.settle("rails node[01-03]", "node[01-03]  mlx5_0/1@100  mlx5_1/1@100  mlx5_2/1@100  mlx5_3/1@100")
	thirdOfNode03.Unplug()
	c.settle("rails node03", "DEAD")
	c.expect("env nccl node[01-03]", exitOK,
		`^export NCCL_IB_HCA='=mlx5_0:1,mlx5_1:1,mlx5_3:1'$`,
		"left out mlx5_2:1: it is dead or out of reach on node03$")
}

func TestEnvLeavesOutPortsWhoseCablesAreSwapped(t *testing.T) {
	c, cluster := onCluster(t)
	third := cluster.Fabric().AddRail(0)
	fourth := cluster.Fabric().AddRail(0)
	addPorts(cluster, third, 100*hw.Gbps, 1, 2)
	addPorts(cluster, fourth, 100*hw.Gbps, 1, 2, 3)
	addPorts(cluster, third, 100*hw.Gbps, 3)
	c.settle("rails node03", "mlx5_3/1@100,MISCABLED  mlx5_2/1@100,MISCABLED")
	c.settle("rails node02", "node02  mlx5_0/1@100  mlx5_1/1@100  mlx5_2/1@100  mlx5_3/1@100")
	c.expect("env nccl node[01-03]", exitOK,
		`^export NCCL_IB_HCA='=mlx5_0:1,mlx5_1:1'$`,
		"left out mlx5_2:1: it is on another subnet on node03$",
		"left out mlx5_3:1: it is on another subnet on node03$")
}
