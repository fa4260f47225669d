package plugin

import (
	"fmt"
	"slices"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
	"github.com/coredns/coredns/plugin"

	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/plugin/daemon"
	"github.com/ibarp/coredns-ibarp/plugin/internal/qname"
)

const defaultTTL = 5

// A line is one line of the ibarp directive.
type line struct {
	// place is where the line stands, as FILE:LINE.
	place  string
	option string
	args   []string
}

func readLine(c *caddy.Controller) line {
	l := line{place: fmt.Sprintf("%s:%d", c.File(), c.Line()), option: c.Val()}
	l.args = c.RemainingArgs()
	return l
}

// errorf returns an error that names the line's place and option.
func (l line) errorf(format string, args ...any) error {
	return fmt.Errorf("%s - %s: %w", l.place, l.option, fmt.Errorf(format, args...))
}

// parse reads one server block's directive, and adds it to the instance.
func (in *instance) parse(c *caddy.Controller) (*block, error) {
	c.Next()
	directive := readLine(c)
	zones, err := parseZones(directive.args, c.ServerBlockKeys)
	if err != nil {
		return nil, directive.errorf("%w", err)
	}
	b := &block{
		handler: &handler{zones: zones, hostZone: firstForward(zones), ttl: defaultTTL},
		server:  dnsserver.GetConfig(c),
		place:   directive.place,
		lines:   map[string]line{},
	}

	for c.NextBlock() {
		l := readLine(c)
		if c.NextArg() { // Only an opening brace can follow the arguments.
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
	if err := in.checkCombinations(); err != nil {
		return nil, err
	}
	if err := in.checkUpstreams(); err != nil {
		return nil, err
	}
	return b, nil
}

func (in *instance) parseOption(b *block, l line) error {
	option, known := options[l.option]
	if !known {
		return l.errorf("unknown option; the options are %s", optionNames())
	}
	if len(l.args) < option.minArgs || len(l.args) > option.maxArgs {
		return l.errorf("wrong number of arguments; write `%s`", option.usage(l.option))
	}
	earlier, repeated := b.lines[l.option]
	if repeated && l.option != "publish" {
		return l.errorf("already given at %s", earlier.place)
	}
	b.lines[l.option] = l

	before := in.shared
	destination := settings{handler: b.handler, shared: &in.shared, root: b.server.Root}
	if err := option.set(destination, l.args); err != nil {
		return l.errorf("%w", err)
	}
	if option.scope == allBlocks {
		return in.checkAgreement(l, &before)
	}
	return nil
}

// checkAgreement refuses a line that gives a shared option another value than an
// earlier server block gave it. before holds the options as they were without the line.
func (in *instance) checkAgreement(l line, before *daemon.Config) error {
	first, givenBefore := in.sharedLines[l.option]
	if !givenBefore {
		in.sharedLines[l.option] = l
		return nil
	}
	if !sameOptions(before, &in.shared) {
		return l.errorf("differs from %s, and all server blocks share one engine", first.place)
	}
	return nil
}

// sameOptions compares the options on which two server blocks can disagree. It leaves
// out those that take no argument, and `publish`, whose lines add up.
func sameOptions(a, b *daemon.Config) bool {
	sameInterfaces := slices.Equal(a.Interfaces, b.Interfaces) && a.NoInterfaces == b.NoInterfaces
	sameEngine := a.Engine == b.Engine && a.Simulate == b.Simulate && a.SimulateGPU == b.SimulateGPU
	sameFiles := slices.Equal(a.Inventory, b.Inventory) && a.Control == b.Control && a.State == b.State
	sameTakeover := a.TakeoverPolicy.Equal(b.TakeoverPolicy)
	sameTraps := slices.Equal(a.TrapHosts, b.TrapHosts)
	return sameInterfaces && sameEngine && sameFiles && sameTakeover && sameTraps
}

// checkCombinations refuses options that contradict each other.
func (in *instance) checkCombinations() error {
	cfg := &in.shared
	simulated := cfg.Simulate > 0
	interfaces, hasInterfaces := in.sharedLines["interfaces"]
	via, hasVia := in.firstLine("via")
	kernelPaths := in.sharedLines["kernel_paths"]

	switch {
	case simulated && hasInterfaces:
		return interfaces.errorf("cannot go with `simulate` at %s, which has interfaces of its own", in.sharedLines["simulate"].place)
	case cfg.NoInterfaces && len(cfg.Publish) > 0:
		return in.sharedLines["publish"].errorf("cannot go with `interfaces none`, which tells peers nothing")
	case cfg.NoInterfaces && hasVia:
		return via.errorf("cannot go with `interfaces none`")
	case cfg.Takeover && (simulated || cfg.NoInterfaces):
		return in.sharedLines["takeover"].errorf("cannot go with `simulate` or `interfaces none`: it moves the IPs of real interfaces")
	case cfg.KernelARP && (simulated || cfg.NoInterfaces):
		return in.sharedLines["kernel_arp"].errorf("cannot go with `simulate` or `interfaces none`: it writes the kernel's entries for real interfaces")
	case cfg.Traps && cfg.NoInterfaces:
		return in.sharedLines["traps"].errorf("cannot go with `interfaces none`, which has no port to subscribe from")
	case cfg.KernelPaths && simulated:
		return kernelPaths.errorf("cannot go with `simulate`: the kernel must not be given simulated paths")
	case cfg.KernelPaths && cfg.NoInterfaces:
		return kernelPaths.errorf("cannot go with `interfaces none`, which has no paths")
	case cfg.KernelPaths && cfg.Engine.Paths == ibarp.PathsOff:
		return kernelPaths.errorf("cannot go with `paths off`")
	}
	return nil
}

// firstLine returns the line of the first server block that gives an option.
func (in *instance) firstLine(option string) (line, bool) {
	for _, b := range in.blocks {
		if l, given := b.lines[option]; given {
			return l, true
		}
	}
	return line{}, false
}

// checkUpstreams refuses an `upstream` whose queries would come back to ibarp.
func (in *instance) checkUpstreams() error {
	for _, asker := range in.blocks {
		if asker.handler.upstream == nil {
			continue
		}
		suffix := asker.handler.upstream.suffix
		for _, b := range in.blocks {
			if zone, inside := qname.Match(b.handler.zones, suffix); inside {
				return asker.lines["upstream"].errorf("%s lies inside ibarp's own zone %s, which would be a loop", suffix, zone)
			}
		}
	}
	return nil
}
