//go:build fabric

package fabric

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

// swapLIDs restarts the SM so that the port moved gets a new LID, and the port heir gets moved's old one.
func swapLIDs(t testing.TB, sm *rig.Manager, moved, heir rig.Port) {
	t.Helper()
	old := moved.LID()
	sm.MoveLIDs(map[rig.Port]int{moved: sm.LIDs[moved] + 200, heir: sm.LIDs[moved]})
	if moved.LID() == old || heir.LID() != old {
		t.Fatalf("LID %s did not move: the ports have %s and %s", old, moved.LID(), heir.LID())
	}
}

func TestAwarePeersNewLIDIsAnnounced(t *testing.T) {
	p := awarePair(t, noRefresh)
	a, b, c := p.a, p.b, p.fabric.Host("c")
	a.AwaitTXT(pathTo(b.Target()), b.IB[0].Path(), b.IB[1].Path())

	swapLIDs(t, p.sm, b.Ports[0], c.Ports[0])
	a.AwaitTXT(b.Target(), b.Records("aware")...)
	a.AwaitTXT(pathTo(b.Target()), b.IB[0].Path(), b.IB[1].Path())
	a.Rping(b, b.IB[0].IP)
}

func TestLegacyPeersNewLIDIsFoundWithinFiveSeconds(t *testing.T) {
	p := legacyPair(t)
	a, link, c := p.a, p.b.IB[0], p.fabric.Host("c")
	a.AwaitTXT(link.Target(), link.Record("legacy"))
	old := link.Port.LID()

	swapLIDs(t, p.sm, link.Port, c.Ports[0])
	// This wait is the bound that the test checks. No lookup runs during it, and none may be wrong after it.
	time.Sleep(5 * time.Second)
	rig.Eventually(t, func() error {
		records, err := a.TXT(link.Target())
		if len(records) > 0 && records[0]["lid"] == old {
			t.Fatalf("another host's LID is served: %v", records)
		}
		return errors.Join(err, a.Serves(link.Target(), link.Record("legacy"))())
	})
	a.AwaitTXT(pathTo(link.Target()), link.Path())
}

func TestLocalLIDMove(t *testing.T) {
	p := awarePair(t, noRefresh)
	a, b := p.a, p.b
	a.AwaitTXT(pathTo(b.Target()), b.IB[0].Path(), b.IB[1].Path())

	p.sm.MoveLIDs(map[rig.Port]int{a.Ports[0]: 300, a.Ports[1]: 301})
	lidOfPort := map[string]string{"1": "300", "2": "301"}
	rig.Eventually(t, func() error {
		paths, err := a.TXT(pathTo(b.Target()))
		for _, path := range paths {
			if path["slid"] != lidOfPort[path["port"]] {
				return fmt.Errorf("an old source LID: %v", path)
			}
		}
		return errors.Join(err, a.Serves(pathTo(b.Target()), b.IB[0].Path(), b.IB[1].Path())())
	})
}

func TestSilentSA(t *testing.T) {
	p := awarePair(t, shortRefresh)
	a, b, c := p.a, p.b, p.fabric.Host("c")
	addresses := a.Serves(b.Target(), b.Records("aware")...)
	a.AwaitTXT(pathTo(b.Target()), b.IB[0].Path(), b.IB[1].Path())
	c.Ping(a.IB[0].IP) // c's kernel needs the SA for its first ARP reply to a
	legacy := c.IB[0].Record("legacy")

	p.sm.Pause()
	stalePaths := a.Serves(pathTo(b.Target()), b.IB[0].Path().With("stale", "1"), b.IB[1].Path().With("stale", "1"))
	rig.Eventually(t, func() error {
		rig.Must(t, addresses()) // the addresses must be served all the while
		return stalePaths()
	})
	a.AwaitTXT(c.IB[0].Target(), legacy.With("lid", rig.Absent))
	rig.Must(t, a.Answers(pathTo(c.IB[0].Target()), dns.RcodeServerFailure)())
	rig.Must(t, addresses())

	p.sm.Resume()
	a.AwaitTXT(pathTo(b.Target()), b.IB[0].Path(), b.IB[1].Path())
	a.AwaitTXT(c.IB[0].Target(), legacy)
}

func TestSMFailover(t *testing.T) {
	p := awarePair(t, shortRefresh)
	a, b := p.a, p.b
	standby := p.fabric.Manager(2)
	standby.StartStandby()
	a.AwaitTXT(pathTo(b.Target()), b.IB[0].Path(), b.IB[1].Path())

	p.sm.Kill()
	standby.AwaitSubnetUp()
	c := p.fabric.Host("c")
	a.AwaitTXT(pathTo(c.IB[0].Target()), c.IB[0].Path())
	a.AwaitTXT(pathTo(b.Target()), b.IB[0].Path(), b.IB[1].Path())
	a.AwaitTXT(b.Target(), b.Records("aware")...) // the new SM has made the extended group anew
	if standby.PathQueries(a) == 0 {
		t.Error("the new SM was never asked")
	}
}

func TestManyLookupsShareOneSAQueryForEachPath(t *testing.T) {
	const clients = 50
	p := awarePair(t, noRefresh)
	before := p.sm.PathQueries(p.a)
	check := p.a.Serves(pathTo(p.b.Target()), p.b.IB[0].Path(), p.b.IB[1].Path())

	var lookups sync.WaitGroup
	for range clients {
		lookups.Go(func() {
			if err := check(); err != nil {
				t.Error(err)
			}
		})
	}
	lookups.Wait()

	// The SA's log cannot tell a query from its repeat, which is sent when an answer is 300 ms late.
	n := p.sm.PathQueries(p.a) - before
	repeats := int(p.a.Metric("sa_retries_total"))
	if n < 1 || n-repeats > len(p.b.Ports) {
		t.Errorf("%d lookups of 2 paths cost %d SA queries, of which %d were repeats", clients, n, repeats)
	}
}

func TestDerivedPathsEqualTheSAs(t *testing.T) {
	p := awarePair(t, "paths derive")
	a, c := p.a, p.fabric.Host("c")
	c.Serve("paths derive")
	peers := []*rig.Host{p.b, c}
	for _, peer := range peers {
		checkTarget(t, a, peer.Target(), peer.Records("aware")...)
	}

	// The daemon asks the SA for some of the paths, and which ones depends on timing.
	derived := 0
	for _, peer := range peers {
		addresses := a.AwaitTXT(peer.Target(), peer.Records("aware")...)
		for _, path := range a.AwaitTXT(pathTo(peer.Target()), saPaths(t, a, addresses)...) {
			if path["derived"] == "1" {
				derived++
			}
		}
	}
	if derived == 0 {
		t.Error("none of the paths that were compared with the SA's has derived=1")
	}
}
