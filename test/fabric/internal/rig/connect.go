package rig

import (
	"fmt"
	"io"
	"net"
	"time"

	"github.com/miekg/dns"
)

// ShareSubnet moves ib1 into the subnet of ib0: to 10.0.0.101 on host a, 10.0.0.102 on b, and so on.
func (h *Host) ShareSubnet() {
	h.t.Helper()
	second := h.IB[1]
	second.IP = fmt.Sprint("10.0.0.", 101+second.Port.hca)
	h.IP("addr flush dev "+second.Name, "addr add "+second.IP+"/24 dev "+second.Name)
}

// DialTCP makes one attempt to connect to a peer at the address that the host's daemon gives for a name.
func (h *Host) DialTCP(peer *Host, name string, limit time.Duration) error {
	h.t.Helper()
	ips, err := h.values(name, dns.TypeA)
	if err != nil || len(ips) == 0 {
		h.t.Fatalf("%s has no address for %s: %v", h.Name, name, err)
	}
	var listener net.Listener
	Must(h.t, peer.inside(func() (err error) {
		listener, err = net.Listen("tcp4", ":0")
		return err
	}))
	defer listener.Close()
	_, port, _ := net.SplitHostPort(listener.Addr().String())

	var conn io.Closer
	if err := h.inside(func() (err error) {
		conn, err = net.DialTimeout("tcp4", net.JoinHostPort(ips[0], port), limit)
		return err
	}); err != nil {
		return err
	}
	return conn.Close()
}

// Socket returns the path of the host's control socket.
func (h *Host) Socket() string { return h.socket() }
