package daemon

import (
	"cmp"

	"github.com/ibarp/coredns-ibarp/hw/linux"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/simcluster"
	"github.com/ibarp/coredns-ibarp/ibarp/takeover"
	"github.com/ibarp/coredns-ibarp/resolver"
	"github.com/ibarp/coredns-ibarp/resolver/control"
	"github.com/ibarp/coredns-ibarp/resolver/inventory"
)

// A Daemon is the running parts that one Corefile asks for. Those that it does
// not ask for are nil. None is replaced after Start.
type Daemon struct {
	cfg Config

	fabric        *fabric
	inventory     *inventory.Source
	stopInventory func()
	control       *control.Server
	kernelPaths   *linux.KernelPaths
	copier        takeover.Kernel
}

// open gathers the parts, borrowing from old, which may be nil.
func (d *Daemon) open(old *Daemon) error {
	old = cmp.Or(old, new(Daemon))
	if err := d.openCopier(old); err != nil {
		return &OptionError{"takeover", err}
	}
	if err := d.openFabric(old); err != nil {
		return err
	}
	if err := d.openInventory(); err != nil {
		return &OptionError{"inventory", err}
	}
	if err := d.openControl(old); err != nil {
		return &OptionError{"control", err}
	}
	if err := d.openKernelPaths(old); err != nil {
		return &OptionError{"kernel_paths", err}
	}
	return nil
}

func (d *Daemon) openCopier(old *Daemon) (err error) {
	switch {
	case !d.cfg.Takeover:
	case old.copier != nil:
		d.copier = old.copier
	default:
		d.copier, err = linux.NewCopier()
	}
	return err
}

func (d *Daemon) openFabric(old *Daemon) (err error) {
	switch {
	case d.cfg.NoInterfaces:
	case old.fabric != nil && old.cfg.Simulate == d.cfg.Simulate:
		d.fabric = old.fabric
	case d.cfg.Simulate > 0:
		d.fabric, err = simulatedFabric(d.cfg)
	default:
		d.fabric, err = realFabric(d.cfg)
	}
	return err
}

// openInventory never borrows, so that a reload reads the files again.
func (d *Daemon) openInventory() (err error) {
	cfg := inventory.Config{Files: d.cfg.Inventory, Log: d.cfg.Log}
	if cluster := d.Cluster(); cluster != nil {
		cfg.Hosts = string(cluster.HostsFile())
	}
	if len(cfg.Files) == 0 && cfg.Hosts == "" {
		return nil
	}
	if d.inventory, err = inventory.Open(cfg); err != nil {
		return err
	}
	d.stopInventory = spawn(d.inventory.Run)
	return nil
}

func (d *Daemon) openControl(old *Daemon) (err error) {
	switch d.cfg.Control {
	case "":
	case old.cfg.Control:
		d.control = old.control
	default:
		d.control, err = control.Listen(d.cfg.Control, d.cfg.Log)
	}
	return err
}

func (d *Daemon) openKernelPaths(old *Daemon) (err error) {
	switch {
	case !d.cfg.KernelPaths:
	case old.kernelPaths != nil && old.fabric == d.fabric:
		d.kernelPaths = old.kernelPaths
	default:
		if d.kernelPaths, err = linux.ListenKernelPaths(d.Engine().ConfirmedPath); err == nil {
			go func() { warnOf(d.cfg.Log, "kernel_paths is off until a restart", d.kernelPaths.Wait()) }()
		}
	}
	return err
}

// takeCharge puts the Daemon's options into force on the parts that it may have borrowed.
func (d *Daemon) takeCharge() {
	if d.fabric != nil {
		d.fabric.configure(d.cfg, d.copier)
	}
	if d.control != nil {
		d.control.Use(control.Backend{
			Engine:      d.Engine(),
			Resolver:    d.NewResolver(d.cfg.Server.Upstream),
			Version:     d.cfg.Server.Version,
			Zone:        d.cfg.Server.Zone,
			DNS:         d.cfg.Server.Address,
			Simulated:   d.cfg.Simulate > 0,
			KernelPaths: d.cfg.KernelPaths,
			Takeover:    d.Takeover(),
		})
	}
}

// close stops the parts that other, which may be nil, does not have too.
func (d *Daemon) close(other *Daemon) {
	other = cmp.Or(other, new(Daemon))
	if d.kernelPaths != nil && d.kernelPaths != other.kernelPaths {
		warnOf(d.cfg.Log, "closing the listener for kernel paths", d.kernelPaths.Close())
	}
	if d.control != nil && d.control != other.control {
		warnOf(d.cfg.Log, "closing the control socket", d.control.Close())
	}
	if d.inventory != nil {
		d.stopInventory()
	}
	if d.fabric != nil && d.fabric != other.fabric {
		d.fabric.stop()
	}
}

// NewResolver returns a resolver on the engine and the inventory. upstream may be nil.
func (d *Daemon) NewResolver(upstream resolver.Upstream) *resolver.Resolver {
	return resolver.New(resolver.Config{Engine: d.Engine(), Inventory: d.inventory, Upstream: upstream, Log: d.cfg.Log})
}

// Ready reports whether lookups can be answered.
func (d *Daemon) Ready() bool { return d.fabric == nil || d.fabric.engine.Ready() == nil }

// Engine returns the engine, or nil under NoInterfaces.
func (d *Daemon) Engine() *ibarp.Engine {
	if d.fabric == nil {
		return nil
	}
	return d.fabric.engine
}

// Cluster returns the simulated cluster, or nil.
func (d *Daemon) Cluster() *simcluster.Cluster {
	if d.fabric == nil {
		return nil
	}
	return d.fabric.cluster
}

// Hardware returns the real host, or nil.
func (d *Daemon) Hardware() *linux.Host {
	if d.fabric == nil {
		return nil
	}
	return d.fabric.hardware
}

// Takeover returns the keeper of the real host's IPs, which may be off, or nil.
func (d *Daemon) Takeover() *takeover.Keeper {
	if d.fabric == nil {
		return nil
	}
	return d.fabric.keeper
}

// Inventory returns the watched files, or nil.
func (d *Daemon) Inventory() *inventory.Source { return d.inventory }

// KernelPaths returns the listener for the kernel's path queries, or nil.
func (d *Daemon) KernelPaths() *linux.KernelPaths { return d.kernelPaths }
