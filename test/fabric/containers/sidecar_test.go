//go:build fabric

package containers

import (
	"testing"

	"github.com/miekg/dns"
	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

func TestTheSidecarNamesAPodWithAChildInterface(t *testing.T) {
	f, _ := rig.Start(t)
	peer, node := f.Host("a"), f.Host("b")
	startDaemonSet(t, node, shipped+"daemonset.yaml")
	kubelet := newKubelet(t, shipped+"sidecar.yaml", nil)
	pod := node.Container(kubelet.podName, "10.0.0.77/24")
	sidecar := kubelet.start(pod, kubelet.pod.InitContainers[0])
	peer.Launch()

	podGUID := peer.AwaitTXT(pod.Target(), pod.IB[0].Record("aware"))[0]["guid"]
	nodeGUID := peer.AwaitTXT(node.Target(), node.Records("aware")...)[0]["guid"]
	if podGUID == nodeGUID {
		t.Errorf("the pod has its node's GUID, %s", podGUID)
	}
	sidecar.wantConfined(1 << unix.CAP_NET_RAW)
	node.AwaitValue(pod.Target(), dns.TypeA, pod.IB[0].IP)
	peer.Rping(pod, pod.Target())

	sidecar.Stop()
	peer.AwaitTXT(pod.Target(), pod.IB[0].Record("legacy"))
}
