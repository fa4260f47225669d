package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/record"
)

// An error that wraps none of these, nor the context's error, is permanent. Examples
// are a target that is not a valid name, and a record that cannot be read.
var (
	// ErrNotFound means that the server has no such records. If the cause is the
	// target itself, the error wraps ErrUnknown or ErrDead too.
	ErrNotFound = errors.New("not found")
	// ErrUnknown means that the server knows no such host, or no member of such a pool.
	ErrUnknown = fmt.Errorf("%w: the name is unknown", ErrNotFound)
	// ErrDead means that the host is known, but that this host reaches none of its ports.
	ErrDead = fmt.Errorf("%w: the host is dead", ErrNotFound)
	// ErrTryAgain says nothing about the target. The trouble is on this host: the
	// server is stopped or busy, its link is down, or the SA is silent.
	ErrTryAgain = errors.New("try again")
)

func isNotFound(err error) bool {
	dnsErr, ok := errors.AsType[*net.DNSError](err)
	return ok && dnsErr.IsNotFound
}

// classify wraps a resolver's error in one of ours, unless the context has ended.
func (c *Client) classify(ctx context.Context, target query.Reference, err error) error {
	switch {
	case isNotFound(err):
		return fmt.Errorf("%w: %w", c.whyNotFound(ctx, target), err)
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return fmt.Errorf("%w: %w", ErrTryAgain, err)
}

// whyNotFound asks for the target's port records, which a dead host has too.
// A Resolver does not tell a name that has no records from one that does not exist.
func (c *Client) whyNotFound(ctx context.Context, target query.Reference) error {
	if target.Pool != "" {
		return ErrUnknown
	}
	texts, err := c.lookupTXT(ctx, query.PortsName(target.DNSName(c.zone())))
	if isNotFound(err) {
		return ErrUnknown
	}
	ports, err := parseAll(texts, record.ParsePort)
	isReached := func(p record.Port) bool { return !p.Lost }
	if err != nil || len(ports) == 0 || slices.ContainsFunc(ports, isReached) {
		return ErrNotFound
	}
	return ErrDead
}
