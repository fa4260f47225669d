package daemon

import (
	"log/slog"

	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/ibarp/takeover"
	"github.com/ibarp/coredns-ibarp/resolver"
	"github.com/ibarp/coredns-ibarp/resolver/inventory"
)

// A Config holds the options that all server blocks share.
type Config struct {
	// Interfaces holds patterns of interface names. If it is empty, every IPoIB interface is used.
	Interfaces []string
	// NoInterfaces is set for `interfaces none`. The Daemon then has no engine.
	NoInterfaces bool
	// Simulate is the number of hosts in the simulated cluster, or zero on hardware.
	Simulate int
	// SimulateGPU gives each simulated host the rails of a GPU server too.
	SimulateGPU bool
	// Engine configures the engine. An empty Name stands for the host's name, and Log is ignored.
	Engine  ibarp.Config
	Publish []query.Service
	// Inventory holds the paths of the inventory files.
	Inventory []string
	// Control is the path of the control socket, or empty for none.
	Control string
	// DNSSocket is the path of the socket for the NSS module, or empty for none.
	DNSSocket   string
	KernelPaths bool
	KernelARP   bool
	Traps       bool
	// TrapHosts has the names of the nodes that Traps is for. If it is empty, Traps is for this node.
	TrapHosts      []string
	Takeover       bool
	TakeoverPolicy takeover.Policy
	// State is the path of the state folder. If it is empty, the folder that systemd names is used, if any.
	State string

	// Server describes the DNS server to clients of the control socket.
	Server Server
	Log    *slog.Logger
}

// A Server describes the DNS server that a Daemon is part of.
type Server struct {
	Version string
	// Zone is the first zone that can hold host names, and OtherZones has the rest.
	Zone       string
	OtherZones []string
	// Address is where the server answers plain DNS. It is empty if the zone is served only over TLS or the like.
	Address  string
	Upstream resolver.Upstream
	// Via has the patterns of each server block that has the option `via`.
	Via [][]string
}

// An OptionError says which option of the Corefile kept a Daemon from starting.
type OptionError struct {
	Option string
	Err    error
}

func (e *OptionError) Error() string { return e.Option + ": " + e.Err.Error() }

func (e *OptionError) Unwrap() error { return e.Err }

// Check finds the faults of a Config that show without a socket or a device.
func Check(cfg Config) error {
	if len(cfg.Inventory) == 0 {
		return nil
	}
	if _, err := inventory.Open(inventory.Config{Files: cfg.Inventory}); err != nil {
		return &OptionError{"inventory", err}
	}
	return nil
}
