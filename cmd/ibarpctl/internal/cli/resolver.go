package cli

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/ask"
	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/doctor"
	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/nss"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

func (a *app) addDNSFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&a.server, "server", "",
		"ask the DNS server at this `address` (default: as the control socket says, or else the host's resolver)")
	flags.StringVar(&a.zone, "zone", "",
		"the `zone` of short names (default: as the control socket or nss.conf says, or else "+query.DefaultZone+")")
}

// findDNS returns the DNS server to ask, and the zone of short names. first is the command's first target.
//
// The control socket knows both. A user who may not use it gets the host's resolver
// instead, unless that user has named a socket and so means one particular server.
func (a *app) findDNS(ctx context.Context, first host) (ask.Server, string, error) {
	if a.server != "" {
		return ask.At(a.server), cmp.Or(a.zone, query.DefaultZone), nil
	}
	status, socketErr := a.fetchStatus(ctx)
	if status.DNS != "" {
		return ask.At(status.DNS), cmp.Or(a.zone, status.Zone, query.DefaultZone), nil
	}
	if socketErr != nil && a.Socket != "" {
		return "", "", socketErr
	}

	zones := a.moduleZones()
	if given := cmp.Or(a.zone, status.Zone); given != "" {
		zones = []string{given}
	}
	server, zone, err := a.hostResolverFor(ctx, zones)
	if err != nil && first.Zone != "" {
		// The target is a full name, so it is enough that the resolver serves the target's own zone.
		server, _, err = a.hostResolverFor(ctx, []string{first.Zone})
		zone = zones[0]
	}
	if err != nil && socketErr != nil {
		err = fmt.Errorf("%w; nor does the host's resolver lead to one: %w", socketErr, err)
	}
	return server, zone, err
}

// moduleZones returns the zones of the NSS module. If the host does not use it, it returns the default zone.
func (a *app) moduleZones() []string {
	config, err := nss.ReadConfig(a.Machine.Root)
	if err != nil || !nss.Enabled(a.Machine.Root) {
		return []string{query.DefaultZone}
	}
	return config.Zones
}

// hostResolverFor returns the server that programs on this host ask, and the first of the zones that it serves.
func (a *app) hostResolverFor(ctx context.Context, zones []string) (ask.Server, string, error) {
	server, err := a.HostResolver()
	if err != nil {
		return "", "", api.Errorf(api.NoServer, "%v", err)
	}
	for _, zone := range zones {
		err = server.Serves(ctx, zone)
		if err == nil {
			return server, zone, nil
		}
	}
	return "", "", err
}

// resolverOf returns the server to which a host's programs send the zone's names.
func resolverOf(root fs.FS) (ask.Server, error) {
	if !nss.Enabled(root) {
		return ask.FirstIn("/etc/resolv.conf")
	}
	config, err := nss.ReadConfig(root)
	if err != nil {
		return "", err
	}
	return ask.At(config.Server()), nil
}

// checkResolver adds to doctor's facts whether programs can look up the zone's names.
func (a *app) checkResolver(ctx context.Context, facts *doctor.Facts) {
	facts.Resolver = doctor.ReadResolver(a.Machine.Root)
	var ownName string
	if facts.Status != nil && facts.Status.Engine != nil {
		ownName = facts.Status.Engine.Name
	}
	// The best check is a lookup through the module itself, but that needs a name which must resolve.
	if facts.Resolver.UsesModule && ownName != "" {
		facts.Resolver.Err = nss.Lookup(ctx, ownName+"."+facts.Zone)
		return
	}
	_, _, facts.Resolver.Err = a.hostResolverFor(ctx, []string{facts.Zone})
}
