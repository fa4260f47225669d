package cli

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/health"
	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/rails"
	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

type healthOptions struct {
	expected  rails.Expectation
	onlyFlaps bool
}

type healthReport struct {
	Healthy bool       `json:"healthy"`
	Faults  []string   `json:"faults,omitempty"`
	Ports   []api.Port `json:"ports"`
	// NoServer says why only the kernel was asked.
	NoServer string `json:"no_server,omitempty"`
}

func healthCommand(a *app) *cobra.Command {
	var o healthOptions
	command := &cobra.Command{
		Use:   "health",
		Short: "Check this host's own ports, for NHC and the like",
		Long: `Check this host's own InfiniBand ports, and print one line. The exit status is 1 if a port is
down, slow or missing, or if it has gone down three times in the last hour.

Each port is held to the best rate that it has ever had, unless --expect says what the host
should have. A port that only waits for the subnet manager is no fault.

If the server cannot be asked, the command asks the kernel. It then sees no flaps, and needs
--expect to see a port that is slow or missing.`,
		Example: "  ibarpctl health --expect 8x400",
		Args:    cobra.NoArgs,
		RunE:    func(c *cobra.Command, _ []string) error { return runHealth(c.Context(), a, o) },
	}
	addExpectFlag(command, &o.expected)
	command.Flags().BoolVar(&o.onlyFlaps, "only-flaps", false, "check only for ports that flap")
	command.MarkFlagsMutuallyExclusive("expect", "only-flaps")
	return command
}

func addExpectFlag(command *cobra.Command, expected *rails.Expectation) {
	command.Flags().Var(expected, "expect", "how many ports a host must have, and their rate in Gb/s: 8x400, or 8x400,2x100")
}

func runHealth(ctx context.Context, a *app, o healthOptions) error {
	var report healthReport
	ports, recentDowns, err := a.fetchOwnPorts(ctx)
	if err != nil && ctx.Err() == nil && !o.onlyFlaps {
		report.NoServer = err.Error()
		ports, err = a.readOwnPorts()
	}
	if err != nil {
		return err
	}
	report.Ports = ports
	if !o.onlyFlaps {
		report.Faults = health.Faults(ports, o.expected)
	}
	report.Faults = append(report.Faults, health.Flapping(ports, recentDowns)...)
	report.Healthy = len(report.Faults) == 0

	if a.json {
		a.out.document(report)
	} else {
		a.out.line("%s", report.summary())
	}
	if !report.Healthy {
		return exitFinding.err()
	}
	return nil
}

func (r healthReport) summary() string {
	if !r.Healthy {
		return strings.Join(r.Faults, ", ")
	}
	active := 0
	for _, port := range r.Ports {
		if port.State == hw.PortActive {
			active++
		}
	}
	summary := "ok: " + counted(active, "active port")
	if r.NoServer != "" {
		summary += " (only the kernel was asked: " + r.NoServer + ")"
	}
	return summary
}

// fetchOwnPorts asks the server for this host's ports, and for the downs that count as flaps.
func (a *app) fetchOwnPorts(ctx context.Context) ([]api.Port, []api.Event, error) {
	// A health check has little time, and a stalled server is no fault of a port.
	const patience = 3 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	ports, err := collect(ctx, a, api.Request{Op: api.OpPorts}, func(r api.Reply) *api.Port { return r.Port })
	var downs []api.Event
	if err == nil {
		downs, err = a.fetchHistory(ctx, api.Request{Type: api.PortDown, Since: time.Now().Add(-health.FlapPeriod)})
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = api.Errorf(api.TryAgain, "the ibarp server at %s did not answer within %v", a.socket(), patience)
	}
	return ports, downs, err
}

// readOwnPorts asks the kernel for this host's ports.
func (a *app) readOwnPorts() ([]api.Port, error) {
	found, err := a.Machine.Ports()
	if err != nil {
		return nil, api.Errorf(api.TryAgain, "cannot read this host's ports: %v", err)
	}
	var ports []api.Port
	for _, p := range found {
		// Virtual functions come and go with guests and containers, unless this host is such a guest.
		isPhysical := func(p hw.Port) bool { return !p.Virtual }
		if p.Virtual && slices.ContainsFunc(found, isPhysical) {
			continue
		}
		ports = append(ports, api.Port{Device: p.ID.Device, Port: p.ID.Number, State: p.State, LID: p.LID, Rate: p.Rate})
	}
	return ports, nil
}
