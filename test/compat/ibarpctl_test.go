//go:build compat

package compat

import (
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"
)

// ibarpctl starts the release's tool.
func (s *server) ibarpctl(line string) *process {
	s.t.Helper()
	return start(s.t, s.folder, release.program("ibarpctl"), strings.Fields("--socket "+socket+" "+line)...)
}

// The commands run in this order. A space in a pattern stands for any number.
var commands = []struct {
	line    string
	status  int
	pattern string
}{
	{"lookup node02", 0, `(?s)fe80::2:c903:0:22 102 0x000048 0xffff 10\.0\.1\.2 ib1 aware.*mlx5_1/1 101 0xffff 0 4096 100 18 fresh`},
	{"lookup 10.0.0.4", 0, `fe80::2:c903:0:41 4 0x000048 0xffff 10\.0\.0\.4 ib0 legacy`},
	{"lookup --no-paths 0002c90300000031", 0, `node03 GUID 0002c90300000031`},
	{"lookup nobody", 1, `no such host`},
	{"warm node[01-16]", 0, `warmed 16 of 16 hosts`},
	{"status", 0, `(?s)node01, GUID 0002c90300000011.*ready \(simulated\).*ib1 mlx5_1/1 active`},
	{"cache", 0, `(?s)10\.0\.0\.4.*fe80::2:c903:0:22`},
	{"cache node02", 0, `fe80::2:c903:0:21`},
	{"verify", 0, `checked [1-9]\d* paths against the SA`},
	{"doctor", 0, `extended-group`},
	{"flush node04", 0, `forgot [12] node`},
	{"cache 10.0.0.4", 1, `not in the cache`},
	{"flush", 0, `forgot [1-9]\d+ nodes`},
}

func TestReleasesIbarpctlWorks(t *testing.T) {
	s := today.serve(t, simulation())
	s.await(dns.TypeTXT, "node02.ib.internal.", "ANSWER: 2,")
	for _, c := range commands {
		p := s.ibarpctl(c.line)
		status := p.wait()
		if status != c.status || !regexp.MustCompile(strings.ReplaceAll(c.pattern, " ", " +")).MatchString(p.output.String()) {
			t.Errorf("%s: exit status %d; want %d, and a match for %s", c.line, status, c.status, c.pattern)
		}
	}
}

func TestReleasesIbarpctlHoldsWatchesAndServices(t *testing.T) {
	const service = "_kv._rdma.node01.ib.internal."
	s := today.serve(t, simulation())

	watch := s.ibarpctl("watch")
	watch.awaitOutput("watching")
	s.await(dns.TypeTXT, "10-0-0-4.ip.ib.internal.", "kind=legacy")
	watch.awaitOutput("learned")
	s.ibarpctl("flush 10.0.0.4")
	watch.awaitOutput("forgotten")
	watch.interrupt()

	for arguments, want := range map[string]string{
		"--port 7471": "port=7471",
		"--qpn 0x123 --qkey 0x11111111 --interface ib0": "qpn=0x000123",
	} {
		publish := s.ibarpctl("publish kv " + arguments)
		publish.awaitOutput("published")
		s.await(dns.TypeTXT, service, want)
		if status := s.ibarpctl("lookup node01 --service kv").wait(); status != 0 {
			t.Errorf("lookup of a service: exit status %d", status)
		}
		publish.interrupt()
		s.await(dns.TypeTXT, service, "status: NXDOMAIN")
	}
}

func TestReleasesIbarpctlCompletesHostNames(t *testing.T) {
	s := today.serve(t, simulation())
	s.await(dns.TypeTXT, "node02.ib.internal.", "kind=aware")
	start(t, s.folder, release.program("ibarpctl"), "__complete", "--socket", socket, "lookup", "node").awaitOutput("node02\n")
}

// The tool skips keys that it does not know, so a renamed one shows only as a value that has gone.
func TestReleasesIbarpctlIsToldAllThatItWas(t *testing.T) {
	filledKeys := func(v version) (keys []string) {
		s := v.serve(t, simulation())
		for _, line := range []string{"warm node[01-16]", "lookup node02 node04", "status", "cache", "verify", "flush"} {
			p := s.ibarpctl("--json " + line)
			p.wait()
			_, text, _ := strings.Cut(p.output.String(), "{") // progress may come first
			var document any
			check(t, json.NewDecoder(strings.NewReader("{"+text)).Decode(&document))
			keys = appendKeys(keys, strings.Fields(line)[0], document)
		}
		return keys
	}
	wantKept(t, "status.engine.guid", filledKeys(release), filledKeys(today))
}

// appendKeys appends the path of each value that is not zero. Which counters have
// moved is a matter of timing.
func appendKeys(keys []string, path string, value any) []string {
	switch value := value.(type) {
	case map[string]any:
		for key, member := range value {
			keys = appendKeys(keys, path+"."+key, member)
		}
	case []any:
		for _, element := range value {
			keys = appendKeys(keys, path, element)
		}
	case nil:
	default:
		if zero := value == "" || value == 0.0 || value == false; !zero && !strings.Contains(path, ".counters.") {
			keys = append(keys, path)
		}
	}
	return keys
}

// The tool would print the keys that it knows, so this reads the socket.
func TestReleasesCountersKeepTheirKeys(t *testing.T) {
	counterKeys := func(v version) []string {
		conn, err := net.Dial("unix", filepath.Join(v.serve(t, simulation()).folder, socket))
		check(t, err)
		defer conn.Close()
		_, err = fmt.Fprintln(conn, `{"v":1,"op":"status"}`)
		check(t, err)
		var reply struct {
			Status struct {
				Engine struct{ Counters map[string]json.RawMessage }
			}
		}
		check(t, json.NewDecoder(conn).Decode(&reply))
		counters := reply.Status.Engine.Counters
		var level map[string]json.RawMessage
		check(t, json.Unmarshal(counters["level1"], &level))
		return slices.AppendSeq(slices.Collect(maps.Keys(counters)), maps.Keys(level))
	}
	wantKept(t, "misses", counterKeys(release), counterKeys(today))
}

func TestReleasesCommandsAndFlagsRemain(t *testing.T) {
	printed := func(v version, pattern string, arguments ...string) []string {
		p := start(t, t.TempDir(), v.program("ibarpctl"), arguments...)
		p.wait()
		return strings.Fields(strings.Join(regexp.MustCompile(pattern).FindAllString(p.output.String(), -1), " "))
	}
	usage := func(v version) (lines []string) {
		for _, command := range printed(v, `(?m)^[a-z]+$`, "__completeNoDesc", "") {
			for _, option := range printed(v, `(?m)^ +(-\w, )?--[-\w]+`, command, "--help") {
				lines = append(lines, command+" "+option)
			}
		}
		return lines
	}
	wantKept(t, "publish --qkey", usage(release), usage(today))
}
