package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/ask"
	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/devicelist"
	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/doctor"
	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/linux"
	"github.com/ibarp/coredns-ibarp/internal/logtest"
	"github.com/ibarp/coredns-ibarp/test/controltest"
)

// A tool runs commands in an Env that can reach only the test's own servers.
type tool struct {
	t *testing.T
	Env
}

func newTool(t *testing.T, socket string) *tool {
	return &tool{t: t, Env: Env{
		Version: "1.2.3", Stdin: strings.NewReader(""), UsualSockets: []string{socket},
		HostResolver: func() (ask.Server, error) { return "", errors.New("no resolver") },
		Process:      devicelist.Process{LookupEnv: variables(nil), Home: func() string { return "/home/ann" }, Root: t.TempDir()},
		Machine: doctor.Machine{
			Interfaces:     func() ([]hw.Interface, error) { return nil, nil },
			Ports:          func() ([]hw.Port, error) { return nil, nil },
			CheckRawAccess: func() error { return nil },
			IbacmRunning:   func() bool { return false },
			CheckSubnets:   func() ([]linux.SubnetCheck, error) { return nil, nil },
			ReceiveBuffer:  func() (granted, wanted int) { return 0, 0 },
			Root:           fstest.MapFS{},
		},
	}}
}

// variables returns a function like os.LookupEnv that knows only these variables.
func variables(values map[string]string) func(string) (string, bool) {
	return func(name string) (string, bool) {
		value, isSet := values[name]
		return value, isSet
	}
}

func (c *tool) run(ctx context.Context, line string, stdout, stderr *logtest.Buffer) exitStatus {
	env := c.Env
	env.Stdout, env.Stderr = stdout, stderr
	return exitStatus(Run(ctx, env, strings.Fields(line)))
}

// expect checks a command's status, and that each pattern matches its standard output
// or error. A space in a pattern stands for one or more spaces.
func (c *tool) expect(line string, want exitStatus, patterns ...string) {
	c.t.Helper()
	var out logtest.Buffer
	if got := c.run(c.t.Context(), line, &out, &out); got != want {
		c.t.Errorf("%s: exit status %d, want %d:\n%s", line, got, want, &out)
	}
	for _, pattern := range patterns {
		expression := regexp.MustCompile("(?m)" + strings.ReplaceAll(pattern, " ", " +"))
		if !expression.MatchString(out.String()) {
			c.t.Errorf("%s: no match for %s in:\n%s", line, pattern, &out)
		}
	}
}

// decode runs a command with --json, checks its status, and returns what it printed.
func decode[T any](c *tool, line string, want exitStatus) (document T) {
	c.t.Helper()
	var stdout, stderr logtest.Buffer
	got := c.run(c.t.Context(), line+" --json", &stdout, &stderr)
	if err := json.Unmarshal([]byte(stdout.String()), &document); err != nil || got != want {
		c.t.Fatalf("%s: exit status %d, want %d; %v:\n%s%s", line, got, want, err, &stdout, &stderr)
	}
	return document
}

// A job is a command that runs until it is interrupted.
type job struct {
	logtest.Buffer
	t         *testing.T
	interrupt context.CancelFunc
	status    chan exitStatus
}

func (c *tool) start(line string) *job {
	ctx, interrupt := context.WithCancel(c.t.Context())
	j := &job{t: c.t, interrupt: interrupt, status: make(chan exitStatus, 1)}
	go func() { j.status <- c.run(ctx, line, &j.Buffer, &j.Buffer) }()
	return j
}

func (j *job) await(pattern string) {
	j.t.Helper()
	expression := regexp.MustCompile(pattern)
	controltest.Eventually(j.t, "the output matches "+pattern, func() bool { return expression.MatchString(j.String()) })
}

func (j *job) expectEnd(want exitStatus) {
	j.t.Helper()
	if got := <-j.status; got != want {
		j.t.Errorf("exit status %d, want %d:\n%s", got, want, j)
	}
}

func TestWithNoServerEachCommandNamesTheSocket(t *testing.T) {
	socket := controltest.SocketPath(t)
	c := newTool(t, socket)
	complaint := "no ibarp server at " + regexp.QuoteMeta(socket)
	for _, line := range []string{"lookup a", "warm a", "status", "cache", "watch", "history", "flaps", "pools", "sim poweroff a", "flush", "verify", "publish a --port 1"} {
		c.expect(line, exitNoServer, complaint)
		got := decode[map[string]map[string]string](c, line, exitNoServer)
		if got["error"]["code"] != "no_server" {
			t.Errorf("%s: %v", line, got)
		}
	}
	c.expect("doctor", exitFinding, "^FAIL server "+complaint, "no InfiniBand port")
}

func TestCommandLine(t *testing.T) {
	c := newTool(t, controltest.SocketPath(t))
	c.expect("", exitOK, "Exit status:", "^ doctor ")
	c.expect("--version", exitOK, `^ibarpctl version 1\.2\.3$`)
	c.expect("completion bash", exitOK, "__start_ibarpctl")
	for line, want := range map[string]string{
		"lokup":                             `Did you mean this\?\s+lookup`,
		"status --colour":                   "unknown flag: --colour\nSee 'ibarpctl status --help'",
		"status node02":                     "node02",
		"lookup":                            "no target",
		"lookup 10.0.0.256":                 "not a host name, an IP or a GUID",
		"lookup --service a.b c":            "not a service name",
		"flush ,":                           "no target",
		"flush node[3-1]":                   "rising range",
		"warm --parallel 0 a":               "from 1 to 1024",
		"warm --file /absent":               "/absent",
		"history --since yesterday":         "or an age such as 12h",
		"health --expect 8":                 "such as 8x400",
		"publish a --port 1 sleep":          `put any command after "--"`,
		"sim pull node02":                   "write: sim pull HOST DEVICE",
		"publish a":                         "give --port",
		"publish a --port 65536":            "from 1 to 65535",
		"publish a --qpn 5 -i ib0":          `missing \[qkey\]`,
		"publish a --qpn 5 --qkey 1":        "needs --interface",
		"publish a --qpn x --qkey 1 -i ib0": `QPN "x"`,
	} {
		c.expect(line, exitUsage, want)
	}
}

func TestForeignTextStaysText(t *testing.T) {
	var out bytes.Buffer
	cells := newTable("A B")
	cells.add("red\x1b[31m\tcell\n\u202e\xff", "")
	p := printer{w: &out}
	p.table(cells)
	if want := `red\x1b[31m\tcell\n\u202e` + "\ufffd  -\n"; !strings.HasSuffix(out.String(), want) {
		t.Errorf("got %q", &out)
	}
}
