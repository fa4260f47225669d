package plugin

import (
	"context"
	"fmt"
	"net"
	"slices"

	"github.com/coredns/coredns/core/dnsserver"
	"github.com/coredns/coredns/plugin"
	"github.com/coredns/coredns/plugin/cache"
	"github.com/miekg/dns"
)

// refuseCache fails if the cache plugin would keep this block's answers, and so go on serving a port that has failed.
// CoreDNS must have built the block's chain of plugins, and must not be serving it yet.
func (b *block) refuseCache() error {
	c, hasCache := b.server.Handler("cache").(*cache.Cache)
	isInFront := slices.Index(dnsserver.Directives, "cache") < slices.Index(dnsserver.Directives, pluginName)
	if !hasCache || !isInFront {
		return nil
	}
	for _, zone := range b.handler.zones {
		// The cache may be for a part of the zone only.
		for _, part := range append([]string{string(zone)}, c.Zones...) {
			if dns.IsSubDomain(string(zone), part) && keepsAnswer(c, "host."+part, b.handler.ttl) {
				return fmt.Errorf("%s - `cache` would keep the answers for %[2]s, and go on serving a port that has failed: "+
					"remove it from this server block, or add `disable success %[2]s` to it", b.place, zone)
			}
		}
	}
	return nil
}

// keepsAnswer asks a cache the same question twice, since the cache does not show its settings.
func keepsAnswer(c *cache.Cache, name string, ttl uint32) bool {
	// A type that the plugin does not serve cannot get in the way of a real answer.
	header := dns.RR_Header{Name: name, Rrtype: dns.TypeHINFO, Class: dns.ClassINET, Ttl: ttl}
	passedOn := 0
	next := c.Next
	defer func() { c.Next = next }()
	c.Next = plugin.HandlerFunc(func(_ context.Context, w dns.ResponseWriter, question *dns.Msg) (int, error) {
		passedOn++
		reply := new(dns.Msg).SetReply(question)
		reply.Answer = []dns.RR{&dns.HINFO{Hdr: header}}
		return dns.RcodeSuccess, w.WriteMsg(reply)
	})
	for range 2 {
		_, _ = c.ServeDNS(context.Background(), discardingWriter{}, new(dns.Msg).SetQuestion(name, header.Rrtype)) // Nothing here fails.
	}
	return passedOn < 2
}

// A discardingWriter has the methods of a dns.ResponseWriter that the cache plugin uses.
type discardingWriter struct{ dns.ResponseWriter }

func (discardingWriter) WriteMsg(*dns.Msg) error { return nil }
func (discardingWriter) RemoteAddr() net.Addr    { return &net.UDPAddr{IP: net.IPv6loopback} }
func (discardingWriter) LocalAddr() net.Addr     { return &net.UDPAddr{IP: net.IPv6loopback} }
