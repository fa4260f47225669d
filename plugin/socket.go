package plugin

import (
	"context"
	"net"
	"slices"

	"github.com/coredns/coredns/core/dnsserver"
	clog "github.com/coredns/coredns/plugin/pkg/log"
	"github.com/coredns/coredns/plugin/pkg/transport"
	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/internal/dnsask"
	"github.com/ibarp/coredns-ibarp/plugin/internal/dnssocket"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// usualPort is the port of the packaged Corefile.
const usualPort = "1053"

// A listenAddress is an address on which CoreDNS serves a group of server blocks.
type listenAddress struct {
	transport, host, port string
}

func (a listenAddress) String() string {
	return a.transport + "://" + net.JoinHostPort(a.host, a.port)
}

// configsAt returns the configs that are served at an address.
func configsAt(address listenAddress, all []*dnsserver.Config) []*dnsserver.Config {
	var configs []*dnsserver.Config
	for _, config := range all {
		samePort := config.Transport == address.transport && config.Port == address.port
		if samePort && slices.Contains(config.ListenHosts, address.host) {
			configs = append(configs, config)
		}
	}
	return configs
}

func hasIbarp(config *dnsserver.Config) bool { return config.Handler(pluginName) != nil }

// socketAddress returns the address whose server blocks also answer on the DNS socket.
//
// A host has one such socket, and it belongs to the host's main server. That is the server
// which has the usual port on loopback, or else the usual control socket. For any other
// server, such as one in a test, socketAddress returns false.
func (in *instance) socketAddress(all []*dnsserver.Config) (listenAddress, bool) {
	// A query to 127.0.0.1 reaches a listener on that address before one on a wildcard.
	for _, host := range []string{"127.0.0.1", "", "0.0.0.0", "::"} {
		address := listenAddress{transport.DNS, host, usualPort}
		if slices.ContainsFunc(configsAt(address, all), hasIbarp) {
			return address, true
		}
	}
	if in.shared.Control == api.DefaultSocket {
		server := in.mainBlock().server
		return listenAddress{server.Transport, server.ListenHosts[0], server.Port}, true
	}
	return listenAddress{}, false
}

// prepareDNSSocket asks the daemon for the DNS socket if this server should have it, and
// makes the socket's handler.
func (in *instance) prepareDNSSocket() error {
	all := allServerConfigs(*in.controller)
	address, wanted := in.socketAddress(all)
	if !wanted {
		return nil
	}
	handler, err := chainAt(address, all)
	if err != nil {
		return err
	}
	in.shared.DNSSocket = dnsask.DefaultSocket
	in.socketHandler = handler
	return nil
}

// chainAt returns a handler that treats each query as if it had come to an address.
// CoreDNS gives a plugin no access to its servers. So this makes one more server from
// the same configs, as the multisocket plugin has CoreDNS do, but opens no port for it.
func chainAt(address listenAddress, all []*dnsserver.Config) (dnssocket.Handler, error) {
	wasDebugging := clog.D.Value()
	server, err := dnsserver.NewServer(address.String(), configsAt(address, all))
	if err != nil {
		return nil, err
	}
	if wasDebugging {
		clog.D.Set() // NewServer has turned it off, if `debug` is at another address.
	}
	return func(ctx context.Context, w dns.ResponseWriter, r *dns.Msg) {
		// Plugins expect these two values, which CoreDNS's own listeners set.
		ctx = context.WithValue(ctx, dnsserver.Key{}, server)
		ctx = context.WithValue(ctx, dnsserver.LoopKey{}, 0)
		server.ServeDNS(ctx, w, r)
	}, nil
}

// serveDNSSocketLast has the DNS socket answer once all plugins have started. Before that,
// a plugin such as hosts has not read its file. CoreDNS runs the startup callbacks in the
// order in which they were added, so call this only after every plugin's setup.
func (in *instance) serveDNSSocketLast() {
	in.controller.OnStartup(func() error {
		in.daemon.ServeDNSSocket(in.socketHandler)
		logQueue.Flush()
		return nil
	})
}
