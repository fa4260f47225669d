//go:build fabric

package containers

import (
	"fmt"
	"regexp"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

// startDaemonSet runs a DaemonSet's pod. The node offers a resource for each of its two rails, and one for both.
func startDaemonSet(t *testing.T, node *rig.Host, path string) (*kubelet, *container) {
	t.Helper()
	const rdmaCM = "/dev/infiniband/rdma_cm"
	first := node.Ports[0].Umad()
	second := node.Ports[1].Umad()
	k := newKubelet(t, path, map[string][]string{
		"rdma/hca_shared_devices_a": {rdmaCM, first, second},
		"rdma/rail0":                {rdmaCM, first},
		"rdma/rail1":                {rdmaCM, second},
	})
	if !k.pod.HostNetwork {
		t.Fatal("the pod would not have the node's interfaces")
	}
	node.UseShippedPorts()
	return k, k.start(node, k.pod.Containers[0])
}

var secondRailHasPaths = regexp.MustCompile(`(?m)^ok +umad ib1 `)

func TestTheDaemonSetsPod(t *testing.T) {
	f, _ := rig.Start(t)
	node, peer, legacy := f.Host("a"), f.Host("b"), f.Host("c")
	kubelet, pod := startDaemonSet(t, node, shipped+"daemonset.yaml")
	peer.Launch()

	t.Log("The pod finds its peers, and they find it by the node's name.")
	node.AwaitTXT(peer.Target(), peer.Records("aware")...)
	node.AwaitTXT("_path."+peer.Target(), peer.IB[0].Path(), peer.IB[1].Path())
	peer.AwaitTXT(node.Target(), node.Records("aware")...)
	pod.wantConfined(1 << unix.CAP_NET_RAW)
	rig.Eventually(t, func() error {
		doctor := pod.exec("ibarpctl", "doctor")
		status := doctor.Wait()
		if status != 0 || !secondRailHasPaths.MatchString(doctor.Output()) {
			return fmt.Errorf("status %d:\n%s", status, doctor.Output())
		}
		return nil
	})

	t.Log("Edits of the ConfigMap's inventory apply without a restart.")
	for _, name := range []string{"oss01", "oss02"} {
		kubelet.files["hosts"] = legacy.IB[0].IP + " " + name + "\n"
		kubelet.syncConfigMap()
		node.AwaitTXT(name+"."+rig.Zone, legacy.IB[0].Record("legacy"))
	}

	t.Log("An ordinary pod and the node's own programs resolve a name, and follow it when a port fails.")
	startNodeLocalDNS(t, f, node)
	podNetwork := node.Pod("web")
	clients := []glibcClient{moduleUser(t, podNetwork, kubelet.volumePath("control")), ordinaryPod(t, podNetwork)}
	for rail := range peer.Ports {
		otherRail := 1 - rail
		peer.Ports[rail].Plug()
		peer.Ports[otherRail].Pull()
		for _, client := range clients {
			client.awaitIP(peer.Target(), peer.IB[rail].IP)
		}
	}

	t.Log("As the container's first process, the server still ends cleanly.")
	pod.Stop()
}

func TestTheDaemonSetsPodWithNetAdmin(t *testing.T) {
	f, _ := rig.Start(t)
	node, peer := f.RootHost(), f.Host("b")
	_, pod := startDaemonSet(t, node, "testdata/net-admin.yaml")
	peer.Launch()

	node.AwaitTXT("_path."+peer.Target(), peer.IB[0].Path(), peer.IB[1].Path())
	pod.wantConfined(1<<unix.CAP_NET_RAW | 1<<unix.CAP_NET_ADMIN)
	rig.Eventually(t, func() error {
		node.Rping(peer, peer.IB[0].IP)
		if node.Metric("kernel_paths_total", "answered") == 0 {
			return fmt.Errorf("%s has answered none of the kernel's path queries", node.Name)
		}
		return nil
	})

	t.Log("Takeover works, although the pod cannot write to /proc/sys.")
	t.Cleanup(func() { node.Sysctl("net/ipv4/conf/ib0/ignore_routes_with_linkdown", "0") })
	node.Ports[0].Pull()
	peer.Ping(node.IB[0].IP)
}
