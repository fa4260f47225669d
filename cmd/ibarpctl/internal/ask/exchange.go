package ask

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

const (
	// timeout is longer than the 2 s for which the server lets a lookup wait.
	timeout = 3 * time.Second
	udpSize = 1232
	// busyPause is the wait before a query that the socket has turned away is sent again.
	busyPause = 20 * time.Millisecond
)

func (s Server) isSocket() bool { return strings.HasPrefix(string(s), "/") }

// exchange sends a question, and returns the whole reply.
func (s Server) exchange(ctx context.Context, question *dns.Msg) (*dns.Msg, error) {
	if s.isSocket() {
		return s.exchangeOnSocket(ctx, question)
	}
	return s.exchangeOnPort(ctx, question)
}

func (s Server) exchangeOnPort(ctx context.Context, question *dns.Msg) (*dns.Msg, error) {
	question.SetEdns0(udpSize, false)
	reply, err := s.exchangeOver(ctx, "udp", question)
	lost := errors.Is(err, os.ErrDeadlineExceeded)
	truncated := err == nil && reply.Truncated
	if lost || truncated {
		reply, err = s.exchangeOver(ctx, "tcp", question)
	}
	if err != nil {
		return nil, s.noAnswer(err)
	}
	return reply, nil
}

func (s Server) exchangeOver(ctx context.Context, network string, question *dns.Msg) (*dns.Msg, error) {
	client := dns.Client{Net: network, Timeout: timeout}
	conn, err := client.DialContext(ctx, string(s))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	// Package dns heeds a context's deadline, but not its cancellation.
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	defer stop()
	reply, _, err := client.ExchangeWithConnContext(ctx, question, conn)
	return reply, err
}

// exchangeOnSocket waits its turn if this user has too many lookups under way, as the NSS module does.
func (s Server) exchangeOnSocket(ctx context.Context, question *dns.Msg) (*dns.Msg, error) {
	question.SetEdns0(dns.MaxMsgSize, false)
	deadline := time.Now().Add(timeout)
	for time.Now().Before(deadline) {
		reply, err := s.askSocket(ctx, question)
		switch {
		case isTurnedAway(err):
			time.Sleep(busyPause)
		case err != nil:
			return nil, s.noAnswer(err)
		case reply.Truncated:
			return nil, api.Errorf(api.BadRequest, "the reply is too long for %s: give --server with the server's port", s)
		default:
			return reply, nil
		}
	}
	return nil, api.Errorf(api.TryAgain, "try again: this user has too many lookups under way at %s", s)
}

func isTurnedAway(err error) bool {
	closedEarly := errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
	queueIsFull := errors.Is(err, syscall.EAGAIN)
	return closedEarly || queueIsFull
}

// askSocket speaks the protocol that plugin/internal/dnssocket describes.
func (s Server) askSocket(ctx context.Context, question *dns.Msg) (*dns.Msg, error) {
	packed, err := question.Pack()
	if err != nil {
		return nil, err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unixpacket", string(s))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	defer stop()
	if err := conn.SetDeadline(time.Now().Add(timeout)); err != nil {
		return nil, err
	}

	length := binary.BigEndian.AppendUint16(nil, uint16(len(packed)))
	if _, err := conn.Write(append(length, packed...)); err != nil {
		return nil, err
	}
	packet := make([]byte, dns.MaxMsgSize)
	n, err := conn.Read(packet)
	if err != nil {
		return nil, err
	}
	reply := new(dns.Msg)
	return reply, reply.Unpack(packet[:n])
}

// noAnswer keeps only the root cause of an error, such as "connection refused".
func (s Server) noAnswer(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return api.Errorf(api.NoServer, "no answer from the DNS server at %s: %v", s, err)
}
