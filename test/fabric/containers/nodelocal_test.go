//go:build fabric

package containers

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

const nodeLocalIP = "169.254.20.10"

// startNodeLocalDNS stands in for NodeLocal DNSCache, which is a CoreDNS too.
func startNodeLocalDNS(t *testing.T, f *rig.Fabric, node *rig.Host) {
	t.Helper()
	forward, err := os.ReadFile(shipped + "forward.Corefile")
	rig.Must(t, err)
	emptyZone := f.File("cluster.zone", "@ 5 IN SOA ns admin 1 5 5 5 5\n")
	node.IP("addr add " + nodeLocalIP + "/32 dev lo")
	corefile := fmt.Sprintf("%scluster.local:53 {\n bind %s\n file %s\n}\n", forward, nodeLocalIP, emptyZone)
	node.Start("coredns", "-conf", f.File("Corefile.cache", corefile)).AwaitOutput("CoreDNS-")
}

// ordinaryPod returns a lookup by glibc, in a container with no privileges and Kubernetes' usual resolv.conf.
func ordinaryPod(t *testing.T, network *rig.Host) (lookUp func(name string) string) {
	t.Helper()
	root := t.TempDir()
	rig.Must(t, os.Mkdir(filepath.Join(root, "etc"), 0o755))
	rig.Must(t, os.WriteFile(filepath.Join(root, "etc/resolv.conf"),
		[]byte("nameserver "+nodeLocalIP+"\nsearch default.svc.cluster.local svc.cluster.local cluster.local\noptions ndots:5\n"), 0o644))
	for _, name := range []string{"lib", "lib64"} {
		rig.Must(t, os.Symlink("usr/"+name, filepath.Join(root, name)))
	}
	return func(name string) string {
		const nobody = 65534
		spec := baseSpec(root, network.Name)
		spec.Mounts = append(spec.Mounts, bind("/usr", "/usr", true))
		spec.Process.User.UID, spec.Process.Args = nobody, []string{"/usr/bin/getent", "ahostsv4", name}
		getent := run(t, network, spec)
		getent.Wait()
		return getent.Output()
	}
}
