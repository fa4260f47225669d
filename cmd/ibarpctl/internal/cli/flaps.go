package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/past"
	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

type flapsReport struct {
	Ports []flappedPort `json:"ports"`
}

type flappedPort struct {
	past.Flap
	// Cable is nil unless the inventory has the port's cable.
	Cable *api.Cable `json:"cable,omitempty"`
}

func flapsCommand(a *app) *cobra.Command {
	var since timeFlag
	command := &cobra.Command{
		Use:   "flaps [TARGET...]",
		Short: "List the ports that went down, most often first",
		Long: `List the ports that went down, most often first, with the count and the last time.
If the inventory has the output of ibnetdiscover, the list also has each port's switch.
A host that does not run ibarp announces nothing, so its flaps may be missing.

The exit status is 1 if a port went down twice or more.

` + timeHelp,
		Example:           "  ibarpctl flaps --since 12h",
		ValidArgsFunction: a.completeHosts,
		RunE:              func(c *cobra.Command, args []string) error { return runFlaps(c.Context(), a, args, since.at) },
	}
	command.Flags().Var(&since, "since", sinceUsage)
	return command
}

func runFlaps(ctx context.Context, a *app, lists []string, since time.Time) error {
	filter, err := a.eventFilter(ctx, lists)
	if err != nil {
		return err
	}
	downs, err := a.fetchHistory(ctx, api.Request{Since: since, Type: api.PortDown})
	if err != nil {
		return err
	}
	flaps := past.Flaps(slices.DeleteFunc(downs, func(e api.Event) bool { return !filter.Passes(&e) }))
	if len(flaps) == 0 {
		if err := a.checkHeardOf(ctx, lists, filter); err != nil {
			return err
		}
	}
	cables, err := a.fetchCables(ctx)
	if err != nil {
		return err
	}
	report := flapsReport{Ports: []flappedPort{}}
	for _, flap := range flaps {
		report.Ports = append(report.Ports, flappedPort{flap, cables[flap.GUID]})
	}
	if a.json {
		a.out.document(report)
	} else {
		report.print(a.out)
	}
	if len(flaps) > 0 && flaps[0].Downs >= 2 {
		return exitFinding.err()
	}
	return nil
}

// fetchCables returns the cable of each adapter's port that the inventory has.
func (a *app) fetchCables(ctx context.Context) (map[hw.GUID]*api.Cable, error) {
	cables, err := collect(ctx, a, api.Request{Op: api.OpCables}, func(r api.Reply) *api.Cable { return r.Cable })
	byPort := map[hw.GUID]*api.Cable{}
	for i := range cables {
		byPort[cables[i].Port] = &cables[i]
	}
	return byPort, err
}

func (r flapsReport) print(p *printer) {
	if len(r.Ports) == 0 {
		p.line("no port went down")
		return
	}
	t := newTable("HOST PORT GUID DOWNS LAST CABLE")
	for _, port := range r.Ports {
		t.add(port.Name, port.LocalName(), port.GUID, port.Downs, past.Format(port.Last), cableText(port.Cable))
	}
	p.table(t)
}

// cableText gives "switch leaf1 port 5", or "" for an unknown cable.
func cableText(cable *api.Cable) string {
	if cable == nil {
		return ""
	}
	return fmt.Sprintf("switch %s port %d", cmp.Or(cable.Switch, cable.SwitchGUID.String()), cable.SwitchPort)
}
