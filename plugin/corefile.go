package plugin

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
	"github.com/coredns/coredns/plugin"
	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/plugin/daemon"
	"github.com/ibarp/coredns-ibarp/plugin/internal/qname"
)

const (
	defaultZone qname.Zone = query.DefaultZone + "."
	defaultTTL             = 5
)

func newInstance(c *caddy.Controller) *instance {
	return &instance{controller: c, stated: map[string]line{}}
}

// A line is one line of the directive.
type line struct {
	// place is FILE:LINE.
	place  string
	option string
	args   []string
}

func readLine(c *caddy.Controller) line {
	l := line{place: fmt.Sprintf("%s:%d", c.File(), c.Line()), option: c.Val()}
	l.args = c.RemainingArgs()
	return l
}

func (l line) errorf(format string, args ...any) error {
	return fmt.Errorf("%s - %s: %w", l.place, l.option, fmt.Errorf(format, args...))
}

// parse adds a server block's directive to the instance.
func (in *instance) parse(c *caddy.Controller) (*block, error) {
	c.Next()
	first := readLine(c)
	zones, err := parseZones(first.args, c.ServerBlockKeys)
	if err != nil {
		return nil, first.errorf("%w", err)
	}
	b := &block{
		handler: &handler{zones: zones, hostZone: firstForward(zones), ttl: defaultTTL},
		server:  dnsserver.GetConfig(c),
		stated:  map[string]line{},
	}
	for c.NextBlock() {
		l := readLine(c)
		if c.NextArg() {
			return nil, l.errorf("takes no block")
		}
		if err := in.parseOption(b, l); err != nil {
			return nil, err
		}
	}
	if c.Next() {
		return nil, readLine(c).errorf("%w", plugin.ErrOnce)
	}
	in.blocks = append(in.blocks, b)
	return b, cmp.Or(in.checkSources(), in.checkUpstreams())
}

func (in *instance) parseOption(b *block, l line) error {
	o, ok := options[l.option]
	if !ok {
		return l.errorf("unknown option; the options are %s", optionNames())
	}
	if len(l.args) < o.minArgs || len(l.args) > o.maxArgs {
		return l.errorf("wrong number of arguments; write `%s`", o.usage(l.option))
	}
	if earlier, ok := b.stated[l.option]; ok && l.option != "publish" {
		return l.errorf("already given at %s", earlier.place)
	}
	b.stated[l.option] = l

	before := in.shared
	if err := o.set(settings{b.handler, &in.shared, b.server.Root}, l.args); err != nil {
		return l.errorf("%w", err)
	}
	if !o.shared {
		return nil
	}
	earlier, ok := in.stated[l.option]
	if !ok {
		in.stated[l.option] = l
	} else if !sameOptions(&before, &in.shared) {
		return l.errorf("differs from %s, and all server blocks share one engine", earlier.place)
	}
	return nil
}

func sameOptions(a, b *daemon.Config) bool {
	return slices.Equal(a.Interfaces, b.Interfaces) && a.NoInterfaces == b.NoInterfaces && a.Simulate == b.Simulate &&
		a.Engine == b.Engine && slices.Equal(a.Inventory, b.Inventory) && a.Control == b.Control
}

// checkSources refuses options that contradict each other on where answers come from.
func (in *instance) checkSources() error {
	cfg := &in.shared
	interfaces, hasInterfaces := in.stated["interfaces"]
	kernelPaths := in.stated["kernel_paths"]
	narrowed := slices.IndexFunc(in.blocks, func(b *block) bool { return b.handler.via != "" })
	switch {
	case cfg.Simulate > 0 && hasInterfaces:
		return interfaces.errorf("cannot go with `simulate` at %s, which has interfaces of its own", in.stated["simulate"].place)
	case cfg.NoInterfaces && len(cfg.Publish) > 0:
		return in.stated["publish"].errorf("cannot go with `interfaces none`, which tells peers nothing")
	case cfg.NoInterfaces && narrowed >= 0:
		return in.blocks[narrowed].stated["via"].errorf("cannot go with `interfaces none`")
	case cfg.Takeover && (cfg.Simulate > 0 || cfg.NoInterfaces):
		return in.stated["takeover"].errorf("cannot go with `simulate` or `interfaces none`: it moves the IPs of real interfaces")
	case cfg.KernelPaths && cfg.Simulate > 0:
		return kernelPaths.errorf("cannot go with `simulate`: the kernel must not be given simulated paths")
	case cfg.KernelPaths && cfg.NoInterfaces:
		return kernelPaths.errorf("cannot go with `interfaces none`, which has no paths")
	case cfg.KernelPaths && cfg.Engine.Paths == ibarp.PathsOff:
		return kernelPaths.errorf("cannot go with `paths off`")
	}
	return nil
}

func (in *instance) checkUpstreams() error {
	for _, asker := range in.blocks {
		if asker.handler.upstream == nil {
			continue
		}
		suffix := asker.handler.upstream.suffix
		for _, b := range in.blocks {
			if zone, ok := qname.Match(b.handler.zones, suffix); ok {
				return asker.stated["upstream"].errorf("%s lies inside ibarp's own zone %s, which would be a loop", suffix, zone)
			}
		}
	}
	return nil
}

// parseZones reads the directive's zones, which default to the server block's.
func parseZones(args, serverBlockKeys []string) ([]qname.Zone, error) {
	if err := checkZones(args); err != nil {
		return nil, err
	}
	var zones []qname.Zone
	for _, origin := range plugin.OriginsFromArgsOrServerBlock(args, serverBlockKeys) {
		if origin == "." {
			origin = string(defaultZone)
		}
		zones = append(zones, qname.Zone(origin))
	}
	return zones, nil
}

// checkZones finds the names that CoreDNS would skip without a word.
func checkZones(args []string) error {
	for _, arg := range args {
		names := plugin.Host(arg).NormalizeExact()
		if len(names) == 0 || !isDomainName(names[0]) {
			return fmt.Errorf("%q is not a zone or an IP prefix", arg)
		}
	}
	return nil
}

func isDomainName(name string) bool {
	_, ok := dns.IsDomainName(name)
	return ok && !slices.ContainsFunc([]byte(name), func(c byte) bool {
		return (c < 'a' || c > 'z') && (c < '0' || c > '9') && c != '-' && c != '_' && c != '.'
	})
}

// firstForward returns the first zone that can hold host names, or "".
func firstForward(zones []qname.Zone) qname.Zone {
	for _, zone := range zones {
		if !zone.IsReverse() {
			return zone
		}
	}
	return ""
}

// hostZone returns the zone of host names for a block that has only reverse zones.
func (in *instance) hostZone() qname.Zone {
	return cmp.Or(firstForward(in.mainBlock().handler.zones), defaultZone)
}
