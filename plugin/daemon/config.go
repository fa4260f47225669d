package daemon

import (
	"log/slog"

	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/resolver"
)

// A Config holds the options that all server blocks share.
type Config struct {
	// Interfaces holds patterns of interface names. None at all means every one.
	Interfaces []string
	// NoInterfaces runs without an engine.
	NoInterfaces bool
	// Simulate is the size of the simulated cluster that stands in for hardware, or zero.
	Simulate int
	// Engine may leave Name empty, for the host's own. Its Log is ignored.
	Engine      ibarp.Config
	Publish     []ibarp.Service
	Inventory   []string
	Control     string
	KernelPaths bool
	Takeover    bool

	// Server describes the DNS server to clients of the control socket.
	Server Server
	Log    *slog.Logger
}

// A Server is the DNS server that a Daemon works for.
type Server struct {
	Version string
	Zone    string
	// Address is where it answers plain DNS, if anywhere.
	Address  string
	Upstream resolver.Upstream
}

// An OptionError is a failure to start that one option of the Corefile led to.
type OptionError struct {
	Option string
	Err    error
}

func (e *OptionError) Error() string { return e.Option + ": " + e.Err.Error() }

func (e *OptionError) Unwrap() error { return e.Err }
