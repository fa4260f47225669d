package daemon

import (
	"cmp"

	"github.com/ibarp/coredns-ibarp/hw/linux"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/neighbours"
	"github.com/ibarp/coredns-ibarp/ibarp/simcluster"
	"github.com/ibarp/coredns-ibarp/ibarp/takeover"
	"github.com/ibarp/coredns-ibarp/ibarp/traps"
	"github.com/ibarp/coredns-ibarp/internal/state"
	"github.com/ibarp/coredns-ibarp/plugin/internal/dnssocket"
	"github.com/ibarp/coredns-ibarp/resolver"
	"github.com/ibarp/coredns-ibarp/resolver/control"
	"github.com/ibarp/coredns-ibarp/resolver/history"
	"github.com/ibarp/coredns-ibarp/resolver/inventory"
)

// A Daemon holds the running parts that one Corefile asks for. A part that the
// Corefile does not ask for is nil. No part is replaced after Start.
type Daemon struct {
	cfg Config

	state         *state.Folder
	fabric        *fabric
	inventory     *inventory.Source
	stopInventory func()
	control       *control.Server
	kernelPaths   *linux.KernelPaths
	copier        takeover.Kernel
	dnsSocket     *dnssocket.Server
	// memory is shared by all the resolvers of the process.
	memory *resolver.Memory

	// dnsHandler is nil until ServeDNSSocket is called. The registry's lock guards it.
	dnsHandler dnssocket.Handler
}

// open starts each part, or borrows it from old. At the first start, old is nil.
func (d *Daemon) open(old *Daemon) error {
	if old == nil {
		old = &Daemon{memory: resolver.NewMemory()}
	}
	d.memory = old.memory
	d.openState(old)
	if err := d.openCopier(old); err != nil {
		return &OptionError{"takeover", err}
	}
	if err := d.checkKernelARP(); err != nil {
		return &OptionError{"kernel_arp", err}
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
	d.openDNSSocket(old)
	return nil
}

// openState always borrows the old folder. applyOptions then points it at the new path.
func (d *Daemon) openState(old *Daemon) {
	d.state = old.state
	if d.state == nil {
		d.state = state.Open(d.stateDir(), d.cfg.Log)
	}
}

func (d *Daemon) stateDir() string { return cmp.Or(d.cfg.State, state.DefaultDir()) }

func (d *Daemon) openCopier(old *Daemon) error {
	if !d.cfg.Takeover {
		return nil
	}
	if old.copier != nil {
		d.copier = old.copier
		return nil
	}
	copier, err := linux.NewCopier(d.state)
	if err != nil {
		return err
	}
	d.copier = copier
	return nil
}

func (d *Daemon) checkKernelARP() error {
	if !d.cfg.KernelARP {
		return nil
	}
	return linux.CheckNeighbourAccess()
}

func (d *Daemon) openFabric(old *Daemon) error {
	if d.cfg.NoInterfaces {
		return nil
	}
	if old.fabric != nil && old.cfg.Simulate == d.cfg.Simulate && old.cfg.SimulateGPU == d.cfg.SimulateGPU {
		d.fabric = old.fabric
		return nil
	}
	var err error
	if d.cfg.Simulate > 0 {
		d.fabric, err = startSimulatedFabric(d.cfg, d.state)
	} else {
		d.fabric, err = startRealFabric(d.cfg, d.state)
	}
	return err
}

// openInventory never borrows the old inventory, so that a reload reads the files again.
func (d *Daemon) openInventory() error {
	cfg := inventory.Config{Files: d.cfg.Inventory, Log: d.cfg.Log}
	if cluster := d.Cluster(); cluster != nil {
		cfg.Hosts = string(cluster.HostsFile())
	}
	if len(cfg.Files) == 0 && cfg.Hosts == "" {
		return nil
	}
	source, err := inventory.Open(cfg)
	if err != nil {
		return err
	}
	d.inventory = source
	d.stopInventory = spawn(source.Run)
	return nil
}

func (d *Daemon) openControl(old *Daemon) error {
	if d.cfg.Control == "" {
		return nil
	}
	if d.cfg.Control == old.cfg.Control {
		d.control = old.control
		return nil
	}
	var err error
	d.control, err = control.Listen(d.cfg.Control, d.cfg.Log)
	return err
}

func (d *Daemon) openKernelPaths(old *Daemon) error {
	if !d.cfg.KernelPaths {
		return nil
	}
	if old.kernelPaths != nil && old.fabric == d.fabric {
		d.kernelPaths = old.kernelPaths
		return nil
	}
	listener, err := linux.ListenKernelPaths(d.Engine().ConfirmedPath)
	if err != nil {
		return err
	}
	d.kernelPaths = listener
	go func() {
		warnIfFailed(d.cfg.Log, "kernel_paths is off until a restart", listener.Wait())
	}()
	return nil
}

// applyOptions puts the Daemon's options into effect on the parts that it may have borrowed.
func (d *Daemon) applyOptions() {
	d.state.SetDir(d.stateDir())
	if d.fabric != nil {
		d.fabric.configure(d.cfg, d.copier)
		d.fabric.history.NameWith(d.NewResolver(d.cfg.Server.Upstream).NameOfPort)
	}
	for _, line := range d.unmatched() {
		d.cfg.Log.Warn(line.String())
	}
	if d.control != nil {
		d.control.Use(control.Backend{
			Engine:      d.Engine(),
			History:     d.History(),
			Simulator:   d.simulator(),
			Resolver:    d.NewResolver(d.cfg.Server.Upstream),
			Version:     d.cfg.Server.Version,
			Zone:        d.cfg.Server.Zone,
			OtherZones:  d.cfg.Server.OtherZones,
			DNS:         d.cfg.Server.Address,
			Simulated:   d.cfg.Simulate > 0,
			KernelPaths: d.cfg.KernelPaths,
			Takeover:    d.Takeover(),
			KernelARP:   d.KernelARP(),
			Traps:       d.Traps(),
			Unmatched:   d.unmatched,
		})
	}
	d.applyDNSHandler()
}

// close stops the Daemon's parts, except those that it shares with the Daemon that
// goes on running. If there is no such Daemon, survivor is nil.
func (d *Daemon) close(survivor *Daemon) {
	if survivor == nil {
		survivor = new(Daemon)
	}
	if d.dnsSocket != nil && d.dnsSocket != survivor.dnsSocket {
		warnIfFailed(d.cfg.Log, "closing the DNS socket", d.dnsSocket.Close())
	}
	if d.kernelPaths != nil && d.kernelPaths != survivor.kernelPaths {
		warnIfFailed(d.cfg.Log, "closing the listener for kernel paths", d.kernelPaths.Close())
	}
	if d.control != nil && d.control != survivor.control {
		warnIfFailed(d.cfg.Log, "closing the control socket", d.control.Close())
	}
	if d.inventory != nil {
		d.stopInventory()
	}
	if d.fabric != nil && d.fabric != survivor.fabric {
		d.fabric.stop()
	}
	if d.state != survivor.state {
		d.state.Close()
	}
}

// NewResolver returns a resolver that uses the Daemon's engine and inventory.
func (d *Daemon) NewResolver(upstream resolver.Upstream) *resolver.Resolver {
	return resolver.New(resolver.Config{
		Engine:    d.Engine(),
		Inventory: d.inventory,
		Upstream:  upstream,
		Memory:    d.memory,
		Log:       d.cfg.Log,
	})
}

// Ready reports whether lookups can be answered.
func (d *Daemon) Ready() bool {
	return d.fabric == nil || d.fabric.engine.Ready() == nil
}

// Engine returns the engine, or nil under NoInterfaces.
func (d *Daemon) Engine() *ibarp.Engine {
	if d.fabric == nil {
		return nil
	}
	return d.fabric.engine
}

// Cluster returns the simulated cluster, or nil if there is none.
func (d *Daemon) Cluster() *simcluster.Cluster {
	if d.fabric == nil {
		return nil
	}
	return d.fabric.cluster
}

func (d *Daemon) simulator() control.Simulator {
	if cluster := d.Cluster(); cluster != nil {
		return cluster
	}
	return nil
}

// History returns the recorder of events, or nil under NoInterfaces.
func (d *Daemon) History() *history.Recorder {
	if d.fabric == nil {
		return nil
	}
	return d.fabric.history
}

// Version returns the server's version.
func (d *Daemon) Version() string { return d.cfg.Server.Version }

// Hardware returns the real host, or nil if the Daemon uses no real interfaces.
func (d *Daemon) Hardware() *linux.Host {
	if d.fabric == nil {
		return nil
	}
	return d.fabric.hardware
}

// Takeover returns the keeper of this host's IPs, or nil if the Daemon uses no real
// interfaces. The keeper exists even while `takeover` is off.
func (d *Daemon) Takeover() *takeover.Keeper {
	if d.fabric == nil {
		return nil
	}
	return d.fabric.keeper
}

// Mender returns the mender of the kernel's neighbour table, or nil if the Daemon uses no real interfaces.
func (d *Daemon) Mender() *neighbours.Mender {
	if d.fabric == nil {
		return nil
	}
	return d.fabric.mender
}

// KernelARP returns the mender if it answers the kernel's requests, and otherwise nil.
func (d *Daemon) KernelARP() *neighbours.Mender {
	if !d.cfg.KernelARP {
		return nil
	}
	return d.Mender()
}

// Traps returns the subscriber to the SM's reports, or nil if `traps` is not for this node.
func (d *Daemon) Traps() *traps.Subscriber {
	if d.fabric == nil || !d.fabric.subscriber.IsOn() {
		return nil
	}
	return d.fabric.subscriber
}

// Inventory returns the watched inventory files, or nil if there are none.
func (d *Daemon) Inventory() *inventory.Source { return d.inventory }

// KernelPaths returns the listener for the kernel's path queries, or nil if it is off.
func (d *Daemon) KernelPaths() *linux.KernelPaths { return d.kernelPaths }
