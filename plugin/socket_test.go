package plugin

import (
	"testing"

	"github.com/coredns/coredns/core/dnsserver"
	"github.com/coredns/coredns/plugin"

	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// instanceAt returns an instance with an ibarp block at each address, and the blocks' configs.
func instanceAt(t *testing.T, addresses ...listenAddress) (*instance, []*dnsserver.Config) {
	t.Helper()
	in := newInstance(nil)
	var configs []*dnsserver.Config
	for _, address := range addresses {
		b := &block{
			handler: new(handler),
			server:  &dnsserver.Config{Transport: address.transport, ListenHosts: []string{address.host}, Port: address.port},
		}
		b.server.AddPlugin(func(plugin.Handler) plugin.Handler { return b.handler })
		in.blocks = append(in.blocks, b)
		configs = append(configs, b.server)
	}
	// This builds the chains, from which a config knows its plugins.
	if _, err := dnsserver.NewServer("", configs); err != nil {
		t.Fatal(err)
	}
	return in, configs
}

func TestWhichServerHasTheDNSSocket(t *testing.T) {
	var (
		usual     = listenAddress{"dns", "127.0.0.1", "1053"}
		wildcard  = listenAddress{"dns", "", "1053"}
		external  = listenAddress{"dns", "192.0.2.1", "1053"}
		otherPort = listenAddress{"dns", "127.0.0.1", "53"}
		none      = listenAddress{}
	)
	for name, c := range map[string]struct {
		blocks  []listenAddress
		control string
		want    listenAddress
	}{
		"the usual port":               {[]listenAddress{usual}, "", usual},
		"the usual port on a wildcard": {[]listenAddress{wildcard}, "", wildcard},
		"loopback before a wildcard":   {[]listenAddress{wildcard, usual}, "", usual},
		"the usual port comes first":   {[]listenAddress{otherPort, usual}, api.DefaultSocket, usual},
		"the usual control socket":     {[]listenAddress{otherPort}, api.DefaultSocket, otherPort},
		"not on loopback":              {[]listenAddress{external}, "", none},
		"a second server":              {[]listenAddress{otherPort}, "/run/ibarp/second.sock", none},
	} {
		in, configs := instanceAt(t, c.blocks...)
		in.shared.Control = c.control
		got, wanted := in.socketAddress(configs)
		if got != c.want || wanted != (c.want != none) {
			t.Errorf("%s: got %v, %v; want %v", name, got, wanted, c.want)
		}
	}
}
