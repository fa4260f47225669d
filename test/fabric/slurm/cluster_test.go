//go:build fabric

package slurm

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

// A cluster is test/slurm/cluster, with a node for each host that sees only that host's adapter.
// All its daemons talk over the first host's loopback, so that no cable parts them.
type cluster struct {
	t     *testing.T
	hosts []*rig.Host
	work  string
	round int
}

func startCluster(t *testing.T, hosts ...*rig.Host) *cluster {
	t.Helper()
	c := &cluster{t: t, hosts: hosts, work: t.TempDir()}
	// The daemons can outlive the script by a moment, and still write.
	t.Cleanup(func() { rig.Eventually(t, func() error { return os.RemoveAll(c.work) }) })
	command := []string{"../../slurm/cluster", "/mnt/bin/slurm", c.work}
	c.link("/mnt/bin/ibarpctl", "ibarpctl")
	for _, h := range hosts {
		device := h.Ports[0].Device()
		folder, err := filepath.EvalSymlinks("/sys/class/infiniband/" + device)
		rig.Must(t, err)
		c.link(folder, h.Name, "adapters", device)
		command = append(command, h.Name)
	}
	c.link(strings.TrimSpace(hosts[0].Run("printenv", "IBARP_SOCKET")), hosts[0].Name, "run", "control.sock")
	hosts[0].Run("/mnt/kernel/tools/modprobe", "-d", "/mnt/kernel/root", "overlay")
	hosts[0].Start(command...).AwaitOutput("the cluster has started")
	return c
}

func (c *cluster) link(target string, path ...string) {
	c.t.Helper()
	name := filepath.Join(c.work, filepath.Join(path...))
	rig.Must(c.t, os.MkdirAll(filepath.Dir(name), 0o755))
	rig.Must(c.t, os.Symlink(target, name))
}

func (c *cluster) run(command ...string) string {
	c.t.Helper()
	return c.hosts[0].Run(append([]string{filepath.Join(c.work, "enter")}, command...)...)
}

// betweenChecks makes a change of which the host's health check sees only the end.
func (c *cluster) betweenChecks(h *rig.Host, change func()) {
	c.t.Helper()
	lock, err := os.Open(filepath.Join(c.work, h.Name, "lock"))
	rig.Must(c.t, err)
	defer lock.Close()
	rig.Must(c.t, unix.Flock(int(lock.Fd()), unix.LOCK_EX))
	change()
}

// awaitChecks waits until Slurm has run a whole health check on each node.
func (c *cluster) awaitChecks() {
	c.t.Helper()
	c.round++
	round := strconv.Itoa(c.round) + "\n"
	rig.Must(c.t, os.WriteFile(filepath.Join(c.work, "round"), []byte(round), 0o644))
	for _, h := range c.hosts {
		rig.Eventually(c.t, func() error {
			checked, err := os.ReadFile(filepath.Join(c.work, h.Name, "checked"))
			if err == nil && string(checked) != round {
				err = fmt.Errorf("%s has had no health check in round %d", h.Name, c.round)
			}
			return err
		})
	}
}

// expect requires each node's state and reason, once it has been checked.
func (c *cluster) expect(want ...string) {
	c.t.Helper()
	c.awaitChecks()
	shown := c.run("sinfo", "--noheader", "--Node", "--format", "%N %T: %E")
	// A star marks a node that is yet to register, as after each undrain.
	if got := strings.ReplaceAll(shown, "*", ""); got != strings.Join(want, "\n")+"\n" {
		c.t.Fatalf("Slurm shows:\n%swant %q", got, want)
	}
}
