package plugin

import (
	"context"
	"hash/maphash"

	dnsrequest "github.com/coredns/coredns/request"
	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/plugin/internal/dnssocket"
)

var askerSeed = maphash.MakeSeed()

// askerOf tells clients apart, so that none can use up the engine's limits for the others.
// The DNS socket knows each client's user. A client on a port is known only by its IP.
func askerOf(ctx context.Context, w dns.ResponseWriter) query.Asker {
	if user, ok := dnssocket.Caller(ctx); ok {
		return query.Asker(maphash.Comparable(askerSeed, user))
	}
	client := dnsrequest.Request{W: w}
	return query.Asker(maphash.String(askerSeed, client.IP()))
}
