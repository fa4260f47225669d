package rig

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/vishvananda/netlink"
)

// Holds returns a check that these interfaces of the host, and no others, have an IP.
func (h *Host) Holds(ip string, names ...string) func() error {
	return func() error {
		var holders []string
		Must(h.t, h.inside(func() error {
			addrs, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
			for errors.Is(err, netlink.ErrDumpInterrupted) {
				addrs, err = netlink.AddrList(nil, netlink.FAMILY_ALL)
			}
			for _, addr := range addrs {
				if addr.IP.String() == ip {
					link, _ := net.InterfaceByIndex(addr.LinkIndex)
					holders = append(holders, link.Name)
				}
			}
			return err
		}))
		if slices.Sort(holders); !slices.Equal(holders, names) {
			return fmt.Errorf("%s has %s on %q, want %q", h.Name, ip, holders, names)
		}
		return nil
	}
}

// CountRemovals returns a function that tells how many addresses the host has lost since.
func (h *Host) CountRemovals() func() int {
	h.t.Helper()
	updates, done := make(chan netlink.AddrUpdate), make(chan struct{})
	Must(h.t, netlink.AddrSubscribeAt(h.namespace, updates, done))
	h.t.Cleanup(func() { close(done) })
	var mu sync.Mutex
	removals := 0
	go func() {
		for update := range updates {
			mu.Lock()
			if !update.NewAddr {
				removals++
			}
			mu.Unlock()
		}
	}()
	return func() int {
		mu.Lock()
		defer mu.Unlock()
		return removals
	}
}

// Setting reads a file below the host's /proc/sys.
func (h *Host) Setting(name string) string {
	h.t.Helper()
	var value []byte
	Must(h.t, h.inside(func() (err error) {
		value, err = os.ReadFile("/proc/sys/" + name)
		return err
	}))
	return strings.TrimSpace(string(value))
}
