package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/resolver/control"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
	"github.com/ibarp/coredns-ibarp/test/controltest"
	"github.com/ibarp/coredns-ibarp/test/plugintest"
)

// onNode serves the control socket of node01, which has node02, node03 and node04 in its cache.
func onNode(t *testing.T) (*tool, *controltest.Node, *control.Server) {
	node := controltest.NewNode(t)
	server, socket := controltest.Serve(t, node.Backend)
	node.Learn(t, "node02", "node03", "node04")
	return newTool(t, socket), node, server
}

func TestStatus(t *testing.T) {
	c, node, server := onNode(t)
	self := node.Cluster.Node(1)
	// Besides the six paths, the engine tests the SA if a peer is slow to answer, as on a busy machine.
	queries := node.Cluster.Rail(0).Queries() + node.Cluster.Rail(1).Queries()
	c.expect("status", exitOK, "^Node node01, GUID "+self.GUID.String(), `^Fabric ready \(simulated\)`,
		`^ib1 mlx5_1/1 active .* 10\.0\.1\.1/24$`, `^ib0 \S+ ff12:401b:ffff::fff:4942 `, "^Level 1 6 IPs", fmt.Sprintf("^SA queries ok %d;", queries))
	if got := decode[api.Status](c, "status", exitOK).Engine.Interfaces[1]; got.LID != self.Interfaces[1].State().Port.LID {
		t.Errorf("got %+v", got)
	}

	for _, i := range self.Interfaces {
		i.Port().Unplug()
	}
	controltest.Eventually(t, "the engine is not ready", func() bool { return node.Engine.Ready() != nil })
	c.expect("status", exitTryAgain, "NOT READY: the local link is down", "^ib0 mlx5_0/1 down")

	server.Use(control.Backend{})
	c.expect("status", exitOK, "interfaces none")
	c.expect("cache", exitUsage, "interfaces none")
}

func TestCacheAndFlush(t *testing.T) {
	c, node, _ := onNode(t)
	guid := node.Cluster.Node(2).GUID.String()
	c.expect("cache", exitOK, `^0xffff 10\.0\.1\.2 `+guid+` node02 \S+s$`, "^"+guid+" node02 aware .* live ib1 ", "node04 legacy", "^Paths: 6")
	if got := decode[cacheReport](c, "cache node02 10.0.1.2 node04", exitOK); len(got.Level1) != 4 || len(got.Level2) != 3 {
		t.Errorf("got %+v", got)
	}
	c.expect("cache node[04-07]", exitFinding, "node04 legacy", `node\[05-07\]: not in the cache`)
	c.expect("__complete flush node0", exitOK, "^node02\nnode03\nnode04\n:")

	c.expect("flush node04", exitOK, "forgot 2 nodes")
	c.expect("cache node04", exitFinding, "not in the cache")
	if got := decode[map[string]int](c, "flush", exitOK); got["flushed"] != 2 {
		t.Errorf("got %v", got)
	}
}

func TestVerify(t *testing.T) {
	c, node, _ := onNode(t)
	c.expect("verify", exitOK, "checked 6 paths against the SA: 0 differences")

	legacy := node.Cluster.Node(4).Interfaces
	was := legacy[0].State().Port.LID
	legacy[0].Port().SetLID(hw.LID(777))
	legacy[1].Port().Unplug()
	node.Cluster.Node(3).Interfaces[0].Port().SetSL(5)
	for range 2 { // The second run shows that verify has not changed the cache.
		c.expect("verify", exitFinding, `^node04 \S+ ib0 lid `+was.String()+" 777$", "ib0 dlid .* 777$", "ib1 path reachable none$", `^node03 \S+ ib0 sl 0 5$`)
	}
	if got := decode[verifyReport](c, "verify node02", exitOK); got.Checked != 2 {
		t.Errorf("got %+v", got)
	}
	c.expect("verify node09", exitFinding, "node09: not in the cache")
}

func TestDoctor(t *testing.T) {
	c, node, _ := onNode(t)
	c.expect("doctor", exitOK, "^ok sm ib1 ", "^ok extended-group ib1 it delivered", "0 failures, 0 warnings")

	node.Cluster.Node(1).Interfaces[1].Port().Unplug()
	controltest.Eventually(t, "the engine sees it", func() bool { return !node.Engine.Status().Interfaces[1].Up() })
	c.expect("doctor", exitFinding, `^FAIL port ib1 .*cable.*\n fix: `, "1 failure,")
}

func TestDoctorFailsAViaThatMatchesNothing(t *testing.T) {
	c := newTool(t, plugintest.Start(t, "ib.internal", "simulate 4", "via ibp*").Socket)
	c.expect("doctor", exitFinding, "^FAIL via `via ibp\\*` matches no interface: choose among ib0, ib1$")
}

func TestWatch(t *testing.T) {
	c, node, server := onNode(t)
	text := c.start("watch 10.0.1.2")
	lines := c.start("watch --json")
	text.await("watching")
	lines.await("watching")
	node.Cluster.Node(3).Interfaces[0].Port().Unplug()
	lines.await("node03")
	node.Cluster.Node(2).Interfaces[0].Port().Unplug()
	text.await(`\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{3}  port_down +node02 +mlx5_0/1 went down`)
	if strings.Contains(text.String(), "node03") {
		t.Errorf("the watch shows another host:\n%s", text)
	}
	lines.await(`"time":"[^"]+",.*"kind":"withdrawn",.*"node":"\w{16}","name":"node02",.*"detail":"mlx5_0/1 went down"`)

	text.interrupt()
	text.expectEnd(exitOK)
	server.Close()
	lines.expectEnd(exitNoServer)
}

func TestPublish(t *testing.T) {
	c, node, _ := onNode(t)
	publisher := c.start("publish Beacon --qpn 0x123 --qkey 0x11 -i ib0")
	publisher.await(`^published _beacon\._rdma\.node01\.ib\.internal `)
	controltest.Eventually(t, "the peer sees it", func() bool {
		services := node.Offered(t.Context())
		return len(services) == 1 && services[0].QPN == 0x123 && services[0].QKey == 0x11
	})
	c.expect("publish beacon --port 1", exitUsage, "already published")
	c.expect("publish other --port 1 -i ib9", exitUsage, `no IPoIB interface is named "ib9"`)
	c.expect("__complete publish -i i", exitOK, "^ib0\nib1\n:")

	publisher.interrupt()
	publisher.expectEnd(exitOK)
	controltest.Eventually(t, "the peer loses it", func() bool { return len(node.Offered(t.Context())) == 0 })
}

func TestPublishOutlastsARestartUntilItIsRefused(t *testing.T) {
	c, node, server := onNode(t)
	socket := c.UsualSockets[0]
	publisher := c.start("publish kv --port 7471")
	publisher.await("^published ")

	server.Close()
	publisher.await("kv is not published for now: .*" + socket)
	server = controltest.ServeAt(t, socket, node.Backend)
	publisher.await("kv is published again")
	controltest.Eventually(t, "the peer sees it", func() bool { return len(node.Offered(t.Context())) == 1 })

	server.Close()
	controltest.ServeAt(t, socket, control.Backend{})
	publisher.expectEnd(exitUsage)
	publisher.await("interfaces none")
}

func TestPublishEndsWellIfInterruptedWhileTheServerIsAway(t *testing.T) {
	c, _, server := onNode(t)
	publisher := c.start("publish kv --port 7471")
	publisher.await("^published ")
	server.Close()
	publisher.await("not published for now")
	publisher.interrupt()
	publisher.expectEnd(exitOK)
}
