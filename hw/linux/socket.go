package linux

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/mdlayher/socket"
	"golang.org/x/sys/unix"
)

// CheckRawAccess returns nil if this process may send and receive ARP. Otherwise the error says how to allow it.
func CheckRawAccess() error {
	s, err := openSender()
	if err == nil {
		s.close()
	}
	return err
}

// needsCapability adds to a permission error how to grant the capability. It returns any other error unchanged.
func needsCapability(err error, capability string) error {
	if !errors.Is(err, os.ErrPermission) {
		return err
	}
	return fmt.Errorf("%w: this needs %[2]s; grant it with AmbientCapabilities=%[2]s in a systemd unit, "+
		"with --cap-add=%[2]s for a container, or with `setcap %[2]s+ep PROGRAM`", err, capability)
}

// A rawSocket is a packet or ICMPv6 socket. Sending never blocks, and only one goroutine may receive.
type rawSocket struct {
	conn   *socket.Conn
	closed chan struct{}
}

// openSender opens a packet socket that receives nothing.
func openSender() (rawSocket, error) {
	return openSocket(unix.AF_PACKET, unix.SOCK_RAW, 0, func(*socket.Conn) error { return nil })
}

func openSocket(family, kind, protocol int, configure func(*socket.Conn) error) (rawSocket, error) {
	conn, err := socket.Socket(family, kind, protocol, "raw", nil)
	if err != nil {
		return rawSocket{}, needsCapability(fmt.Errorf("opening a raw socket: %w", err), "CAP_NET_RAW")
	}
	if err := configure(conn); err != nil {
		_ = conn.Close()
		return rawSocket{}, fmt.Errorf("setting up a raw socket: %w", err)
	}
	return rawSocket{conn: conn, closed: make(chan struct{})}, nil
}

func (s rawSocket) sendTo(b []byte, to unix.Sockaddr) error {
	raw, err := s.conn.SyscallConn()
	if err != nil {
		return err
	}
	var sendErr error
	err = raw.Control(func(fd uintptr) { sendErr = unix.Sendto(int(fd), b, unix.MSG_DONTWAIT, to) })
	return errors.Join(err, sendErr)
}

// receive waits for a datagram, and returns false once the socket is closed. It goes on
// waiting after any other error, such as the one that the kernel gives when the interface goes down.
func (s rawSocket) receive(buffer, control []byte) (d datagram, ok bool) {
	for {
		n, controlLen, flags, from, err := s.conn.Recvmsg(context.Background(), buffer, control, 0)
		if err == nil {
			return datagram{data: buffer[:n], control: control[:controlLen], from: from, truncated: flags&unix.MSG_TRUNC != 0}, true
		}
		select {
		case <-s.closed:
			return datagram{}, false
		case <-time.After(time.Millisecond):
		}
	}
}

type datagram struct {
	data, control []byte
	from          unix.Sockaddr
	truncated     bool
}

func (s rawSocket) close() {
	close(s.closed)
	_ = s.conn.Close()
}
