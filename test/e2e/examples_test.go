package e2e

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/ibarp/coredns-ibarp/plugin/daemon"
	"github.com/ibarp/coredns-ibarp/test/loopback"
)

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	check(t, err)
	return string(text)
}

func TestExampleCorefile(t *testing.T) {
	corefile := strings.ReplaceAll(readFile(t, "../../Corefile.example"), ":1053 ", " ")
	t.Chdir(t.TempDir())
	s := startCold(t, corefile)
	s.want("TXT node02", node02...)
	s.want("TXT 10-0-0-4.ip", address(4, 0, 0), address(4, 1, 1))
	s.want("PTR 2.0.0.10.in-addr.arpa.", "node02.ib.internal.")
}

var forwarding = regexp.MustCompile(`forward .*`)

func TestManualsExamplesStart(t *testing.T) {
	corefileBlock := regexp.MustCompile(`(?s)~~~ corefile\n(.*?)~~~`)
	examples := findAll(t, corefileBlock, readFile(t, "../../plugin/README.md"))
	enterInventoryFolder(t)
	devices, _ := os.ReadDir("/sys/class/infiniband") // most machines lack the folder

	for i, example := range examples {
		t.Run(fmt.Sprint(i+1), func(t *testing.T) {
			// Whatever an example forwards must stay in this test.
			site := loopback.Port(t)
			corefile := forwarding.ReplaceAllString(example, "forward . 127.0.0.1:"+site) + block(".:"+site)
			staysOffTheFabric := strings.Contains(corefile, "simulate") || strings.Contains(corefile, "interfaces none")
			if len(devices) > 0 && !staysOffTheFabric {
				t.Skip("it would speak on this machine's real fabric")
			}
			s := start(t, corefile)
			s.want("NS ib.internal.", "localhost.")
			if files := daemon.Current().Inventory(); files != nil && files.Stats().Problems > 0 {
				t.Errorf("problems in the inventory: %s", logged.Take())
			}
		})
	}
}
