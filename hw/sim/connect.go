package sim

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

// This file is rdma_cm: what the kernel does when an unmodified program connects to an IP.

// Linux's defaults for mcast_solicit and retrans_time.
const (
	broadcastTries = 3
	retransTime    = time.Second
)

// Connect fails with one of these.
var (
	ErrNoAddress = errors.New("nobody has answered for the IP")
	ErrNoRoute   = errors.New("the SA has given no path")
	ErrRejected  = errors.New("the port at the end of the path does not have the IP")
)

// A PathSource answers the kernel's path queries, or returns false to leave one to the SA.
type PathSource func(context.Context, hw.PathQuery) (hw.Path, bool)

// ServeKernelPaths has the kernel ask a source for each connection's path. Nil ends that.
func (h *Host) ServeKernelPaths(source PathSource) {
	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	h.pathSource = source
}

// Connect resolves an IP's address and then its path, as rdma_cm does, and returns the interface that accepts.
// Like Linux, it takes any entry of the neighbour table at its word. Unlike Linux, it waits for a slow SA however long that takes.
func (i *Interface) Connect(ip netip.Addr) (*Interface, error) {
	addr, err := connection{i}.resolveAddress(ip)
	if err != nil {
		return nil, err
	}
	path, err := connection{i}.resolveRoute(addr.GID)
	if err != nil {
		return nil, err
	}
	f := i.host.fabric
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, holder := range f.holders[keyOf(ip)] {
		isAtPathsEnd := holder.port.gid() == path.DGID && holder.port.hasLID(path.DLID)
		if isAtPathsEnd && i.reaches(holder) {
			return holder, nil
		}
	}
	return nil, ErrRejected
}

// A connection is one attempt of rdma_cm, from an interface.
type connection struct{ *Interface }

func (c connection) resolveAddress(ip netip.Addr) (hw.Addr, error) {
	resolved, isIntercepted := c.neighbours.want(ip)
	if resolved == nil {
		return c.Neighbour(ip), nil
	}
	for try := range broadcastTries + 1 {
		switch {
		case try == 0 && !isIntercepted:
			continue
		case try == 0: // The table has asked user space.
		case ip.Is4():
			c.KernelRequest(ip)
		default:
			c.solicit(ip, hw.Addr{})
		}
		select {
		case <-resolved:
			return c.Neighbour(ip), nil
		case <-time.After(retransTime):
		}
	}
	return hw.Addr{}, ErrNoAddress
}

// want returns nil if the table has the IP's address. Otherwise it returns a channel that is closed when that comes.
func (t *neighbourTable) want(ip netip.Addr) (resolved <-chan struct{}, isIntercepted bool) {
	t.iface.host.fabric.mu.Lock()
	defer t.iface.host.fabric.mu.Unlock()
	n := t.entries[ip]
	if n.HasAddr() {
		return nil, false
	}
	if n.resolved == nil {
		n = neighbour{NeighbourEntry: hw.NeighbourEntry{Interface: t.iface.id, IP: ip}, resolved: make(chan struct{})}
	}
	if t.entries == nil {
		t.entries = map[netip.Addr]neighbour{}
	}
	t.entries[ip] = n
	if t.iface.intercepted {
		t.iface.host.tellNeighbourWatcher(func(o hw.NeighbourObserver) { o.NeighbourWanted(t.iface.id, ip) })
	}
	return n.resolved, t.iface.intercepted
}

func (c connection) resolveRoute(to hw.GID) (hw.Path, error) {
	f := c.host.fabric
	f.mu.Lock()
	source := c.host.pathSource
	q := hw.PathQuery{Port: c.port.id(), SGID: c.port.gid(), DGID: to, PKey: c.pkey}
	isServed := source != nil && !c.host.crashed
	f.mu.Unlock()
	if isServed {
		if path, ok := source(context.Background(), q); ok {
			return path, nil
		}
	}

	f.mu.Lock()
	rail := c.port.rail
	rail.sa.kernelQueries++
	path, exists := pathBetween(c.port, rail.portAt(to), c.pkey)
	due, isAnswered := rail.askSA(time.Now())
	f.mu.Unlock()
	if !isAnswered {
		time.Sleep(retransTime)
		return hw.Path{}, ErrNoRoute
	}
	time.Sleep(time.Until(due))
	if !exists {
		return hw.Path{}, ErrNoRoute
	}
	return path, nil
}
