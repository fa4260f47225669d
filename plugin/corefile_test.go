package plugin

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/coredns/caddy"
	"github.com/google/go-cmp/cmp"

	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/plugin/daemon"
	"github.com/ibarp/coredns-ibarp/plugin/internal/qname"
)

// parseBlocks parses each directive as that of a server block for the root zone.
// A semicolon stands for a line break.
func parseBlocks(directives ...string) (*instance, error) {
	in := newInstance(nil)
	for _, directive := range directives {
		c := caddy.NewTestController("dns", strings.ReplaceAll(directive, ";", "\n"))
		c.ServerBlockKeys = []string{"dns://.:53"}
		if _, err := in.parse(c); err != nil {
			return nil, err
		}
	}
	return in, nil
}

// createFiles moves the test into a new folder that holds empty files with these names.
func createFiles(t *testing.T, names ...string) {
	t.Chdir(t.TempDir())
	for _, name := range names {
		if err := os.WriteFile(name, nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func TestSharedOptions(t *testing.T) {
	createFiles(t, "a", "b")
	for lines, want := range map[string]daemon.Config{
		"":                         {},
		"interfaces ibp* ib[01]":   {Interfaces: []string{"ib[01]", "ibp*"}},
		"interfaces none":          {NoInterfaces: true},
		"simulate":                 {Simulate: 16},
		"simulate 4000":            {Simulate: 4000},
		"name Node-7":              {Engine: ibarp.Config{Name: "node-7"}},
		"guid 0002:c903:0008:a25b": {Engine: ibarp.Config{GUID: 0x0002c9030008a25b}},
		"inventory b ./a":          {Inventory: []string{"b", "a"}},
		"paths auto":               {},
		"paths sa":                 {Engine: ibarp.Config{Paths: ibarp.PathsSA}},
		"paths derive":             {Engine: ibarp.Config{Paths: ibarp.PathsDerive}},
		"paths off":                {Engine: ibarp.Config{Paths: ibarp.PathsOff}},
		"refresh 1m30s":            {Engine: ibarp.Config{Refresh: 90 * time.Second}},
		"capacity 10;mark":         {Engine: ibarp.Config{Capacity: 10, Mark: true}},
		"control /run//ibarp.sock": {Control: "/run/ibarp.sock"},
		"kernel_paths":             {KernelPaths: true},
		"takeover":                 {Takeover: true},
		"state /var/lib//ibarp/":   {State: "/var/lib/ibarp"},
	} {
		directive := "ibarp {;" + lines + ";}"
		// A shared option may stand in any one server block, or in several.
		corefiles := [][]string{{directive}, {directive, directive}, {"ibarp", directive}, {directive, "ibarp"}}
		for _, blocks := range corefiles {
			in, err := parseBlocks(blocks...)
			if err != nil {
				t.Errorf("%q: %v", blocks, err)
			} else if diff := cmp.Diff(want, in.shared); diff != "" {
				t.Errorf("%q (-want +got):\n%s", blocks, diff)
			}
		}
	}
}

func TestBlocksKeepTheirOwnOptions(t *testing.T) {
	in, err := parseBlocks("ibarp {;ttl 0;answer all;upstream .Site.Example;fallthrough 10.0.0.0/8;}", "ibarp {;answer best;}")
	if err != nil {
		t.Fatal(err)
	}

	type ownOptions struct {
		TTL                        uint32
		AnswerAll                  bool
		Upstream                   string
		ReverseFalls, ForwardFalls bool
	}
	var got []ownOptions
	for _, b := range in.blocks {
		own := ownOptions{
			TTL:          b.handler.ttl,
			AnswerAll:    b.handler.answerAll,
			ReverseFalls: b.handler.fall.Through("1.10.in-addr.arpa."),
			ForwardFalls: b.handler.fall.Through("a.ib.internal."),
		}
		if b.handler.upstream != nil {
			own.Upstream = b.handler.upstream.suffix
		}
		got = append(got, own)
	}
	want := []ownOptions{{TTL: 0, AnswerAll: true, Upstream: "site.example.", ReverseFalls: true}, {TTL: 5}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestZoneArguments(t *testing.T) {
	for directive, want := range map[string][]qname.Zone{
		"ibarp":                      {"ib.internal."},
		"ibarp . Fabric.Example":     {"ib.internal.", "fabric.example."},
		"ibarp 10.0.0.0/23 fd00::/8": {"0.0.10.in-addr.arpa.", "1.0.10.in-addr.arpa.", "d.f.ip6.arpa."},
	} {
		in, err := parseBlocks(directive)
		if err != nil {
			t.Errorf("%s: %v", directive, err)
		} else if diff := cmp.Diff(want, in.blocks[0].handler.zones); diff != "" {
			t.Errorf("%s (-want +got):\n%s", directive, diff)
		}
	}
}

func TestWrongLines(t *testing.T) {
	for lines, want := range map[string]string{
		"simulat":                      "2 - simulat: unknown option; the options are answer, capacity, ",
		"mark;mark":                    "3 - mark: already given at Testfile:2",
		"mark on":                      "2 - mark: wrong number of arguments; write `mark`",
		"interfaces":                   "2 - interfaces: wrong number of arguments; write `interfaces PATTERN...|none`",
		"interfaces none ib0":          "2 - interfaces: `none` cannot go with patterns",
		"interfaces ib[":               `2 - interfaces: "ib[": syntax error in pattern`,
		"simulate 0":                   `2 - simulate: "0" is not a number from 1 to 1000000`,
		"simulate many":                `2 - simulate: "many" is not a number`,
		"simulate {;ttl 1;}":           "2 - simulate: takes no block",
		"simulate;interfaces ib0":      "3 - interfaces: cannot go with `simulate` at Testfile:2",
		"name a.b":                     `2 - name: "a.b" is not one label`,
		"name guid":                    `2 - name: "guid" is not one label`,
		"guid 0":                       "2 - guid: must not be zero",
		"guid xyz":                     `2 - guid: GUID "xyz" is not 64 bits in hex`,
		"inventory /no/such/file":      "2 - inventory: stat /no/such/file: no such file",
		"upstream a..b":                `2 - upstream: "a..b" is not a domain name`,
		"upstream 10.0.0.1:53":         `2 - upstream: "10.0.0.1:53" is not a domain name`,
		"upstream 10.0.0.1":            `2 - upstream: "10.0.0.1" is not a domain name`,
		"upstream ib.internal":         "2 - upstream: ib.internal. lies inside ibarp's own zone",
		"upstream x.IB.internal.":      "2 - upstream: x.ib.internal. lies inside ibarp's own zone",
		"paths on":                     `2 - paths: "on" is not auto, sa, derive or off`,
		"answer first":                 `2 - answer: "first" is not best or all`,
		"refresh 30":                   `2 - refresh: "30" is not a duration`,
		"refresh -1s":                  `2 - refresh: "-1s" is not a duration`,
		"capacity 0":                   `2 - capacity: "0" is not a number from 1 to`,
		"ttl -1":                       `2 - ttl: "-1" is not a number from 0 to 86400`,
		"ttl 5s":                       `2 - ttl: "5s" is not a number`,
		`control ""`:                   "2 - control: the socket's path is empty",
		"kernel_paths;simulate":        "2 - kernel_paths: cannot go with `simulate`",
		"kernel_paths;interfaces none": "2 - kernel_paths: cannot go with `interfaces none`",
		"takeover;simulate":            "2 - takeover: cannot go with `simulate`",
		"interfaces none;takeover":     "3 - takeover: cannot go with",
		"paths off;kernel_paths":       "3 - kernel_paths: cannot go with `paths off`",
		`via ib0 ""`:                   "2 - via: an interface's name cannot be empty",
		`via "ib0 ib1"`:                "2 - via: an interface's name cannot be empty, or have a space",
		"interfaces none;via ib0":      "3 - via: cannot go with `interfaces none`",
		"publish kv 0":                 `2 - publish: the port "0" is not a number`,
		"publish kv 1;publish kv 2":    "3 - publish: kv is already published with port 1",
		"fallthrough a..b":             `2 - fallthrough: "a..b" is not a zone`,
		"};ibarp {":                    "3 - ibarp: this plugin can only be used once per Server Block",
	} {
		wantError(t, "Testfile:"+want, "ibarp {;"+lines+";}")
	}
	wantError(t, `Testfile:1 - ibarp: "10.0.0.0/33" is not a zone or an IP prefix`, "ibarp 10.0.0.0/33")
}

func TestBlocksThatConflict(t *testing.T) {
	createFiles(t, "a", "b")
	for first, second := range map[string]string{
		"interfaces ib0": "interfaces ib1",
		"interfaces ib*": "interfaces none",
		"simulate":       "simulate 8",
		"name a":         "name b",
		"guid 1":         "guid 2",
		"inventory a b":  "inventory b a",
		"paths sa":       "paths off",
		"refresh 1s":     "refresh 2s",
		"capacity 1":     "capacity 2",
		"control a":      "control b",
	} {
		option, _, _ := strings.Cut(second, " ")
		wantError(t, "Testfile:3 - "+option+": differs from Testfile:2", "ibarp {;"+first+";}", "ibarp {;;"+second+";}")
	}
	wantError(t, "inside ibarp's own zone example.", "ibarp {;upstream site.example;}", "ibarp example")
}

func wantError(t *testing.T, want string, directives ...string) {
	t.Helper()
	if _, err := parseBlocks(directives...); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%q: got %v, want %s", directives, err, want)
	}
}
