package ask

import (
	"context"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// IsIbarpZone tells ibarp's zones from the others that the server has or forwards,
// by their SOA. It fails only if the server does not answer.
func (s Server) IsIbarpZone(ctx context.Context, zone string) (bool, error) {
	answers, err := s.query(ctx, dns.Fqdn(zone), dns.TypeSOA)
	if api.CodeOf(err) == api.NoServer || ctx.Err() != nil {
		return false, err
	}
	return slices.ContainsFunc(answers, func(rr dns.RR) bool {
		soa, ok := rr.(*dns.SOA)
		return ok && soa.Ns == "localhost." && strings.HasPrefix(soa.Mbox, "hostmaster.") && soa.Minttl == 1
	}), nil
}
