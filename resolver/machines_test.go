package resolver

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/logtest"
)

func unplug(h *sim.Host) {
	portOf(h, 0).Unplug()
	portOf(h, 1).Unplug()
	time.Sleep(3 * ibarp.DefaultRefresh)
}

func wantIP(t *testing.T, r *Resolver, what, want string) {
	t.Helper()
	node, got := lookup(t, r, what, query.Query{}), "nothing"
	if len(node.Endpoints) > 0 {
		got = node.Endpoints[0].IPs[0].String()
	}
	if got != want {
		t.Errorf("%s gives %s, want %s", what, got, want)
	}
}

func wantOnlyHost(t *testing.T, r *Resolver, what string, n hw.GUID) {
	t.Helper()
	node := lookup(t, r, what, query.Query{LIDs: true})
	if len(node.Endpoints) == 0 || slices.ContainsFunc(node.Endpoints, func(e query.Endpoint) bool { return e.GID.GUID()>>4 != n }) {
		t.Errorf("%s gives %q, want host %d alone", what, show(node), n)
	}
}

func poolOf(first, last int) (hosts string) {
	for n := first; n <= last; n++ {
		hosts += fmt.Sprintf("10.0.0.%d node%d pool\n", n, n)
	}
	return hosts
}

func TestPoolFindsItsOneLiveMemberAtTheFirstTry(t *testing.T) {
	for asker := range hw.GUID(8) {
		inWorld(t, ibarp.Config{}, func(w *world) {
			w.legacy(5)
			r := w.resolver(nil, poolOf(2, 30))
			r.askerID = asker
			wantIP(w.T, r, "pool", "10.0.0.5")
		})
	}
}

func TestAskersSpreadOverAPool(t *testing.T) {
	files, askers := source(t, poolOf(2, 5)), map[string]int{}
	for asker := range hw.GUID(1000) {
		r := New(Config{Inventory: files})
		r.askerID = asker
		askers[lookup(t, r, "pool", query.Query{}).Name]++
	}
	for n := 2; n <= 5; n++ {
		if got := askers[fmt.Sprint("node", n)]; got < 200 || got > 300 {
			t.Errorf("askers of each member: %v", askers)
		}
	}
}

func TestRoundRobinNameUpstreamJoinsNoMachines(t *testing.T) {
	inWorld(t, ibarp.Config{}, func(w *world) {
		birch := w.legacy(2)
		w.legacy(3)
		r := w.resolver(site(map[string]string{"pool": "10.0.0.2 10.0.0.3"}), birchHosts+"10.0.0.3 cedar\n10.0.1.3 cedar\n")
		if node := lookup(w.T, r, "pool", query.Query{}); len(node.Endpoints) != 2 {
			w.Errorf("got %q", show(node))
		}
		unplug(birch)
		wantEndpoints(w.T, r, "pool", both(query.Legacy, 3)...)
	})
}

func TestLegacyInterfaceNamesGiveTheirOwnIPs(t *testing.T) {
	inWorld(t, ibarp.Config{}, func(w *world) {
		birch := w.legacy(2)
		birch.Interfaces()[0].AddIP(prefixes("10.0.0.77/32")[0])
		r := w.resolver(nil, "172.30.0.2 birch\n10.0.0.2 birch-ib0\n10.0.1.2 birch-ib1\n10.0.0.77 scratch\n")
		wantIP(w.T, r, "scratch", "10.0.0.77")
		wantIP(w.T, r, "birch-ib0", "10.0.0.2")
		wantIP(w.T, r, "birch-ib1", "10.0.1.2")
		portOf(birch, 1).Unplug()
		time.Sleep(3 * ibarp.DefaultRefresh)
		wantIP(w.T, r, "birch-ib1", "10.0.0.2")
		wantIP(w.T, r, "birch", "10.0.0.2")
	})
}

func TestMachinesThatTheFabricTellsApartStayApart(t *testing.T) {
	const slip = "10.0.0.2 birch-ib0 birch\n10.0.1.3 birch-ib1 birch\n"
	for name, c := range map[string]struct {
		first, second query.Kind
		files         []string
	}{
		"two aware nodes":       {first: query.Aware, second: query.Aware, files: []string{slip}},
		"aware and legacy":      {first: query.Aware, files: []string{slip}},
		"legacy, and in a dump": {files: []string{slip, dump("birch", 2) + dump("cedar", 3)}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, ibarp.Config{}, func(w *world) {
				hosts := map[int]*sim.Host{2: w.legacy(2), 3: w.legacy(3)}
				if c.first == query.Aware {
					w.start(hosts[2], ibarp.Config{Name: "birch"})
				}
				if c.second == query.Aware {
					w.start(hosts[3], ibarp.Config{Name: "cedar"})
				}
				var log logtest.Buffer
				r := New(Config{Engine: w.engine, Inventory: source(w.T, c.files...), Log: slog.New(slog.NewTextHandler(&log, nil))})
				for what, want := range map[string]hw.GUID{"birch": 2, "birch-ib0": 2, "birch-ib1": 3, "10.0.1.3": 3, "0x21": 2} {
					lookup(w.T, r, "birch", query.Query{})
					wantOnlyHost(w.T, r, what, want)
				}
				if text := log.String(); strings.Count(text, "kept apart") != 1 || !strings.Contains(text, "file:2) answers from node 00000000000000") {
					w.Errorf("the log has %q", text)
				}
				if got := r.Contradictions(w.engine.Entries(query.Target{})); len(got) != 1 {
					w.Errorf("contradictions are %q", got)
				}
				unplug(hosts[2])
				wantIP(w.T, r, "birch-ib0", "nothing")
				wantIP(w.T, r, "birch-ib1", "10.0.1.3")
			})
		})
	}
}

func TestAnIPThatIsGivenTwiceLeadsOnlyToItsFirstHost(t *testing.T) {
	inWorld(t, ibarp.Config{}, func(w *world) {
		w.aware(2, "")
		w.aware(3, "")
		r := w.resolver(nil, "172.30.0.2 n2\n172.30.0.3 n3\n10.0.0.2 n2-ib0\n10.0.0.2 n3-ib0", dump("n2", 2)+dump("n3", 3))
		wantEndpoints(w.T, r, "n3", both(query.Aware, 3)...)
	})
}

func TestADeadMachinesNameDoesNotFailOverToANodeThatNeverHadItsIP(t *testing.T) {
	for name, hosts := range map[string]string{
		"gpu-ib1": "10.0.0.99 gpu-ib1\n10.0.1.5 gpu-ib2",
		"n99":     "10.0.0.99 pool\n10.0.1.5 pool\n10.0.0.99 n99",
	} {
		inWorld(t, ibarp.Config{}, func(w *world) {
			w.aware(5, "n5")
			wantEndpoints(w.T, w.resolver(nil, hosts), name)
		})
	}
}

func TestANameThatIsOnlyInferredYieldsToTheNodeThatAdvertisesIt(t *testing.T) {
	for _, hosts := range []string{"10.0.0.5 n2-ib", "10.0.0.99 n2-ib0"} {
		inWorld(t, ibarp.Config{}, func(w *world) {
			w.aware(2, "n2")
			w.aware(5, "n5")
			wantEndpoints(w.T, w.resolver(nil, hosts), "n2", both(query.Aware, 2)...)
		})
	}
	inWorld(t, ibarp.Config{}, func(w *world) {
		w.aware(2, "n2")
		w.engine.Flush(query.Target{})
		wantEndpoints(w.T, w.resolver(nil, "10.0.0.99 n2-ib0"), "n2", both(query.Aware, 2)...)
	})
}

func TestAnIPKeepsTheNameOfItsInterface(t *testing.T) {
	inWorld(t, ibarp.Config{}, func(w *world) {
		w.legacy(2)
		r := w.resolver(nil, "172.30.0.2 n2\n10.0.0.2 n2-ib0\n10.0.1.2 n2-ib1")
		wantName(w.T, r, "10.0.0.2", "n2-ib0")
		wantName(w.T, r, "10.0.1.2", "n2-ib1")
	})
}

func TestWithoutAFabricANameGoesToTheMachineThatHasAnInterface(t *testing.T) {
	for n := range 8 { // whichever way the asker's hash falls
		hosts := fmt.Sprintf("192.0.2.%[1]d a.example.edu\n172.30.0.%[1]d a.cluster a\n10.44.0.%[1]d a-ib0.cluster", n+1)
		node := lookup(t, New(Config{Inventory: source(t, hosts)}), "a", query.Query{})
		if got := node.Endpoints[0].IPs[0].String(); got != fmt.Sprint("10.44.0.", n+1) {
			t.Errorf("got %s", got)
		}
	}
}

func TestMachinesStayApartAfterAReload(t *testing.T) {
	inWorld(t, ibarp.Config{}, func(w *world) {
		birch := w.aware(2, "birch")
		w.aware(3, "cedar")
		cfg := Config{Engine: w.engine, Inventory: source(w.T, "10.0.0.2 birch-ib0 birch\n10.0.1.3 birch-ib1 birch\n"), Memory: NewMemory()}
		wantOnlyHost(w.T, New(cfg), "birch", 2)

		// With birch gone from the fabric and from the cache, only the memory tells the two IPs apart.
		unplug(birch)
		w.engine.Flush(query.Target{})
		wantIP(w.T, New(cfg), "birch-ib0", "nothing")
	})
}
