package e2e

import (
	"log"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
	_ "github.com/coredns/coredns/plugin/acl"
	_ "github.com/coredns/coredns/plugin/bind"
	_ "github.com/coredns/coredns/plugin/cache"
	_ "github.com/coredns/coredns/plugin/dnssec"
	_ "github.com/coredns/coredns/plugin/errors"
	_ "github.com/coredns/coredns/plugin/file"
	_ "github.com/coredns/coredns/plugin/forward"
	_ "github.com/coredns/coredns/plugin/hosts"
	_ "github.com/coredns/coredns/plugin/log"
	_ "github.com/coredns/coredns/plugin/metrics"
	_ "github.com/coredns/coredns/plugin/ready"
	_ "github.com/coredns/coredns/plugin/rewrite"
	_ "github.com/coredns/coredns/plugin/root"
	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/ibarp/simcluster"
	"github.com/ibarp/coredns-ibarp/internal/logtest"
	_ "github.com/ibarp/coredns-ibarp/plugin"
	"github.com/ibarp/coredns-ibarp/plugin/daemon"
	"github.com/ibarp/coredns-ibarp/test/controltest"
	"github.com/ibarp/coredns-ibarp/test/loopback"
)

// logged holds what the server of the running test has logged.
var logged logtest.Buffer

func TestMain(m *testing.M) {
	dnsserver.Directives = slices.Insert(dnsserver.Directives, slices.Index(dnsserver.Directives, "hosts"), "ibarp")
	caddy.Quiet = true
	dnsserver.Quiet = true
	log.SetOutput(&logged)
	os.Exit(m.Run())
}

// A server is a running CoreDNS.
type server struct {
	t        *testing.T
	instance *caddy.Instance
	// port is where a server block listens if it names no port.
	port string
}

// block returns a server block on loopback.
func block(zones string, lines ...string) string {
	return zones + " {\nbind 127.0.0.1\n" + strings.Join(lines, "\n") + "\n}\n"
}

// ibarpWith returns an ibarp block with these lines.
func ibarpWith(options ...string) string { return "ibarp {\n" + strings.Join(options, "\n") + "\n}" }

// simulation returns a Corefile that serves a simulated fabric, reverse zones included.
func simulation(options ...string) string {
	return block("ib.internal 10.in-addr.arpa d.f.ip6.arpa", ibarpWith(append(options, "simulate")...))
}

// start runs a server until the test ends. If it simulates a fabric, the server knows its aware peers.
func start(t *testing.T, corefile string) *server {
	t.Helper()
	s := startCold(t, corefile)
	running := daemon.Current()
	if running != nil && running.Cluster() != nil {
		controltest.LearnAwarePeers(t, running.Engine(), running.Cluster())
	}
	return s
}

// startCold runs a server until the test ends, and leaves its cache as it is.
func startCold(t *testing.T, corefile string) *server {
	t.Helper()
	s, err := tryStart(t, corefile)
	check(t, err)
	return s
}

func tryStart(t *testing.T, corefile string) (s *server, err error) {
	logged.Take()
	s = &server{t: t, port: loopback.Port(t)}
	dnsserver.Port = s.port
	s.instance, err = caddy.Start(input(corefile))
	t.Cleanup(s.stop)
	if err == nil {
		s.awaitListeners()
	}
	return s, err
}

func input(corefile string) caddy.Input {
	return caddy.CaddyfileInput{Filepath: "Corefile", Contents: []byte(corefile), ServerTypeName: "dns"}
}

func (s *server) reload(corefile string) (err error) {
	s.instance, err = s.instance.Restart(input(corefile)) // after a failure, this is the old instance
	if err == nil {
		s.awaitListeners()
	}
	return err
}

// awaitListeners waits until each listener answers. CoreDNS cannot stop a listener
// that has not yet begun to serve, and would leave it running.
func (s *server) awaitListeners() {
	// The server itself refuses this EDNS version, so that no plugin sees or forwards the probe.
	probe := question("NS .").SetEdns0(dns.MinMsgSize, false)
	probe.IsEdns0().SetVersion(1)
	for _, listener := range s.instance.Servers() {
		for _, network := range []string{"udp", "tcp"} {
			client := dns.Client{Net: network, Timeout: patience}
			_, _, err := client.Exchange(probe, listener.Addr().String())
			check(s.t, err)
		}
	}
}

// stop does what SIGTERM does.
func (s *server) stop() {
	if s.instance == nil {
		return
	}
	for _, err := range s.instance.ShutdownCallbacks() {
		s.t.Error(err)
	}
	check(s.t, s.instance.Stop())
	s.instance = nil
	if s.t.Failed() {
		s.t.Logf("the server's log:\n%s", logged.Take())
	}
}

func (s *server) address() string { return "127.0.0.1:" + s.port }

// cluster returns the simulated cluster of the running server, which is its node01.
func cluster() *simcluster.Cluster { return daemon.Current().Cluster() }

// unplugHost pulls every cable of host n.
func unplugHost(n int) {
	for _, iface := range cluster().Node(n).Interfaces {
		iface.Port().Unplug()
	}
}

// saQueries returns how many queries the SAs of both rails have received.
func saQueries() int { return cluster().Rail(0).Queries() + cluster().Rail(1).Queries() }

// takenPort returns a port on which no server can listen while the test runs.
func takenPort(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

func writeFile(t *testing.T, lines ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o600))
	return path
}

// socketPath moves the test to a new folder, and returns a path there. The path is relative,
// since the folder's name can be too long for a socket's address.
func socketPath(t *testing.T) string {
	t.Chdir(t.TempDir())
	return "ibarp.sock"
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantContains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

// patience is how long a test waits for anything. It is long, because the machine may be busy.
const patience = 20 * time.Second

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for !holds() {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
		time.Sleep(5 * time.Millisecond)
	}
}
