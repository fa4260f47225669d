package cli

import (
	"strings"
	"testing"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp/simcluster"
	"github.com/ibarp/coredns-ibarp/internal/logtest"
	"github.com/ibarp/coredns-ibarp/plugin/daemon"
	"github.com/ibarp/coredns-ibarp/test/controltest"
	"github.com/ibarp/coredns-ibarp/test/plugintest"
)

// onCluster starts a server on node01 of a simulated cluster, in which node04 and node08 are legacy hosts.
func onCluster(t *testing.T) (*tool, *simcluster.Cluster) {
	c := newTool(t, plugintest.Start(t, "ib.internal", "simulate 10").Socket)
	return c, daemon.Current().Cluster()
}

// settle waits until a command prints something, which shows that the server has heard of a change.
func (c *tool) settle(line, text string) {
	c.t.Helper()
	controltest.Eventually(c.t, line+" prints "+text, func() bool {
		var out logtest.Buffer
		c.run(c.t.Context(), line, &out, &out)
		return strings.Contains(out.String(), text)
	})
}

// addBarePort gives host n one more port on a rail, with its IPoIB interface down.
func addBarePort(cluster *simcluster.Cluster, n int, rail *sim.Rail) *sim.Port {
	h := cluster.Node(n).Host
	lid := hw.LID(1000 + 10*n + len(h.Interfaces()))
	port := h.AddPort(rail, sim.PortConfig{LID: lid})
	h.AddInterface(port, sim.InterfaceConfig{}).SetUp(false)
	return port
}

func TestRails(t *testing.T) {
	c, cluster := onCluster(t)
	c.expect("rails node[01-10]", exitOK, `^HOSTS mlx5_0/1 mlx5_1/1$`,
		`^node\[01-03,05-07,09-10\] mlx5_0/1@100 mlx5_1/1@100$`,
		`^node\[04,08\] legacy@100 legacy@100$`)

	cluster.Node(3).Interfaces[1].Port().Unplug()
	cluster.Node(5).Interfaces[0].Port().SetRate(40 * hw.Gbps)
	c.settle("rails node03", "DEAD")
	c.settle("rails node05", "SLOW")
	c.expect("rails node[02-03,05-07] node99", exitFinding, `^node\[02,06-07\] mlx5_0/1@100 mlx5_1/1@100$`,
		`^node03 mlx5_0/1@100 DEAD$`, `^node05 mlx5_0/1@40,SLOW mlx5_1/1@100$`,
		`^node05: mlx5_0/1 runs at 40 Gb/s, not 100$`, `^node99: no such host$`)
	if got := decode[railsReport](c, "rails node03", exitFinding); got.Rows[0].Cells[1].Fault != "dead" {
		t.Errorf("got %+v", got)
	}
	c.expect("rails demo.svc", exitUsage, "not a whole host")

	cluster.Node(1).Interfaces[0].Port().Unplug()
	c.settle("rails node02", "(here): mlx5_0/1 is down")
	c.expect("rails node02", exitFinding)
}

func TestRailsNamesALegacyIPThatHasNeverAnswered(t *testing.T) {
	c, cluster := onCluster(t)
	cluster.Node(4).Interfaces[1].Port().Unplug()
	c.expect("rails node04", exitFinding, `^node04 legacy@100 DEAD$`, `^node04: nobody answers for its IP 10\.0\.1\.4$`)
}

func TestRailsOfPortsWithNoIP(t *testing.T) {
	c, cluster := onCluster(t)
	for _, n := range []int{1, 2, 3, 5} {
		addBarePort(cluster, n, cluster.Rail(0))
	}
	// The fourth port is on the wrong rail on node03, and node05 has none.
	addBarePort(cluster, 1, cluster.Rail(1))
	fourthOfNode02 := addBarePort(cluster, 2, cluster.Rail(1))
	addBarePort(cluster, 3, cluster.Rail(0))
	c.settle("rails node02", "node02  mlx5_0/1@100  mlx5_1/1@100  mlx5_2/1@100  mlx5_3/1@100")
	c.settle("rails node03", "MISCABLED")
	c.settle("rails node05", "it has no mlx5_3/1")
	c.expect("rails node[01-02]", exitOK)
	c.expect("lookup node02", exitOK, `^3 fe80:\S+ 102\d - 0xffff - - aware mlx5_[23]/1 100$`)
	c.expect("rails node[02-03,05]", exitFinding,
		"^node03: mlx5_3/1 is on the subnet of our mlx5_0/1, not that of our mlx5_1/1$", "^node05 .* MISSING$")

	fourthOfNode02.Unplug()
	c.settle("rails node02", "node02: mlx5_3/1 is dead")
}

func TestLookupTakesScopesPoolsAndLIDs(t *testing.T) {
	c, _ := onCluster(t)
	c.expect("lookup node02.ib0.via 103.lid.ib.internal", exitOK, `^0 fe80:\S+ 2 .* ib0 aware$`, "^node03 GUID")
	c.expect("lookup demo.svc.ib1.via.ib.internal.", exitOK, `NODE$`, `^[0-2] fe80:\S+ 106 0xffff 7471 - - 10.0.1.6 ib1 node06$`)
	c.expect("lookup 999.lid nobody.svc node02.ib9.via", exitFinding,
		"no port is known to have that LID", "no such service", "no such host in that scope")
	c.expect("lookup 0.lid", exitUsage, "nor like 703.lid")
	c.expect("flush demo.svc", exitUsage, "can be several hosts")
}
