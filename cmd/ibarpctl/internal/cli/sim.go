package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// simFaults has the subcommands of "sim".
var simFaults = []struct{ use, short string }{
	{"pull HOST DEVICE", "Pull the cable of a host's port"},
	{"plug HOST DEVICE", "Plug that cable in again"},
	{"poweroff HOST", "Cut a host's power"},
	{"poweron HOST", "Start that host again"},
	{"swap-lids HOST HOST", "Have the subnet manager swap the LIDs of two hosts"},
}

type simReport struct {
	Fault []string `json:"fault"`
}

func simCommand(a *app) *cobra.Command {
	command := &cobra.Command{
		Use:   "sim",
		Short: "Make a fault in a simulated fabric",
		Long: `Make a fault in the fabric of a server that has the option "simulate". Any other server refuses.
The server learns of the fault as it would on a real fabric. The server itself is node01.
Every fourth host, from node04, does not run ibarp, and so announces no fault.`,
		Example: "  ibarpctl sim pull node02 mlx5_0",
		Args:    cobra.NoArgs,
		RunE:    func(c *cobra.Command, _ []string) error { return c.Help() },
	}
	for _, fault := range simFaults {
		command.AddCommand(&cobra.Command{
			Use:   fault.use,
			Short: fault.short,
			Args: func(_ *cobra.Command, args []string) error {
				if len(args) != len(strings.Fields(fault.use))-1 {
					return fmt.Errorf("write: sim %s", fault.use)
				}
				return nil
			},
			RunE: func(c *cobra.Command, args []string) error {
				return runSim(c.Context(), a, append([]string{c.Name()}, args...))
			},
		})
	}
	return command
}

func runSim(ctx context.Context, a *app, fault []string) error {
	err := api.Call(ctx, a.socket(), api.Request{Op: api.OpSim, Fault: fault}, func(api.Reply) error { return nil })
	if err == nil && a.json {
		a.out.document(simReport{fault})
	}
	return err
}
