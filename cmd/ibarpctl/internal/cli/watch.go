package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

func watchCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "watch",
		Short: "Print changes to the cache and to this host as they happen",
		Long:  "Print changes to the cache and to this host as they happen, until interrupted.\nWith --json, each change is one line.",
		Args:  cobra.NoArgs,
		RunE:  func(c *cobra.Command, _ []string) error { return untilInterrupted(runWatch(c.Context(), a)) },
	}
}

func runWatch(ctx context.Context, a *app) error {
	return api.Call(ctx, a.socket(), api.Request{Op: api.OpWatch}, func(reply api.Reply) error {
		if reply.Holding {
			stderr := printer{w: a.Stderr}
			stderr.line("watching %s", a.socket())
		}
		if reply.Event == nil {
			return nil
		}
		if a.json {
			a.out.streamed(reply.Event)
		} else {
			printEvent(a.out, reply.Event)
		}
		return a.out.err
	})
}

func printEvent(p *printer, e *api.Event) {
	const layout = "%s  %-9s  %-16s  %s"
	at := e.Time.Local().Format("15:04:05.000")
	if e.Missed > 0 {
		p.line(layout, at, "missed", "-", counted(e.Missed, "event")+", which came faster than they were read")
	}
	node := cmp.Or(e.Name, known(e.Node), "-")
	p.line(layout, at, e.Kind, node, e.Detail)
}
