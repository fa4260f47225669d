package resolver

import (
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

func TestFiledEndpointsStandBetweenHeardOnesAndBarePorts(t *testing.T) {
	const heard, bare, withPath, withoutPath, withoutPort hw.GUID = 0xa, 0xb, 0xc, 0xd, 0
	onPort := func(port hw.GUID) hw.GID { return hw.NewGID(hw.DefaultPrefix, port) }
	offLink := netip.MustParseAddr("192.0.2.7")

	for _, c := range []struct {
		name       string
		target     query.Target
		linkIsDown bool
		want       []hw.GUID
	}{
		{"by name", query.Target{Name: "birch"}, false, []hw.GUID{heard, withPath, withoutPath, withoutPort, bare}},
		{"by a filed IP", query.Target{IP: offLink}, false, []hw.GUID{withoutPort, heard, withPath, withoutPath, bare}},
		{"by a filed port", query.Target{GUID: withoutPath}, false, []hw.GUID{withoutPath, heard, withPath, withoutPort, bare}},
		{"by a filed port, while a link is down", query.Target{GUID: withoutPath}, true, []hw.GUID{heard, withPath, withoutPath, withoutPort, bare}},
	} {
		inWorld(t, ibarp.Config{}, func(w *world) {
			if c.linkIsDown {
				portOf(w.self, 1).Unplug()
				synctest.Wait()
			}
			answer := query.Answer{Endpoints: []query.Endpoint{{GID: onPort(heard), Via: "ib0"}, {GID: onPort(bare), Bare: true}}}
			filed := []query.Endpoint{{IPs: []netip.Addr{offLink}}, {GID: onPort(withoutPath)}, {GID: onPort(withPath), Via: "ib0"}}
			merged := w.resolver(nil).newSearch(query.Query{}, nil).merge(answer, filed, c.target, machine{})
			if got := portsOf(merged); !slices.Equal(got, c.want) {
				w.Errorf("%s: the order is %v, want %v", c.name, got, c.want)
			}
		})
	}
}

func TestAFloatingIPDoesNotRenameItsHolder(t *testing.T) {
	inWorld(t, ibarp.Config{}, func(w *world) {
		host := w.legacy(2)
		host.Interfaces()[0].AddIP(netip.MustParsePrefix("10.0.0.77/24"))
		w.start(host, ibarp.Config{Name: "birch"})
		r := w.resolver(nil, "10.0.0.77 scratchfs\n")
		wantName(w.T, r, "scratchfs", "scratchfs")
		for _, what := range []string{"birch", "10.0.0.2", "0x21"} {
			wantName(w.T, r, what, "birch")
		}
	})
}

func TestALookupByGUIDGivesTheNameInTheFiles(t *testing.T) {
	inWorld(t, ibarp.Config{}, func(w *world) {
		w.aware(2, "birch")
		wantName(w.T, w.resolver(nil, "10.0.0.2 heron\n"), "0x21", "heron")
	})
}

// In virtual time the clock stands still, and each step of the engine moves its own time on by one.
func TestACachedHostTakesOneStepOfTheEngine(t *testing.T) {
	inWorld(t, ibarp.Config{}, func(w *world) {
		w.legacy(2)
		r := w.resolver(nil, "10.0.0.2 birch-ib0 birch\n10.0.1.2 birch-ib1 birch\n")
		wantEndpoints(w.T, r, "birch", both(query.Legacy, 2)...)
		time.Sleep(time.Second)
		first := lookup(w.T, r, "birch", query.Query{LIDs: true})
		second := lookup(w.T, r, "birch", query.Query{LIDs: true})
		if steps := second.Began - first.Began; steps != 1 {
			w.Errorf("a lookup takes %d steps", steps)
		}
	})
}
