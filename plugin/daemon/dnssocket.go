package daemon

import (
	"errors"
	"io/fs"

	"github.com/ibarp/coredns-ibarp/plugin/internal/dnssocket"
)

const dnsSocketFailure = "cannot open the DNS socket, so the NSS module does not reach this server"

// openDNSSocket only warns if it fails. The Corefile did not ask for this socket, and
// the server is still of use on its ports. The next reload tries again.
func (d *Daemon) openDNSSocket(old *Daemon) {
	if d.cfg.DNSSocket == "" {
		return
	}
	if old.dnsSocket != nil && old.cfg.DNSSocket == d.cfg.DNSSocket {
		d.dnsSocket = old.dnsSocket
		return
	}
	var err error
	d.dnsSocket, err = dnssocket.Listen(d.cfg.DNSSocket, d.cfg.Log)
	if d.cfg.Simulate > 0 && errors.Is(err, fs.ErrPermission) {
		return // Somebody is trying ibarp out without root, and does not need the socket.
	}
	warnIfFailed(d.cfg.Log, dnsSocketFailure, err)
}

// ServeDNSSocket gives the DNS socket's queries to a handler, from the time when the
// Daemon is current. It does nothing if the Daemon has no such socket.
func (d *Daemon) ServeDNSSocket(handler dnssocket.Handler) {
	registry.Lock()
	defer registry.Unlock()
	d.dnsHandler = handler
	if d == registry.current {
		d.applyDNSHandler()
	}
}

func (d *Daemon) applyDNSHandler() {
	if d.dnsSocket != nil && d.dnsHandler != nil {
		warnIfFailed(d.cfg.Log, dnsSocketFailure, d.dnsSocket.Serve(d.dnsHandler))
	}
}
