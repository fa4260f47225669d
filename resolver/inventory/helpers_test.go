package inventory

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var samples = []string{"hosts", "ibnetdiscover", "ibnetdiscover-grouped", "ibnetdiscover-ports", "neigh", "ibacm_hosts.data"}

func sample(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// load joins texts as the files a, b, c and so on.
func load(t testing.TB, texts ...string) (*Inventory, *report) {
	t.Helper()
	rep := new(report)
	var files []*file
	for i, text := range texts {
		f, err := read(string(rune('a'+i)), decoded(t, text), rep)
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, f)
	}
	inv := join(files, rep)
	return inv, &inv.report
}

func decoded(t testing.TB, raw string) string {
	t.Helper()
	text, err := decode(strings.NewReader(raw), len(raw))
	if err != nil {
		t.Fatal(err)
	}
	return text
}

// show gives a line for each host, sorted: its name, aliases, IPs and endpoints.
func show(inv *Inventory) []string {
	var lines []string
	for h, aliases := range inv.Hosts() {
		slices.Sort(aliases)
		names := append([]string{h.Name}, aliases...)
		line := fmt.Sprintf("%s %v", strings.Join(names, "/"), h.IPs)
		for _, e := range h.Endpoints {
			line += " {" + e.GID.String()
			line += known(" lid=", e.LID) + known(" rate=", e.Rate)
			line += known(" qpn=", e.QPN) + known(" pkey=", e.PKey)
			for _, ip := range e.IPs {
				line += " " + ip.String()
			}
			line += "}"
		}
		lines = append(lines, strings.TrimSpace(line))
	}
	return slices.Sorted(slices.Values(lines))
}

func known[T comparable](key string, value T) string {
	var zero T
	if value == zero {
		return ""
	}
	return key + fmt.Sprint(value)
}

func wantHosts(t *testing.T, inv *Inventory, want ...string) {
	t.Helper()
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), show(inv)); diff != "" {
		t.Errorf("hosts (-want +got):\n%s", diff)
	}
}

// wantReport checks for a part of the summary, or for no problem if want is empty.
func wantReport(t *testing.T, rep *report, want string) {
	t.Helper()
	got := rep.String()
	hasUnwantedProblem := want == "" && rep.problems() > 0
	if !strings.Contains(got, want) || hasUnwantedProblem {
		t.Errorf("summary is %q, want %q", got, want)
	}
}

func write(t testing.TB, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// listed returns a line of ibnetdiscover -p for the port whose GID is fe80::GUID.
func listed(description string, number, guid, lid int) string {
	return fmt.Sprintf("CA %d %d 0x%016x 4x ??? - SW 1 1 0x0000000000000fff ( '%s' - 'leaf' )\n", lid, number, guid, description)
}

// neighbour returns a line of ip neigh for the port whose GID is fe80::GUID.
func neighbour(ip string, qpn, guid int) string {
	return fmt.Sprintf("%s dev ib0 lladdr 80:00:00:%02x:fe:80:00:00:00:00:00:00:00:00:00:00:00:00:00:%02x STALE\n", ip, qpn, guid)
}
