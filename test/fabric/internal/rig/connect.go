package rig

import (
	"errors"
	"io"
	"net"
	"time"

	"github.com/miekg/dns"
)

// DialTCP makes one attempt to connect to a peer, at the address that the host's daemon gives for a name.
func (h *Host) DialTCP(peer *Host, name string, limit time.Duration) error {
	h.t.Helper()
	ips, err := h.values(name, dns.TypeA)
	if err != nil || len(ips) == 0 {
		h.t.Fatalf("%s has no address for %s: %v", h.Name, name, err)
	}
	listener := peer.listen("tcp4", ":0")
	defer listener.Close()
	_, port, err := net.SplitHostPort(listener.Addr().String())
	Must(h.t, err)

	return h.inside(func() error {
		conn, err := net.DialTimeout("tcp4", net.JoinHostPort(ips[0], port), limit)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// ListenTCP listens at an address, and accepts nothing. It stops when the listener is closed or the test ends.
func (h *Host) ListenTCP(address string) net.Listener {
	h.t.Helper()
	listener := h.listen("tcp", address)
	h.t.Cleanup(func() { listener.Close() })
	return listener
}

// DialEcho opens a TCP connection to a peer's IP, on which the peer sends back all that it gets.
func (h *Host) DialEcho(peer *Host, ip string) net.Conn {
	t := h.t
	t.Helper()
	listener := peer.listen("tcp", net.JoinHostPort(ip, "0"))
	defer listener.Close()
	near, err := h.dial("tcp", listener.Addr().String())
	Must(t, err)
	far, err := listener.Accept()
	Must(t, err)

	go func() { _, _ = io.Copy(far, far) }() // ends when the connection is closed
	t.Cleanup(func() { Must(t, errors.Join(near.Close(), far.Close())) })
	return near
}
