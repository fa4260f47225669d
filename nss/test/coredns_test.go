//go:build nss

package test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

const corefilePath = "/etc/Corefile"

// A coredns is the real server.
type coredns struct{ *process }

// startCoreDNS starts the real server with the unit's umask, and waits until it has started.
func startCoreDNS(t *testing.T, corefile string) coredns {
	t.Helper()
	write(t, corefilePath, corefile)
	umask := syscall.Umask(0o077)
	c := coredns{startProcess(t, nil, filepath.Join(builds, "coredns"), "-conf", corefilePath)}
	syscall.Umask(umask)
	t.Cleanup(func() {
		_ = c.cmd.Wait() // The end of the test's context has killed it.
		if t.Failed() {
			t.Logf("the server printed:\n%s", c.output.String())
		}
	})
	c.awaitOutput("CoreDNS-")
	return c
}

// reload gives the server a new Corefile, and waits until it logs the result.
func (c coredns) reload(corefile, result string) {
	c.t.Helper()
	write(c.t, corefilePath, corefile)
	c.output.Take()
	must(c.t, c.cmd.Process.Signal(syscall.SIGUSR1))
	c.awaitOutput(result)
}

// block returns a server block for a simulated fabric. Semicolons stand for line breaks.
func block(keys, plugins, options string) string {
	return strings.ReplaceAll(keys+" {;"+plugins+";ibarp {;simulate;"+options+";};};", ";", "\n")
}

func TestTheModuleReachesAServerWithAnyUsualCorefile(t *testing.T) {
	packaged, err := os.ReadFile("../../deploy/package/Corefile")
	must(t, err)
	const loopback, usualControl = "bind 127.0.0.1", "control /run/ibarp/control.sock"
	// Each case must answer through ib1, which tells the right block from a wrong one.
	for name, corefile := range map[string]string{
		"packaged":          strings.Replace(string(packaged), "ibarp {", "ibarp {\nsimulate\nvia ib1", 1),
		"no control socket": block("ib.internal:1053", loopback, "via ib1"),
		"another control":   block("ib.internal:1053", loopback, "via ib1;control /run/other.sock"),
		"no bind":           block(".:1053", "", "via ib1"),
		"a second key":      block("ib.internal:54 ib.internal:1053", loopback, "via ib1"),
		"a second block":    block("ib.internal:54", loopback, "via ib0;"+usualControl) + block("ib.internal:1053", loopback, "via ib1"),
		"a second zone":     block("other.example:1053", loopback, "via ib0") + block("ib.internal:1053", loopback, "via ib1"),
		"another port":      block("ib.internal:54", loopback, "via ib1;"+usualControl),
	} {
		t.Run(name, func(t *testing.T) {
			h := newHostWithoutIbarp(t, "address")
			startCoreDNS(t, corefile)
			h.expect(results{"any node02.ib.internal": "10.0.1.2"})
		})
	}
}

func TestASecondServerLeavesTheSocketToTheMainOne(t *testing.T) {
	newHostWithoutIbarp(t, "address")
	startCoreDNS(t, block("ib.internal:1054", "bind 127.0.0.1", "control /run/second.sock"))
	if _, err := os.Stat(runtimeFolder); !os.IsNotExist(err) {
		t.Errorf("%s: got %v, want no such folder", runtimeFolder, err)
	}
}

func TestQueriesOnTheSocketPassThroughAllPlugins(t *testing.T) {
	h := newHostWithoutIbarp(t, "address")
	plugins := "bind 127.0.0.1;rewrite name alias.ib.internal node02.ib.internal;acl secret.ib.internal {;block net 127.0.0.1;}"
	upstream := "site.example:1053 {\nbind 127.0.0.1\nhosts {\n10.0.1.4 oss01.site.example\n}\n}\n"
	startCoreDNS(t, block("ib.internal:1053", plugins, "via ib1;upstream site.example")+upstream)
	h.expect(results{"any alias.ib.internal": "10.0.1.2", "any oss01.ib.internal": "10.0.1.4"})
	if got := h.startDebugging("any secret.ib.internal").wait(); !strings.Contains(got, "does not serve this zone") {
		t.Errorf("a name that acl blocks gives %q", got)
	}
}

func TestEveryUserMayUseTheSocket(t *testing.T) {
	newHostWithoutIbarp(t, "address")
	startCoreDNS(t, block("ib.internal:1053", "bind 127.0.0.1", "control /run/ibarp/control.sock"))
	for path, want := range map[string]os.FileMode{runtimeFolder: 0o711, dnsSocket: 0o666, "/run/ibarp/control.sock": 0o660} {
		file, err := os.Stat(path)
		must(t, err)
		if got := file.Mode().Perm(); got != want {
			t.Errorf("%s has the mode %v, want %v", path, got, want)
		}
	}
}

func TestTheSocketFollowsReloads(t *testing.T) {
	h := newHostWithoutIbarp(t, "address")
	via := func(pattern string) string { return block("ib.internal:1053", "bind 127.0.0.1", "via "+pattern) }
	server := startCoreDNS(t, via("ib0"))
	h.expect(results{"any node02.ib.internal": "10.0.0.2"})
	first, err := os.Stat(dnsSocket)
	must(t, err)

	t.Log("A reload keeps the socket, and changes the answers.")
	server.reload(via("ib1"), "Reloading complete")
	h.expect(results{"any node02.ib.internal": "10.0.1.2"})

	t.Log("A reload that fails after ibarp has started changes nothing.")
	server.reload(via("ib0")+"other.example:1053 {\nbind 192.0.2.1\n}\n", "SIGUSR1: starting with listener")
	h.expect(results{"any node02.ib.internal": "10.0.1.2"})
	last, err := os.Stat(dnsSocket)
	must(t, err)
	if !os.SameFile(first, last) {
		t.Error("the socket was replaced")
	}

	t.Log("A reload makes a lost socket again.")
	must(t, os.RemoveAll(runtimeFolder))
	server.reload(via("ib0"), "Reloading complete")
	h.expect(results{"any node02.ib.internal": "10.0.0.2"})

	t.Log("The server removes the socket when it stops.")
	must(t, server.cmd.Process.Signal(syscall.SIGTERM))
	server.wait()
	if _, err := os.Stat(dnsSocket); !os.IsNotExist(err) {
		t.Errorf("%s: got %v, want no such file", dnsSocket, err)
	}
}
