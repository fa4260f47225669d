package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
	"github.com/coredns/coredns/plugin"
	"github.com/coredns/coredns/plugin/pkg/nonwriter"
	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/resolver"
)

// An upstream finds the IPs of NAME.SUFFIX by asking the CoreDNS that ibarp is part of.
type upstream struct {
	suffix string
	// servfailMeansAbsent is set if hosts is the last plugin of the suffix's server block.
	// That plugin has no SOA, so it answers SERVFAIL where others answer NXDOMAIN.
	servfailMeansAbsent bool
}

// An exchange sends a request, and returns the response.
type exchange func(context.Context, *dns.Msg) (*dns.Msg, error)

// Keys of context values.
type (
	// askerKey holds the dns.ResponseWriter of the client that a lookup is for.
	askerKey struct{}
	// loopKey marks ibarp's own upstream queries, so that the handler knows one that comes back.
	loopKey struct{}
)

// inspectServerBlock sets servfailMeansAbsent from the server block that serves the suffix,
// and warns if there is no such block.
func (u *upstream) inspectServerBlock(c *caddy.Controller, port string) {
	var closest *dnsserver.Config
	for _, server := range allServerConfigs(*c) {
		if server.Port != port || !dns.IsSubDomain(server.Zone, u.suffix) {
			continue
		}
		if closest == nil || len(server.Zone) > len(closest.Zone) {
			closest = server
		}
	}
	if closest == nil {
		log.Warningf("upstream: no server block on port %s serves %s, so lookups by name will fail: add one", port, u.suffix)
		return
	}
	plugins := closest.Handlers()
	u.servfailMeansAbsent = len(plugins) > 0 && plugins[len(plugins)-1].Name() == "hosts"
}

// onBehalfOf adds the client to the context, where throughChain needs it. u may be nil.
func (u *upstream) onBehalfOf(ctx context.Context, asker dns.ResponseWriter) context.Context {
	if u == nil {
		return ctx
	}
	return context.WithValue(ctx, askerKey{}, asker)
}

// throughChain asks upstream for a lookup that began as a DNS query. It stays within the process.
func (u *upstream) throughChain(ctx context.Context, name string) ([]netip.Addr, time.Duration, error) {
	return u.lookup(ctx, name, askOwnServer)
}

// through returns the resolver.Upstream for lookups that came by the control socket. They
// have no DNS query to follow, so they ask the server at its address, as any client does.
func (u *upstream) through(address string) resolver.Upstream {
	send := func(ctx context.Context, m *dns.Msg) (*dns.Msg, error) { return dns.ExchangeContext(ctx, m, address) }
	ask := func(ctx context.Context, name string) ([]netip.Addr, time.Duration, error) {
		return u.lookup(ctx, name, send)
	}
	return resolver.Upstream{Suffix: u.suffix, Ask: ask}
}

// askOwnServer passes a request to the server that is answering the client's query.
func askOwnServer(ctx context.Context, request *dns.Msg) (*dns.Msg, error) {
	server, _ := ctx.Value(dnsserver.Key{}).(*dnsserver.Server)
	asker, _ := ctx.Value(askerKey{}).(dns.ResponseWriter)
	if server == nil || asker == nil {
		return nil, errors.New("no server to ask")
	}
	w := nonwriter.New(asker)
	server.ServeDNS(context.WithValue(ctx, loopKey{}, true), w, request)
	if w.Msg == nil {
		return nil, errors.New("no response")
	}
	return w.Msg, nil
}

func isUpstreamQuery(ctx context.Context) bool { return ctx.Value(loopKey{}) != nil }

// passOn handles one of ibarp's own upstream queries, by giving it to the next plugin.
// If there is no next plugin, nobody else knows the name, and the answer is NXDOMAIN.
func (h *handler) passOn(ctx context.Context, w dns.ResponseWriter, r *dns.Msg) (int, error) {
	if h.next != nil {
		return plugin.NextOrFailure(pluginName, h.next, ctx, w, r)
	}
	reply := new(dns.Msg).SetRcode(r, dns.RcodeNameError)
	return dns.RcodeNameError, w.WriteMsg(reply)
}

// lookup returns a name's IPv4 and IPv6 addresses, and for how long they may be kept.
// If only the query for IPv6 fails, the IPv4 addresses are still returned.
func (u *upstream) lookup(ctx context.Context, name string, send exchange) ([]netip.Addr, time.Duration, error) {
	name += "." + strings.TrimPrefix(u.suffix, ".")
	v4, err := u.ask(ctx, name, dns.TypeA, send)
	if err != nil {
		return nil, 0, fmt.Errorf("%s: %w", name, err)
	}
	ips := ipsOf(v4)
	if v4.Rcode != dns.RcodeSuccess { // The name does not exist, so it has no IPv6 address either.
		return ips, lifetime(v4), nil
	}

	v6, err := u.ask(ctx, name, dns.TypeAAAA, send)
	if err != nil && len(ips) == 0 {
		return nil, 0, fmt.Errorf("%s: %w", name, err)
	}
	if err != nil {
		return ips, lifetime(v4), nil
	}
	return append(ips, ipsOf(v6)...), lifetime(v4, v6), nil
}

// ask returns a response that is either a success, or says that the name does not exist.
func (u *upstream) ask(ctx context.Context, name string, qtype uint16, send exchange) (*dns.Msg, error) {
	request := new(dns.Msg).SetQuestion(name, qtype).SetEdns0(dns.DefaultMsgSize, false)
	response, err := send(ctx, request)
	if err != nil {
		return nil, err
	}
	switch {
	case response.Rcode == dns.RcodeSuccess, response.Rcode == dns.RcodeNameError:
		return response, nil
	case response.Rcode == dns.RcodeServerFailure && u.servfailMeansAbsent:
		return response, nil
	}
	return nil, errors.New(cmp.Or(dns.RcodeToString[response.Rcode], "unknown rcode"))
}

// ipsOf returns the addresses in a response's A and AAAA records.
func ipsOf(response *dns.Msg) []netip.Addr {
	var ips []netip.Addr
	for _, rr := range response.Answer {
		if ip := ipOf(rr); ip.IsValid() {
			ips = append(ips, ip)
		}
	}
	return ips
}

// ipOf returns the address in an A or AAAA record. For any other record it returns the zero Addr.
func ipOf(rr dns.RR) netip.Addr {
	var raw net.IP
	switch rr := rr.(type) {
	case *dns.A:
		raw = rr.A
	case *dns.AAAA:
		raw = rr.AAAA
	}
	ip, _ := netip.AddrFromSlice(raw)
	return ip.Unmap()
}

// lifetime returns the shortest TTL in the responses, or zero if they have none.
// A negative response has its TTL in its SOA record (RFC 2308, section 5).
func lifetime(responses ...*dns.Msg) time.Duration {
	var ttls []uint32
	for _, response := range responses {
		for _, rr := range response.Answer {
			ttls = append(ttls, rr.Header().Ttl)
		}
		for _, rr := range response.Ns {
			if soa, ok := rr.(*dns.SOA); ok {
				ttls = append(ttls, soa.Hdr.Ttl, soa.Minttl)
			}
		}
	}
	if len(ttls) == 0 {
		return 0
	}
	return time.Duration(slices.Min(ttls)) * time.Second
}
