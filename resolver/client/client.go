package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/record"
)

// An error that wraps neither of these, nor the context's error, is permanent. Examples
// are a target that is not a valid name, and a record that cannot be read.
var (
	// ErrNotFound means that there is no such host or service, or that none of its
	// endpoints is live. Go's resolver does not tell these apart.
	ErrNotFound = errors.New("not found")
	// ErrTryAgain says nothing about the target. The trouble is on this host: the
	// server is stopped or busy, its link is down, or the SA is silent.
	ErrTryAgain = errors.New("try again")
)

// A Resolver looks up TXT records, as *net.Resolver does. For a name that has no
// TXT record, it returns a *net.DNSError with IsNotFound set.
type Resolver interface {
	LookupTXT(ctx context.Context, name string) ([]string, error)
}

// A Client talks to the ibarp on this host. The zero value is ready for use,
// and many goroutines may use one Client at once.
type Client struct {
	// Resolver defaults to the host's resolver.
	Resolver Resolver
	// Zone defaults to ib.internal.
	Zone string
	// Socket is the control socket, which only Publish uses. It defaults to
	// $IBARP_SOCKET, or else /run/ibarp/control.sock.
	Socket string
}

// ResolverAt returns a resolver that asks one server, such as "127.0.0.1:1053".
// Use it on a host whose own resolver does not forward to ibarp.
func ResolverAt(address string) *net.Resolver {
	dial := func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	return &net.Resolver{PreferGo: true, Dial: dial}
}

// Endpoints returns a node's live endpoints: at least one, or an error.
func (c *Client) Endpoints(ctx context.Context, node string) ([]record.Address, error) {
	name, err := c.dnsName(node)
	if err != nil {
		return nil, err
	}
	return lookup(ctx, c, name, record.ParseAddress, func(a record.Address) uint16 { return a.Pref })
}

// Paths returns a path to each of a node's live endpoints that this host
// reaches: at least one, or an error.
func (c *Client) Paths(ctx context.Context, node string) ([]record.Path, error) {
	name, err := c.dnsName(node)
	if err != nil {
		return nil, err
	}
	return lookup(ctx, c, query.PathName(name), record.ParsePath, func(p record.Path) uint16 { return p.Pref })
}

// Services returns the addresses at which an application on a node has
// published the named service: at least one, or an error.
func (c *Client) Services(ctx context.Context, service, node string) ([]record.Service, error) {
	name, err := c.dnsName(node)
	if err != nil {
		return nil, err
	}
	name, err = query.ServiceName(service, name)
	if err != nil {
		return nil, err
	}
	return lookup(ctx, c, name, record.ParseService, func(s record.Service) uint16 { return s.Pref })
}

// Members returns the addresses of every live node that publishes a service, best first:
// at least one, or an error. The pool is written as "kv.svc", with a scope if need be.
func (c *Client) Members(ctx context.Context, pool string) ([]record.Service, error) {
	name, err := c.dnsName(pool)
	if err != nil {
		return nil, err
	}
	return lookup(ctx, c, name, record.ParseService, func(s record.Service) uint16 { return s.Pref })
}

func (c *Client) dnsName(node string) (string, error) {
	reference, err := query.Parse(node)
	if err != nil {
		return "", err
	}
	zone := cmp.Or(c.Zone, query.DefaultZone)
	return reference.DNSName(zone), nil
}

// lookup returns the records of one format, best first. It sorts them, because
// DNS caches do not keep the server's order.
func lookup[R any](ctx context.Context, c *Client, name string, parse func(string) (R, error), pref func(R) uint16) ([]R, error) {
	resolver := c.Resolver
	if resolver == nil {
		resolver = net.DefaultResolver
	}
	texts, err := resolver.LookupTXT(ctx, name)
	if err != nil {
		return nil, classify(ctx, err)
	}
	var records []R
	for _, text := range texts {
		r, err := parse(text)
		if errors.Is(err, record.ErrOtherFormat) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("lookup %s: %w", name, err)
		}
		records = append(records, r)
	}
	if len(records) == 0 {
		return nil, fmt.Errorf("%w: %s has no ibarp records", ErrNotFound, name)
	}
	slices.SortStableFunc(records, func(a, b R) int { return cmp.Compare(pref(a), pref(b)) })
	return records, nil
}

// classify wraps a resolver's error in ErrNotFound or ErrTryAgain, unless the context has ended.
func classify(ctx context.Context, err error) error {
	if dnsErr, ok := errors.AsType[*net.DNSError](err); ok && dnsErr.IsNotFound {
		return fmt.Errorf("%w: %w", ErrNotFound, err)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return fmt.Errorf("%w: %w", ErrTryAgain, err)
}
