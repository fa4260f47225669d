// Package dnsask sends a query to the server's DNS socket. Package dnssocket describes the protocol.
package dnsask

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
	"time"
)

const (
	// DefaultSocket is where the host's main server listens.
	DefaultSocket = "/run/ibarp/dns.sock"
	// MaxReply is the size that a query should offer in EDNS, since the socket has no TCP to fall back on.
	MaxReply = 1<<16 - 1

	// timeout is longer than the 2 s for which the server lets a lookup wait.
	timeout = 3 * time.Second
	// busyPause is the wait before a query that the socket has turned away is sent again.
	busyPause = 20 * time.Millisecond
)

// ErrBusy says that the server has turned a query away for as long as it was tried.
var ErrBusy = errors.New("this user has too many lookups under way")

var replyBuffers = sync.Pool{New: func() any { return new([MaxReply]byte) }}

// Exchange takes a packed query, and returns the packed reply.
// It waits its turn if this user has too many lookups under way, as the NSS module does.
func Exchange(ctx context.Context, socket string, query []byte) ([]byte, error) {
	deadline := time.Now().Add(timeout)
	for time.Now().Before(deadline) {
		reply, err := exchangeOnce(ctx, socket, query)
		if !isTurnedAway(err) {
			return reply, err
		}
		time.Sleep(busyPause)
	}
	return nil, ErrBusy
}

func isTurnedAway(err error) bool {
	closedEarly := errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
	queueIsFull := errors.Is(err, syscall.EAGAIN)
	return closedEarly || queueIsFull
}

func exchangeOnce(ctx context.Context, socket string, query []byte) ([]byte, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unixpacket", socket)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stop()
	if err := conn.SetDeadline(time.Now().Add(timeout)); err != nil {
		return nil, err
	}

	length := binary.BigEndian.AppendUint16(nil, uint16(len(query)))
	if _, err := conn.Write(append(length, query...)); err != nil {
		return nil, err
	}
	buffer := replyBuffers.Get().(*[MaxReply]byte)
	defer replyBuffers.Put(buffer)
	n, err := conn.Read(buffer[:])
	return bytes.Clone(buffer[:n]), err
}
