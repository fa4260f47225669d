package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

type poolsReport struct {
	Pools []api.Pool `json:"pools"`
}

func poolsCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "pools",
		Short: "List the pools that this host knows of, and their members",
		Long: `List the pools that this host knows of, and their members. A pool is all the hosts that
publish a service of one name.

This host hears of each member that joins while its server runs. It learns of the older
members of a pool when the pool is first looked up, as by "ibarpctl lookup NAME.svc".`,
		Args: cobra.ExactArgs(0),
		RunE: func(c *cobra.Command, _ []string) error { return runPools(c.Context(), a) },
	}
}

func runPools(ctx context.Context, a *app) error {
	pools, err := collect(ctx, a, api.Request{Op: api.OpPools}, func(r api.Reply) *api.Pool { return r.Pool })
	switch {
	case err != nil:
		return err
	case a.json:
		a.out.document(poolsReport{Pools: append([]api.Pool{}, pools...)})
	case len(pools) == 0:
		a.out.line("this host knows of no pool")
	default:
		a.out.table(poolsTable(pools))
	}
	return nil
}

func poolsTable(pools []api.Pool) *table {
	t := newTable("POOL MEMBER PORT STATE")
	for _, pool := range pools {
		for _, member := range pool.Members {
			state := "dead"
			if member.Live {
				state = "live"
			}
			t.add(pool.Name+".svc", cmp.Or(member.Name, member.Node.String()), known(member.Port), state)
		}
	}
	return t
}
