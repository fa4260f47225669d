package resolver

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/inventory"
)

// realDumps holds ibnetdiscover's output from real clusters. Beside each is a .tsv with a
// row for each port: description, node GUID, system GUID, number, port GUID, LID and LMC.
const realDumps = "../../shared/data/ibnetdiscover/"

var notAHost = regexp.MustCompile(`^(MT\d+|Mellanox|localhost) `)

func openDumps(t *testing.T, problems int, names ...string) (*Resolver, inventory.Stats) {
	t.Helper()
	if _, err := os.Stat(realDumps); err != nil {
		t.Skipf("no real dumps: %v", err)
	}
	for i, name := range names {
		names[i] = realDumps + name + ".txt"
	}
	files, err := inventory.Open(inventory.Config{Files: names})
	if err != nil {
		t.Fatal(err)
	}
	if n := files.Stats().Problems; n != problems {
		t.Errorf("%d problems in %s, want %d", n, names, problems)
	}
	return New(Config{Inventory: files}), files.Stats()
}

func TestRealDumps(t *testing.T) {
	tables, _ := filepath.Glob(realDumps + "*.tsv")
	if len(tables) == 0 {
		t.Skipf("no real dumps in %s", realDumps)
	}
	for _, table := range tables {
		name := strings.TrimSuffix(filepath.Base(table), ".tsv")
		t.Run(name, func(t *testing.T) {
			rows, err := os.ReadFile(table)
			if err != nil {
				t.Fatal(err)
			}
			r, stats := openDumps(t, 0, name)
			if want := strings.Count(string(rows), "\n"); stats.Ports != want {
				t.Errorf("%d ports, want %d", stats.Ports, want)
			}
			for host, want := range checkPorts(t, r, string(rows)) {
				var got []string
				for _, e := range lookup(t, r, host, query.Query{LIDs: true}).Endpoints {
					got = append(got, e.GID.GUID().String())
				}
				slices.Sort(got)
				if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
					t.Errorf("%s has ports %s, want %s", host, got, want)
				}
			}
		})
	}
}

// checkPorts looks each row's port up, and returns the ports of each real host.
func checkPorts(t *testing.T, r *Resolver, rows string) map[string][]string {
	hosts := map[string][]string{}
	for row := range strings.Lines(rows) {
		f := strings.Split(row, "\t")
		description, port, lid := f[0], f[4], f[5]
		host := strings.ToLower(strings.Fields(description)[0])
		if notAHost.MatchString(description) {
			wantError(t, r, host, query.ErrNotFound)
			host = ""
		} else {
			hosts[host] = append(hosts[host], port)
		}
		node := lookup(t, r, "0x"+port, query.Query{LIDs: true, Named: true})
		if e := node.Endpoints[0]; e.GID.GUID().String() != port || e.LID.String() != lid || node.Name != host {
			t.Errorf("port %s is %q %q, want %q at LID %s", port, node.Name, show(node), host, lid)
		}
	}
	return hosts
}

func TestRealHostOnTwoSubnets(t *testing.T) {
	r, _ := openDumps(t, 0, "plafrim2-subnet0-ports", "plafrim2-subnet1-ports")
	wantEndpoints(t, r, "bright", "static fe80::11:7500:6f:7a44 lid=31 []", "static fe80::f452:1403:1b:7971 lid=2 []")
}

func TestRealAdapterWithNoPort(t *testing.T) {
	r, _ := openDumps(t, 1, "topograph-no-ports")
	wantError(t, r, "dgx-gb200-n01-c1", query.ErrNotFound)
}
