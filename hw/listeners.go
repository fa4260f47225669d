package hw

import (
	"net/netip"
	"slices"
)

// Listeners finds out where a host's programs wait for peers. It is called from one goroutine at a time.
type Listeners interface {
	// Listening returns the addresses at which something listens on one of the ports. An unspecified IP stands
	// for all. It may leave out a listener that peers cannot reach at one of the host's IPs that it is given.
	// It fails if listeners may be hidden from it.
	Listening(ports []uint16, ips []netip.Addr) ([]netip.AddrPort, error)
}

// ListensAt reports whether one of the listeners has a port at an IP, or at every IP.
func ListensAt(listeners []netip.AddrPort, port uint16, ip netip.Addr) bool {
	return slices.ContainsFunc(listeners, func(l netip.AddrPort) bool {
		return l.Port() == port && (l.Addr().IsUnspecified() || l.Addr() == ip)
	})
}
