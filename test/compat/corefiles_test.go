//go:build compat

package compat

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/miekg/dns"
)

// releaseCorefiles returns the Corefiles that the release ships or prints, by where they are.
func releaseCorefiles(t *testing.T) map[string]string {
	const whole = `(?s)(.+)`
	corefiles := map[string]string{}
	for path, pattern := range map[string]string{
		"Corefile.example":                 whole,
		"deploy/package/Corefile":          whole,
		"deploy/kubernetes/daemonset.yaml": `(?s)Corefile: \|\n(.*?)  hosts: \|`,
		"plugin/README.md":                 `(?s)~~~ corefile\n(.*?)~~~`,
		"docs/names.md":                    "(?s)```\n(ib.internal:1053 \\{.*?)```",
		"docs/applications.md":             `(?s)\n(    ib.internal:53 \{.*?\n)\n`,
	} {
		matches := regexp.MustCompile(pattern).FindAllStringSubmatch(releaseFile(t, path), -1)
		if len(matches) == 0 {
			t.Fatalf("no Corefile in the release's %s", path)
		}
		for i, match := range matches {
			corefiles[fmt.Sprint(path, "#", i+1)] = unindent(match[1])
		}
	}
	return corefiles
}

func unindent(text string) string {
	indent := text[:len(text)-len(strings.TrimLeft(text, " "))]
	return strings.ReplaceAll("\n"+text, "\n"+indent, "\n")
}

var offFabric = regexp.MustCompile(`(?m)^\s*(simulate|interfaces none)`)

func skipOnARealFabric(t *testing.T, corefile string) {
	t.Helper()
	devices, _ := os.ReadDir("/sys/class/infiniband") // most machines lack the folder
	if len(devices) > 0 && !offFabric.MatchString(corefile) {
		t.Skip("it would speak on this machine's real fabric")
	}
}

func TestReleasesCorefilesAreServed(t *testing.T) {
	for name, corefile := range releaseCorefiles(t) {
		t.Run(name, func(t *testing.T) {
			skipOnARealFabric(t, corefile)
			today.serve(t, corefile).await(dns.TypeNS, "ib.internal.", "\tNS\tlocalhost.")
		})
		if !offFabric.MatchString(corefile) && !strings.Contains(corefile, "interfaces") {
			t.Run(name+" simulated", func(t *testing.T) {
				simulated := regexp.MustCompile(`(?m)^( +)ibarp( \{)?$`).ReplaceAllStringFunc(corefile, func(line string) string {
					if strings.HasSuffix(line, "{") {
						return line + "\n simulate"
					}
					return line + " {\n simulate\n }"
				})
				today.serve(t, simulated).await(dns.TypeTXT, "node02.ib.internal.", "kind=aware")
			})
		}
	}
}

// Each case shows an option at work: in the TXT answer for a name, or else in the status.
var optionCases = []struct{ option, name, want string }{
	{"interfaces none\n inventory ibnetdiscover.txt", "gpu7", "kind=static"},
	{"interfaces absent0 missing*", "node02", "status: SERVFAIL"},
	{"simulate 300", "node299", "kind=aware"},
	{"name First", "first", "ip=10.0.0.1 "},
	{"guid 0200000000aa0001", "node01", "guid=0200000000aa0001"},
	{"inventory hosts ibnetdiscover.txt", "storage", "ip=10.0.0.8 "},
	{"upstream cluster.example", "archive", "ip=10.0.0.12 "},
	{"paths sa", "_path.node02", "v=ibpath1"},
	{"paths derive", "_path.node02", "v=ibpath1"},
	{"paths off", "", "paths off"},
	{"answer best", "node02", "pref=1"},
	{"answer all", "node02", "pref=1"},
	{"refresh 100ms", "", "refresh 100ms"},
	{"refresh 24h", "", "refresh 24h"},
	{"capacity 1", "", "capacity 1"},
	{"capacity 16777216", "", "capacity 16777216"},
	{"ttl 0", "node02", "\t0\tIN\tTXT"},
	{"ttl 86400", "node02", "\t86400\tIN\tTXT"},
	{"mark", "", ", mark"},
	{"control " + socket, "", socket},
	{"fallthrough", "a.b", "status: SERVFAIL"}, // there is no next plugin
	{"fallthrough in-addr.arpa", "a.b", "status: NXDOMAIN"},
}

func TestReleasesOptionsWork(t *testing.T) {
	for _, c := range optionCases {
		t.Run(c.option, func(t *testing.T) {
			corefile := corefileWith(c.option)
			if !strings.HasPrefix(c.option, "interfaces") && !strings.HasPrefix(c.option, "simulate") {
				corefile = corefileWith(c.option, "simulate")
			}
			if c.name == "" && !control.MatchString(c.option) {
				corefile = simulation(c.option)
			}
			s := today.serve(t, corefile)
			if c.name == "" {
				s.ibarpctl("status").awaitOutput(c.want)
			} else {
				s.await(dns.TypeTXT, c.name+".ib.internal.", c.want)
			}
		})
	}
}

func TestAnswerOptionSetsTheNumberOfAddresses(t *testing.T) {
	today.serve(t, simulation("answer best")).await(dns.TypeA, "node02.ib.internal.", "ANSWER: 1,")
	today.serve(t, simulation("answer all")).await(dns.TypeA, "node02.ib.internal.", "ANSWER: 2,")
}

func TestEveryOptionOfTheReleaseHasACase(t *testing.T) {
	var documented []string
	for _, match := range regexp.MustCompile("(?m)^\\* `(\\w+)` ").FindAllStringSubmatch(releaseFile(t, "plugin/README.md"), -1) {
		documented = append(documented, match[1])
	}
	tested := []string{"kernel_paths"} // in test/fabric, as it needs RDMA netlink
	for _, c := range optionCases {
		tested = append(tested, strings.Fields(c.option)[0])
	}
	wantKept(t, "simulate", documented, tested)
}

func TestReleasesPluginsAreBuiltIn(t *testing.T) {
	plugins := func(v version) []string {
		p := start(t, t.TempDir(), v.program("coredns"), "-plugins")
		p.wait()
		return strings.Fields(p.output.String())
	}
	wantKept(t, "ibarp", plugins(release), plugins(today))
}
