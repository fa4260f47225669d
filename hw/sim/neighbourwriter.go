package sim

import (
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
)

var _ hw.NeighbourWriter = (*Host)(nil)

// Intercept implements hw.NeighbourWriter. It does nothing for a process that has crashed.
func (h *Host) Intercept(interfaces []hw.Interface, on bool) error {
	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	if h.crashed {
		return nil
	}
	for _, i := range h.interfaces {
		i.intercepted = on && slices.ContainsFunc(interfaces, func(listed hw.Interface) bool { return listed.ID == i.id })
		if i.intercepted {
			continue
		}
		for ip, n := range i.neighbours.entries {
			if n.Supplied {
				i.neighbours.remove(ip)
			}
		}
	}
	return nil
}

// WriteNeighbour implements hw.NeighbourWriter.
func (h *Host) WriteNeighbour(on hw.InterfaceID, ip netip.Addr, addr hw.Addr) error {
	return h.changeNeighbours(on, func(i *Interface) {
		i.neighbours.write(hw.NeighbourEntry{Interface: on, IP: ip, Addr: addr, Supplied: true})
	})
}

// RemoveNeighbour implements hw.NeighbourWriter.
func (h *Host) RemoveNeighbour(on hw.InterfaceID, ip netip.Addr) error {
	return h.changeNeighbours(on, func(i *Interface) { i.neighbours.remove(ip) })
}

func (h *Host) changeNeighbours(on hw.InterfaceID, change func(*Interface)) error {
	i, isRunning, err := h.sender(on)
	if err != nil || !isRunning {
		return err
	}
	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	change(i)
	return nil
}

// Intercepted reports whether the kernel asks user space before it broadcasts.
func (i *Interface) Intercepted() bool {
	i.host.fabric.mu.Lock()
	defer i.host.fabric.mu.Unlock()
	return i.intercepted
}
