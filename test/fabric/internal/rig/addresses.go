package rig

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"sync/atomic"

	"github.com/vishvananda/netlink"
)

// Holds returns a check that these interfaces of the host, and no others, have an IP.
func (n *Namespace) Holds(ip string, names ...string) func() error {
	return func() error {
		var holders []string
		Must(n.t, n.inside(func() (err error) {
			holders, err = interfacesWith(ip)
			return err
		}))
		if !slices.Equal(holders, names) {
			return fmt.Errorf("%s has %s on %q, want %q", n.Name, ip, holders, names)
		}
		return nil
	}
}

// interfacesWith returns the sorted names of the interfaces that have an IP, in the thread's namespace.
func interfacesWith(ip string) ([]string, error) {
	addrs, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
	for errors.Is(err, netlink.ErrDumpInterrupted) { // an address changed while the kernel listed them
		addrs, err = netlink.AddrList(nil, netlink.FAMILY_ALL)
	}
	if err != nil {
		return nil, err
	}

	var names []string
	for _, addr := range addrs {
		if addr.IP.String() != ip {
			continue
		}
		link, err := net.InterfaceByIndex(addr.LinkIndex)
		if err != nil {
			return nil, err
		}
		names = append(names, link.Name)
	}
	slices.Sort(names)
	return names, nil
}

// CountRemovals returns a function that tells how many addresses the host has lost since this call.
func (n *Namespace) CountRemovals() func() int {
	n.t.Helper()
	updates := make(chan netlink.AddrUpdate)
	done := make(chan struct{})
	Must(n.t, netlink.AddrSubscribeAt(n.handle, updates, done))
	n.t.Cleanup(func() { close(done) })

	var removals atomic.Int64
	go func() {
		for update := range updates {
			if !update.NewAddr {
				removals.Add(1)
			}
		}
	}()
	return func() int { return int(removals.Load()) }
}

// ShareSubnet moves ib1 into the subnet of ib0: to 10.0.0.101 on host a, 10.0.0.102 on b, and so on.
func (h *Host) ShareSubnet() {
	h.t.Helper()
	second := h.IB[1]
	second.IP = fmt.Sprint("10.0.0.", 101+second.Port.hca)
	h.IP("addr flush dev "+second.Name, "addr add "+second.IP+"/24 dev "+second.Name)
}
