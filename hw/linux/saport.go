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
	// routePatience is how long the SA may be silent before the way to it is read again.
	// It is short enough that the first retry finds an SM that has moved.
	routePatience = 200 * time.Millisecond
	// maxFailedWrites in a row show that the fault is ours, and no packet's bad luck.
	maxFailedWrites = 2
)

// QueryPath asks the SA for one path, with no Host. Its errors are those of hw.SA.
func QueryPath(ctx context.Context, q hw.PathQuery) (hw.Path, error) {
	port := newSAPort(machineTree(), q.Port, func() {})
	defer port.close()
	return port.client.QueryPath(ctx, q)
}

// An saPort is the SA client of one port, and its transport. It has the umad device open
// only while an answer may come, as an open one keeps its driver from being unloaded. So
// it also follows an adapter that is removed and comes back.
type saPort struct {
	tree     tree
	id       hw.PortID
	client   *sa.Client
	openUMAD func() (*umad, error)
	// rerouted is called when the way to the SA is found to have changed.
	rerouted func()
	readers  sync.WaitGroup
	// heard is set by each answer, and doubted by a sign of another SM.
	heard, doubted atomic.Bool

	// Only Send uses these, which the client calls one at a time.
	route                 saRoute
	routedAt, silentSince time.Time

	mu           sync.Mutex
	closed       bool
	device       *umad
	idle         *time.Timer
	failedWrites int
}

func newSAPort(t tree, id hw.PortID, rerouted func()) *saPort {
	p := &saPort{tree: t, id: id, rerouted: rerouted}
	p.openUMAD = func() (*umad, error) { return openUMAD(t, id) }
	p.client = sa.NewClient(p, sa.Config{})
	return p
}

// Send implements sa.Transport.
func (p *saPort) Send(datagram []byte) error {
	// This can hang with the adapter, so it holds no lock.
	routeErr := p.refreshRoute()
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.open(); err != nil {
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
	p.release(p.device)
	if p.failedWrites++; p.failedWrites >= maxFailedWrites {
		return fmt.Errorf("%w: the kernel refuses to send from port %v: %w", hw.ErrNoSAAccess, p.id, err)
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
	device, err := p.openUMAD()
	if err != nil {
		return err
	}
	release := func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.release(device)
	}
	p.device, p.idle = device, time.AfterFunc(sa.Lifetime, release)
	p.readers.Go(func() {
		defer release()
		device.read(func(datagram []byte) {
			p.heard.Store(true)
			p.client.Deliver(datagram)
		})
	})
	return nil
}

// refreshRoute reads the port, which costs firmware commands, only if the route is in doubt.
func (p *saPort) refreshRoute() error {
	if p.heard.Swap(false) || p.silentSince.IsZero() {
		p.silentSince = time.Now()
	}
	lifetime := portLifetime
	if time.Since(p.silentSince) >= routePatience {
		lifetime = routePatience
	}
	if !p.doubted.Swap(false) && time.Since(p.routedAt) < lifetime {
		return nil
	}
	route, err := p.tree.saRoute(p.id)
	if err != nil {
		p.routedAt = time.Time{}
		return err
	}
	if route != p.route && p.route != (saRoute{}) {
		p.rerouted()
	}
	p.route, p.routedAt = route, time.Now()
	return nil
}

// release closes a device, unless that has been done. The caller holds p.mu.
func (p *saPort) release(device *umad) {
	if device != nil && device == p.device {
		p.idle.Stop()
		device.close()
		p.device = nil
	}
}

// letGo closes the device until the next query.
func (p *saPort) letGo() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.release(p.device)
}

func (p *saPort) close() {
	p.mu.Lock()
	p.closed = true
	p.release(p.device)
	p.mu.Unlock()
	p.readers.Wait()
}
