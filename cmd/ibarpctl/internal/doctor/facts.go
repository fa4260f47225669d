package doctor

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/linux"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// Facts holds everything that the checks look at.
type Facts struct {
	Socket string
	// Status is nil if the server did not answer, and ServerErr then says why.
	Status    *api.Status
	ServerErr error

	// Interfaces and Probes come from the server. If there is no server, this process finds them itself.
	Interfaces    []api.Interface
	InterfacesErr error
	Probes        map[string]api.Probe
	Ports         []hw.Port
	RawAccessErr  error
	IbacmRunning  bool
	// EthernetRDMA names an RDMA device with an Ethernet port, if there is one.
	EthernetRDMA string

	// Kernel is nil if Interfaces are not in this process's network namespace.
	Kernel *Kernel
	// RailPairs has the pairs of local ports that share an IP subnet.
	RailPairs []*RailPair
	// Listeners are looked for only under takeover.
	Listeners    []linux.Listener
	ListenersErr error

	// Gather leaves these two to its caller.
	Zone     string
	Resolver Resolver
}

// Gather collects the facts from the server at socket, or from the machine itself if no server answers.
func Gather(ctx context.Context, socket string, m Machine) *Facts {
	f := &Facts{Socket: socket, Probes: map[string]api.Probe{}}
	f.ServerErr = api.Call(ctx, socket, api.Request{Op: api.OpStatus}, f.takeReply)
	switch {
	case f.Status == nil:
		f.examineMachine(ctx, m)
	case f.Status.Engine != nil:
		f.Interfaces = f.Status.Engine.Interfaces
		f.ServerErr = api.Call(ctx, socket, api.Request{Op: api.OpProbe}, f.takeReply)
	}
	// The ports that can be read are enough to tell a missing driver from a missing adapter.
	f.Ports, _ = m.Ports()
	f.IbacmRunning = m.IbacmRunning()
	f.EthernetRDMA = ethernetRDMA(m.Root)
	if f.seesInterfaces(m) {
		f.Kernel = readKernel(m)
		f.RailPairs = f.railPairs(ctx, m)
	}
	if f.Status != nil && f.Status.Takeover != nil && f.Status.Takeover.On {
		f.Listeners, f.ListenersErr = m.BoundListeners()
	}
	return f
}

// seesInterfaces reports whether this process is in the network namespace of f.Interfaces.
// It need not be, because a control socket is a file that any namespace can reach.
func (f *Facts) seesInterfaces(m Machine) bool {
	if f.Status == nil {
		return true
	}
	if f.Simulated() {
		return false
	}
	own, _ := m.Interfaces() // If they cannot be listed, the kernel's checks are skipped.
	for _, i := range own {
		isSame := func(served api.Interface) bool { return served.GID == i.Addr.GID && served.QPN == i.Addr.QPN }
		if slices.ContainsFunc(f.Interfaces, isSame) {
			return true
		}
	}
	return false
}

func (f *Facts) takeReply(reply api.Reply) error {
	if reply.Status != nil {
		f.Status = reply.Status
	}
	if reply.Probe != nil {
		f.Probes[reply.Probe.Interface] = *reply.Probe
	}
	return nil
}

// examineMachine finds the interfaces and probes the SA, as a server would have.
func (f *Facts) examineMachine(ctx context.Context, m Machine) {
	f.RawAccessErr = m.CheckRawAccess()
	interfaces, err := m.Interfaces()
	f.InterfacesErr = err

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

// probeSA asks the SA for the path from a port to itself. An SA that says "no records" has answered too.
func probeSA(ctx context.Context, m Machine, i *hw.Interface) api.Probe {
	probe := api.Probe{Interface: i.Name}
	_, err := m.QueryPath(ctx, hw.PathQuery{Port: i.Port.ID, SGID: i.Addr.GID, DGID: i.Addr.GID, PKey: i.PKey})
	if err != nil && !errors.Is(err, hw.ErrNoPath) {
		probe.SAError = err.Error()
		probe.NoSAAccess = errors.Is(err, hw.ErrNoSAAccess)
	}
	return probe
}

// Simulated reports whether the server uses the simulator in place of this host's fabric.
func (f *Facts) Simulated() bool { return f.Status != nil && f.Status.Simulated }
