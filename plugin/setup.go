package plugin

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
	"github.com/coredns/coredns/plugin"
	"github.com/coredns/coredns/plugin/pkg/transport"

	"github.com/ibarp/coredns-ibarp/plugin/daemon"
)

const pluginName = "ibarp"

func init() { plugin.Register(pluginName, setup) }

// setup reads one server block's directive. It starts nothing, since CoreDNS
// does not say when it drops a Corefile that fails to parse.
func setup(c *caddy.Controller) error {
	b, err := instanceOf(c).parse(c)
	if err != nil {
		return plugin.Error(pluginName, err)
	}
	b.server.AddPlugin(func(next plugin.Handler) plugin.Handler {
		b.handler.next = next
		return b.handler
	})
	return nil
}

// An instance is one loading of the Corefile. Its blocks share a daemon.
type instance struct {
	controller *caddy.Controller
	blocks     []*block
	shared     daemon.Config
	// stated holds the line that first gave each shared option.
	stated map[string]line
	daemon *daemon.Daemon
}

// A block is one server block's ibarp directive.
type block struct {
	handler *handler
	server  *dnsserver.Config
	stated  map[string]line
}

type instanceKey struct{}

func instanceOf(c *caddy.Controller) *instance {
	if in, ok := c.Get(instanceKey{}).(*instance); ok {
		return in
	}
	in := newInstance(c)
	c.Set(instanceKey{}, in)
	c.OnStartup(in.start)
	c.OnShutdown(in.stop)
	c.OnRestartFailed(func() error {
		daemon.Abandon()
		return nil
	})
	return in
}

func (in *instance) start() (err error) {
	defer logQueue.Flush()
	in.shared.Log = logQueue.Logger(logHandler{})
	in.shared.Server = in.describeServer()
	if in.daemon, err = daemon.Start(in.shared); err != nil {
		return plugin.Error(pluginName, in.locate(err))
	}
	if in.daemon == daemon.Current() {
		in.stopIfReloadFails()
	}
	for _, b := range in.blocks {
		if b.handler.upstream != nil {
			b.handler.upstream.survey(in.controller, b.server.Port)
		}
		b.handler.hostZone = cmp.Or(b.handler.hostZone, in.hostZone())
		b.handler.attach(in.daemon)
	}
	return nil
}

func (in *instance) stop() error {
	if in.daemon != nil {
		in.daemon.Stop()
	}
	logQueue.Flush()
	return nil
}

// stopIfReloadFails covers the reload that first brings ibarp in. Only the
// outgoing instance hears of a failure, and that one has no callback of ours.
func (in *instance) stopIfReloadFails() {
	if all := caddy.Instances(); len(all) > 1 {
		outgoing := all[len(all)-2]
		outgoing.OnRestartFailed = append(outgoing.OnRestartFailed, in.stop)
	}
}

// locate names the line of the Corefile that a failure to start came from.
func (in *instance) locate(err error) error {
	if failed, ok := errors.AsType[*daemon.OptionError](err); ok {
		if l, ok := in.stated[failed.Option]; ok {
			return fmt.Errorf("%s - %w", l.place, err)
		}
	}
	return err
}

// mainBlock returns the first block with a forward zone, or else the first.
func (in *instance) mainBlock() *block {
	i := slices.IndexFunc(in.blocks, func(b *block) bool { return firstForward(b.handler.zones) != "" })
	return in.blocks[max(i, 0)]
}

func (in *instance) describeServer() daemon.Server {
	b := in.mainBlock()
	server := daemon.Server{Version: caddy.AppVersion, Zone: strings.TrimSuffix(string(in.hostZone()), ".")}
	if b.server.Transport == transport.DNS {
		server.Address = net.JoinHostPort(b.server.ListenHosts[0], b.server.Port)
		if b.handler.upstream != nil {
			server.Upstream = b.handler.upstream.through(server.Address)
		}
	}
	return server
}
