package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/doctor"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

type doctorReport struct {
	Checks []doctor.Finding `json:"checks"`
}

func doctorCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check what commonly goes wrong, and say how to fix it",
		Long: `Check the server, its privileges, each port, the subnet manager, the extended
group, the kernel's settings and the host's resolver, and say how to fix what is wrong.

If no server answers, it checks the host directly. The exit status is 1 if a check fails.`,
		Args: cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error { return runDoctor(c.Context(), a) },
	}
}

func runDoctor(ctx context.Context, a *app) error {
	facts := doctor.Gather(ctx, a.socket(), a.Machine)
	facts.Zone = query.DefaultZone
	if facts.Status != nil {
		facts.Zone = cmp.Or(facts.Status.Zone, facts.Zone)
	}
	if !facts.Simulated() {
		a.checkResolver(ctx, facts)
	}
	if err := ctx.Err(); err != nil {
		return err
	}

	report := doctorReport{Checks: doctor.Diagnose(facts)}
	if a.json {
		a.out.document(report)
	} else {
		report.print(a.out)
	}
	if report.count(doctor.Fail) > 0 {
		return exitFinding.err()
	}
	return nil
}

func (r doctorReport) count(result doctor.Result) int {
	n := 0
	for _, f := range r.Checks {
		if f.Result == result {
			n++
		}
	}
	return n
}

func (r doctorReport) print(p *printer) {
	t := newTable("")
	for _, f := range r.Checks {
		check := strings.TrimSpace(f.Check + " " + f.Subject)
		if f.Fix == "" {
			t.add(f.Result, check, f.Detail)
			continue
		}
		// A result that calls for a fix is in capitals, so that it stands out.
		t.add(strings.ToUpper(string(f.Result)), check, f.Detail)
		t.add(" ", " ", "fix: "+f.Fix)
	}
	p.table(t)
	p.paragraph()

	isFixedBySysctl := func(f doctor.Finding) bool { return strings.HasPrefix(f.Fix, "sysctl ") }
	if slices.ContainsFunc(r.Checks, isFixedBySysctl) {
		p.line("To keep a sysctl's value after a reboot, also put it in a file in /etc/sysctl.d/.")
	}
	p.line("%s, %s", counted(r.count(doctor.Fail), "failure"), counted(r.count(doctor.Warn), "warning"))
}
