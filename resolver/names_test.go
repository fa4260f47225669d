package resolver

import (
	"fmt"
	"testing"

	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

func TestOrderOfAuthority(t *testing.T) {
	const management = "192.168.0.2 birch\n"
	for name, c := range map[string]struct {
		files    []string
		upstream string
		want     []string
	}{
		"advertised":                   {want: both(query.Aware, 4)},
		"upstream over advertised":     {upstream: "10.0.1.3 10.0.0.3", want: both(query.Legacy, 3)},
		"files over upstream":          {files: []string{birchHosts}, upstream: "10.0.0.3", want: both(query.Legacy, 2)},
		"a dump over advertised":       {files: []string{dump("birch", 2)}, want: []string{"static fe80::21 lid=21 []", "static fe80::22 lid=22 []"}},
		"a silent host keeps its name": {files: []string{"10.0.0.9 birch\n"}},
		"off-link files fall":          {files: []string{management}, upstream: "10.0.0.3", want: both(query.Legacy, 3)[:1]},
		"off-link upstream falls":      {files: []string{management}, upstream: "192.168.0.3", want: both(query.Aware, 4)},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, ibarp.Config{}, func(w *world) {
				w.legacy(2)
				w.legacy(3)
				w.aware(4, "birch")
				r := w.resolver(site(map[string]string{"birch": c.upstream}), c.files...)
				wantEndpoints(w.T, r, "birch", c.want...)

				advertiser := ""
				if fmt.Sprint(c.want) == fmt.Sprint(both(query.Aware, 4)) {
					advertiser = "birch"
				}
				wantName(w.T, r, "10.0.0.4", advertiser)
				wantName(w.T, r, "0x42", advertiser)
				if got := r.NameOf(*lookup(w.T, w.resolver(nil), "0x41", query.Query{Named: true})); got != advertiser {
					w.Errorf("NameOf gives %q, want %q", got, advertiser)
				}
			})
		})
	}
}

func TestConfiguredNameOfAnAwareNode(t *testing.T) {
	inWorld(t, ibarp.Config{}, func(w *world) {
		w.aware(2, "own")
		w.aware(3, "cedar")
		r := w.resolver(site(map[string]string{"cedar": "10.0.0.3"}), "10.0.0.2 birch\n")
		for _, what := range []string{"birch", "own", "10.0.1.2"} {
			wantEndpoints(w.T, r, what, both(query.Aware, 2)...)
			wantName(w.T, r, what, "birch")
		}
		wantName(w.T, r, "10.0.1.3", "cedar")
	})
}

func TestAwareNodeIsFoundByThePortsOfADump(t *testing.T) {
	inWorld(t, ibarp.Config{}, func(w *world) {
		w.aware(2, "own")
		w.engine.Flush(query.Target{})
		wantEndpoints(w.T, w.resolver(nil, "192.168.0.2 birch\n", dump("birch", 2)), "birch", both(query.Aware, 2)...)
	})
}

func TestManagementAddressIsNotServed(t *testing.T) {
	inWorld(t, ibarp.Config{}, func(w *world) {
		w.legacy(2)
		r := w.resolver(nil, "192.168.0.2 birch\n"+birchHosts, "192.168.0.3 cedar\n")
		wantEndpoints(w.T, r, "birch", both(query.Legacy, 2)...)
		wantError(w.T, r, "192.168.0.2", query.ErrOffLink)
		wantError(w.T, r, "cedar", query.ErrNotFound)
	})
}

func TestUpstreamJoinsTheFiles(t *testing.T) {
	inWorld(t, ibarp.Config{}, func(w *world) {
		w.legacy(2)
		r := w.resolver(site(map[string]string{"birch": "10.0.0.2", "far": "10.9.0.1"}), dump("birch", 2), "10.9.0.1 fe80::91 0x48\n")
		wantFirst(w.T, wantEndpoints(w.T, r, "birch", both(query.Legacy, 2)[0], "static fe80::22 lid=22 []"), 0x21)
		wantEndpoints(w.T, r, "far", "static fe80::91 lid=0 [10.9.0.1]")

		const want = "[birch 10.0.0.2 0000000000000021 0000000000000022]"
		if got := fmt.Sprint(r.Aliases(w.Context(), target("birch"))); got != want {
			w.Errorf("aliases are %s, want %s", got, want)
		}
	})
}
