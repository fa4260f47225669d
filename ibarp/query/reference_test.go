package query

import (
	"strings"
	"testing"
)

var dnsNames = map[string]string{
	"0x2BF.lid":                         "703.lid.ib.internal.",
	"kv.svc.ib0.via":                    "kv.svc.ib0.via.ib.internal.",
	"10.0.0.2.ib0.via.0x8001.pkey":      "10-0-0-2.ip.8001.pkey.ib0.via.ib.internal.",
	"node02.svc.example":                "node02.svc.example.",
	"node02.rail.x.via":                 "node02.rail.x.via.",
	"via":                               "via.ib.internal.",
	"Node02":                            "node02.ib.internal.",
	"node02.rail.example.":              "node02.rail.example.",
	"10.0.0.2":                          "10-0-0-2.ip.ib.internal.",
	"::ffff:10.0.0.2":                   "10-0-0-2.ip.ib.internal.",
	"10-0-0-2.ip":                       "10-0-0-2.ip.ib.internal.",
	"fd00::2":                           "fd00--2.ip.ib.internal.",
	"fd00::":                            "fd00--0.ip.ib.internal.",
	"::2":                               "0--2.ip.ib.internal.",
	"fd00--2.ip.rail.example":           "fd00--2.ip.rail.example.",
	"0002c9030008a25b":                  "0002c9030008a25b.guid.ib.internal.",
	"0x0002C9030008A25B":                "0002c9030008a25b.guid.ib.internal.",
	"0002:c903:0008:a25b":               "0002c9030008a25b.guid.ib.internal.",
	"fe80::2:c903:8:a25b":               "0002c9030008a25b.guid.ib.internal.",
	"0002c9030008a25b.guid.ib.internal": "0002c9030008a25b.guid.ib.internal.",
	"0002c9030008a25b.ib.internal":      "0002c9030008a25b.ib.internal.",
}

func TestDNSName(t *testing.T) {
	for text, want := range dnsNames {
		if got, err := Parse(text); err != nil || got.DNSName(DefaultZone) != want {
			t.Errorf("%s gave %s, %v; want %s", text, got.DNSName(DefaultZone), err, want)
		}
	}
}

func TestBadTargets(t *testing.T) {
	for _, text := range []string{
		"", ".", "a b", "-a", "a..b", "a\n", "10.0.0.256", "10.0.0", "fe80::1%ib0", "fe80::", "0000000000000000",
		"x.ip.ib.internal", "x.guid", "_path.node02", "0.lid", "012.lid", "ib0.via", "a.0.pkey", "a.b.via.c.via", strings.Repeat("x", 64),
	} {
		if got, err := Parse(text); err == nil {
			t.Errorf("%q gave %+v", text, got)
		}
	}
}

func TestServiceName(t *testing.T) {
	if got, err := ServiceName("KV", "a.ib.internal."); err != nil || got != "_kv._rdma.a.ib.internal." {
		t.Errorf("got %s, %v", got, err)
	}
	for _, bad := range []string{"", "a.b", strings.Repeat("x", 63)} {
		if got, err := ServiceName(bad, "a."); err == nil {
			t.Errorf("%q gave %s", bad, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	for text := range dnsNames {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		first, err := Parse(text)
		if err != nil {
			return
		}
		name := first.DNSName(DefaultZone)
		if second, err := Parse(name); err != nil || second.DNSName("other") != name {
			t.Fatalf("%q gave %s, which reads as %+v, %v", text, name, second, err)
		}
	})
}

func TestParseWithin(t *testing.T) {
	for text, want := range map[string]Reference{
		"Node02.IB.internal.":          {Target: Target{Name: "node02"}},
		"kv.svc.ib.internal":           {Target: Target{Pool: "kv"}},
		"703.lid.ib.internal":          {Target: Target{LID: 703}},
		"node02.rail.ib.internal":      {Target: Target{Name: "node02"}},
		"0002c9030008a25b.ib.internal": {Target: Target{Name: "0002c9030008a25b"}},
		"node02.ib0.via.ib.internal":   {Target: Target{Name: "node02"}, Scope: Scope{Via: "ib0"}},
		"node02.example.org":           {Target: Target{Name: "node02"}, Zone: "example.org"},
	} {
		got, err := ParseWithin(text, "ib.internal.", "rail.ib.internal")
		if got != want || err != nil {
			t.Errorf("%s gave %+v, %v; want %+v", text, got, err, want)
		}
	}
}
