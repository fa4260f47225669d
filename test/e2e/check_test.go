package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/coredns/caddy"

	"github.com/ibarp/coredns-ibarp/plugin"
	"github.com/ibarp/coredns-ibarp/plugin/daemon"
)

func checkCorefile(text string) error {
	return plugin.Check(caddy.CaddyfileInput{Contents: []byte(text), Filepath: "Corefile", ServerTypeName: "dns"})
}

func TestCheckFindsWhatWouldStopAStart(t *testing.T) {
	enterInventoryFolder(t)
	check(t, os.WriteFile("empty", nil, 0o600))
	ours := ibarpWith("interfaces ib0", "kernel_arp", "takeover", "control ibarp.sock", "inventory hosts")
	for corefile, want := range map[string]string{
		block("ib.internal", ours):                                  "",
		block("ib.internal", ibarpWith("refresh soon")):             "Corefile:",
		block("ib.internal", ibarpWith("inventory absent")):         "absent",
		block("ib.internal", ibarpWith("inventory empty")):          "empty",
		block("ib.internal", ours, "nonsense"):                      "nonsense",
		block("ib.internal", "errors"):                              "no ibarp directive",
		block("ib.internal", ours) + block("ib.internal", "errors"): "already defined",
		block("ib.internal", ours, "cache"):                         "disable success ib.internal",
		block("ib.internal", ours, "cache ip.ib.internal"):          "disable success ib.internal",
		block(".", ours, "cache 1"):                                 "disable success ib.internal",
		block(".", ours, "cache example.org"):                       "",
		block(".", ours, "cache {\ndisable success ib.internal\n}"): "",
		block("ib.internal", ours) + block("example.org", "cache"):  "",
	} {
		err := checkCorefile(corefile)
		if want == "" && err != nil || want != "" && !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q, for:\n%s", err, want, corefile)
		}
	}
	if _, err := os.Stat("ibarp.sock"); err == nil || daemon.Current() != nil {
		t.Error("a check has started a server")
	}
}

func TestAReloadThatAddsACacheIsRefused(t *testing.T) {
	s := start(t, simulation())
	err := s.reload(block("ib.internal", "cache", ibarpWith("simulate")))
	wantContains(t, fmt.Sprint(err), "go on serving a port that has failed")
	s.want("TXT node02", node02...)
}
