//go:build fabric

package fabric

import (
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

// Tests of freshness shorten the daemon's refresh to this.
const (
	refresh      = 2 * time.Second
	shortRefresh = "refresh 2s"
)

// With this refresh, the daemon asks for no path twice during a test. It checks a peer only when the window ends.
const noRefresh = "refresh 1h"

// A pair is the usual layout: a daemon on host a, which is asked about host b.
type pair struct {
	fabric           *rig.Fabric
	sm               *rig.Manager
	a, b             *rig.Host
	daemonA, daemonB *rig.Process
}

func newPair(t testing.TB) pair {
	t.Helper()
	f, sm := rig.Start(t)
	return pair{fabric: f, sm: sm, a: f.Host("a"), b: f.Host("b")}
}

// legacyPair runs a daemon with these options on host a, and none on b.
func legacyPair(t testing.TB, options ...string) pair {
	t.Helper()
	p := newPair(t)
	p.daemonA = p.a.Serve(options...)
	return p
}

// awarePair runs a daemon on both hosts, and waits until a knows both of b's ports.
func awarePair(t testing.TB, options ...string) pair {
	t.Helper()
	p := newPair(t)
	p.daemonA = p.a.Launch(options...)
	p.daemonB = p.b.Launch(options...)
	p.a.AwaitTXT(p.b.Target(), p.b.Records("aware")...)
	return p
}

// ranked returns the peer's interface that the asker prefers, and then the other one.
func ranked(asker, peer *rig.Host, kind string) (chosen, other *rig.Interface) {
	records := asker.AwaitTXT(peer.Target(), peer.Records(kind)...)
	if records[0]["ip"] == peer.IB[0].IP {
		return peer.IB[0], peer.IB[1]
	}
	return peer.IB[1], peer.IB[0]
}

// pathTo returns the DNS name of a target's path records.
func pathTo(target string) string { return "_path." + target }
