package ask

import (
	"context"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// Exists reports whether the server knows a target, even as a host with no live endpoint.
func (s Server) Exists(ctx context.Context, name string) (bool, error) {
	_, err := s.query(ctx, name, dns.TypeA)
	if api.CodeOf(err) == api.NotFound {
		return false, nil
	}
	return err == nil, err
}
