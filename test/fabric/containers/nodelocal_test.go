//go:build fabric

package containers

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

// With kube-proxy in iptables mode, NodeLocal DNSCache listens on both of these, and pods ask the second.
const (
	nodeLocalIP = "169.254.20.10"
	kubeDNSIP   = "10.96.0.10"
)

// startNodeLocalDNS runs a CoreDNS that stands in for NodeLocal DNSCache, with the shipped forwarding block.
func startNodeLocalDNS(t *testing.T, f *rig.Fabric, node *rig.Host) {
	t.Helper()
	forward, err := os.ReadFile(shipped + "forward.Corefile")
	rig.Must(t, err)
	emptyZone := f.File("root.zone", "@ 5 IN SOA ns admin 1 5 5 5 5\n")
	const placeholder = "__PILLAR__LOCAL__DNS__"
	corefile := fmt.Sprintf("%s.:53 {\n bind %s\n file %s\n}\n", forward, placeholder, emptyZone)
	// The real cache puts all of its addresses in place of the placeholder.
	corefile = strings.ReplaceAll(corefile, placeholder, nodeLocalIP+" "+kubeDNSIP)

	node.IP("addr add "+nodeLocalIP+"/32 dev lo", "addr add "+kubeDNSIP+"/32 dev lo")
	node.Start("coredns", "-conf", f.File("Corefile.cache", corefile)).AwaitOutput("CoreDNS-")
}

// A glibcClient looks names up with getent, in a container that has no privileges.
type glibcClient struct {
	t       *testing.T
	network *rig.Host
	spec    *specs.Spec
}

// newGlibcClient takes the name and the content of the container's one file in /etc.
func newGlibcClient(t *testing.T, network *rig.Host, file, content string) glibcClient {
	t.Helper()
	root := t.TempDir()
	rig.Must(t, os.Mkdir(filepath.Join(root, "etc"), 0o755))
	rig.Must(t, os.WriteFile(filepath.Join(root, "etc", file), []byte(content), 0o644))
	for _, name := range []string{"lib", "lib64"} {
		rig.Must(t, os.Symlink("usr/"+name, filepath.Join(root, name)))
	}

	const nobody = 65534
	spec := baseSpec(root, network.Name)
	spec.Mounts = append(spec.Mounts, bindReadOnly("/usr", "/usr"))
	spec.Process.User.UID = nobody
	return glibcClient{t: t, network: network, spec: spec}
}

// ordinaryPod has Kubernetes' usual resolv.conf.
func ordinaryPod(t *testing.T, network *rig.Host) glibcClient {
	t.Helper()
	const search = "search default.svc.cluster.local svc.cluster.local cluster.local\noptions ndots:5\n"
	return newGlibcClient(t, network, "resolv.conf", "nameserver "+kubeDNSIP+"\n"+search)
}

// moduleUser stands for a program on the node itself, which has the NSS module and the node's /run/ibarp.
// It is given a network without the server's port, so only the socket can answer it.
func moduleUser(t *testing.T, network *rig.Host, runIbarp string) glibcClient {
	t.Helper()
	c := newGlibcClient(t, network, "nsswitch.conf", "hosts: ibarp\n")
	c.spec.Mounts = append(c.spec.Mounts, bindReadOnly("/mnt/bin/nss", "/nss"), bindReadOnly(runIbarp, "/run/ibarp"))
	c.spec.Process.Env = []string{"LD_LIBRARY_PATH=/nss", "IBARP_NSS_DEBUG=1"}
	return c
}

// awaitIP waits until a name gives an IP.
func (c glibcClient) awaitIP(name, want string) {
	c.t.Helper()
	c.spec.Process.Args = []string{"/usr/bin/getent", "ahostsv4", name}
	rig.Eventually(c.t, func() error {
		getent := run(c.t, c.network, c.spec)
		getent.Wait()
		if got := getent.Output(); !strings.HasPrefix(got, want+" ") {
			return fmt.Errorf("getent printed %q, want %s", got, want)
		}
		return nil
	})
}
