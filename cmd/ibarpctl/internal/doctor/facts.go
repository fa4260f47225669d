package doctor

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"sync"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/linux"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// A Machine is what can be learned of a host without a server.
type Machine struct {
	Interfaces     func() ([]hw.Interface, error)
	Ports          func() ([]hw.Port, error)
	CheckRawAccess func() error
	QueryPath      func(context.Context, hw.PathQuery) (hw.Path, error)
	IbacmRunning   func() bool
	CheckSubnets   func() ([]linux.SubnetCheck, error)
	ReceiveBuffer  func() (granted, wanted int)
	BoundListeners func() ([]linux.Listener, error)
	// Root holds /proc and /sys.
	Root fs.FS
}

// ThisMachine returns the real one.
func ThisMachine() Machine {
	return Machine{
		Interfaces: linux.Interfaces, Ports: linux.Ports, CheckRawAccess: linux.CheckRawAccess, QueryPath: linux.QueryPath,
		CheckSubnets: linux.CheckSubnets, ReceiveBuffer: linux.ReceiveBuffer, BoundListeners: linux.BoundListeners, Root: os.DirFS("/"),
		IbacmRunning: func() bool {
			_, err := os.Stat("/run/ibacm-unix.sock")
			return err == nil
		},
	}
}

// Facts are all that a diagnosis rests on.
type Facts struct {
	Socket string
	// Status is nil if the server did not answer, and ServerErr then says why.
	Status    *api.Status
	ServerErr error

	// Interfaces and Probes are the server's, or this process's own if there is none.
	Interfaces    []api.Interface
	InterfacesErr error
	Probes        map[string]api.Probe
	Ports         []hw.Port
	RawAccessErr  error
	IbacmRunning  bool
	// EthernetRDMA names an RDMA device with an Ethernet port, if there is one.
	EthernetRDMA string

	// Kernel is nil if Interfaces are not in this process's network namespace.
	Kernel    *Kernel
	Crossings []*Crossing
	// Listeners are looked for only under takeover.
	Listeners    []linux.Listener
	ListenersErr error

	// ResolverErr says why the host's resolver does not lead to Zone. Gather leaves both to its caller.
	Zone        string
	ResolverErr error
	// ThroughNSS says that nsswitch.conf names the module.
	ThroughNSS bool
}

// Gather asks the server at socket, or else the machine itself.
func Gather(ctx context.Context, socket string, m Machine) *Facts {
	f := &Facts{Socket: socket, Probes: map[string]api.Probe{}}
	f.ServerErr = api.Call(ctx, socket, api.Request{Op: api.OpStatus}, f.take)
	switch {
	case f.Status == nil:
		f.examine(ctx, m)
	case f.Status.Engine != nil:
		f.Interfaces = f.Status.Engine.Interfaces
		f.ServerErr = api.Call(ctx, socket, api.Request{Op: api.OpProbe}, f.take)
	}
	f.Ports, _ = m.Ports() // those that can be read are enough to tell a missing driver from a missing adapter
	f.IbacmRunning, f.EthernetRDMA = m.IbacmRunning(), ethernetRDMA(m.Root)
	if f.Status == nil || !f.Simulated() && f.isBesideServer(m) {
		f.Kernel = readKernel(m)
		f.Crossings = f.crossings(ctx, m)
	}
	if f.Status != nil && f.Status.Takeover != nil && f.Status.Takeover.On {
		f.Listeners, f.ListenersErr = m.BoundListeners()
	}
	return f
}

// isBesideServer reports whether this process sees an interface of the server's. A control
// socket is a file, and so can be reached from another network namespace.
func (f *Facts) isBesideServer(m Machine) bool {
	own, _ := m.Interfaces() // with none, the checks are skipped
	return slices.ContainsFunc(own, func(i hw.Interface) bool {
		return slices.ContainsFunc(f.Interfaces, func(served api.Interface) bool {
			return served.GID == i.Addr.GID && served.QPN == i.Addr.QPN
		})
	})
}

func (f *Facts) take(reply api.Reply) error {
	if reply.Status != nil {
		f.Status = reply.Status
	}
	if reply.Probe != nil {
		f.Probes[reply.Probe.Interface] = *reply.Probe
	}
	return nil
}

func (f *Facts) examine(ctx context.Context, m Machine) {
	f.RawAccessErr = m.CheckRawAccess()
	var interfaces []hw.Interface
	interfaces, f.InterfacesErr = m.Interfaces()

	var mu sync.Mutex
	var probing sync.WaitGroup
	for _, i := range interfaces {
		f.Interfaces = append(f.Interfaces, api.InterfaceOf(&i))
		if i.Port.State == hw.PortActive {
			probing.Go(func() {
				probe := probeSA(ctx, m, &i)
				mu.Lock()
				defer mu.Unlock()
				f.Probes[i.Name] = probe
			})
		}
	}
	probing.Wait()
}

// probeSA asks for the path from a port to itself. "No records" is an answer too.
func probeSA(ctx context.Context, m Machine, i *hw.Interface) api.Probe {
	probe := api.Probe{Interface: i.Name}
	_, err := m.QueryPath(ctx, hw.PathQuery{Port: i.Port.ID, SGID: i.Addr.GID, DGID: i.Addr.GID, PKey: i.PKey})
	if err != nil && !errors.Is(err, hw.ErrNoPath) {
		probe.SAError, probe.NoSAAccess = err.Error(), errors.Is(err, hw.ErrNoSAAccess)
	}
	return probe
}

// Simulated reports whether the server's fabric is not this host's.
func (f *Facts) Simulated() bool { return f.Status != nil && f.Status.Simulated }
