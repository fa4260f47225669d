package linux

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sa"
)

// routeLifetime spares a burst of queries the reading of sysfs, and is short
// enough that the first retry finds an SM that has moved.
const routeLifetime = 200 * time.Millisecond

// QueryPath asks the SA for one path, with no Host. Its errors are those of hw.SA.
func QueryPath(ctx context.Context, q hw.PathQuery) (hw.Path, error) {
	port := newSAPort(machineTree(), q.Port)
	defer port.close()
	return port.client.QueryPath(ctx, q)
}

// An saPort is the SA client of one port, and its transport. It opens the umad
// device on demand, and so follows an adapter that is removed and comes back.
type saPort struct {
	tree    tree
	id      hw.PortID
	client  *sa.Client
	readers sync.WaitGroup

	mu       sync.Mutex
	closed   bool
	device   *umad
	route    saRoute
	routedAt time.Time
}

func newSAPort(t tree, id hw.PortID) *saPort {
	p := &saPort{tree: t, id: id}
	p.client = sa.NewClient(p, sa.Config{})
	return p
}

// Send implements sa.Transport.
func (p *saPort) Send(datagram []byte) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.open(); err != nil {
		return err
	}
	err := p.refreshRoute()
	if err == nil {
		err = p.device.send(p.route, datagram)
	}
	if err != nil {
		p.release(p.device)
	}
	return err
}

func (p *saPort) open() error {
	if p.closed {
		return fmt.Errorf("%w: %w", hw.ErrNoSAAccess, os.ErrClosed)
	}
	if p.device != nil {
		return nil
	}
	device, err := openUMAD(p.tree, p.id)
	if err != nil {
		return err
	}
	p.device = device
	p.readers.Go(func() {
		device.read(p.client.Deliver)
		p.mu.Lock()
		defer p.mu.Unlock()
		p.release(device)
	})
	return nil
}

func (p *saPort) refreshRoute() error {
	if time.Since(p.routedAt) < routeLifetime {
		return nil
	}
	route, err := p.tree.saRoute(p.id)
	if err == nil {
		p.route, p.routedAt = route, time.Now()
	}
	return err
}

// release closes a device, unless that has been done. The caller holds p.mu.
func (p *saPort) release(device *umad) {
	if device != nil && device == p.device {
		device.close()
		p.device = nil
	}
}

func (p *saPort) close() {
	p.mu.Lock()
	p.closed = true
	p.release(p.device)
	p.mu.Unlock()
	p.readers.Wait()
}
