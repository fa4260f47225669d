package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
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

// An upstream finds the IPs of NAME.SUFFIX through the CoreDNS that we are part of.
type upstream struct {
	suffix string
	// failsWhenAbsent is set if the hosts plugin has the last word on the suffix.
	// Having no SOA, it says SERVFAIL where others say NXDOMAIN.
	failsWhenAbsent bool
}

// An exchange gets the response to a request.
type exchange func(context.Context, *dns.Msg) (*dns.Msg, error)

// Keys of context values.
type (
	// askerKey holds the dns.ResponseWriter of the client that a lookup is for.
	askerKey struct{}
	// loopKey marks our own upstream queries.
	loopKey struct{}
)

// survey looks at the server block that will get the suffix's queries.
func (u *upstream) survey(c *caddy.Controller, port string) {
	var serving *dnsserver.Config
	for _, server := range allServerConfigs(*c) {
		closer := serving == nil || len(server.Zone) > len(serving.Zone)
		if closer && server.Port == port && dns.IsSubDomain(server.Zone, u.suffix) {
			serving = server
		}
	}
	if serving == nil {
		log.Warningf("upstream: no server block on port %s serves %s, so lookups by name will fail: add one", port, u.suffix)
		return
	}
	handlers := serving.Handlers()
	u.failsWhenAbsent = len(handlers) > 0 && handlers[len(handlers)-1].Name() == "hosts"
}

// allServerConfigs returns the config of each zone of each server block. It is
// for use once the servers are made, as GetConfig adds a blank where it finds none.
func allServerConfigs(c caddy.Controller) []*dnsserver.Config {
	var configs []*dnsserver.Config
	for c.ServerBlockIndex, c.ServerBlockKeyIndex = 0, 0; ; {
		switch config := dnsserver.GetConfig(&c); {
		case config.Zone != "":
			configs = append(configs, config)
			c.ServerBlockKeyIndex++
		case c.ServerBlockKeyIndex > 0:
			c.ServerBlockIndex, c.ServerBlockKeyIndex = c.ServerBlockIndex+1, 0
		default:
			return configs
		}
	}
}

// onBehalfOf returns the context that throughChain needs. u may be nil.
func (u *upstream) onBehalfOf(ctx context.Context, asker dns.ResponseWriter) context.Context {
	if u == nil {
		return ctx
	}
	return context.WithValue(ctx, askerKey{}, asker)
}

// throughChain is the resolver.Upstream of a lookup that a DNS query led to.
func (u *upstream) throughChain(ctx context.Context, name string) ([]netip.Addr, time.Duration, error) {
	return u.lookup(ctx, name, reenter)
}

// through returns the resolver.Upstream of lookups that come from elsewhere, and
// so must enter the server as any client does.
func (u *upstream) through(address string) resolver.Upstream {
	return func(ctx context.Context, name string) ([]netip.Addr, time.Duration, error) {
		return u.lookup(ctx, name, func(ctx context.Context, m *dns.Msg) (*dns.Msg, error) {
			return dns.ExchangeContext(ctx, m, address)
		})
	}
}

// reenter sends a request down the chain of the server that is at work on ctx.
func reenter(ctx context.Context, request *dns.Msg) (*dns.Msg, error) {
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

// passOn gives an upstream query that has come back to us to the next plugin.
// With none, nobody else knows the name.
func (h *handler) passOn(ctx context.Context, w dns.ResponseWriter, r *dns.Msg) (int, error) {
	if h.next != nil {
		return plugin.NextOrFailure(pluginName, h.next, ctx, w, r)
	}
	return dns.RcodeNameError, w.WriteMsg(new(dns.Msg).SetRcode(r, dns.RcodeNameError))
}

// lookup asks for both families. It fails only if it has no address to show.
func (u *upstream) lookup(ctx context.Context, name string, send exchange) ([]netip.Addr, time.Duration, error) {
	name += "." + strings.TrimPrefix(u.suffix, ".")
	var ips []netip.Addr
	var ttls []uint32
	for _, qtype := range []uint16{dns.TypeA, dns.TypeAAAA} {
		response, err := u.ask(ctx, name, qtype, send)
		if err != nil && len(ips) == 0 {
			return nil, 0, fmt.Errorf("%s: %w", name, err)
		}
		if err != nil {
			break
		}
		for _, rr := range response.Answer {
			if ip := ipOf(rr); ip.IsValid() {
				ips = append(ips, ip)
			}
		}
		ttls = append(ttls, lifetime(response))
		if response.Rcode != dns.RcodeSuccess {
			break
		}
	}
	return ips, shortest(ttls), nil
}

func (u *upstream) ask(ctx context.Context, name string, qtype uint16, send exchange) (*dns.Msg, error) {
	response, err := send(ctx, new(dns.Msg).SetQuestion(name, qtype).SetEdns0(dns.DefaultMsgSize, false))
	if err != nil {
		return nil, err
	}
	absent := response.Rcode == dns.RcodeNameError || response.Rcode == dns.RcodeServerFailure && u.failsWhenAbsent
	if response.Rcode != dns.RcodeSuccess && !absent {
		return nil, errors.New(cmp.Or(dns.RcodeToString[response.Rcode], "unknown rcode"))
	}
	return response, nil
}

// ipOf returns the address in an A or AAAA record, and zero for any other.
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

// unstated is the lifetime of a response that gives none.
const unstated = math.MaxUint32

// lifetime returns the seconds for which a response holds (RFC 2308, section 5).
func lifetime(response *dns.Msg) uint32 {
	var ttl uint32 = unstated
	for _, rr := range response.Answer {
		ttl = min(ttl, rr.Header().Ttl)
	}
	for _, rr := range response.Ns {
		if soa, ok := rr.(*dns.SOA); ok {
			ttl = min(ttl, soa.Hdr.Ttl, soa.Minttl)
		}
	}
	return ttl
}

func shortest(ttls []uint32) time.Duration {
	if ttl := slices.Min(ttls); ttl != unstated {
		return time.Duration(ttl) * time.Second
	}
	return 0
}
