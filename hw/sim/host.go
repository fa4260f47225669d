package sim

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A Host is one network namespace, with a kernel.
type Host struct {
	fabric     *Fabric
	name       string
	interfaces []*Interface
	// inbox is nil unless the host is being watched.
	inbox *inbox
	// neighbourWatcher is nil until WatchNeighbours is called.
	neighbourWatcher *neighbourWatcher
	// pathSource is nil unless a process answers the kernel's path queries.
	pathSource PathSource
	// ports leaves out those of other hosts, on which a container has its interfaces.
	ports        []*Port
	lastID       hw.InterfaceID
	crashed      bool
	stalledUntil time.Time
}

var _ hw.Host = (*Host)(nil)

// AddHost adds a host with no ports.
func (f *Fabric) AddHost() *Host { return &Host{fabric: f} }

// SetName puts a host name in the descriptions of its adapters.
func (h *Host) SetName(name string) {
	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	h.name = name
}

// Interfaces returns the host's interfaces, oldest first.
func (h *Host) Interfaces() []*Interface {
	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	return slices.Clone(h.interfaces)
}

// Backlog returns the number of reports that wait for the host's watcher.
func (h *Host) Backlog() int {
	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	if h.inbox == nil {
		return 0
	}
	h.inbox.mu.Lock()
	defer h.inbox.mu.Unlock()
	return len(h.inbox.reports)
}

// Crash cuts off the process that watches the host, as if it had been killed: it
// hears nothing more, and nothing that it sends gets out. The kernel lives on.
// The next call to Watch stands for a new process.
func (h *Host) Crash() {
	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	h.crashed = true
	h.detach()
}

// Stall stops the process that watches the host for a while, as SIGSTOP would. What it
// sends meanwhile is lost. So are the packets for it, as if its socket were full.
// The kernel goes on answering.
func (h *Host) Stall(d time.Duration) {
	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	h.stalledUntil = time.Now().Add(d)
}

// Watch implements hw.Watcher, and calls the observer from its own goroutine
// alone. A host has one watcher at a time.
func (h *Host) Watch(ctx context.Context, o hw.Observer) error {
	box, err := h.attach()
	if err != nil {
		return err
	}
	box.serve(ctx, o)

	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	if h.inbox == box {
		h.detach()
	}
	return nil
}

func (h *Host) attach() (*inbox, error) {
	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	if h.inbox != nil {
		return nil, errors.New("the simulated host is already being watched")
	}
	h.inbox = newInbox()
	h.crashed = false
	h.fabric.watched = append(h.fabric.watched, h)
	h.reportInterfaces()
	return h.inbox, nil
}

func (h *Host) detach() {
	if h.inbox != nil {
		h.inbox = nil
		h.fabric.watched = without(h.fabric.watched, h)
	}
}

// reportInterfaces tells the watcher of any change that it could see.
func (h *Host) reportInterfaces() {
	if h.inbox == nil {
		return
	}
	state := h.snapshot()
	if reflect.DeepEqual(state, h.inbox.reported) {
		return
	}
	h.inbox.reported = state
	forObserver := h.snapshot() // The observer may keep and change it.
	h.inbox.post(time.Now(), func(o hw.Observer) { o.InterfacesChanged(forObserver) })
}

// snapshot never returns nil, so that the first one counts as a change.
func (h *Host) snapshot() []hw.Interface {
	state := make([]hw.Interface, len(h.interfaces))
	for n, i := range h.interfaces {
		state[n] = i.snapshot()
	}
	return state
}

// Send implements hw.Link.
func (h *Host) Send(from hw.InterfaceID, to hw.Addr, arp []byte) error {
	if len(arp) > hw.MaxARPLen {
		return fmt.Errorf("an ARP packet of %d bytes is over the limit of %d", len(arp), hw.MaxARPLen)
	}
	i, isRunning, err := h.sender(from)
	if err != nil {
		return err
	}
	if len(arp) > i.mtu {
		return fmt.Errorf("sending %d bytes: %w", len(arp), hw.ErrMTU)
	}
	if isRunning {
		i.Send(to, arp)
	}
	return nil
}

// Solicit implements hw.Neighbours.
func (h *Host) Solicit(from hw.InterfaceID, ip netip.Addr) error {
	return h.solicit(from, ip, hw.Addr{})
}

func (h *Host) solicit(from hw.InterfaceID, ip netip.Addr, to hw.Addr) error {
	if !ip.Is6() || ip.Is4In6() {
		return fmt.Errorf("cannot solicit %v: it is not an IPv6 address", ip)
	}
	i, isRunning, err := h.sender(from)
	if err != nil {
		return err
	}
	if isRunning {
		i.solicit(ip, to)
	}
	return nil
}

// sender returns an interface, and whether the process that watches the host can send now.
func (h *Host) sender(id hw.InterfaceID) (_ *Interface, isRunning bool, _ error) {
	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	for _, i := range h.interfaces {
		if i.id == id {
			stalled := time.Now().Before(h.stalledUntil)
			return i, !h.crashed && !stalled, nil
		}
	}
	return nil, false, fmt.Errorf("the simulated host has no interface %d", id)
}

func (h *Host) holds(ip netip.Addr) bool {
	return slices.ContainsFunc(h.interfaces, func(i *Interface) bool { return i.holds(ip) })
}
