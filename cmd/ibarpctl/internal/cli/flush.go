package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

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
	_, err := forCacheTargets(lists, func(target string) error {
		request := api.Request{Op: api.OpFlush, Target: target}
		return api.Call(ctx, a.socket(), request, func(reply api.Reply) error {
			if reply.Flushed != nil {
				report.Flushed += *reply.Flushed
			}
			return nil
		})
	})
	if err != nil {
		return err
	}
	if a.json {
		a.out.document(report)
	} else {
		a.out.line("forgot %s", counted(report.Flushed, "node"))
	}
	return nil
}
