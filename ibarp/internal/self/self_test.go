package self

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

const start = mono.Time(time.Hour)

// iface is ibN, which is up, on port 0x10+N.
func iface(n int, pkey hw.PKey, prefix string) hw.Interface {
	return hw.Interface{
		ID: hw.InterfaceID(n), Name: fmt.Sprint("ib", n), PKey: pkey, Carrier: true,
		Addr:     hw.Addr{GID: hw.NewGID(hw.DefaultPrefix, hw.GUID(0x10+n)), QPN: 0x48},
		Port:     hw.Port{State: hw.PortActive, LID: hw.LID(1 + n), SMLID: 9},
		Prefixes: []netip.Prefix{netip.MustParsePrefix(prefix)},
	}
}

func newNode() *Node { return New(rand.New(rand.NewPCG(1, 1))) }

func nodeWith(interfaces ...hw.Interface) *Node {
	n := newNode()
	n.Configure(1, "me", 0)
	n.SetInterfaces(start, interfaces)
	return n
}

func kinds(changes []Change) (list []ChangeKind) {
	for _, c := range changes {
		list = append(list, c.Kind)
	}
	return list
}

func TestInterfaceEvents(t *testing.T) {
	addIP := func(prefix string) func(*hw.Interface) {
		return func(i *hw.Interface) { i.Prefixes = append(i.Prefixes, netip.MustParsePrefix(prefix)) }
	}
	replaced := []ChangeKind{LinkGone, LinkUp, Readdressed, NewRecord}
	for name, tt := range map[string]struct {
		event func(*hw.Interface)
		want  []ChangeKind
	}{
		"nothing":            {func(*hw.Interface) {}, nil},
		"no carrier":         {func(i *hw.Interface) { i.Carrier = false }, []ChangeKind{LinkDown, NewRecord}},
		"port in INIT":       {func(i *hw.Interface) { i.Port.State = hw.PortInit }, []ChangeKind{LinkDown, NewRecord}},
		"no LID":             {func(i *hw.Interface) { i.Port.LID = 0 }, []ChangeKind{LinkDown, NewOrigin, NewRecord}},
		"new LID":            {func(i *hw.Interface) { i.Port.LID++ }, []ChangeKind{NewLID, NewOrigin, NewRecord}},
		"new LMC":            {func(i *hw.Interface) { i.Port.LMC++ }, []ChangeKind{NewOrigin, NewRecord}},
		"new SM":             {func(i *hw.Interface) { i.Port.SMLID++ }, []ChangeKind{NewOrigin}},
		"register again":     {func(i *hw.Interface) { i.Port.Reregistrations++ }, []ChangeKind{Reregistered}},
		"new QPN":            {func(i *hw.Interface) { i.Addr.QPN++ }, []ChangeKind{NewRecord}},
		"IP in its subnet":   {addIP("10.0.0.7/24"), []ChangeKind{NewRecord}},
		"IP in a new subnet": {addIP("fd00::1/64"), []ChangeKind{Readdressed, NewRecord}},
		"link-local IPv6":    {addIP("fe80::1/64"), nil},
		"a bond's failover":  {func(i *hw.Interface) { i.Addr.GID[15]-- }, replaced},
		"another partition":  {func(i *hw.Interface) { i.PKey = 0x8002 }, replaced},
		"no GUID":            {func(i *hw.Interface) { i.Addr.GID = hw.GID{} }, []ChangeKind{LinkGone}},
	} {
		ib0 := iface(0, 0xffff, "10.0.0.1/24")
		n := nodeWith(ib0)
		old := *n
		tt.event(&ib0)
		got := kinds(n.SetInterfaces(start+1, []hw.Interface{ib0}))
		if diff := cmp.Diff(tt.want, got, cmpopts.SortSlices(func(a, b ChangeKind) bool { return a < b })); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
		if grew := n.Sequence > old.Sequence; grew != slices.Contains(got, NewRecord) || n.GUID != old.GUID || n.Incarnation != old.Incarnation {
			t.Errorf("%s: %+v became %+v; want the same life, and a higher sequence for a new record alone", name, old, *n)
		}
		if was := old.Links[0]; slices.Contains(got, LinkGone) && (was.Up() || len(n.Links) > 0 && n.Links[0].Serial == was.Serial) {
			t.Errorf("%s: the link that is gone is up, or its serial is in use", name)
		}
	}
}

func TestOnlyALinkThatComesBackIsHeldDown(t *testing.T) {
	ib0 := iface(0, 0xffff, "10.0.0.1/24")
	n := nodeWith(ib0)
	l, first := n.Links[0], n.Links[0].HeldUntil
	for _, ib0.Carrier = range []bool{false, true} {
		n.SetInterfaces(start+1, []hw.Interface{ib0})
	}
	if first != 0 || l.UpSince != start+1 || l.HeldUntil.Sub(l.UpSince) != 5*time.Second {
		t.Errorf("held until %d at first; then up since %d, and held until %d", first, l.UpSince, l.HeldUntil)
	}
}

func TestIdentityAndWarnings(t *testing.T) {
	child, ib1, ib2 := iface(0, 0x8001, "10.1.0.1/24"), iface(1, 0xffff, "10.0.0.1/24"), iface(2, 0xffff, "10.0.0.2/24")
	child.Child, ib2.AnswersForSiblings = true, true
	n := newNode()
	set := func(all ...hw.Interface) func() []Change {
		return func() []Change { return n.SetInterfaces(start, all) }
	}
	for i, step := range []struct {
		do       func() []Change
		guid     hw.GUID
		warnings []ChangeKind
	}{
		{set(), 0, nil},
		{set(child, ib2, ib1), 0x11, []ChangeKind{AnswersARP}},
		{set(ib2), 0x11, nil},
		{func() []Change { return n.Configure(1, "me", 0x99) }, 0x99, nil},
	} {
		old := *n
		warnings := slices.DeleteFunc(kinds(step.do()), func(k ChangeKind) bool { return k < AnswersARP })
		if n.GUID != step.guid || !slices.Equal(warnings, step.warnings) {
			t.Errorf("step %d: GUID %v, warnings %v; want %+v", i, n.GUID, warnings, step)
		}
		if n.GUID != old.GUID && n.Incarnation == old.Incarnation {
			t.Errorf("step %d: another GUID has the same incarnation", i)
		}
	}
}

func TestForSettlesThePartitionWhicheverLinksAreUp(t *testing.T) {
	all := []hw.Interface{iface(0, 0x8001, "10.0.0.1/16"), iface(1, 0x8002, "10.0.0.2/16"), iface(2, 0x8001, "10.0.0.3/16"), iface(3, 0x8003, "10.0.9.1/24")}
	for up := range 1 << len(all) {
		for i := range all {
			all[i].Carrier = up>>i&1 == 1
		}
		links, shared := nodeWith(all...).Links, 0
		if !all[0].Carrier && all[2].Carrier {
			shared = 2
		}
		for ip, want := range map[string]*Link{"10.0.0.5": links[shared], "10.0.9.5": links[3], "10.1.0.5": nil} {
			if got := links.For(netip.MustParseAddr(ip)); got != want {
				t.Errorf("links up %04b: For(%s) = %+v, want %+v", up, ip, got, want)
			}
		}
	}
}

func TestForPrefersALinkThatIsUpToALongerPrefix(t *testing.T) {
	narrow := iface(0, 0xffff, "10.0.0.1/24")
	narrow.Carrier = false
	if links := nodeWith(narrow, iface(1, 0xffff, "10.0.0.2/16")).Links; links.For(netip.MustParseAddr("10.0.0.5")) != links[1] {
		t.Error("got the link that is down")
	}
}

func TestNodeIsKnownByWhatIsInThePartition(t *testing.T) {
	n := nodeWith(iface(0, 0xffff, "10.0.0.1/24"), iface(1, 0x0001, "10.1.0.1/24"), iface(2, 0xffff, "10.0.0.2/24"))
	for q, want := range map[query.Target]bool{
		{Name: "me"}: true, {Name: "other"}: false, {GUID: 0x10}: true, {GUID: 0x11}: true, {GUID: 0x12}: false,
		{IP: netip.MustParseAddr("10.1.0.1")}: true, {IP: netip.MustParseAddr("10.0.0.1")}: false,
	} {
		if got := n.IsAskedFor(q, 0x8001); got != want {
			t.Errorf("IsAskedFor(%v) = %t", q, got)
		}
	}
	if got := n.Adverts[0x8001].Parts[0].Endpoints; len(got) != 1 || got[0].Addr != n.Links[1].Addr || got[0].LID != 2 {
		t.Errorf("the record lists %+v, want ib1 alone", got)
	}
}

func TestServices(t *testing.T) {
	n := nodeWith(iface(0, 0xffff, "10.0.0.1/24"), iface(1, 0xffff, "10.0.0.2/24"))
	kv, ud := query.Service{Name: "kv", Port: 80}, query.Service{Name: "ud", QPN: 9, QKey: 1}
	for _, tt := range []struct {
		Publication
		refusal string
	}{
		{Publication{kv, ""}, "<nil>"},
		{Publication{kv, "ib1"}, "already"},
		{Publication{ud, ""}, "name its interface"},
		{Publication{ud, "ib7"}, "no IPoIB interface"},
		{Publication{ud, "ib1"}, "<nil>"},
		{Publication{query.Service{Name: "KV", Port: 80}, ""}, "lower-case"},
		{Publication{query.Service{Name: "both", Port: 80, QPN: 9}, "ib0"}, "either"},
	} {
		if changes, err := n.Publish(&tt.Publication); !strings.Contains(fmt.Sprint(err), tt.refusal) || (err == nil) != (len(changes) == 1) {
			t.Errorf("Publish(%+v) = %v, %v; want %q", tt.Publication, changes, err, tt.refusal)
		}
	}
	for _, want := range [][][]query.Service{{{kv}, {kv, ud}}, {nil, {ud}}} {
		eps := n.Adverts[0xffff].Parts[0].Endpoints
		if diff := cmp.Diff(want, [][]query.Service{eps[0].Services, eps[1].Services}); diff != "" {
			t.Errorf("advertised (-want +got):\n%s", diff)
		}
		n.Withdraw(n.Services[0])
	}
	for i := range 65 {
		if _, err := n.Publish(&Publication{Service: query.Service{Name: fmt.Sprint("s", i), Port: 80}}); (err == nil) != (i < 64) {
			t.Errorf("service %d of 64: %v", i+1, err)
		}
	}
}

func TestTheGUIDIsAPortsThatStaysWithTheHost(t *testing.T) {
	port := func(n int, guid hw.GUID, virtual bool) hw.Interface {
		i := iface(n, hw.DefaultPKey, "10.0.0.1/24")
		i.Addr.GID, i.Port.Virtual = hw.NewGID(hw.DefaultPrefix, guid), virtual
		return i
	}
	for name, test := range map[string]struct {
		interfaces []hw.Interface
		want       hw.GUID
	}{
		"adapters":                    {[]hw.Interface{port(0, 8, false), port(1, 7, false)}, 7},
		"functions that await guests": {[]hw.Interface{port(0, 1, true), port(1, 7, false), port(2, 2, true)}, 7},
		"a function with no GUID yet": {[]hw.Interface{port(0, 7, false), port(1, 0, false)}, 7},
		"a guest":                     {[]hw.Interface{port(0, 2, true), port(1, 1, true)}, 1},
	} {
		if got := nodeWith(test.interfaces...).GUID; got != test.want {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}

func TestAContainerMakesUpAStableGUID(t *testing.T) {
	guidOf := func(name, prefix string, qpn hw.QPN, port int) hw.GUID {
		child := iface(port, 0x8001, prefix)
		child.Child, child.Addr.QPN = true, qpn
		n := newNode()
		n.Configure(1, name, 0)
		n.SetInterfaces(start, []hw.Interface{child})
		if n.GUID>>56&3 != 2 {
			t.Errorf("%v could be a maker's GUID", n.GUID)
		}
		return n.GUID
	}
	pod, nameless := guidOf("pod", "10.1.0.1/24", 0x50, 0), guidOf("", "10.1.0.1/24", 0x50, 0)
	if pod != guidOf("pod", "10.1.0.9/24", 0x51, 0) || nameless != guidOf("", "10.1.0.1/24", 0x51, 0) {
		t.Error("the GUID does not outlast a new interface")
	}
	if pod == guidOf("other", "10.1.0.1/24", 0x50, 0) || pod == guidOf("pod", "10.1.0.1/24", 0x50, 1) || nameless == guidOf("", "10.1.0.2/24", 0x50, 0) {
		t.Error("two containers have one GUID")
	}
}

func TestACopiedIPIsAdvertisedOnce(t *testing.T) {
	for _, test := range []struct {
		homeUp, survivorUp bool
		want               string
	}{
		{false, true, "[] [10.0.1.1 10.0.0.1]"},
		{true, true, "[10.0.0.1] [10.0.1.1]"},
		{true, false, "[10.0.0.1] [10.0.1.1]"},
		{false, false, "[10.0.0.1] [10.0.1.1]"},
	} {
		home, survivor := iface(1, 0xffff, "10.0.0.1/24"), iface(2, 0xffff, "10.0.1.1/24")
		home.Carrier, survivor.Carrier = test.homeUp, test.survivorUp
		survivor.Prefixes, survivor.Copies = append(survivor.Prefixes, home.Prefixes[0]), []netip.Addr{home.Prefixes[0].Addr()}
		links := nodeWith(home, survivor).Links
		if got := fmt.Sprint(links[0].Advertised.IPs, links[1].Advertised.IPs); got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}
