package cli

import (
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/internal/logtest"
	"github.com/ibarp/coredns-ibarp/test/plugintest"
)

var markedNote = regexp.MustCompile(` «[^»]*»`)

// expectNotes takes what explain should print, with « and » in place of the brackets of each note.
// It gives explain that text without the notes.
func (c *tool) expectNotes(marked string) {
	c.t.Helper()
	c.Stdin = strings.NewReader(markedNote.ReplaceAllString(marked, ""))
	want := strings.NewReplacer("«", "[", "»", "]").Replace(marked)
	var out, epilogue logtest.Buffer
	status := c.run(c.t.Context(), "explain", &out, &epilogue)
	if status != exitOK || out.String() != want {
		c.t.Errorf("status %d:\n%q, want\n%q", status, &out, want)
	}
}

// withInventory starts a server with one option, and with an inventory file of the given lines.
func withInventory(t *testing.T, option string, lines ...string) *tool {
	path := saved(t, "inventory", lines...)
	return newTool(t, plugintest.Start(t, "ib.internal", option, "inventory "+path).Socket)
}

func TestExplainChangesNothingButItsNotes(t *testing.T) {
	c, cluster := onCluster(t)
	cluster.Node(2).Interfaces[0].Port().SetLID(703)
	cluster.Node(3).Interfaces[1].Port().SetLID(703)
	c.settle("lookup 703.lid", "it is the LID of node02 mlx5_0/1 or node03 mlx5_1/1")
	c.expectNotes("[rqpn 0xa66 rlid 4 «node04 mlx5_0/1»] \xff\x1b[0m\r\n" +
		"dlid=703 «node02 mlx5_0/1 or node03 mlx5_1/1» invalid 5, lid 999\n" +
		"remoteGids fe80::2:c903:0:52 «node05 mlx5_1/1», guid 0x0002c90300000061 «node06 mlx5_0/1»")
	c.expect("explain /absent", exitUsage, "/absent")
}

func TestExplainFollowsALog(t *testing.T) {
	c, _ := onCluster(t)
	log, writer := io.Pipe()
	defer writer.Close()
	c.Stdin = log
	following := c.start("explain --json")
	_, _ = io.WriteString(writer, "LID 0x0069\n")
	following.await(`"line":"LID 0x0069".*"lid":105.*"node":"node05".*\n`)
	following.interrupt()
	following.expectEnd(exitInterrupted)
}

func TestExplainReadsWhatTheFabricsToolsWrite(t *testing.T) {
	c, _ := onCluster(t)
	c.expectNotes(`Bad P_Key:0x8011 on SL:0 from LID1:6 «node06 mlx5_0/1» QP1:0x1 to LID2:107 «node07 mlx5_1/1» QP2:0x1
Lid:.............................6 «node06 mlx5_0/1»
SMLid:...........................2 «node02 mlx5_0/1»
LMC:.............................0
Removed port with GUID:0x0002c90300000072 «node07 mlx5_1/1» LID range [107, 107] «node07 mlx5_1/1» of node:MT4123
   GUID 0x2c90300000051 «node05 mlx5_0/1» port 1: [SymbolErrorCounter == 14] [PortXmitWait == 90210]
inet6 fe80::202:c903:0:31 «node03 mlx5_0/1»
`)
}

// A socket's address says nothing of the port that has failed, so these notes name no port.
func TestExplainNamesTheHostOfAnIPOnTheFabric(t *testing.T) {
	c, _ := onCluster(t)
	c.expectNotes(`NET/IB : Got completion from peer 10.0.0.6<40117> «node06» with status=12
NET/IB : Got completion from peer fe80::202:c903:0:61%ib0<40117> «node06» with error 12
Timed out tx for 10.0.1.8@o2ib1 «node08»: 52 seconds
from 192.0.2.7:22 and 10.0.0.200, at 10.0.0.2:7471 «node02».
`)
}

func TestExplainNamesAPortThatIsDown(t *testing.T) {
	c := withInventory(t, "simulate 4",
		"CA 212 1 0x5eed000000000121 4x HDR - SW 240 5 0x5eed000000000a00 ( 'alder2 mlx5_0' - 'MF0;copse-leaf1:MQM8700/U1' )")
	c.expectNotes("Removed port with GUID:0x5eed000000000121 «alder2» LID range [212, 212] «alder2» of node:MT4123")
}

func TestExplainGivesTheNameThatASchedulerKnows(t *testing.T) {
	c := withInventory(t, "simulate 4", "10.0.0.4 birch4-ib0", "10.0.1.4 birch4-ib1", "172.30.0.4 birch4")
	c.expect("warm birch4", exitOK)
	c.expectNotes("rlid 104 «birch4 mlx5_1/1»")
}

func TestExplainAsksTheSAForAGUIDThatNobodyHasHeard(t *testing.T) {
	c, _ := onCluster(t)
	c.expectNotes("default gid: fe80:0000:0000:0000:0002:c903:0000:0081 «node08 mlx5_0/1», not fe80::2:c903:0:9991")
}

func TestASwitchThatTheSAKnowsIsNoHost(t *testing.T) {
	c, cluster := onCluster(t)
	cluster.Rail(0).AddSwitch("MF0;copse-leaf1:MQM8700/U1", sim.PortConfig{LID: 240, GUID: 0x5eed000000000a00})
	cluster.Rail(1).AddSwitch("SwitchIB Mellanox Technologies", sim.PortConfig{LID: 241})
	c.expectNotes("from LID:240 «switch copse-leaf1» GID:fe80::5eed:0:0:a00 «switch copse-leaf1», " +
		"lid 241 «switch SwitchIB Mellanox Technologies» port 3")
	c.expect("lookup 240.lid", exitFinding, "it is the LID of switch copse-leaf1, and not of a host")
	c.expect("rails 0x5eed000000000a00", exitFinding, "it is switch copse-leaf1, and not a host")
}

func TestADumpNamesAdaptersSwitchesAndCables(t *testing.T) {
	for _, option := range []string{"interfaces none", "simulate 4"} {
		t.Run(option, func(t *testing.T) {
			c := newTool(t, plugintest.Start(t, "ib.internal", option, "inventory testdata/ibnetdiscover").Socket)
			c.expectNotes(`# Checking Ca: nodeguid 0x5eed000000000120 «alder2»
System image GUID: 0x5eed000000000133 «alder3»
(Link state change) from LID:240 «switch copse-leaf1» GID:fe80::5eed:0:0:a00 «switch copse-leaf1»
Producer:2 (Switch) from LID:240 «switch copse-leaf1» Port 5 «cable to alder2» TID:0x0000000000000031
#warn: counter SymbolErrorCounter = 4410 (threshold 10) lid 240 «switch copse-leaf1» port 6 «cable to alder3»
GUID 0x5eed000000000a00 «switch copse-leaf1» port 33 «cable to switch copse-core/L01/U1 port 2»: [LinkDownedCounter == 3]
lid 240 «switch copse-leaf1» port 7, lid 212 «alder2» port 1
`)
			c.expect("lookup 240.lid", exitFinding, "it is the LID of switch copse-leaf1, and not of a host")
		})
	}
}

func TestLookupShowsEachCable(t *testing.T) {
	c := newTool(t, plugintest.Start(t, "ib.internal", "interfaces none", "inventory testdata/ibnetdiscover").Socket)
	c.expect("lookup alder2", exitOK, "^fe80::5eed:0:0:121 5eed000000000a00 5 copse-leaf1$")
	c.expect("lookup copse-leaf1", exitFinding, "no such host")
}

func TestLookupShowsTheCableOfAHostThatIsDown(t *testing.T) {
	c := newTool(t, plugintest.Start(t, "ib.internal", "simulate 4", "inventory testdata/ibnetdiscover").Socket)
	c.expect("lookup alder2", exitFinding, "has no live endpoint", "^fe80::5eed:0:0:121 5eed000000000a00 5 copse-leaf1$")
}

func TestAManagementIPStandsForItsHost(t *testing.T) {
	c := withInventory(t, "simulate 4",
		"172.30.0.2 node02", "10.0.0.2 node02-ib0",
		"172.30.0.3 node03", // This host is found only by the name that it advertises.
		"172.30.0.9 fileserver",
		"172.30.0.20 twin.east.example", "10.0.0.4 twin.west.example")
	c.expectNotes("172.30.0.2 «node02» slots=8\npeer 172.30.0.3<40117> «node03», 172.30.0.9, 172.30.0.20, 172.30.0.99")
	c.expect("warm 172.30.0.[2-3] node02", exitOK, "^warmed 2 of 2 hosts")
	c.expect("cache node02 node03", exitOK, "^Paths: 4")
	c.expect("env nccl 172.30.0.[2-3]", exitOK, `\Aexport NCCL_IB_HCA='=mlx5_0:1,mlx5_1:1'$`)
	c.expect("warm 172.30.0.9 172.30.0.20", exitFinding, `^172\.30\.0\.\[9,20\]: no such host`)
	// A program that connects to such an IP must not be sent to another one.
	c.expect("lookup 172.30.0.2", exitFinding, "no such host")
}
