package linux

import (
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sa"
)

const (
	// routePatience is how long the SA may be silent before the route to it is read again.
	// It is short enough for the first retry to find an SM that has moved.
	routePatience = 200 * time.Millisecond
	// maxFailedWrites in a row show that the kernel refuses this process, and not just one packet.
	maxFailedWrites = 2
)

// QueryPath asks the SA for one path, without a Host. Its errors are those of hw.SA.
func QueryPath(ctx context.Context, q hw.PathQuery) (hw.Path, error) {
	port := newSAPort(machineTree(), q.Port, func() {})
	defer port.close()
	return port.client.QueryPath(ctx, q)
}

// An saPort is the SA client of one port, and that client's transport.
//
// It keeps the umad device open only while an answer may come, because an open device keeps its
// driver from being unloaded. Opening it afresh also follows an adapter that is removed and comes back.
type saPort struct {
	tree     tree
	id       hw.PortID
	client   *sa.Client
	openUMAD func() (*umad, error)
	// rerouted is called when the route to the SA is found to have changed.
	rerouted func()
	readers  sync.WaitGroup
	// answered is set by each answer, and routeInDoubt by each change of the port. Send clears both.
	answered, routeInDoubt atomic.Bool

	// Only Send uses these. The client makes one call of it at a time.
	route       saRoute
	routeReadAt time.Time
	silentSince time.Time

	mu     sync.Mutex
	closed bool
	// device is nil while it is not open. The idle timer closes it.
	device       *umad
	idle         *time.Timer
	failedWrites int
}

func newSAPort(t tree, id hw.PortID, rerouted func()) *saPort {
	p := &saPort{tree: t, id: id, rerouted: rerouted}
	p.openUMAD = func() (*umad, error) { return openUMAD(t, id, queryAgent) }
	p.client = sa.NewClient(p, sa.Config{})
	return p
}

// Send implements sa.Transport.
func (p *saPort) Send(datagram []byte) error {
	// Reading the route can hang with the adapter, so it is done without the lock.
	routeErr := p.refreshRoute()

	p.mu.Lock()
	defer p.mu.Unlock()
	// An error from the device comes first, because it tells the caller that there is no access at all.
	if err := p.openDevice(); err != nil {
		return err
	}
	p.idle.Reset(sa.Lifetime)
	if routeErr != nil {
		return routeErr
	}

	err := p.device.send(p.route, datagram)
	if err == nil {
		p.failedWrites = 0
		return nil
	}
	p.closeDeviceLocked()
	p.failedWrites++
	if p.failedWrites >= maxFailedWrites {
		return fmt.Errorf("%w: the kernel refuses to send from port %v: %w", hw.ErrNoSAAccess, p.id, err)
	}
	return err
}

// openDevice opens the umad device and starts its reader, unless it is open. The caller holds p.mu.
func (p *saPort) openDevice() error {
	if p.closed {
		return fmt.Errorf("%w: %w", hw.ErrNoSAAccess, os.ErrClosed)
	}
	if p.device != nil {
		return nil
	}
	device, err := p.openUMAD()
	if err != nil {
		return err
	}
	closeIfCurrent := func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.device == device {
			p.closeDeviceLocked()
		}
	}
	p.device = device
	p.idle = time.AfterFunc(sa.Lifetime, closeIfCurrent)
	p.readers.Go(func() {
		defer closeIfCurrent()
		device.read(p.deliver)
	})
	return nil
}

func (p *saPort) deliver(datagram []byte) {
	p.answered.Store(true)
	p.client.Deliver(datagram)
}

// refreshRoute reads the route to the SA if it is old or in doubt. Each reading costs commands to the adapter's firmware.
func (p *saPort) refreshRoute() error {
	answered := p.answered.Swap(false)
	if answered || p.silentSince.IsZero() {
		p.silentSince = time.Now()
	}
	maxAge := portLifetime
	if time.Since(p.silentSince) >= routePatience {
		maxAge = routePatience
	}
	inDoubt := p.routeInDoubt.Swap(false)
	if !inDoubt && time.Since(p.routeReadAt) < maxAge {
		return nil
	}

	route, err := p.tree.saRoute(p.id)
	if err != nil {
		p.routeReadAt = time.Time{}
		return err
	}
	hadRoute := p.route != saRoute{}
	if hadRoute && route != p.route {
		p.rerouted()
	}
	p.route = route
	p.routeReadAt = time.Now()
	return nil
}

// closeDevice closes the umad device. The next query opens it again.
func (p *saPort) closeDevice() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closeDeviceLocked()
}

func (p *saPort) closeDeviceLocked() {
	if p.device == nil {
		return
	}
	p.idle.Stop()
	p.device.close()
	p.device = nil
}

// close closes the umad device for good, and waits for its reader.
func (p *saPort) close() {
	p.mu.Lock()
	p.closed = true
	p.closeDeviceLocked()
	p.mu.Unlock()
	p.readers.Wait()
}
