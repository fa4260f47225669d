package hostlist

import (
	"slices"
	"strings"
	"testing"

	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

var lists = []struct{ list, hosts, folded string }{
	{"node02", "node02", "node02"},
	{"node[008-011]", "node008 node009 node010 node011", "node[008-011]"},
	{"n[9-10,7], login\r\ngpu[1, 3]", "n9 n10 n7 login gpu1 gpu3", "n[9-10,7],login,gpu[1,3]"},
	{"r[1-2]n[1-2]-ib", "r1n1-ib r1n2-ib r2n1-ib r2n2-ib", "r1n1-ib,r1n2-ib,r2n1-ib,r2n2-ib"},
	{"10.0.0.[2-3],fd00::2", "10.0.0.2 10.0.0.3 fd00::2", "10.0.0.[2-3],fd00::2"},
	{"a1,a[1-2],,a02,a", "a1 a2 a02 a", "a[1-2,02],a"},
}

func TestExpandAndFold(t *testing.T) {
	for _, c := range lists {
		hosts, err := Expand(c.list)
		if err != nil || strings.Join(hosts, " ") != c.hosts || Fold(hosts) != c.folded {
			t.Errorf("%q gave %q, %v, which folds to %s", c.list, hosts, err, Fold(hosts))
		}
	}
}

func TestBadLists(t *testing.T) {
	for list, want := range map[string]string{
		"n[1-2":                          "brackets",
		"n1]":                            "brackets",
		"n[[1]]":                         "not a number",
		"n[]":                            "not a number",
		"n[a-c]":                         "not a number",
		"n[5-1]":                         "rising range",
		"n[1-2000000000]":                "more than 1000000 hosts",
		"n[1-1000]m[1-1000]p[1-1000]":    "more than 1000000 hosts",
		strings.Repeat("n", 300) + "[1]": "longer than",
	} {
		if _, err := Expand(list); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s gave %v, want %q", list, err, want)
		}
	}
}

// isRefused reports whether a command would stop at this host, and so never fold it.
func isRefused(host string) bool {
	_, err := query.Parse(host)
	return err != nil || len(host) > maxNameLen
}

func FuzzExpand(f *testing.F) {
	for _, c := range lists {
		f.Add(c.list)
	}
	f.Fuzz(func(t *testing.T, list string) {
		hosts, err := Expand(list)
		if err != nil || len(hosts) > 1000 || slices.ContainsFunc(hosts, isRefused) {
			return
		}
		if again, err := Expand(Fold(hosts)); err != nil || !slices.Equal(again, hosts) {
			t.Fatalf("%q folds to %q, which gives %q, %v", hosts, Fold(hosts), again, err)
		}
	})
}

func TestAddressesKeepTheirColons(t *testing.T) {
	const want = "fd00:0:0:0:0:0:0:2 fd00::3 fd00::4 0002:1903:1000:41 1002:1903:1000:1041 10.0.0.2"
	hosts, err := Expand("fd00:0:0:0:0:0:0:2 fd00::[3-4] 0002:1903:1000:41 1002:1903:1000:1041 10.0.0.2:4")
	if strings.Join(hosts, " ") != want {
		t.Errorf("got %q, %v", hosts, err)
	}
}

func TestAHostForEachCoreCountsOnceAgainstTheLimit(t *testing.T) {
	if hosts, err := Read("nodes", strings.NewReader(strings.Repeat("n[1-1000]\nm1\n", 1001))); len(hosts) != 1001 {
		t.Errorf("got %d hosts, %v", len(hosts), err)
	}
}

func TestRangeAsPattern(t *testing.T) {
	for text, want := range map[string]string{
		"node05-node07":           "node[05-07]",
		"n9-N12":                  "n[9-12]",
		"gpu-r1-n01-gpu-r1-n04":   "gpu-r1-n[01-04]",
		"node05-ib0-node07-ib0":   "node[05-07]-ib0",
		"10.0.0.2-10.0.0.5":       "10.0.0.[2-5]",
		"node07-node05":           "",
		"node05-node05":           "",
		"r1n1-r2n4":               "",
		"node05-gpu07":            "",
		"node05-07":               "",
		"1-3":                     "",
		"rack1-node05-rack1-gpu7": "",
	} {
		if got, _ := RangeAsPattern(text); got != want {
			t.Errorf("%s gave %q, want %q", text, got, want)
		}
	}
}

func TestColonsSeparateHostsOnlyInLSFsLists(t *testing.T) {
	for list, want := range map[string]string{
		"node02:node03":     "node02 node03",
		"c1:2*c2:c3":        "c1 c2 c3",
		"node02:mlx5_0":     "node02",
		"node02:ppn=4":      "node02",
		"fd00:a:b:c:d:e::f": "fd00:a:b:c:d:e::f",
	} {
		if hosts, err := Expand(list); strings.Join(hosts, " ") != want {
			t.Errorf("%s gave %q, %v", list, hosts, err)
		}
	}
}
