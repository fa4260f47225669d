package plugin

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/coredns/coredns/plugin"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/simcluster"
	"github.com/ibarp/coredns-ibarp/plugin/daemon"
)

const (
	minRefresh  = 100 * time.Millisecond
	maxRefresh  = 24 * time.Hour
	maxCapacity = 1 << 24
	maxTTL      = 86400

	many = math.MaxInt
)

// An option is a line that the directive's block can have.
type option struct {
	syntax           string
	minArgs, maxArgs int
	// shared options belong to the daemon, and so to every server block.
	shared bool
	set    func(s settings, args []string) error
}

var options = map[string]option{
	"interfaces":   {"PATTERN...|none", 1, many, true, settings.setInterfaces},
	"simulate":     {"[HOSTS]", 0, 1, true, settings.setSimulate},
	"name":         {"NAME", 1, 1, true, settings.setName},
	"guid":         {"GUID", 1, 1, true, settings.setGUID},
	"inventory":    {"FILE...", 1, many, true, settings.setInventory},
	"paths":        {"auto|sa|derive|off", 1, 1, true, settings.setPaths},
	"refresh":      {"DURATION", 1, 1, true, settings.setRefresh},
	"capacity":     {"NODES", 1, 1, true, settings.setCapacity},
	"mark":         {"", 0, 0, true, settings.setMark},
	"control":      {"SOCKET", 1, 1, true, settings.setControl},
	"kernel_paths": {"", 0, 0, true, settings.setKernelPaths},
	"takeover":     {"", 0, 0, true, settings.setTakeover},
	"publish":      {"NAME PORT", 2, 2, true, settings.addPublish},
	"via":          {"PATTERN...", 1, many, false, settings.setVia},
	"upstream":     {"SUFFIX", 1, 1, false, settings.setUpstream},
	"answer":       {"best|all", 1, 1, false, settings.setAnswer},
	"ttl":          {"SECONDS", 1, 1, false, settings.setTTL},
	"fallthrough":  {"[ZONES...]", 0, many, false, settings.setFallthrough},
}

func optionNames() string { return strings.Join(slices.Sorted(maps.Keys(options)), ", ") }

func (o option) usage(name string) string { return strings.TrimSpace(name + " " + o.syntax) }

// settings is where options go.
type settings struct {
	handler *handler
	shared  *daemon.Config
	// root is the folder that the root plugin names, if any.
	root string
}

func (s settings) setInterfaces(patterns []string) error {
	if slices.Contains(patterns, "none") {
		if len(patterns) > 1 {
			return errors.New("`none` cannot go with patterns")
		}
		s.shared.Interfaces, s.shared.NoInterfaces = nil, true
		return nil
	}
	s.shared.Interfaces, s.shared.NoInterfaces = slices.Sorted(slices.Values(patterns)), false
	return checkPatterns(patterns)
}

func checkPatterns(patterns []string) error {
	for _, pattern := range patterns {
		if _, err := path.Match(pattern, ""); err != nil {
			return fmt.Errorf("%q: %w", pattern, err)
		}
	}
	return nil
}

func (s settings) setVia(patterns []string) error {
	if s.handler.via = strings.Join(patterns, " "); len(strings.Fields(s.handler.via)) != len(patterns) {
		return errors.New("an interface's name cannot be empty, or have a space")
	}
	return checkPatterns(patterns)
}

// addPublish lets several server blocks repeat a line.
func (s settings) addPublish(args []string) error {
	port, err := parseNumber(args[1], 1, math.MaxUint16)
	service := ibarp.Service{Name: strings.ToLower(args[0]), Port: uint16(port)}
	switch i := slices.IndexFunc(s.shared.Publish, func(other ibarp.Service) bool { return other.Name == service.Name }); {
	case err != nil:
		return fmt.Errorf("the port %w", err)
	case !service.Valid():
		return fmt.Errorf("%q is not one label of up to 62 letters, digits, hyphens and underscores", args[0])
	case i >= 0 && s.shared.Publish[i] != service:
		return fmt.Errorf("%s is already published with port %d", service.Name, s.shared.Publish[i].Port)
	case i < 0 && len(s.shared.Publish) == ibarp.MaxServices:
		return fmt.Errorf("a node publishes %d services at most", ibarp.MaxServices)
	case i < 0:
		s.shared.Publish = append(s.shared.Publish, service)
	}
	return nil
}

func (s settings) setSimulate(args []string) (err error) {
	s.shared.Simulate = simcluster.DefaultHosts
	if len(args) > 0 {
		s.shared.Simulate, err = parseNumber(args[0], 1, simcluster.MaxHosts)
	}
	return err
}

func (s settings) setName(args []string) error {
	s.shared.Engine.Name = strings.ToLower(args[0])
	if !ibarp.ValidName(s.shared.Engine.Name) {
		return fmt.Errorf("%q is not one label of up to 63 letters, digits, hyphens and underscores, other than ip and guid", args[0])
	}
	return nil
}

func (s settings) setGUID(args []string) (err error) {
	if s.shared.Engine.GUID, err = hw.ParseGUID(args[0]); err == nil && s.shared.Engine.GUID == 0 {
		return errors.New("must not be zero")
	}
	return err
}

func (s settings) setInventory(files []string) error {
	s.shared.Inventory = nil
	for _, file := range files {
		if !filepath.IsAbs(file) {
			file = filepath.Join(s.root, file)
		}
		if _, err := os.Stat(file); err != nil {
			return err
		}
		s.shared.Inventory = append(s.shared.Inventory, file)
	}
	return nil
}

func (s settings) setPaths(args []string) error {
	modes := map[string]ibarp.PathMode{"auto": ibarp.PathsAuto, "sa": ibarp.PathsSA, "derive": ibarp.PathsDerive, "off": ibarp.PathsOff}
	mode, ok := modes[args[0]]
	if !ok {
		return fmt.Errorf("%q is not auto, sa, derive or off", args[0])
	}
	s.shared.Engine.Paths = mode
	return nil
}

func (s settings) setRefresh(args []string) error {
	d, err := time.ParseDuration(args[0])
	if err != nil || d < minRefresh || d > maxRefresh {
		return fmt.Errorf("%q is not a duration from %v to %v, such as 30s", args[0], minRefresh, maxRefresh)
	}
	s.shared.Engine.Refresh = d
	return nil
}

func (s settings) setCapacity(args []string) (err error) {
	s.shared.Engine.Capacity, err = parseNumber(args[0], 1, maxCapacity)
	return err
}

func (s settings) setMark([]string) error {
	s.shared.Engine.Mark = true
	return nil
}

func (s settings) setControl(args []string) error {
	if args[0] == "" {
		return errors.New("the socket's path is empty")
	}
	s.shared.Control = filepath.Clean(args[0])
	return nil
}

func (s settings) setKernelPaths([]string) error {
	s.shared.KernelPaths = true
	return nil
}

func (s settings) setTakeover([]string) error {
	s.shared.Takeover = true
	return nil
}

func (s settings) setUpstream(args []string) error {
	suffix := plugin.Name(strings.TrimPrefix(args[0], ".")).Normalize()
	if _, err := netip.ParseAddr(args[0]); err == nil || args[0] == "" || !isDomainName(suffix) {
		return fmt.Errorf("%q is not a domain name", args[0])
	}
	s.handler.upstream = &upstream{suffix: suffix}
	return nil
}

func (s settings) setAnswer(args []string) error {
	if args[0] != "best" && args[0] != "all" {
		return fmt.Errorf("%q is not best or all", args[0])
	}
	s.handler.answerAll = args[0] == "all"
	return nil
}

func (s settings) setTTL(args []string) error {
	seconds, err := parseNumber(args[0], 0, maxTTL)
	s.handler.ttl = uint32(seconds)
	return err
}

func (s settings) setFallthrough(zones []string) error {
	s.handler.fall.SetZonesFromArgs(zones)
	return checkZones(zones)
}

func parseNumber(s string, lowest, highest int) (int, error) {
	n, err := strconv.Atoi(s)
	if err != nil || n < lowest || n > highest {
		return 0, fmt.Errorf("%q is not a number from %d to %d", s, lowest, highest)
	}
	return n, nil
}
