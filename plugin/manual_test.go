package plugin

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestManualIsComplete(t *testing.T) {
	manual, err := os.ReadFile("README.md")
	if err != nil {
		t.Fatal(err)
	}
	var wanted []string
	for name, o := range options {
		wanted = append(wanted, "    "+o.usage(name)+"\n", "* `"+name+"` ")
	}
	for _, c := range append(causes, otherCause) {
		wanted = append(wanted, "| `"+c.label+"` |\n")
	}
	metricName := regexp.MustCompile(`"coredns_ibarp_(\w+)"`)
	for _, desc := range described {
		wanted = append(wanted, "\n| `"+metricName.FindStringSubmatch(desc.String())[1]+"` |")
	}
	for _, text := range wanted {
		if !strings.Contains(string(manual), text) {
			t.Errorf("README.md lacks %q", text)
		}
	}
}
