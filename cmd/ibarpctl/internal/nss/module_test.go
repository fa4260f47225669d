//go:build nss

package nss

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// Random files are made of these lines, with these fragments put in at random places.
var (
	goodLines = []string{
		"zone ib.internal", "zone ib1.via.ib.internal ib.internal.", "ZONE A b_ c-1 d",
		"zone " + strings.Repeat("a", 63), "zone " + strings.Repeat("a.", 126) + "a",
		"server 127.0.0.1:53", "server 127.0.0.1:65535", "server [::1]:1053", "server [::ffff:10.0.0.1]:53",
		"server [fd00:0:0:0:0:0:0:1]:53", "bare_names yes", "Bare_Names NO", "reverse yes", "reverse no", "# a comment", "",
	}
	fragments = []string{
		" ", "\t", "\r", "\n", "\r\n", "\v", "\f", "\x00", "#", ".", ":", "[", "]", "%eth0", "+", "-", "_",
		"0", "6", "a", "=", `"`, " x", "\ufeff", "\u00a0", "\xff", "\u212a",
	}
)

func randomConfig(random *rand.Rand) string {
	var content string
	for range random.IntN(4) {
		content += goodLines[random.IntN(len(goodLines))] + "\n"
	}
	for range random.IntN(3) {
		start := random.IntN(len(content) + 1)
		end := min(start+random.IntN(2), len(content))
		content = content[:start] + fragments[random.IntN(len(fragments))] + content[end:]
	}
	return content
}

// summary describes a file as nss/test/tools/config.c does.
func summary(content string) string {
	config, err := parseConfig(content)
	if err != nil {
		return err.Error()
	}
	zones := strings.Join(config.Zones, " ")
	server := SocketPath
	if config.Port.IsValid() {
		server = fmt.Sprintf("%x:%d", config.Port.Addr().AsSlice(), config.Port.Port())
	}
	return fmt.Sprintf("zone %s, server %s, bare_names %t, reverse %t", zones, server, config.BareNames, config.Reverse)
}

func TestConfigIsReadAsTheModuleReadsIt(t *testing.T) {
	builds := os.Getenv("IBARP_NSS_BUILDS")
	if builds == "" {
		t.Fatal("use nss/test/run")
	}
	const fileCount = 10000
	random := rand.New(rand.NewPCG(1, 2))
	tool := exec.Command(filepath.Join(builds, "config"))
	tool.Dir = t.TempDir()
	var contents []string
	for i := range fileCount {
		contents = append(contents, randomConfig(random))
		name := strconv.Itoa(i)
		must(t, os.WriteFile(filepath.Join(tool.Dir, name), []byte(contents[i]), 0o644))
		tool.Args = append(tool.Args, name)
	}
	output, err := tool.Output()
	must(t, err)

	modules := strings.Split(string(output), "\n")
	accepted := 0
	for i, content := range contents {
		if ours := summary(content); ours != modules[i] {
			t.Errorf("%q:\nibarpctl:   %s\nthe module: %s", content, ours, modules[i])
		}
		if strings.HasPrefix(modules[i], "zone ") {
			accepted++
		}
	}
	if accepted < fileCount/4 || accepted > fileCount*3/4 {
		t.Errorf("the module accepts %d of %d files, so they test too little of one kind", accepted, fileCount)
	}
}
