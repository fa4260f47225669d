//go:build fabric

package fabric

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

func TestPathsFromATableEqualSaquerys(t *testing.T) {
	// The rig has too few ports to call for a table. These ports do not exist, but each costs a query all the same.
	const absentPorts = 24
	p := newPair(t)
	a, c := p.a, p.fabric.Host("c")
	var inventory strings.Builder
	for n := range absentPorts {
		fmt.Fprintf(&inventory, "absent%d fe80::2:c903:ff:%x\n", n, n+1)
	}
	a.Serve(noRefresh, "inventory "+p.fabric.File("hosts", inventory.String()))
	peers := []*rig.Host{p.b, c}
	for _, peer := range peers {
		peer.Serve()
	}
	rig.Eventually(t, func() error {
		var lookups sync.WaitGroup
		for n := range absentPorts {
			lookups.Go(func() { _, _ = a.TXT(pathTo(fmt.Sprintf("absent%d.%s", n, rig.Zone))) })
		}
		lookups.Wait()
		if tables := a.Metric("sa_tables_total", `result="ok"`); tables < float64(len(a.Ports)) {
			return fmt.Errorf("%v tables have come", tables)
		}
		return nil
	})

	before := a.Metric("sa_queries_total", `result="ok"`)
	for _, peer := range peers {
		addresses := a.AwaitTXT(peer.Target(), peer.Records("aware")...)
		for _, path := range a.AwaitTXT(pathTo(peer.Target()), saPaths(t, a, addresses)...) {
			if path["derived"] != "" {
				t.Errorf("a path is derived: %v", path)
			}
		}
	}
	if singly := a.Metric("sa_queries_total", `result="ok"`) - before; singly > 0 {
		t.Errorf("%v of the paths were asked for singly", singly)
	}
}

func TestDoctorFindsDerivingSafe(t *testing.T) {
	p := awarePair(t, "paths derive")
	doctor := p.a.Start("ibarpctl", "doctor")
	doctor.Wait() // Other checks decide the status.
	if safe := strings.Count(doctor.Output(), `"paths derive" is safe: `); safe != len(p.a.IB) {
		t.Errorf("deriving is found safe from %d ports:\n%s", safe, doctor.Output())
	}
}
