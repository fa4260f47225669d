package plugin

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// TestManualIsComplete checks that README.md describes each option, each cause of SERVFAIL, and each metric.
func TestManualIsComplete(t *testing.T) {
	manual, err := os.ReadFile("README.md")
	if err != nil {
		t.Fatal(err)
	}
	var wanted []string
	for name, o := range options {
		syntaxLine := "    " + o.usage(name) + "\n"
		bullet := "* `" + name + "` "
		wanted = append(wanted, syntaxLine, bullet)
	}
	for _, c := range query.Troubles {
		wanted = append(wanted, "| `"+c.Label+"` |\n")
	}
	metricName := regexp.MustCompile(`"coredns_ibarp_(\w+)"`)
	for _, desc := range described {
		name := metricName.FindStringSubmatch(desc.String())[1]
		wanted = append(wanted, "\n| `"+name+"` |")
	}
	for _, text := range wanted {
		if !strings.Contains(string(manual), text) {
			t.Errorf("README.md lacks %q", text)
		}
	}
}
