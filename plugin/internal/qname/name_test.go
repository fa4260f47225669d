package qname

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

var (
	zones = []Zone{"ib.internal.", "sub.ib.internal.", "in-addr.arpa.", "9.0.0.10.in-addr.arpa.", "ip6.arpa."}

	host = query.Target{Name: "node02"}
	ip4  = query.Target{IP: netip.MustParseAddr("10.0.0.2")}
	ip6  = query.Target{IP: netip.MustParseAddr("fd00::2")}

	reverseOfIP6 = "2." + strings.Repeat("0.", 29) + "d.f.ip6.arpa."
)

var names = map[string]Name{
	"ib.internal.":                          {Kind: Apex},
	"sub.ib.internal.":                      {Kind: Apex},
	"in-addr.arpa.":                         {Kind: Apex},
	"ip.ib.internal.":                       {Kind: Branch},
	"guid.ib.internal.":                     {Kind: Branch},
	"0.0.10.in-addr.arpa.":                  {Kind: Branch},
	reverseOfIP6[2:]:                        {Kind: Branch},
	"node02.ib.internal.":                   {Kind: Node, Target: host},
	"node02.sub.ib.internal.":               {Kind: Node, Target: host},
	"10-0-0-2.ip.ib.internal.":              {Kind: Node, Target: ip4},
	"2.0.0.10.in-addr.arpa.":                {Kind: Node, Target: ip4},
	"fd00--2.ip.ib.internal.":               {Kind: Node, Target: ip6},
	"fd00-0-0-0-0-0-0-2.ip.ib.internal.":    {Kind: Node, Target: ip6},
	reverseOfIP6:                            {Kind: Node, Target: ip6},
	"9.0.0.10.in-addr.arpa.":                {Kind: Node, Target: query.Target{IP: netip.MustParseAddr("10.0.0.9")}},
	"0002c9030008a25b.guid.ib.internal.":    {Kind: Node, Target: query.Target{GUID: 0x0002c9030008a25b}},
	"0x2bf.lid.ib.internal.":                {Kind: Node, Target: query.Target{LID: 703}},
	"_path.kv.svc.ib.internal.":             {Kind: Paths, Target: query.Target{Pool: "kv"}},
	"_ports.ib.internal.":                   {Kind: Ports},
	"ib0.via.ib.internal.":                  {Kind: Branch, Scope: query.Scope{Via: "ib0"}, ScopeLabels: "ib0.via."},
	"svc.ib.internal.":                      {Kind: BranchOrNode, Target: query.Target{Name: "svc"}},
	"node02.8001.pkey.ib0.via.ib.internal.": {Kind: Node, Target: host, Scope: query.Scope{Via: "ib0", PKey: 0x8001}, ScopeLabels: "8001.pkey.ib0.via."},
	"_path.node02.ib.internal.":             {Kind: Paths, Target: host},
	"_path.2.0.0.10.in-addr.arpa.":          {Kind: Paths, Target: ip4},
	"_rdma.fd00--2.ip.ib.internal.":         {Kind: Services, Target: ip6},
	"_nfs._rdma.node02.ib.internal.":        {Kind: Service, Target: host, Service: "nfs"},
	"_path._rdma.node02.ib.internal.":       {Kind: Service, Target: host, Service: "path"},

	"a.node02.ib.internal.":              {},
	"*.ib.internal.":                     {},
	`a\.b.ib.internal.`:                  {},
	"_path.ib.internal.":                 {},
	"_path.ip.ib.internal.":              {},
	"_path._path.node02.ib.internal.":    {},
	"_._rdma.node02.ib.internal.":        {},
	"_*._rdma.node02.ib.internal.":       {},
	"nfs._rdma.node02.ib.internal.":      {},
	"_nfs._rdma.ib.internal.":            {},
	"10-0-0.ip.ib.internal.":             {},
	"10-0-0-02.ip.ib.internal.":          {},
	"fd00::2.ip.ib.internal.":            {},
	"fe80--2%ib0.ip.ib.internal.":        {},
	"--ffff-a00-2.ip.ib.internal.":       {},
	"a25b.guid.ib.internal.":             {},
	"0x02c9030008a25b.guid.ib.internal.": {},
	"0000000000000000.guid.ib.internal.": {},
	"256.0.0.10.in-addr.arpa.":           {},
	"02.0.0.10.in-addr.arpa.":            {},
	"1.2.0.0.10.in-addr.arpa.":           {},
	"_path.0.10.in-addr.arpa.":           {},
	"0." + reverseOfIP6:                  {},
	"0d.f.ip6.arpa.":                     {},
}

func TestParse(t *testing.T) {
	for name, want := range names {
		zone, ok := Match(zones, name)
		if got := zone.Parse(name); !ok || got != want {
			t.Errorf("%s in zone %q: got %+v, want %+v", name, zone, got, want)
		}
	}
}

func TestNamesOutsideTheZones(t *testing.T) {
	for _, name := range []string{".", "internal.", "xib.internal.", `a\.ib.internal.`, `a\\\.ib.internal.`, "ib.internal.example."} {
		if zone, ok := Match(zones, name); ok {
			t.Errorf("%s lies in %s", name, zone)
		}
	}
}

// FuzzName takes names as they come off the wire. It holds zones against the DNS
// library, and checks that each target can be written and read back.
func FuzzName(f *testing.F) {
	for name := range names {
		wire := make([]byte, 256)
		n, err := dns.PackDomainName(name, wire, 0, nil, false)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(wire[:n])
	}
	f.Fuzz(func(t *testing.T, wire []byte) {
		name, _, err := dns.UnpackDomainName(wire, 0)
		if err != nil {
			return
		}
		name = strings.ToLower(name)
		for _, zone := range zones {
			if zone.Holds(name) != dns.IsSubDomain(string(zone), name) {
				t.Fatalf("%s holds %s: %v", zone, name, zone.Holds(name))
			}
			if zone.Holds(name) {
				checkMeaning(t, zone, name)
			}
		}
	})
}

func checkMeaning(t *testing.T, zone Zone, name string) {
	got := zone.Parse(name)
	if hasTarget := got.Kind >= BranchOrNode; got.Kind != Ports && hasTarget == got.Target.IsZero() {
		t.Fatalf("%s: %+v", name, got)
	}
	if got.Kind == Invalid {
		return
	}
	if parent, _ := dns.NextLabel(name, 0); name != string(zone) && zone.Parse(name[parent:]).Kind == Invalid {
		t.Fatalf("%s exists, but its parent does not", name)
	}
	isOneHost := !got.Target.IsZero() && got.Target.LID == 0 && got.Target.Pool == ""
	if !isOneHost {
		return
	}
	forward := zones[0]
	written := forward.Host(got.Target.Name)
	if got.Target.IP.IsValid() {
		written = forward.IP(got.Target.IP)
	} else if got.Target.GUID != 0 {
		written = forward.GUID(got.Target.GUID)
	}
	again := forward.Parse(written)
	isNode := again.Kind == Node || again.Kind == BranchOrNode
	if !isNode || again != (Name{Kind: again.Kind, Target: got.Target}) {
		t.Fatalf("%s is written as %s, which reads as %+v", name, written, again)
	}
}
