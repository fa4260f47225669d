package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/ask"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

func (a *app) socket() string {
	present := slices.IndexFunc(a.UsualSockets, func(path string) bool {
		_, err := os.Stat(path)
		return !errors.Is(err, fs.ErrNotExist)
	})
	return cmp.Or(a.Socket, a.UsualSockets[max(present, 0)])
}

// collect makes a request, and returns one field of each reply that has it.
func collect[T any](ctx context.Context, a *app, req api.Request, field func(api.Reply) *T) ([]T, error) {
	var all []T
	err := api.Call(ctx, a.socket(), req, func(reply api.Reply) error {
		if value := field(reply); value != nil {
			all = append(all, *value)
		}
		return nil
	})
	return all, err
}

func (a *app) fetchStatus(ctx context.Context) (api.Status, error) {
	all, err := collect(ctx, a, api.Request{Op: api.OpStatus}, func(r api.Reply) *api.Status { return r.Status })
	if len(all) == 0 {
		return api.Status{}, cmp.Or(err, api.Errorf(api.NoServer, "no ibarp server at %s: it gave no status", a.socket()))
	}
	return all[0], err
}

func (a *app) addDNSFlags(command *cobra.Command) {
	command.Flags().StringVar(&a.server, "server", "", "ask the DNS server at this `address` (default: as the socket says, else the host's resolver)")
	command.Flags().StringVar(&a.zone, "zone", "", "the `zone` of short names (default: as the socket says, else "+query.DefaultZone+")")
}

// findDNS settles which server to ask, and the zone. The host's resolver serves
// users who may not use the socket, but not one who named a socket.
func (a *app) findDNS(ctx context.Context, first host) (server ask.Server, zone string, err error) {
	if a.server != "" {
		return ask.At(a.server), cmp.Or(a.zone, query.DefaultZone), nil
	}
	status, socketErr := a.fetchStatus(ctx)
	zone = cmp.Or(a.zone, status.Zone, query.DefaultZone)
	switch {
	case status.DNS != "":
		return ask.At(status.DNS), zone, nil
	case socketErr != nil && a.Socket != "":
		return "", "", socketErr
	}
	if server, err = a.hostResolver(ctx, zone); err != nil && first.Zone != "" {
		server, err = a.hostResolver(ctx, first.Zone)
	}
	if err != nil && socketErr != nil {
		err = fmt.Errorf("%w; nor does the host's resolver lead to one: %w", socketErr, err)
	}
	return server, zone, err
}

// hostResolver returns the server that programs on this host ask, if it serves the zone.
func (a *app) hostResolver(ctx context.Context, zone string) (ask.Server, error) {
	server, err := a.HostResolver()
	if err != nil {
		return "", api.Errorf(api.NoServer, "%v", err)
	}
	return server, server.Serves(ctx, zone)
}

// completeHosts offers the names in the cache.
func (a *app) completeHosts(command *cobra.Command, _ []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	nodes, _ := a.fetchNodes(command.Context(), "") // with no server, there is nothing to offer
	var names []cobra.Completion
	for _, node := range nodes {
		if node.Name != "" && strings.HasPrefix(node.Name, prefix) {
			names = append(names, node.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), cobra.ShellCompDirectiveNoFileComp
}
