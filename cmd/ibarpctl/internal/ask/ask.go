// Package ask queries ibarp over DNS. Unlike Go's resolver, it tells a host that
// does not exist from one that has no live endpoint, and it passes on the server's
// reason for a failure.
package ask

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
	"github.com/ibarp/coredns-ibarp/resolver/record"
)

const dnsPort = "53"

// A Server is the address of a DNS server: a host with a port, or the absolute path of
// ibarp's DNS socket. The errors of its methods have a code from package api.
type Server string

// At returns the server at an address. The port may be left out, and a wildcard stands for loopback.
func At(address string) Server {
	if Server(address).isSocket() {
		return Server(address)
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host = strings.Trim(address, "[]")
		port = dnsPort
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	return Server(net.JoinHostPort(host, port))
}

// FirstIn returns the first server in a resolv.conf.
func FirstIn(resolvConf string) (Server, error) {
	config, err := dns.ClientConfigFromFile(resolvConf)
	if err != nil {
		return "", err
	}
	if len(config.Servers) == 0 {
		return At("127.0.0.1"), nil // This is libc's default too.
	}
	return At(config.Servers[0]), nil
}

// Endpoints returns the address records at a target's DNS name, best first.
func (s Server) Endpoints(ctx context.Context, name string) ([]record.Address, error) {
	endpoints, err := records(ctx, s, name, record.ParseAddress)
	if err != nil {
		return nil, err
	}
	if len(endpoints) == 0 {
		return nil, api.Errorf(api.NotFound, "the host is known, but has no live endpoint")
	}
	slices.SortStableFunc(endpoints, func(a, b record.Address) int { return cmp.Compare(a.Pref, b.Pref) })
	return endpoints, nil
}

// Paths returns the path records of a target's DNS name, best first. There may be none.
func (s Server) Paths(ctx context.Context, name string) ([]record.Path, error) {
	paths, err := records(ctx, s, query.PathName(name), record.ParsePath)
	slices.SortStableFunc(paths, func(a, b record.Path) int { return cmp.Compare(a.Pref, b.Pref) })
	return paths, err
}

// Services returns the records at a service's DNS name, best first.
func (s Server) Services(ctx context.Context, name string) ([]record.Service, error) {
	services, err := records(ctx, s, name, record.ParseService)
	if err != nil && api.CodeOf(err) != api.NotFound {
		return nil, err
	}
	if len(services) == 0 {
		return nil, api.Errorf(api.NotFound, "no such service")
	}
	slices.SortStableFunc(services, func(a, b record.Service) int { return cmp.Compare(a.Pref, b.Pref) })
	return services, nil
}

// Ports returns the port records of a target's DNS name. Given a zone, it returns those of the server's own host.
func (s Server) Ports(ctx context.Context, name string) ([]record.Port, error) {
	return records(ctx, s, query.PortsName(name), record.ParsePort)
}

// HostName returns the name of the host at a target's DNS name. It returns "" if the
// host has no name, or if the query fails.
func (s Server) HostName(ctx context.Context, name string) string {
	answers, _ := s.query(ctx, name, dns.TypePTR)
	for _, rr := range answers {
		if ptr, ok := rr.(*dns.PTR); ok {
			label, _, _ := strings.Cut(ptr.Ptr, ".")
			return label
		}
	}
	return ""
}

// records parses the TXT records at a name. It skips those of another format.
func records[R any](ctx context.Context, s Server, name string, parse func(string) (R, error)) ([]R, error) {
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
		parsed, err := parse(strings.Join(txt.Txt, ""))
		if errors.Is(err, record.ErrOtherFormat) {
			continue
		}
		if err != nil {
			return nil, api.Errorf(api.BadRequest, "%v", err)
		}
		all = append(all, parsed)
	}
	return all, nil
}

// query returns a reply's answers, and turns any rcode but success into an error.
func (s Server) query(ctx context.Context, name string, qtype uint16) ([]dns.RR, error) {
	reply, err := s.exchange(ctx, new(dns.Msg).SetQuestion(name, qtype))
	if err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	switch reply.Rcode {
	case dns.RcodeSuccess:
		return reply.Answer, nil
	case dns.RcodeNameError:
		return nil, api.Errorf(api.NotFound, "no such host")
	case dns.RcodeServerFailure:
		return nil, failureOf(reply)
	}
	return nil, api.Errorf(api.BadRequest, "the DNS server at %s says %s: is that its zone?", s, dns.RcodeToString[reply.Rcode])
}

// ErrSASilent matches the error of a lookup for which the SA has not answered in time.
var ErrSASilent = errors.New("the SA has not answered")

// A silentSAError keeps the server's own words, and also matches ErrSASilent.
type silentSAError struct{ error }

func (e silentSAError) Unwrap() []error { return []error{e.error, ErrSASilent} }

// failureOf returns the error for a SERVFAIL.
func failureOf(reply *dns.Msg) error {
	ede := extendedErrorOf(reply)
	if ede == nil {
		return api.Errorf(api.TryAgain, "try again: the server failed, and gave no reason")
	}
	reason := cmp.Or(ede.ExtraText, dns.ExtendedErrorCodeToString[ede.InfoCode], fmt.Sprint("extended error ", ede.InfoCode))
	err := api.Errorf(api.TryAgain, "try again: %s", reason)
	// A failed upstream server has the same code as a silent SA.
	isUpstream := strings.Contains(reason, query.ErrUpstream.Error())
	if ede.InfoCode == dns.ExtendedErrorCodeNoReachableAuthority && !isUpstream {
		return silentSAError{err}
	}
	return err
}

// extendedErrorOf returns a reply's Extended DNS Error (RFC 8914), or nil.
func extendedErrorOf(reply *dns.Msg) *dns.EDNS0_EDE {
	opt := reply.IsEdns0()
	if opt == nil {
		return nil
	}
	for _, option := range opt.Option {
		if ede, ok := option.(*dns.EDNS0_EDE); ok {
			return ede
		}
	}
	return nil
}
