// Package plugintest runs CoreDNS with the real plugin inside a test, for the
// tests of programs that talk to it.
package plugintest

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
	_ "github.com/coredns/coredns/plugin/bind" // keeps the server on loopback
	clog "github.com/coredns/coredns/plugin/pkg/log"

	_ "github.com/ibarp/coredns-ibarp/plugin" // what is being run
	"github.com/ibarp/coredns-ibarp/test/controltest"
)

func init() {
	dnsserver.Directives = []string{"bind", "ibarp"}
	caddy.Quiet, dnsserver.Quiet = true, true
	clog.Discard()
}

// A Server says where a running CoreDNS can be reached.
type Server struct{ DNS, Socket string }

// Start serves a zone with the given lines in its ibarp block, until the test ends.
func Start(t testing.TB, zone string, options ...string) Server {
	t.Helper()
	const corefile = "%s:%d {\n bind 127.0.0.1\n ibarp {\n control %s\n %s\n }\n}\n"
	socket := controltest.SocketPath(t)
	// The control socket reports the Corefile's port, so that cannot be 0.
	for {
		port := freePort(t)
		instance, err := caddy.Start(caddy.CaddyfileInput{
			ServerTypeName: "dns",
			Contents:       fmt.Appendf(nil, corefile, zone, port, socket, strings.Join(options, "\n")),
		})
		if err != nil && strings.Contains(err.Error(), "address already in use") {
			continue
		}
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			instance.ShutdownCallbacks()
			if err := instance.Stop(); err != nil {
				t.Error(err)
			}
		})
		return Server{DNS: fmt.Sprint("127.0.0.1:", port), Socket: socket}
	}
}

func freePort(t testing.TB) int {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}
