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

// A cluster is a running test/slurm/cluster. It has a Slurm node for each host, and that node sees only
// the host's adapter. All of Slurm's daemons talk over the first host's loopback, so a pulled cable does not cut them off.
type cluster struct {
	t     *testing.T
	hosts []*rig.Host
	// work is the folder that the script and the test share.
	work string
	// round counts the calls of awaitChecks.
	round int
}

func startCluster(t *testing.T, hosts ...*rig.Host) *cluster {
	t.Helper()
	c := &cluster{t: t, hosts: hosts, work: t.TempDir()}
	// The daemons can outlive the script by a moment, and still write.
	t.Cleanup(func() { rig.Eventually(t, func() error { return os.RemoveAll(c.work) }) })
	t.Cleanup(c.showSyslogOnFailure)
	command := []string{"../../slurm/cluster", "/mnt/bin/slurm", c.work}
	c.link("/mnt/bin/ibarpctl", "ibarpctl")
	for _, h := range hosts {
		device := h.Ports[0].Device()
		folder, err := filepath.EvalSymlinks("/sys/class/infiniband/" + device)
		rig.Must(t, err)
		c.link(folder, h.Name, "adapters", device)
		command = append(command, h.Name)
	}
	c.link(hosts[0].Socket(), hosts[0].Name, "run", "control.sock")
	c.givePrologTime(hosts[0])
	rig.Modprobe(t, "overlay")
	hosts[0].Start(command...).AwaitOutput("the cluster has started")
	c.awaitRegistration()
	return c
}

// givePrologTime keeps emulation from using up the prolog's time limit before ibarpctl has sent a query.
func (c *cluster) givePrologTime(h *rig.Host) {
	c.t.Helper()
	h.Run("ibarpctl", "status") // the first run is slow, as the guest reads the program from the host

	settings := filepath.Join(c.work, h.Name, "etc", "slurm.env")
	rig.Must(c.t, os.MkdirAll(filepath.Dir(settings), 0o755))
	rig.Must(c.t, os.WriteFile(settings, []byte("IBARP_WARM_SECONDS=8\n"), 0o644)) // the most that the prolog allows
}

// awaitRegistration waits until each slurmd has registered with the controller. A slurmd runs
// its first health check before it registers, and until then the node's state is "unknown".
func (c *cluster) awaitRegistration() {
	c.t.Helper()
	rig.Eventually(c.t, func() error {
		states := c.nodeStates()
		if strings.Contains(states, "unknown") {
			return fmt.Errorf("a node has not registered:\n%s", states)
		}
		return nil
	})
}

// runJob runs a job on every node, and waits until Slurm has freed them. That happens after srun
// returns, and a node that is drained before then is "draining" and not "drained".
func (c *cluster) runJob() {
	c.t.Helper()
	c.run("srun", "--nodes", strconv.Itoa(len(c.hosts)), "true")
	rig.Eventually(c.t, func() error {
		jobs := c.run("squeue", "--noheader")
		if jobs != "" {
			return fmt.Errorf("the job has not ended:\n%s", jobs)
		}
		return nil
	})
}

// nodeStates returns a line for each node, with its name, state and reason.
func (c *cluster) nodeStates() string {
	c.t.Helper()
	return c.run("sinfo", "--noheader", "--Node", "--format", "%N %T: %E")
}

func (c *cluster) showSyslogOnFailure() {
	if c.t.Failed() {
		text, _ := os.ReadFile(filepath.Join(c.work, "syslog")) // the cluster may not have started
		c.t.Logf("the scripts logged:\n%s", text)
	}
}

// link makes a symbolic link at a path in the work folder.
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

// betweenChecks holds off the host's health checks while change runs, so that they see only its result.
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

// expect requires each node's state and reason, after a new health check of every node.
func (c *cluster) expect(want ...string) {
	c.t.Helper()
	c.awaitChecks()
	shown := c.nodeStates()
	// After an undrain, a star marks the node until it has registered again.
	got := strings.ReplaceAll(shown, "*", "")
	if got != strings.Join(want, "\n")+"\n" {
		c.t.Fatalf("Slurm shows:\n%swant %q", got, want)
	}
}
