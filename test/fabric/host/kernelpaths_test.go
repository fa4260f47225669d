//go:build fabric

package host

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/linux"
	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

func TestKernelTakesOurPaths(t *testing.T) {
	fabric, sm := rig.Start(t)
	hostA, hostB := fabric.RootHost(), fabric.Host("b")
	a, b := attach(t, hostA, "ib0"), attach(t, hostB)
	a0, b0 := a.up("ib0"), b.up("ib0")
	path := a.awaitPath(a0, b0)

	var confirmed atomic.Bool
	listener, err := linux.ListenKernelPaths(func(_ context.Context, q hw.PathQuery) (hw.Path, bool) {
		return path, confirmed.Load() && q == between(a0, b0)
	})
	rig.Must(t, err)
	defer listener.Close()
	confirmed.Store(true)

	hostA.Ping("10.0.0.2")
	if stats := listener.Stats(); stats.Answered != 0 || stats.Declined["unidirectional"] == 0 {
		t.Errorf("IPoIB's own queries were not declined: %+v", stats)
	}

	// costOfRping counts the SA queries of one rping, which moves data and so proves the path.
	costOfRping := func() int {
		before := sm.PathQueries(hostA)
		hostA.Rping(hostB, "10.0.0.2")
		return sm.PathQueries(hostA) - before
	}
	cost := costOfRping()
	if stats := listener.Stats(); cost != 0 || stats.Answered == 0 {
		t.Errorf("with a confirmed path, rping cost %d SA queries: %+v", cost, stats)
	}
	confirmed.Store(false)
	cost = costOfRping()
	if stats := listener.Stats(); cost == 0 || stats.Declined["unconfirmed"] == 0 {
		t.Errorf("with no confirmed path, rping cost %d SA queries: %+v", cost, stats)
	}
	rig.Must(t, listener.Close())
	cost = costOfRping()
	if cost == 0 {
		t.Error("with no listener, rping cost no SA query")
	}
}
