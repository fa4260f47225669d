//go:build nss

package test

import (
	"bytes"
	"errors"
	"flag"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"
)

var builds = flag.String("builds", "", "the `folder` where nss/test/run has built the module and the tools")

const insideVariable = "IBARP_NSS_TEST_INSIDE"

// TestMain runs the tests again in namespaces, where /etc, /run, /dev/log and loopback are their own.
func TestMain(m *testing.M) {
	flag.Parse()
	if *builds == "" {
		log.Fatal("use nss/test/run")
	}
	if os.Getenv(insideVariable) != "" && os.Getpid() == 1 {
		if err := isolate(); err != nil {
			log.Fatal(err)
		}
		os.Exit(m.Run())
	}
	// The sanitizers of Debian 12 can crash under a newer kernel's address randomization.
	inside := exec.Command("setarch", append([]string{"-R", "unshare", "--map-root-user", "--mount", "--net", "--pid", "--kill-child", "--mount-proc"}, os.Args...)...)
	inside.Env = append(os.Environ(), insideVariable+"=1")
	inside.Stdout, inside.Stderr = os.Stdout, os.Stderr
	if err := inside.Run(); err != nil {
		log.Fatal(err)
	}
}

func isolate() error {
	var errs []error
	for _, folder := range []string{"/etc", "/run", "/dev"} {
		errs = append(errs, syscall.Mount("own", folder, "tmpfs", 0, ""))
	}
	return errors.Join(append(errs, netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}))...)
}

// A host has the module in its nsswitch.conf, an ibarp, and the site's DNS.
type host struct {
	t           *testing.T
	build       string
	env         []string
	ibarp, site *server
}

func newHost(t *testing.T) *host { return newHostOf(t, "address") }

func newHostOf(t *testing.T, build string) *host {
	t.Helper()
	must(t, errors.Join(os.RemoveAll("/etc/ibarp"), os.RemoveAll("/run/ibarp")))
	write(t, "/etc/nsswitch.conf", "hosts: files ibarp dns\n")
	write(t, "/etc/resolv.conf", "nameserver 127.0.0.1\nsearch site.example\n")
	write(t, "/etc/hosts", "")
	return &host{
		t: t, build: filepath.Join(*builds, build),
		ibarp: serve(t, "127.0.0.1:1053", fabricRecords), site: serve(t, "127.0.0.1:53", siteRecords),
	}
}

// onEachGlibc is for what depends on how libc treats a module.
func onEachGlibc(t *testing.T, test func(*host)) {
	for _, build := range []string{"address", "glibc-2.28", "glibc-2.39"} {
		t.Run(build, func(t *testing.T) { test(newHostOf(t, build)) })
	}
}

func (h *host) configure(content string) { write(h.t, "/etc/ibarp/nss.conf", content) }

// start starts a tool, and returns a function that waits for it and gives its output.
func (h *host) start(tool string, args ...string) (wait func() string) {
	h.t.Helper()
	var output bytes.Buffer
	cmd := exec.CommandContext(h.t.Context(), filepath.Join(h.build, tool), args...)
	cmd.Env = append([]string{"LD_LIBRARY_PATH=" + h.build}, h.env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(""), &output, &output
	must(h.t, cmd.Start())
	return func() string {
		h.t.Helper()
		if err := cmd.Wait(); err != nil {
			h.t.Fatalf("%s %q: %v:\n%s", tool, args, err, &output)
		}
		return strings.TrimSpace(output.String())
	}
}

// lookup makes calls of tools/lookup.c, such as "ipv4 node02.ib.internal", in one process.
func (h *host) lookup(calls string) string {
	h.t.Helper()
	return h.start("lookup", strings.Split(calls, " ")...)()
}

type results map[string]string

func (h *host) expect(want results) {
	h.t.Helper()
	for calls, want := range want {
		if got := h.lookup(calls); got != want {
			h.t.Errorf("%s: got %q, want %q", calls, got, want)
		}
	}
}

// expectReason checks what an administrator is told of a lookup that fails.
func (h *host) expectReason(want string) {
	const call = "any node02.ib.internal"
	h.t.Helper()
	debugging := *h
	debugging.env = []string{"IBARP_NSS_DEBUG=1"}
	if got := debugging.lookup(call); !strings.Contains(got, want) {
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
