package cli

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// socket returns the control socket that the user has named, or else the first of the
// usual ones that exists. If none exists, it returns the first, for the error to name.
func (a *app) socket() string {
	if a.Socket != "" {
		return a.Socket
	}
	for _, path := range a.UsualSockets {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			return path
		}
	}
	return a.UsualSockets[0]
}

// collect makes a request, and returns one field of each reply that has that field.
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
	request := api.Request{Op: api.OpStatus}
	statuses, err := collect(ctx, a, request, func(r api.Reply) *api.Status { return r.Status })
	if err != nil {
		return api.Status{}, err
	}
	if len(statuses) == 0 {
		return api.Status{}, api.Errorf(api.NoServer, "no ibarp server at %s: it gave no status", a.socket())
	}
	return statuses[0], nil
}

// completeHosts offers the shell the names in the server's cache.
func (a *app) completeHosts(command *cobra.Command, _ []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	nodes, _ := a.fetchNodes(command.Context(), "") // With no server, there is nothing to offer.
	var names []cobra.Completion
	for _, node := range nodes {
		if node.Name != "" && strings.HasPrefix(node.Name, prefix) {
			names = append(names, node.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), cobra.ShellCompDirectiveNoFileComp
}
