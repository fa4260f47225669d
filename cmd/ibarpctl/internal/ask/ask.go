// Package ask queries ibarp over DNS. Unlike Go's resolver, it tells a host that
// does not exist from one with no live endpoint, and passes on the server's
// reason for a failure.
package ask

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
	"github.com/ibarp/coredns-ibarp/resolver/record"
)

const (
	// timeout outlasts the 2 s for which the server lets a lookup wait.
	timeout = 3 * time.Second
	udpSize = 1232
	dnsPort = "53"
)

// A Server is the address of a DNS server. The errors of its methods have a
// code from package api.
type Server string

// At returns the server at an address, which may lack its port. A listener's
// wildcard stands for loopback.
func At(address string) Server {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host, port = strings.Trim(address, "[]"), dnsPort
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	return Server(net.JoinHostPort(host, port))
}

// FirstIn returns the server that a resolv.conf sends queries to.
func FirstIn(resolvConf string) (Server, error) {
	config, err := dns.ClientConfigFromFile(resolvConf)
	if err != nil {
		return "", err
	}
	if len(config.Servers) == 0 {
		return At(""), nil // as libc has it
	}
	return At(config.Servers[0]), nil
}

// Serves returns nil if the server, or one that it forwards to, holds the zone.
func (s Server) Serves(ctx context.Context, zone string) error {
	answers, err := s.query(ctx, dns.Fqdn(zone), dns.TypeSOA)
	if api.CodeOf(err) == api.NoServer || ctx.Err() != nil {
		return err
	}
	if len(answers) == 0 {
		return api.Errorf(api.NoServer, "the DNS server at %s does not serve %s", s, zone)
	}
	return nil
}

// Endpoints returns the address records at a target's DNS name, best first.
func (s Server) Endpoints(ctx context.Context, name string) ([]record.Address, error) {
	endpoints, err := records(ctx, s, name, record.ParseAddress, func(a record.Address) uint16 { return a.Pref })
	if err == nil && len(endpoints) == 0 {
		err = api.Errorf(api.NotFound, "the host is known, but has no live endpoint")
	}
	return endpoints, err
}

// Paths returns the path records of a target's DNS name, best first. There may be none.
func (s Server) Paths(ctx context.Context, name string) ([]record.Path, error) {
	return records(ctx, s, query.PathName(name), record.ParsePath, func(p record.Path) uint16 { return p.Pref })
}

// Services returns the records at a service's DNS name, best first.
func (s Server) Services(ctx context.Context, name string) ([]record.Service, error) {
	services, err := records(ctx, s, name, record.ParseService, func(r record.Service) uint16 { return r.Pref })
	if (err == nil || api.CodeOf(err) == api.NotFound) && len(services) == 0 {
		err = api.Errorf(api.NotFound, "no such service")
	}
	return services, err
}

// Ports returns the port records of a target's DNS name, or for a zone those of the server's own host.
func (s Server) Ports(ctx context.Context, name string) ([]record.Port, error) {
	return records(ctx, s, query.PortsName(name), record.ParsePort, func(record.Port) uint16 { return 0 })
}

// HostName returns the name of the host at a target's DNS name, or "" if it has none.
func (s Server) HostName(ctx context.Context, name string) string {
	answers, _ := s.query(ctx, name, dns.TypePTR) // a failure has left no answers
	for _, rr := range answers {
		if ptr, ok := rr.(*dns.PTR); ok {
			label, _, _ := strings.Cut(ptr.Ptr, ".")
			return label
		}
	}
	return ""
}

func records[R any](ctx context.Context, s Server, name string, parse func(string) (R, error), pref func(R) uint16) ([]R, error) {
	answers, err := s.query(ctx, name, dns.TypeTXT)
	if err != nil {
		return nil, err
	}
	var all []R
	for _, rr := range answers {
		txt, ok := rr.(*dns.TXT)
		if !ok {
			continue
		}
		switch r, err := parse(strings.Join(txt.Txt, "")); {
		case err == nil:
			all = append(all, r)
		case !errors.Is(err, record.ErrOtherFormat):
			return nil, api.Errorf(api.BadRequest, "%v", err)
		}
	}
	slices.SortStableFunc(all, func(a, b R) int { return cmp.Compare(pref(a), pref(b)) })
	return all, nil
}

func (s Server) query(ctx context.Context, name string, qtype uint16) ([]dns.RR, error) {
	question := new(dns.Msg).SetQuestion(name, qtype).SetEdns0(udpSize, false)
	reply, err := s.exchange(ctx, "udp", question)
	if errors.Is(err, os.ErrDeadlineExceeded) || err == nil && reply.Truncated {
		reply, err = s.exchange(ctx, "tcp", question)
	}
	if err != nil {
		return nil, cmp.Or(ctx.Err(), api.Errorf(api.NoServer, "no answer from the DNS server at %s: %v", s, rootCause(err)))
	}
	switch reply.Rcode {
	case dns.RcodeSuccess:
		return reply.Answer, nil
	case dns.RcodeNameError:
		return nil, api.Errorf(api.NotFound, "no such host")
	case dns.RcodeServerFailure:
		return nil, api.Errorf(api.TryAgain, "try again: %s", reason(reply))
	}
	return nil, api.Errorf(api.BadRequest, "the DNS server at %s says %s: is that its zone?", s, dns.RcodeToString[reply.Rcode])
}

func (s Server) exchange(ctx context.Context, network string, question *dns.Msg) (*dns.Msg, error) {
	client := dns.Client{Net: network, Timeout: timeout}
	conn, err := client.DialContext(ctx, string(s))
	if err != nil {
		return nil, err
	}
	hangUp := func() { _ = conn.Close() }
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)() // the library heeds only a context's deadline
	reply, _, err := client.ExchangeWithConnContext(ctx, question, conn)
	return reply, err
}

func rootCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

// reason reads a reply's Extended DNS Error (RFC 8914).
func reason(reply *dns.Msg) string {
	if opt := reply.IsEdns0(); opt != nil {
		for _, option := range opt.Option {
			if ede, ok := option.(*dns.EDNS0_EDE); ok {
				return cmp.Or(ede.ExtraText, dns.ExtendedErrorCodeToString[ede.InfoCode], fmt.Sprint("extended error ", ede.InfoCode))
			}
		}
	}
	return "the server failed, and gave no reason"
}
