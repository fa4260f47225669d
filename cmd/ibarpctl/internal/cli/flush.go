package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

func (a *app) flushCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "flush [TARGET...]",
		Short:             "Forget some nodes, or all of them",
		Long:              "Forget some nodes with their paths, or all of them. The next lookup asks the fabric again.",
		ValidArgsFunction: a.completeHosts,
		RunE:              func(c *cobra.Command, args []string) error { return a.flush(c.Context(), args) },
	}
}

func (a *app) flush(ctx context.Context, lists []string) error {
	var report struct {
		Flushed int `json:"flushed"`
	}
	_, err := forTargets(lists, func(target string) error {
		counts, err := collect(ctx, a, api.Request{Op: api.OpFlush, Target: target}, func(r api.Reply) *int { return r.Flushed })
		for _, count := range counts {
			report.Flushed += count
		}
		return err
	})
	switch {
	case err != nil:
		return err
	case a.json:
		a.out.document(report)
	default:
		a.out.line("forgot %s", counted(report.Flushed, "node"))
	}
	return nil
}
