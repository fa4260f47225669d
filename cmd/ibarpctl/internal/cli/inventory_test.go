package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ibarp/coredns-ibarp/test/controltest"
	"github.com/ibarp/coredns-ibarp/test/plugintest"
)

// saved writes lines to a new file, and returns its path. The path has no space, so a command line can hold it.
func saved(t *testing.T, name string, lines ...string) string {
	t.Helper()
	path := filepath.Join(filepath.Dir(controltest.SocketPath(t)), name)
	if err := os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestInventory(t *testing.T) {
	c := newTool(t, controltest.SocketPath(t))
	hosts := saved(t, "hosts", "172.30.0.5 snipe5", "10.44.0.5 snipe5-ib0 login", "10.44.0.6 snipe6 login")
	dump := saved(t, "dump", "CA 7 1 0x5 4x EDR - SW 1 1 0xf ( 'snipe5 HCA-1' - 'leaf' )")
	c.expect("inventory "+hosts+" "+dump, exitOK,
		`^snipe5 172\.30\.0\.5,10\.44\.0\.5 - - - - - snipe5-ib0,login$`, `^snipe5 - fe80::5 7 - - 100 -$`,
		`^note: \S+hosts:3: login is on 2 machines`, "^2 hosts, 1 port, 0 problems$")

	got := decode[inventoryReport](c, "inventory "+hosts+" "+dump, exitOK)
	first := got.Hosts[0]
	if first.Name != "snipe5" || first.GUID != 5 {
		t.Errorf("the first host is %+v; want snipe5, with GUID 5", first)
	}
	if len(first.IPs) != 2 || first.Endpoints[0].LID != 7 {
		t.Errorf("the first host is %+v; want two IPs, and LID 7", first)
	}
	if got.Problems == nil || got.Notes[0].Line != 3 {
		t.Errorf("got %+v; want an empty list of problems, and a note on line 3", got)
	}
}

func TestInventoryListsEachProblem(t *testing.T) {
	c := newTool(t, controltest.SocketPath(t))
	hosts := saved(t, "hosts", "10.0.0.1 alder", "10.0.0.2 birch alder", strings.Repeat("10.0.0.256 \x1b[2J\n", 12)+"10.0.0.3 \x1b[2J")
	c.expect("inventory "+hosts, exitFinding,
		`^problem: \S+:2: alder is on 2 machines`, `^problem: \S+:14: "10.0.0.256" is not an IP`, `:15: "\\x1b\[2J"`, "14 problems$")
	if got := decode[inventoryReport](c, "inventory "+hosts, exitFinding); len(got.Problems) != 14 || got.Problems[0].File != hosts {
		t.Errorf("got %+v", got)
	}
	c.expect("inventory "+saved(t, "flood", "10.0.0.1 alder", strings.Repeat("x\n", 10005)), exitFinding, "^and 5 more$", "10005 problems$")
	c.expect("inventory "+saved(t, "empty")+" "+hosts+".absent", exitFinding,
		`^problem: \S+empty: the file is empty`, `^problem: \S+absent: no such file`)
	c.expect("inventory", exitUsage, "at least 1 arg")
}

func TestVerifyListsWhatTheFabricContradicts(t *testing.T) {
	hosts := saved(t, "hosts", "10.0.0.2 twin", "10.0.1.3 twin", "10.0.0.5 node05", "10.0.1.5 node05")
	c := newTool(t, plugintest.Start(t, "ib.internal", "simulate 6", "inventory "+hosts).Socket)
	c.expect("lookup twin node05", exitOK)
	c.expect("verify node05", exitOK)
	const want = `^twin is configured as one machine, but 10\.0\.0\.2 \(\S+hosts:1\) answers from node 0002c90300000021, ` +
		`and 10\.0\.1\.3 \(\S+hosts:2\) answers from node 0002c90300000031`
	c.expect("verify", exitFinding, want)
	if got := decode[verifyReport](c, "verify twin node02", exitFinding); len(got.Contradictions) != 1 {
		t.Errorf("got %+v", got)
	}
}
