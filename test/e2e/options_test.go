package e2e

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// These files are in the working folder of each option's case.
var inventoryFiles = map[string]string{
	"hosts":             "10.0.0.8 storage\n",
	"ibnetdiscover.txt": "CA 7 1 0x0002c9030008a25b 4x EDR - SW 1 3 0x0002c90200000001 ( 'gpu7 HCA-1' - 'leaf1' )\n",
}

// enterInventoryFolder moves the test to a new folder that holds inventoryFiles.
func enterInventoryFolder(t *testing.T) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, text := range inventoryFiles {
		check(t, os.WriteFile(name, []byte(text), 0o600))
	}
}

// Each case shows the effect of an option on an answer, as dig would print it.
var optionsSeenInAnswers = []struct{ option, question, want string }{
	{"interfaces none\ninventory ibnetdiscover.txt", "TXT gpu7", "kind=static"},
	{"interfaces absent0 missing*", "TXT node02", "status: SERVFAIL"},
	{"simulate 300", "TXT node299", "kind=aware"},
	{"simulate 4 gpu", "TXT node02", "rdev=mlx5_9 rport=1 rate=400"},
	{"name First", "TXT first", "ip=10.0.0.1 "},
	{"guid 0200000000aa0001", "TXT node01", "guid=0200000000aa0001"},
	{"inventory hosts ibnetdiscover.txt", "TXT storage", "ip=10.0.0.8 "},
	{"upstream cluster.example", "TXT archive", "ip=10.0.0.12 "},
	{"via ib0", "A node02", "\tA\t10.0.0.2"},
	{"publish kv 7471", "TXT kv.svc", "port=7471"},
	{"paths auto", "TXT _path.node02", "v=ibpath1"},
	{"paths sa", "TXT _path.node02", "v=ibpath1"},
	{"paths derive", "TXT _path.node02", "v=ibpath1"},
	{"paths off", "TXT _path.node02", "ANSWER: 0,"},
	{"answer best", "A node02", "ANSWER: 1,"},
	{"answer all", "A node02", "ANSWER: 2,"},
	{"ttl 0", "TXT node02", "\t0\tIN\tTXT"},
	{"ttl 86400", "TXT node02", "\t86400\tIN\tTXT"},
	{"fallthrough", "TXT a.b", "status: SERVFAIL"}, // there is no next plugin
	{"fallthrough in-addr.arpa", "TXT a.b", "status: NXDOMAIN"},
}

// Each case shows an option in the reply to a status request on the control socket.
var optionsSeenInStatus = []struct{ option, want string }{
	{"paths auto", `"paths":"auto"`},
	{"paths sa", `"paths":"sa"`},
	{"paths derive", `"paths":"derive"`},
	{"paths off", `"paths":"off"`},
	{"refresh 100ms", `"refresh_seconds":0.1,`},
	{"refresh 24h", `"refresh_seconds":86400,`},
	{"capacity 1", `"capacity":1,`},
	{"capacity 16777216", `"capacity":16777216,`},
	{"mark", `"mark":true`},
	{"traps", `"traps":{"ports":[`},
	{"traps on node01 node02", `"traps":{"ports":[`},
}

// These options have no case above.
var optionsTestedElsewhere = []string{
	"control",      // every case of optionsSeenInStatus uses it
	"kernel_arp",   // in test/fabric, as it needs the kernel's neighbour table
	"kernel_paths", // in test/fabric, as it needs RDMA netlink
	"state",        // in test/fabric, where servers restart
	"takeover",     // in test/fabric/takeover, as it needs real interfaces
}

func optionName(line string) string { return strings.Fields(line)[0] }

func TestOptionsShowInAnswers(t *testing.T) {
	site := block("cluster.example", "hosts {\n10.0.0.12 archive.cluster.example\n}")
	for _, c := range optionsSeenInAnswers {
		t.Run(c.option, func(t *testing.T) {
			enterInventoryFolder(t)
			lines := []string{c.option}
			choosesTheFabric := optionName(c.option) == "interfaces" || optionName(c.option) == "simulate"
			if !choosesTheFabric {
				lines = append(lines, "simulate")
			}
			s := start(t, block("ib.internal", ibarpWith(lines...))+site)
			wantContains(t, s.ask(c.question).String(), c.want)
		})
	}
}

func TestOptionsShowInStatus(t *testing.T) {
	for _, c := range optionsSeenInStatus {
		t.Run(c.option, func(t *testing.T) {
			socket := socketPath(t)
			start(t, simulation(c.option, "control "+socket))
			wantContains(t, callSocket(t, socket, "status"), c.want)
		})
	}
}

func TestEveryDocumentedOptionHasACase(t *testing.T) {
	tested := slices.Clone(optionsTestedElsewhere)
	for _, c := range optionsSeenInAnswers {
		tested = append(tested, optionName(c.option))
	}
	for _, c := range optionsSeenInStatus {
		tested = append(tested, optionName(c.option))
	}

	bullet := regexp.MustCompile("(?m)^\\* `(\\w+)` ")
	documented := findAll(t, bullet, readFile(t, "../../plugin/README.md"))
	if untested := without(documented, tested); len(untested) > 0 {
		t.Errorf("the plugin's manual has options with no case here: %q", untested)
	}
}
