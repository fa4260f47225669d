// Package plugintest runs CoreDNS with the real plugin inside a test, for the
// tests of programs that talk to it.
package plugintest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
	_ "github.com/coredns/coredns/plugin/bind" // keeps the server on loopback
	clog "github.com/coredns/coredns/plugin/pkg/log"

	_ "github.com/ibarp/coredns-ibarp/plugin" // registers the plugin
	"github.com/ibarp/coredns-ibarp/plugin/daemon"
	"github.com/ibarp/coredns-ibarp/test/controltest"
	"github.com/ibarp/coredns-ibarp/test/loopback"
)

func init() {
	dnsserver.Directives = []string{"bind", "ibarp"}
	caddy.Quiet = true
	dnsserver.Quiet = true
	clog.Discard()
}

// A Server says where a running CoreDNS can be reached.
type Server struct{ DNS, Socket string }

const corefile = `%s:%s {
	bind 127.0.0.1
	ibarp {
		control %s
		%s
	}
}
`

// Start serves a zone with the given lines in its ibarp block, until the test ends.
// If the server simulates a fabric, it knows its aware peers when Start returns.
func Start(t testing.TB, zone string, options ...string) Server {
	t.Helper()
	port := loopback.Port(t) // the control socket reports the Corefile's port, so that cannot be 0
	socket := controltest.SocketPath(t)
	instance, err := caddy.Start(caddy.CaddyfileInput{
		ServerTypeName: "dns",
		Contents:       fmt.Appendf(nil, corefile, zone, port, socket, strings.Join(options, "\n")),
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		instance.ShutdownCallbacks()
		if err := instance.Stop(); err != nil {
			t.Error(err)
		}
	})

	running := daemon.Current()
	if running.Cluster() != nil {
		controltest.LearnAwarePeers(t, running.Engine(), running.Cluster())
	}
	return Server{DNS: "127.0.0.1:" + port, Socket: socket}
}
