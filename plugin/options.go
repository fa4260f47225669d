package plugin

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/coredns/coredns/plugin"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/ibarp/simcluster"
	"github.com/ibarp/coredns-ibarp/plugin/daemon"
)

const (
	minRefresh  = 100 * time.Millisecond
	maxRefresh  = 24 * time.Hour
	maxCapacity = 1 << 24
	maxTTL      = 86400

	// many is the maxArgs of an option that takes any number of arguments.
	many = math.MaxInt
)

// An option is a kind of line in the directive's block.
type option struct {
	// syntax shows the arguments as the manual does.
	syntax           string
	minArgs, maxArgs int
	scope            optionScope
	set              func(s settings, args []string) error
}

// An optionScope says which server blocks an option applies to.
type optionScope int

const (
	// ownBlock is the scope of the handler's options.
	ownBlock optionScope = iota
	// allBlocks is the scope of the daemon's options, since all server blocks share one daemon.
	allBlocks
)

var options = map[string]option{
	"interfaces":   {"PATTERN...|none", 1, many, allBlocks, settings.setInterfaces},
	"simulate":     {"[HOSTS] [gpu]", 0, 2, allBlocks, settings.setSimulate},
	"name":         {"NAME", 1, 1, allBlocks, settings.setName},
	"guid":         {"GUID", 1, 1, allBlocks, settings.setGUID},
	"inventory":    {"FILE...", 1, many, allBlocks, settings.setInventory},
	"paths":        {"auto|sa|derive|off", 1, 1, allBlocks, settings.setPaths},
	"refresh":      {"DURATION", 1, 1, allBlocks, settings.setRefresh},
	"capacity":     {"NODES", 1, 1, allBlocks, settings.setCapacity},
	"mark":         {"", 0, 0, allBlocks, settings.setMark},
	"control":      {"SOCKET", 1, 1, allBlocks, settings.setControl},
	"kernel_paths": {"", 0, 0, allBlocks, settings.setKernelPaths},
	"kernel_arp":   {"", 0, 0, allBlocks, settings.setKernelARP},
	"traps":        {"[on HOST...]", 0, many, allBlocks, settings.setTraps},
	"takeover":     {"[IP|PREFIX...] [on PATTERN...]", 0, many, allBlocks, settings.setTakeover},
	"state":        {"DIR", 1, 1, allBlocks, settings.setState},
	"publish":      {"NAME PORT", 2, 2, allBlocks, settings.addPublish},
	"via":          {"PATTERN...", 1, many, ownBlock, settings.setVia},
	"upstream":     {"SUFFIX", 1, 1, ownBlock, settings.setUpstream},
	"answer":       {"best|all", 1, 1, ownBlock, settings.setAnswer},
	"ttl":          {"SECONDS", 1, 1, ownBlock, settings.setTTL},
	"fallthrough":  {"[ZONES...]", 0, many, ownBlock, settings.setFallthrough},
}

func optionNames() string { return strings.Join(slices.Sorted(maps.Keys(options)), ", ") }

func (o option) usage(name string) string { return strings.TrimSpace(name + " " + o.syntax) }

// settings holds the places where options are stored.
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
		s.shared.NoInterfaces = true
		s.shared.Interfaces = nil
		return nil
	}
	s.shared.NoInterfaces = false
	// Sorting lets two server blocks give the same patterns in another order.
	s.shared.Interfaces = slices.Sorted(slices.Values(patterns))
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
	for _, pattern := range patterns {
		if pattern == "" || strings.ContainsFunc(pattern, unicode.IsSpace) {
			return errors.New("an interface's name cannot be empty, or have a space")
		}
	}
	s.handler.via = strings.Join(patterns, " ")
	return checkPatterns(patterns)
}

// addPublish adds a service. Several server blocks may repeat the same line.
func (s settings) addPublish(args []string) error {
	service, err := parseService(args[0], args[1])
	if err != nil {
		return err
	}
	for _, published := range s.shared.Publish {
		if published == service {
			return nil
		}
		if published.Name == service.Name {
			return fmt.Errorf("%s is already published with port %d", service.Name, published.Port)
		}
	}
	if len(s.shared.Publish) == query.MaxServices {
		return fmt.Errorf("a node publishes %d services at most", query.MaxServices)
	}
	s.shared.Publish = append(s.shared.Publish, service)
	return nil
}

func parseService(name, port string) (query.Service, error) {
	number, err := parseNumber(port, 1, math.MaxUint16)
	if err != nil {
		return query.Service{}, fmt.Errorf("the port %w", err)
	}
	service := query.Service{Name: strings.ToLower(name), Port: uint16(number)}
	if !service.Valid() {
		return query.Service{}, fmt.Errorf("%q is not one label of up to 62 letters, digits, hyphens and underscores", name)
	}
	return service, nil
}

func (s settings) setSimulate(args []string) error {
	s.shared.SimulateGPU = len(args) > 0 && args[len(args)-1] == "gpu"
	maxHosts := simcluster.MaxHosts
	if s.shared.SimulateGPU {
		args = args[:len(args)-1]
		maxHosts = simcluster.MaxGPUHosts
	}
	if len(args) > 1 {
		return fmt.Errorf("%q is not gpu", args[1])
	}
	if len(args) == 0 {
		s.shared.Simulate = simcluster.DefaultHosts
		return nil
	}
	hosts, err := parseNumber(args[0], 1, maxHosts)
	if err != nil {
		return err
	}
	s.shared.Simulate = hosts
	return nil
}

func (s settings) setName(args []string) error {
	name := strings.ToLower(args[0])
	if !query.ValidName(name) {
		return fmt.Errorf("%q is not one label of up to 63 letters, digits, hyphens and underscores, other than ip and guid", args[0])
	}
	s.shared.Engine.Name = name
	return nil
}

func (s settings) setGUID(args []string) error {
	guid, err := hw.ParseGUID(args[0])
	if err != nil {
		return err
	}
	if guid == 0 {
		return errors.New("must not be zero")
	}
	s.shared.Engine.GUID = guid
	return nil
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

var pathModes = map[string]ibarp.PathMode{
	"auto":   ibarp.PathsAuto,
	"sa":     ibarp.PathsSA,
	"derive": ibarp.PathsDerive,
	"off":    ibarp.PathsOff,
}

func (s settings) setPaths(args []string) error {
	mode, ok := pathModes[args[0]]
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

func (s settings) setCapacity(args []string) error {
	nodes, err := parseNumber(args[0], 1, maxCapacity)
	if err != nil {
		return err
	}
	s.shared.Engine.Capacity = nodes
	return nil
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

func (s settings) setKernelARP([]string) error {
	s.shared.KernelARP = true
	return nil
}

func (s settings) setTraps(args []string) error {
	s.shared.Traps = true
	s.shared.TrapHosts = nil
	if len(args) == 0 {
		return nil
	}
	if args[0] != "on" || len(args) == 1 {
		return errors.New("write `traps`, or `traps on HOST...`")
	}
	for _, host := range args[1:] {
		name, _, _ := strings.Cut(strings.ToLower(host), ".")
		if !query.ValidName(name) {
			return fmt.Errorf("%q is not a host's name", host)
		}
		s.shared.TrapHosts = append(s.shared.TrapHosts, name)
	}
	slices.Sort(s.shared.TrapHosts)
	return nil
}

func (s settings) setState(args []string) error {
	dir := args[0]
	if dir == "" {
		return errors.New("the folder's path is empty")
	}
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(s.root, dir)
	}
	s.shared.State = filepath.Clean(dir)
	return nil
}

func (s settings) setUpstream(args []string) error {
	suffix := plugin.Name(strings.TrimPrefix(args[0], ".")).Normalize()
	isIP := net.ParseIP(args[0]) != nil // An IPv4 address would pass for a domain name.
	if args[0] == "" || isIP || !isDomainName(suffix) {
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
	if err != nil {
		return err
	}
	s.handler.ttl = uint32(seconds)
	return nil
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
