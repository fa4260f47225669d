//go:build fabric

package fabric

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

// awaitNotes has a host explain a log until each pattern matches the result.
func awaitNotes(t *testing.T, f *rig.Fabric, h *rig.Host, log string, patterns ...string) {
	t.Helper()
	file := f.File("job.log", log)
	rig.Eventually(t, func() error {
		explain := h.Start("ibarpctl", "explain", file)
		explain.Wait()
		for _, pattern := range patterns {
			if !regexp.MustCompile(pattern).MatchString(explain.Output()) {
				return fmt.Errorf("no match for %s in:\n%s", pattern, explain.Output())
			}
		}
		return nil
	})
}

// startWithStore7 starts a fabric on which one port belongs to store7, a host that only the SA knows.
func startWithStore7(t *testing.T) (*rig.Fabric, rig.Port) {
	f := rig.New(t)
	// OpenSM reads a node's description when it finds the node.
	port := f.Ports()[5]
	description := "/sys/class/infiniband/" + port.Device() + "/node_desc"
	old, err := os.ReadFile(description)
	rig.Must(t, err)
	rig.Must(t, os.WriteFile(description, []byte("store7 "+port.Device()), 0))
	t.Cleanup(func() { rig.Must(t, os.WriteFile(description, []byte(strings.TrimSpace(string(old))), 0)) })
	f.Manager(1).Start()
	return f, port
}

// askSwitch returns what smpquery prints about the switch at the other end of a host's first cable.
func askSwitch(h *rig.Host, attribute string) string {
	return h.Run("smpquery", "-C", h.Ports[0].Device(), "-P", "1", "-D", attribute, "0,1", "0")
}

func TestExplainAsksTheSAAboutSwitchesAndUnheardPorts(t *testing.T) {
	f, port := startWithStore7(t)
	a := f.Host("a")
	a.Serve()

	log := askSwitch(a, "portinfo") + askSwitch(a, "nodeinfo") + "default gid: " + port.GID() + "\n"
	awaitNotes(t, f, a, log,
		`(?m)^Lid:\.+\d+ \[switch simsw0\]$`,
		`(?m)^PortGuid:\.+0x\w+ \[switch simsw0\]$`,
		`default gid: \S+ \[store7 `+port.Device())
}

func TestExplainNamesTheCablesOfARealDump(t *testing.T) {
	f, _ := rig.Start(t)
	a, b := f.Host("a"), f.Host("b")
	b.Describe("store7 " + b.Ports[0].Device())
	list := a.Run("ibnetdiscover", "-p")
	a.Serve("inventory " + f.File("fabric", a.Run("ibnetdiscover")))

	// The other form of the dump says independently where b's first port is cabled.
	cable := regexp.MustCompile(`(?m)^CA .*0x` + b.Ports[0].GUID() + `.* - SW +(\d+) +(\d+) `).FindStringSubmatch(list)
	if cable == nil {
		t.Fatalf("b's first port is not in:\n%s", list)
	}
	log := fmt.Sprintf("from LID:%s Port %s\n", cable[1], cable[2])
	awaitNotes(t, f, a, log, `\[switch simsw0\] Port \d+ \[cable to store7`)
	shown := a.Run("ibarpctl", "lookup", "store7")
	if !regexp.MustCompile(`(?m)^` + b.Ports[0].GID() + ` +\w{16} +` + cable[2] + ` +simsw0$`).MatchString(shown) {
		t.Errorf("lookup does not show port %s of the switch:\n%s", cable[2], shown)
	}
}

func TestExplainNamesTheKernelsLinkLocalAddress(t *testing.T) {
	f, _ := rig.Start(t)
	a, b := f.Host("a"), f.Host("b")
	a.Launch()
	b.Launch()
	a.AwaitTXT(b.Target(), b.Records("aware")...)
	addresses := b.Run("ip", "-6", "address", "show", "dev", b.IB[0].Name)
	awaitNotes(t, f, a, addresses, `inet6 fe80::\S+ \[b `+b.Ports[0].Device()+`/1\]`)
}

func TestExplainNamesALegacyHostFromItsLID(t *testing.T) {
	f, port := startWithStore7(t)
	a := f.Host("a")
	a.Serve()
	a.AwaitValue(port.LID()+".lid."+rig.Zone, dns.TypePTR, "store7."+rig.Zone+".")

	log := f.File("job.log", "SEND [rqpn 0xa66 rlid "+port.LID()+"], lid 999\n")
	got := a.Run("sh", "-c", `ibarpctl explain "$0" 2>/dev/null`, log)
	want := fmt.Sprintf("SEND [rqpn 0xa66 rlid %s [store7 %s/2]], lid 999\n", port.LID(), port.Device())
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
