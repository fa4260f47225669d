package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

func (a *app) watchCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "watch",
		Short: "Print changes to the cache and to this host as they happen",
		Long:  "Print changes to the cache and to this host as they happen, until interrupted.\nWith --json, each is one line.",
		Args:  cobra.NoArgs,
		RunE:  func(c *cobra.Command, _ []string) error { return untilInterrupted(a.watch(c.Context())) },
	}
}

func (a *app) watch(ctx context.Context) error {
	return api.Call(ctx, a.socket(), api.Request{Op: api.OpWatch}, func(reply api.Reply) error {
		switch {
		case reply.Holding:
			(&printer{w: a.Stderr}).line("watching %s", a.socket())
		case reply.Event == nil:
		case a.json:
			a.out.streamed(reply.Event)
		default:
			a.out.event(reply.Event)
		}
		return a.out.err
	})
}

func (p *printer) event(e *api.Event) {
	const layout = "%s  %-9s  %-16s  %s"
	at := e.Time.Local().Format("15:04:05.000")
	if e.Missed > 0 {
		p.line(layout, at, "missed", "-", counted(e.Missed, "event")+", which came faster than they were read")
	}
	p.line(layout, at, e.Kind, cmp.Or(e.Name, known(e.Node), "-"), e.Detail)
}
