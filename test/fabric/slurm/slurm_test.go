//go:build fabric

package slurm

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

func TestSlurmDrainsANodeOnlyForItsOwnCable(t *testing.T) {
	f, sm := rig.Start(t)
	a, b := f.Host("a"), f.Host("b")
	a.Ports[1].Pull() // the health check never sees this port up, though it sees b's second port up
	a.Serve()
	b.Serve()
	c := startCluster(t, a, b)
	c.expect("a idle: none", "b idle: none")

	c.runJob()
	cached := a.Run("ibarpctl", "--json", "cache", "b")
	if !strings.Contains(cached, `"dlid"`) {
		t.Fatalf("the prolog left no path to b:\n%s", cached)
	}

	b.Ports[0].Pull()
	drained := fmt.Sprintf("b drained: ibarp: %s/1 is down", b.Ports[0].Device())
	c.expect("a idle: none", drained)

	// With no SM, a port whose link trains again stays in INIT.
	sm.Kill()
	b.Ports[0].Plug()
	c.betweenChecks(a, func() {
		a.Ports[0].Pull()
		a.Ports[0].Plug()
	})
	if state := a.Ports[0].Sysfs("state"); state != "2: INIT" {
		t.Fatalf("a's port is in state %s", state)
	}
	c.expect("a idle: none", drained)

	sm.Start()
	c.expect("a idle: none", "b idle: none")
}
