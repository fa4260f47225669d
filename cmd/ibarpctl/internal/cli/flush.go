package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

var errNotCached = api.Errorf(api.NotFound, "not in the cache")

type flushReport struct {
	Flushed int `json:"flushed"`
}

func flushCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:               "flush [TARGET...]",
		Short:             "Forget some nodes, or all of them",
		Long:              "Forget the given nodes and their paths, or with no target all nodes. The next lookup asks the fabric again.",
		ValidArgsFunction: a.completeHosts,
		RunE:              func(c *cobra.Command, args []string) error { return runFlush(c.Context(), a, args) },
	}
}

func runFlush(ctx context.Context, a *app, lists []string) error {
	var report flushReport
	// A target that is not cached is no fault here, since the user wants it gone.
	_, err := a.forCacheTargets(lists, func(target string) error {
		request := api.Request{Op: api.OpFlush, Target: target}
		counts, err := collect(ctx, a, request, func(r api.Reply) *int { return r.Flushed })
		if err != nil {
			return err
		}
		if len(counts) == 0 || counts[0] == 0 {
			return errNotCached
		}
		report.Flushed += counts[0]
		return nil
	})
	if err != nil && !errors.Is(err, errNotCached) {
		return err
	}
	if a.json {
		a.out.document(report)
	} else {
		a.out.line("forgot %s", counted(report.Flushed, "node"))
	}
	return nil
}
