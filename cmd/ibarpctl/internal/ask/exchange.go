package ask

import (
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/internal/dnsask"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

const (
	// timeout is longer than the 2 s for which the server lets a lookup wait.
	timeout = 3 * time.Second
	udpSize = 1232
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

func (s Server) exchangeOnSocket(ctx context.Context, question *dns.Msg) (*dns.Msg, error) {
	question.SetEdns0(dnsask.MaxReply, false)
	packed, err := question.Pack()
	if err != nil {
		return nil, s.noAnswer(err)
	}
	packed, err = dnsask.Exchange(ctx, string(s), packed)
	if errors.Is(err, dnsask.ErrBusy) {
		return nil, api.Errorf(api.TryAgain, "try again: %v at %s", err, s)
	}
	if err != nil {
		return nil, s.noAnswer(err)
	}
	reply := new(dns.Msg)
	if err := reply.Unpack(packed); err != nil {
		return nil, s.noAnswer(err)
	}
	if reply.Truncated {
		return nil, api.Errorf(api.BadRequest, "the reply is too long for %s: give --server with the server's port", s)
	}
	return reply, nil
}

// noAnswer keeps only the root cause of an error, such as "connection refused".
func (s Server) noAnswer(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return api.Errorf(api.NoServer, "no answer from the DNS server at %s: %v", s, err)
}
