package resolver

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

func TestStaticEndpointsFollowTheSA(t *testing.T) {
	inWorld(t, ibarp.Config{}, func(w *world) {
		birch := w.legacy(2)
		r := w.resolver(nil, dump("birch", 2))
		wantFirst(w.T, wantEndpoints(w.T, r, "0x22", "static fe80::21 lid=21 []", "static fe80::22 lid=22 []"), 0x22)

		sent, start := w.fabric.Counts().Sent(), time.Now()
		if node := lookup(w.T, r, "birch", query.Query{}); len(node.Endpoints) > 0 {
			w.Errorf("got %q, which cannot give an IP", show(node))
		}
		if w.fabric.Counts().Sent() != sent || time.Since(start) > 0 {
			w.Error("a host that did not answer for its ports was asked again at once")
		}

		portOf(birch, 0).Unplug()
		portOf(birch, 1).SetLID(77)
		time.Sleep(3 * ibarp.DefaultRefresh)
		wantEndpoints(w.T, r, "birch", "static fe80::22 lid=77 []")
	})
}

func TestStaticEndpointsOutliveTheSA(t *testing.T) {
	inWorld(t, ibarp.Config{}, func(w *world) {
		w.legacy(2)
		w.rails[0].SilenceSA(true)
		w.rails[1].SilenceSA(true)
		r := w.resolver(nil, dump("birch", 2))
		start := time.Now()
		wantEndpoints(w.T, r, "birch", "static fe80::21 lid=921 []", "static fe80::22 lid=922 []")
		if took := time.Since(start); took > time.Second {
			w.Errorf("took %v", took)
		}
		if _, err := askRoutes(w.Context(), r, "birch"); !errors.Is(err, hw.ErrSASilent) {
			w.Errorf("routes: got %v", err)
		}
	})
}

func TestPortThatIsKnownDeadIsNotServedFromAFile(t *testing.T) {
	inWorld(t, ibarp.Config{Paths: ibarp.PathsOff}, func(w *world) {
		birch := w.aware(2, "birch")
		r := w.resolver(nil, dump("birch", 2))
		portOf(birch, 0).Unplug()
		time.Sleep(time.Second)
		wantEndpoints(w.T, r, "birch", both(query.Aware, 2)[1])
	})
}

func TestRoutesCoverLiveAndStaticEndpoints(t *testing.T) {
	inWorld(t, ibarp.Config{}, func(w *world) {
		w.legacy(2)
		r := w.resolver(nil, "10.0.1.2 birch\n", dump("birch", 2))
		for what, want := range map[string]string{"birch": "ib1:22 ib0:21 ", "0x21": "ib0:21 ib1:22 "} {
			routes, err := askRoutes(w.Context(), r, what)
			got := ""
			for _, route := range routes {
				got += fmt.Sprintf("%s:%d ", route.Via, route.Path.DLID)
			}
			if got != want || err != nil {
				w.Errorf("%s: got %q and %v, want %q", what, got, err, want)
			}
		}
	})
}

func TestWithoutAnEngine(t *testing.T) {
	r := New(Config{
		Upstream: Upstream{Ask: site(map[string]string{"fir": "10.0.0.6"})},
		Inventory: source(t,
			birchHosts+"10.0.0.3 cedar\n10.0.0.4 dogwood\n10.0.0.5 elm\n10.0.1.5 elm\n",
			dump("cedar", 3)+"CA 41 1 0x41 4x EDR - SW 1 1 0xfff ( 'dogwood HCA-1' - 'leaf' )\n",
			"10.0.1.5 fe80::52 0x48\n",
		),
	})
	wantEndpoints(t, r, "birch", "static :: lid=0 [10.0.0.2]", "static :: lid=0 [10.0.1.2]")
	wantEndpoints(t, r, "cedar", "static fe80::31 lid=931 []", "static fe80::32 lid=932 []")
	wantEndpoints(t, r, "dogwood", "static fe80::41 lid=41 [10.0.0.4]")
	wantEndpoints(t, r, "elm", "static fe80::52 lid=0 [10.0.1.5]", "static :: lid=0 [10.0.0.5]")
	wantEndpoints(t, r, "fir", "static :: lid=0 [10.0.0.6]")
	wantName(t, r, "0x32", "cedar")
	for what, want := range map[string]string{"cedar": "[10.0.0.3]", "10.0.1.2": "[10.0.1.2]", "10.0.0.5": "[10.0.0.5]"} {
		if got := fmt.Sprint(lookup(t, r, what, query.Query{}).Endpoints[0].IPs); got != want {
			t.Errorf("%s gives %s first, want %s", what, got, want)
		}
	}
	for _, what := range []string{"gum", "10.0.0.9", "0x99"} {
		wantError(t, r, what, query.ErrNotFound)
		wantError(t, New(Config{}), what, query.ErrNotFound)
	}
	if _, err := askRoutes(t.Context(), r, "cedar"); !errors.Is(err, query.ErrPathsOff) {
		t.Errorf("routes: got %v", err)
	}
}

func TestAskersSpreadOverStaticPorts(t *testing.T) {
	files, first := source(t, dump("birch", 2)), 0
	for asker := range 1000 {
		r := New(Config{Inventory: files})
		r.askerID = hw.GUID(asker + 1)
		if lookup(t, r, "birch", query.Query{LIDs: true}).Endpoints[0].GID.GUID() == 0x21 {
			first++
		}
	}
	if first < 450 || first > 550 {
		t.Errorf("%d of 1000 askers chose the first of two equal ports", first)
	}
}
