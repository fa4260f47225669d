package cli

import (
	"context"
	"io/fs"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/ask"
	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/doctor"
	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/nss"
)

// resolverOf returns the server to which a host's programs send the zone's names.
func resolverOf(root fs.FS) (ask.Server, error) {
	if nss.Enabled(root) {
		return ask.At(nss.Server(root)), nil
	}
	return ask.FirstIn("/etc/resolv.conf")
}

// checkResolver tries the NSS module itself, where the server has a name that must resolve.
func (a *app) checkResolver(ctx context.Context, facts *doctor.Facts) {
	facts.ThroughNSS = nss.Enabled(a.Machine.Root)
	if status := facts.Status; facts.ThroughNSS && status != nil && status.Engine != nil && status.Engine.Name != "" {
		facts.ResolverErr = nss.Lookup(ctx, status.Engine.Name+"."+facts.Zone)
		return
	}
	_, facts.ResolverErr = a.hostResolver(ctx, facts.Zone)
}
