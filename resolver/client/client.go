package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/record"
)

// A Client talks to the ibarp on this host. The zero value is ready for use,
// and many goroutines may use one Client at once.
type Client struct {
	// Resolver is asked if it is set. By default the Client asks the server's DNS
	// socket, or the host's resolver if there is no such socket.
	Resolver Resolver
	// DNSSocket defaults to /run/ibarp/dns.sock. Any user may ask there.
	DNSSocket string
	// Zone defaults to ib.internal.
	Zone string
	// Socket is the control socket, which only Publish uses. It defaults to
	// $IBARP_SOCKET, or else /run/ibarp/control.sock.
	Socket string
}

func (c *Client) zone() string { return cmp.Or(c.Zone, query.DefaultZone) }

// Endpoints returns a node's live endpoints: at least one, or an error.
func (c *Client) Endpoints(ctx context.Context, node string) ([]record.Address, error) {
	target, err := query.Parse(node)
	if err != nil {
		return nil, err
	}
	return addresses.lookup(ctx, c, target, target.DNSName(c.zone()))
}

// Paths returns a path to each of a node's live endpoints that this host
// reaches: at least one, or an error.
func (c *Client) Paths(ctx context.Context, node string) ([]record.Path, error) {
	target, err := query.Parse(node)
	if err != nil {
		return nil, err
	}
	return paths.lookup(ctx, c, target, query.PathName(target.DNSName(c.zone())))
}

// Services returns the addresses at which an application on a node has
// published the named service: at least one, or an error.
func (c *Client) Services(ctx context.Context, service, node string) ([]record.Service, error) {
	target, err := query.Parse(node)
	if err != nil {
		return nil, err
	}
	name, err := query.ServiceName(service, target.DNSName(c.zone()))
	if err != nil {
		return nil, err
	}
	return services.lookup(ctx, c, target, name)
}

// Members returns the addresses of every live node that publishes a service, best first: at least
// one, or an error. The pool is written as "kv" or "kv.svc", or with a scope as "kv.svc.ib1.via".
func (c *Client) Members(ctx context.Context, pool string) ([]record.Service, error) {
	if !strings.Contains(pool, ".") {
		pool += ".svc"
	}
	target, err := query.Parse(pool)
	if err != nil {
		return nil, err
	}
	name := target.DNSName(c.zone())
	if !strings.Contains(name, ".svc.") {
		return nil, fmt.Errorf("%q is not a pool: write a name such as kv.svc", pool)
	}
	return services.lookup(ctx, c, target, name)
}

// A format is one kind of TXT record.
type format[R any] struct {
	parse func(string) (R, error)
	pref  func(R) uint16
}

var (
	addresses = format[record.Address]{record.ParseAddress, func(a record.Address) uint16 { return a.Pref }}
	paths     = format[record.Path]{record.ParsePath, func(p record.Path) uint16 { return p.Pref }}
	services  = format[record.Service]{record.ParseService, func(s record.Service) uint16 { return s.Pref }}
)

// lookup returns the records at a name that belongs to a target.
func (f format[R]) lookup(ctx context.Context, c *Client, target query.Reference, name string) ([]R, error) {
	texts, err := c.lookupTXT(ctx, name)
	if err != nil {
		return nil, c.classify(ctx, target, err)
	}
	records, err := f.read(texts)
	if err != nil {
		return nil, fmt.Errorf("lookup %s: %w", name, err)
	}
	return records, nil
}

// read returns the records of the format, best first. It sorts them, because DNS caches do not keep the server's order.
func (f format[R]) read(texts []string) ([]R, error) {
	records, err := parseAll(texts, f.parse)
	if err != nil {
		return nil, err
	}
	if len(records) == 0 {
		return nil, fmt.Errorf("%w: the name has none of ibarp's records", ErrNotFound)
	}
	slices.SortStableFunc(records, func(a, b R) int { return cmp.Compare(f.pref(a), f.pref(b)) })
	return records, nil
}

// parseAll skips the texts of other formats.
func parseAll[R any](texts []string, parse func(string) (R, error)) ([]R, error) {
	var records []R
	for _, text := range texts {
		r, err := parse(text)
		if errors.Is(err, record.ErrOtherFormat) {
			continue
		}
		if err != nil {
			return nil, err
		}
		records = append(records, r)
	}
	return records, nil
}
