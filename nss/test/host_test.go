//go:build nss

package test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/internal/logtest"
)

const (
	runtimeFolder = "/run/ibarp"
	dnsSocket     = runtimeFolder + "/dns.sock"
)

// A host has the module in its nsswitch.conf, a fake ibarp, and a fake of the site's DNS.
type host struct {
	t *testing.T
	// build is the folder with the module and the tools.
	build       string
	ibarp, site *server
}

func newHost(t *testing.T) *host {
	t.Helper()
	return newHostWithBuild(t, "address")
}

func newHostWithBuild(t *testing.T, build string) *host {
	t.Helper()
	h := newHostWithoutIbarp(t, build)
	must(t, os.Mkdir(runtimeFolder, 0o755))
	h.ibarp = serveIbarp(t, dnsSocket)
	ageRuntimeFolder(t)
	return h
}

// newHostOnPort returns a host whose nss.conf names a port, with these further settings.
func newHostOnPort(t *testing.T, settings string) *host {
	t.Helper()
	h := newHostWithoutIbarp(t, "address")
	h.ibarp = serveIbarp(t, "127.0.0.1:1053")
	h.configure("server 127.0.0.1:1053\n" + settings)
	return h
}

func newHostWithoutIbarp(t *testing.T, build string) *host {
	t.Helper()
	must(t, os.RemoveAll("/etc/ibarp"))
	must(t, os.RemoveAll(runtimeFolder))
	write(t, "/etc/nsswitch.conf", "hosts: files ibarp dns\n")
	write(t, "/etc/resolv.conf", "nameserver 127.0.0.1\nsearch site.example\n")
	write(t, "/etc/hosts", "")
	return &host{t: t, build: filepath.Join(builds, build), site: serve(t, "127.0.0.1:53", siteRecords)}
}

// ageRuntimeFolder makes it look as if the server last started or stopped a minute ago.
func ageRuntimeFolder(t *testing.T) {
	t.Helper()
	must(t, os.Chtimes(runtimeFolder, time.Time{}, time.Now().Add(-time.Minute)))
}

// onEachGlibc runs a test whose result depends on how libc treats a module.
func onEachGlibc(t *testing.T, test func(*host)) {
	for _, build := range []string{"address", "glibc-2.28", "glibc-2.39"} {
		t.Run(build, func(t *testing.T) { test(newHostWithBuild(t, build)) })
	}
}

// onSocketAndPort runs a test with each of the two ways to reach the server.
func onSocketAndPort(t *testing.T, test func(*host)) {
	t.Run("socket", func(t *testing.T) { test(newHost(t)) })
	t.Run("port", func(t *testing.T) { test(newHostOnPort(t, "")) })
}

func (h *host) configure(content string) {
	h.t.Helper()
	write(h.t, "/etc/ibarp/nss.conf", content)
}

// A process is a running program, with what it has printed.
type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	output logtest.Buffer
}

func startProcess(t *testing.T, env []string, program string, args ...string) *process {
	t.Helper()
	p := &process{t: t, cmd: exec.CommandContext(t.Context(), program, args...)}
	p.cmd.Env = env
	p.cmd.Stdin = strings.NewReader("") // There is no /dev/null here.
	p.cmd.Stdout = &p.output
	p.cmd.Stderr = &p.output
	must(t, p.cmd.Start())
	return p
}

// wait requires that the process succeeds, and returns its output.
func (p *process) wait() string {
	p.t.Helper()
	if err := p.cmd.Wait(); err != nil {
		p.t.Fatalf("%q: %v:\n%s", p.cmd.Args, err, p.output.String())
	}
	return strings.TrimSpace(p.output.String())
}

func (p *process) awaitOutput(text string) {
	p.t.Helper()
	eventually(p.t, "the program has printed "+text, func() bool { return p.output.Count(text) > 0 })
}

// start starts one of the programs in tools/.
func (h *host) start(tool string, args ...string) *process {
	h.t.Helper()
	return startProcess(h.t, []string{"LD_LIBRARY_PATH=" + h.build}, filepath.Join(h.build, tool), args...)
}

// startDebugging starts tools/lookup.c with the module's messages turned on.
func (h *host) startDebugging(calls string) *process {
	h.t.Helper()
	env := []string{"LD_LIBRARY_PATH=" + h.build, "IBARP_NSS_DEBUG=1"}
	return startProcess(h.t, env, filepath.Join(h.build, "lookup"), strings.Fields(calls)...)
}

// lookup makes calls such as "ipv4 node02.ib.internal" in one process. tools/lookup.c lists them.
func (h *host) lookup(calls string) string {
	h.t.Helper()
	return h.start("lookup", strings.Fields(calls)...).wait()
}

// results holds the output that is expected of each list of calls.
type results map[string]string

func (h *host) expect(expected results) {
	h.t.Helper()
	for calls, want := range expected {
		if got := h.lookup(calls); got != want {
			h.t.Errorf("%s: got %q, want %q", calls, got, want)
		}
	}
}

// expectReason checks what IBARP_NSS_DEBUG says about a lookup that fails.
func (h *host) expectReason(want string) {
	h.t.Helper()
	const call = "any node02.ib.internal"
	if got := h.startDebugging(call).wait(); !strings.Contains(got, want) {
		h.t.Errorf("%s: got %q, want %q in it", call, got, want)
	}
}

func write(t *testing.T, path, content string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(content), 0o644))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for !holds() {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
		time.Sleep(time.Millisecond)
	}
}
