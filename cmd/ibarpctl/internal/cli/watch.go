package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

func watchCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "watch [TARGET...]",
		Short: "Print events as they happen",
		Long: `Print the same events as "history" as they happen, until interrupted.
With --json, each event is one line.`,
		ValidArgsFunction: a.completeHosts,
		RunE:              func(c *cobra.Command, args []string) error { return ignoreInterrupt(runWatch(c.Context(), a, args)) },
	}
}

func runWatch(ctx context.Context, a *app, lists []string) error {
	filter, err := a.eventFilter(ctx, lists)
	if err != nil {
		return err
	}
	if err := a.checkHeardOf(ctx, lists, filter); api.CodeOf(err) == api.NotFound {
		a.warn("%v", err)
	}
	return api.Call(ctx, a.socket(), api.Request{Op: api.OpWatch}, func(reply api.Reply) error {
		if reply.Holding {
			stderr := printer{w: a.Stderr}
			stderr.line("watching %s", a.socket())
		}
		e := reply.Event
		if e == nil {
			return nil
		}
		filter.Learn(e)
		// The events that were missed before this one may have concerned a target.
		if filter.Passes(e) || e.Missed > 0 {
			a.printEvent(a.out, e)
		}
		return a.out.err
	})
}
