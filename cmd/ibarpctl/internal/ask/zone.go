package ask

import (
	"context"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// Serves returns nil if the server has a zone, or forwards to a server that has it.
func (s Server) Serves(ctx context.Context, zone string) error {
	answers, err := s.soaOf(ctx, zone)
	if err != nil {
		return err
	}
	if len(answers) == 0 {
		return api.Errorf(api.NoServer, "the DNS server at %s does not serve %s", s, zone)
	}
	return nil
}

// IsIbarpZone reports whether a zone is ibarp's, and not another that the server has or
// forwards. It fails only if the server does not answer.
func (s Server) IsIbarpZone(ctx context.Context, zone string) (bool, error) {
	answers, err := s.soaOf(ctx, zone)
	return slices.ContainsFunc(answers, isIbarpSOA), err
}

// isIbarpSOA knows ibarp's SOA record by the values that are the same in all its zones.
func isIbarpSOA(rr dns.RR) bool {
	soa, ok := rr.(*dns.SOA)
	if !ok {
		return false
	}
	return soa.Ns == "localhost." && strings.HasPrefix(soa.Mbox, "hostmaster.") && soa.Minttl == 1
}

// soaOf asks for a zone's SOA record. A refusal or a failure is no error here, but gives no answers.
func (s Server) soaOf(ctx context.Context, zone string) ([]dns.RR, error) {
	answers, err := s.query(ctx, dns.Fqdn(zone), dns.TypeSOA)
	if api.CodeOf(err) == api.NoServer || ctx.Err() != nil {
		return nil, err
	}
	return answers, nil
}
