package resolver

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/view"
)

const birchHosts = "10.0.0.2 birch nfs\n10.0.1.2 birch\n"

func TestLegacyHostIsOneNode(t *testing.T) {
	for name, files := range map[string][]string{"hosts": {birchHosts}, "hosts and dump": {birchHosts, dump("birch", 2)}} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, ibarp.Config{}, func(w *world) {
				w.legacy(2)
				r := w.resolver(nil, files...)
				for _, what := range []string{"birch", "nfs", "10.0.0.2", "10.0.1.2", "0x21", "0x22"} {
					if node := wantEndpoints(w.T, r, what, both(query.Legacy, 2)...); node.GUID != 0x21 {
						w.Errorf("%s has GUID %s", what, node.GUID)
					}
					wantName(w.T, r, what, "birch")
				}
				wantFirst(w.T, lookup(w.T, r, "10.0.0.2", query.Query{}), 0x21)
				wantFirst(w.T, lookup(w.T, r, "10.0.1.2", query.Query{}), 0x22)
				wantFirst(w.T, lookup(w.T, r, "0x21", query.Query{}), 0x21)
				wantFirst(w.T, lookup(w.T, r, "0x22", query.Query{}), 0x22)
			})
		})
	}
}

func TestLegacyHostFailsOver(t *testing.T) {
	// Without an SA, nothing but ARP's silence shows that a port in the dump is dead.
	for _, paths := range []ibarp.PathMode{ibarp.PathsSA, ibarp.PathsOff} {
		inWorld(t, ibarp.Config{Paths: paths}, func(w *world) {
			birch := w.legacy(2)
			r := w.resolver(nil, birchHosts, dump("birch", 2))
			for _, pulled := range []int{0, 1} {
				portOf(birch, pulled).Unplug()
				time.Sleep(3 * ibarp.DefaultRefresh)
				for _, what := range []string{"birch", "10.0.0.2", "10.0.1.2", "0x21"} {
					node := lookup(w.T, r, what, query.Query{LIDs: true})
					if len(node.Endpoints) != 1 || node.Endpoints[0].GID != birch.Interfaces()[1-pulled].State().Addr.GID || node.GUID != 0x21 {
						w.Errorf("paths %d, port %d pulled: %s is %s %q", paths, pulled, what, node.GUID, show(node))
					}
				}
				portOf(birch, pulled).Plug()
			}
		})
	}
}

func TestKnownHostThatIsSilentHasNoEndpoints(t *testing.T) {
	inWorld(t, ibarp.Config{Paths: ibarp.PathsOff}, func(w *world) {
		r := w.resolver(nil, birchHosts, dump("birch", 2))
		wantEndpoints(w.T, r, "birch")
		wantEndpoints(w.T, r, "10.0.0.2")
		wantName(w.T, r, "10.0.0.2", "birch")
		wantError(w.T, r, "cedar", query.ErrNotFound)
		wantError(w.T, r, "10.0.0.3", query.ErrNotFound)
		wantError(w.T, r, "no name", query.ErrNotFound)
	})
}

func TestFabricBeatsAFile(t *testing.T) {
	inWorld(t, ibarp.Config{}, func(w *world) {
		w.legacy(2)
		r := w.resolver(nil, "birch fe80::99\n10.0.0.2 fe80::99 0x77\n")
		if node := wantEndpoints(w.T, r, "birch", both(query.Legacy, 2)[0]); node.GUID != 0x21 {
			w.Errorf("GUID is %s", node.GUID)
		}
	})
}

func TestHeardPortJoinsItsHostInADump(t *testing.T) {
	inWorld(t, ibarp.Config{}, func(w *world) {
		w.legacy(2)
		r := w.resolver(nil, dump("birch", 2))
		wantEndpoints(w.T, r, "10.0.1.2", both(query.Legacy, 2)[1], "static fe80::21 lid=21 []")
		wantName(w.T, r, "10.0.0.2", "birch")
		wantEndpoints(w.T, r, "birch", both(query.Legacy, 2)...)
	})
}

func TestContainersAreNotTheirHost(t *testing.T) {
	inWorld(t, ibarp.Config{}, func(w *world) {
		birch := w.legacy(2)
		for n := 51; n <= 52; n++ {
			w.fabric.AddHost().AddInterface(portOf(birch, 0), sim.InterfaceConfig{Child: true, Prefixes: prefixes(fmt.Sprintf("10.0.0.%d/24", n))})
		}
		r := w.resolver(nil, birchHosts, dump("birch", 2))
		for _, ip := range []string{"10.0.0.51", "10.0.0.52"} {
			wantEndpoints(w.T, r, ip, "legacy fe80::21 lid=21 ["+ip+"]")
			wantName(w.T, r, ip, "")
		}
		wantEndpoints(w.T, r, "birch", both(query.Legacy, 2)...)
	})
}

func TestAwareContainerDoesNotTakeItsHostsName(t *testing.T) {
	inWorld(t, ibarp.Config{}, func(w *world) {
		birch, pod := w.legacy(2), w.fabric.AddHost()
		pod.AddInterface(portOf(birch, 1), sim.InterfaceConfig{Child: true, Prefixes: prefixes("10.0.1.51/24")})
		w.start(pod, ibarp.Config{Name: "pod", GUID: 0x5151})
		r := w.resolver(nil, "10.0.0.2 birch\n", dump("birch", 2))
		if node := wantEndpoints(w.T, r, "birch", both(query.Legacy, 2)[0], "static fe80::22 lid=22 []"); node.GUID != 0x21 {
			w.Errorf("GUID is %s", node.GUID)
		}
		wantName(w.T, r, "10.0.1.51", "pod")
	})
}

func TestStaticAnswerIsSteady(t *testing.T) {
	inWorld(t, ibarp.Config{}, func(w *world) {
		w.legacy(2)
		r := w.resolver(nil, dump("birch", 2))
		for range 10 {
			wantEndpoints(w.T, r, "birch", "static fe80::21 lid=21 []", "static fe80::22 lid=22 []")
			time.Sleep(ibarp.DefaultRefresh / 2)
		}
	})
}

func TestLocalTroubleIsNotAbsence(t *testing.T) {
	inWorld(t, ibarp.Config{}, func(w *world) {
		files := source(w.T, birchHosts, dump("cedar", 3))
		bare := New(Config{Engine: w.start(w.fabric.AddHost(), ibarp.Config{}), Inventory: files})
		for _, what := range []string{"birch", "cedar", "elm", "10.0.0.2", "0x31"} {
			wantError(w.T, bare, what, query.ErrNoInterface)
		}

		cut := w.legacy(9)
		portOf(cut, 0).Unplug()
		portOf(cut, 1).Unplug()
		wantError(w.T, New(Config{Engine: w.start(cut, ibarp.Config{}), Inventory: files}), "birch", query.ErrLinkDown)
	})
}

func TestWarmAnswersMayBeStored(t *testing.T) {
	inWorld(t, ibarp.Config{}, func(w *world) {
		w.legacy(2)
		w.aware(3, "cedar")
		w.legacy(4)
		live := w.resolver(site(map[string]string{"dogwood": "10.0.0.4"}), birchHosts, dump("birch", 2))
		static := New(Config{Inventory: source(w.T, birchHosts, dump("birch", 2))})
		for r, targets := range map[*Resolver][]string{
			live:   {"birch", "10.0.0.2", "0x22", "cedar", "10.0.0.3", "dogwood"},
			static: {"birch", "0x22"},
		} {
			for _, what := range targets {
				for _, q := range []query.Query{{}, {LIDs: true}} {
					lookup(w.T, r, what, q)
					q.Target = target(what)
					lease := view.NewLease()
					if node, err := r.Lookup(w.Context(), q, lease); err != nil || len(node.Endpoints) == 0 || !lease.Holds() {
						w.Errorf("%+v gives %q, %v; its lease holds: %t", q, show(&node), err, lease.Holds())
					}
				}
			}
		}
	})
}

func TestListedHolderYieldsWhileOurLinkToItIsDown(t *testing.T) {
	inWorld(t, ibarp.Config{}, func(w *world) {
		w.aware(2, "birch")
		portOf(w.self, 0).Unplug()
		time.Sleep(time.Second)
		wantFirst(w.T, lookup(w.T, w.resolver(nil, birchHosts), "10.0.0.2", query.Query{}), 0x22)
	})
}

func TestFilesDoNotChangeTheOrderWhileOurLinkIsDown(t *testing.T) {
	for name, files := range map[string][]string{
		"no files": nil, "a dump": {dump("birch", 2)}, "hosts": {birchHosts}, "both": {birchHosts, dump("birch", 2)},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, ibarp.Config{}, func(w *world) {
				w.aware(2, "birch")
				r := w.resolver(nil, files...)
				portOf(w.self, 0).Unplug()
				time.Sleep(time.Second)
				for _, what := range []string{"0x21", "0x22", "10.0.0.2", "birch"} {
					wantFirst(w.T, lookup(w.T, r, what, query.Query{}), 0x22)
					wantFirst(w.T, lookup(w.T, r, what, query.Query{LIDs: true}), 0x22)
				}
			})
		})
	}
}

func TestPortBehindOurDeadLinkIsNotFirstFromADump(t *testing.T) {
	inWorld(t, ibarp.Config{}, func(w *world) {
		w.legacy(2)
		portOf(w.self, 0).Unplug()
		time.Sleep(time.Second)
		for _, files := range [][]string{{dump("birch", 2)}, {birchHosts, dump("birch", 2)}} {
			wantFirst(w.T, lookup(w.T, w.resolver(nil, files...), "0x21", query.Query{LIDs: true}), 0x22)
		}
	})
}

func TestRoutesGivesTheSameNodeAsLookup(t *testing.T) {
	inWorld(t, ibarp.Config{}, func(w *world) {
		w.legacy(2)
		r := w.resolver(nil, birchHosts)
		node, err := ask(w.Context(), r, "birch", query.Query{Routes: true})
		routes := node.Routes()
		if want := show(wantEndpoints(w.T, r, "birch", both(query.Legacy, 2)...)); err != nil || len(routes) != 2 || !slices.Equal(show(node), want) {
			w.Errorf("got %d routes, %v and %q, want %q", len(routes), err, show(node), want)
		}
	})
}
