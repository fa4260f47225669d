package plugin

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
	"github.com/coredns/coredns/plugin"
	"github.com/coredns/coredns/plugin/pkg/transport"

	"github.com/ibarp/coredns-ibarp/plugin/daemon"
	"github.com/ibarp/coredns-ibarp/plugin/internal/dnssocket"
	"github.com/ibarp/coredns-ibarp/plugin/internal/qname"
)

const pluginName = "ibarp"

func init() { plugin.Register(pluginName, setup) }

// setup reads one server block's directive. It starts nothing, because CoreDNS may
// still reject the Corefile, and does not tell a plugin when it does.
func setup(c *caddy.Controller) error {
	in := instanceOf(c)
	b, err := in.parse(c)
	if err != nil {
		return plugin.Error(pluginName, err)
	}
	b.server.AddPlugin(func(next plugin.Handler) plugin.Handler {
		in.afterSetup.Do(in.serveDNSSocketLast) // CoreDNS builds the chains after the last plugin's setup.
		b.handler.next = next
		return b.handler
	})
	return nil
}

// An instance is ibarp's part of one loaded Corefile. A reload makes a new instance.
type instance struct {
	controller *caddy.Controller
	blocks     []*block
	// shared holds the options that belong to all blocks together.
	shared daemon.Config
	// sharedLines holds, for each shared option, the first line that gave it.
	sharedLines map[string]line
	afterSetup  sync.Once

	// daemon is nil until the instance has started.
	daemon *daemon.Daemon
	// socketHandler answers on the DNS socket. It is nil if this server has none.
	socketHandler dnssocket.Handler
}

// A block is one server block's ibarp directive.
type block struct {
	handler *handler
	server  *dnsserver.Config
	// place is the directive's FILE:LINE.
	place string
	// lines holds the line that gave each option.
	lines map[string]line
}

func newInstance(c *caddy.Controller) *instance {
	return &instance{controller: c, sharedLines: map[string]line{}}
}

type instanceKey struct{}

// instanceOf returns the instance of the Corefile that is being read. The first server block creates it.
func instanceOf(c *caddy.Controller) *instance {
	if in, ok := c.Get(instanceKey{}).(*instance); ok {
		return in
	}
	in := newInstance(c)
	c.Set(instanceKey{}, in)
	lastInstance.Store(in)
	c.OnStartup(in.start)
	c.OnShutdown(in.stop)
	c.OnRestartFailed(func() error {
		daemon.Abandon()
		return nil
	})
	return in
}

func (in *instance) start() error {
	defer logQueue.Flush()
	lastInstance.Store(nil) // It would keep a stopped server in memory.
	if err := in.checkChains(); err != nil {
		return plugin.Error(pluginName, err)
	}
	in.shared.Log = logQueue.Logger(logHandler{})
	in.shared.Server = in.describeServer()
	if err := in.prepareDNSSocket(); err != nil {
		return plugin.Error(pluginName, err)
	}
	d, err := daemon.Start(in.shared)
	if err != nil {
		return plugin.Error(pluginName, in.addPlace(err))
	}
	in.daemon = d
	if d == daemon.Current() {
		in.stopIfReloadFails()
	}

	for _, b := range in.blocks {
		if b.handler.upstream != nil {
			b.handler.upstream.inspectServerBlock(in.controller, b.server.Port)
		}
		b.handler.hostZone = cmp.Or(b.handler.hostZone, in.hostZone())
		b.handler.attach(d)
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

// stopIfReloadFails handles a reload that adds ibarp to a Corefile that did not have it.
// CoreDNS reports a failed reload only to the old Corefile's plugins, and ibarp is not
// among them. So this adds a callback to the old Corefile's list.
func (in *instance) stopIfReloadFails() {
	loaded := caddy.Instances()
	if len(loaded) < 2 {
		return // This is the first start, not a reload.
	}
	old := loaded[len(loaded)-2]
	old.OnRestartFailed = append(old.OnRestartFailed, in.stop)
}

// addPlace adds FILE:LINE to a failure to start, if an option of the Corefile led to it.
func (in *instance) addPlace(err error) error {
	failure, ok := errors.AsType[*daemon.OptionError](err)
	if !ok {
		return err
	}
	l, given := in.sharedLines[failure.Option]
	if !given {
		return err
	}
	return fmt.Errorf("%s - %w", l.place, err)
}

// mainBlock returns the first block that has a forward zone. If none has, it returns the first block.
func (in *instance) mainBlock() *block {
	for _, b := range in.blocks {
		if firstForward(b.handler.zones) != "" {
			return b
		}
	}
	return in.blocks[0]
}

// hostZone returns the main block's zone of host names. A block that has only reverse zones points into it.
func (in *instance) hostZone() qname.Zone {
	return cmp.Or(firstForward(in.mainBlock().handler.zones), defaultZone)
}

// otherZones returns the zones besides hostZone that can hold host names.
func (in *instance) otherZones() []string {
	var names []string
	for _, b := range in.blocks {
		for _, zone := range b.handler.zones {
			name := strings.TrimSuffix(string(zone), ".")
			if !zone.IsReverse() && zone != in.hostZone() && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// describeServer tells the clients of the control socket where to ask for names.
func (in *instance) describeServer() daemon.Server {
	server := daemon.Server{
		Version:    caddy.AppVersion,
		Zone:       strings.TrimSuffix(string(in.hostZone()), "."),
		OtherZones: in.otherZones(),
	}
	for _, b := range in.blocks {
		if b.handler.via != "" {
			server.Via = append(server.Via, strings.Fields(b.handler.via))
		}
	}
	b := in.mainBlock()
	if b.server.Transport != transport.DNS {
		return server
	}
	server.Address = net.JoinHostPort(b.server.ListenHosts[0], b.server.Port)
	if b.handler.upstream != nil {
		server.Upstream = b.handler.upstream.through(server.Address)
	}
	return server
}

// allServerConfigs returns the config of each zone of each server block, whether or not
// it has ibarp. CoreDNS has no such list, so this tries each index until GetConfig returns
// a blank. As GetConfig also stores that blank, call this only after the servers are made.
func allServerConfigs(c caddy.Controller) []*dnsserver.Config {
	var configs []*dnsserver.Config
	for blockIndex := 0; ; blockIndex++ {
		zones := configsOfBlock(c, blockIndex)
		if len(zones) == 0 {
			return configs
		}
		configs = append(configs, zones...)
	}
}

func configsOfBlock(c caddy.Controller, blockIndex int) []*dnsserver.Config {
	var configs []*dnsserver.Config
	c.ServerBlockIndex = blockIndex
	for c.ServerBlockKeyIndex = 0; ; c.ServerBlockKeyIndex++ {
		config := dnsserver.GetConfig(&c)
		if config.Zone == "" {
			return configs
		}
		configs = append(configs, config)
	}
}
