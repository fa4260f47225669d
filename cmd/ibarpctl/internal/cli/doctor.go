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

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check what commonly goes wrong, and say how to fix it",
		Long: `Check the server, its privileges, each port, the subnet manager, the extended
group, the kernel's settings and the host's resolver, and say how to fix what is wrong.

With no server it checks the host itself. The exit status is 1 if a check fails.`,
		Args: cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error { return a.doctor(c.Context()) },
	}
}

func (a *app) doctor(ctx context.Context) error {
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

	findings := doctor.Diagnose(facts)
	counts := map[doctor.Result]int{}
	for _, f := range findings {
		counts[f.Result]++
	}
	if a.json {
		a.out.document(struct {
			Checks []doctor.Finding `json:"checks"`
		}{findings})
	} else {
		a.out.findings(findings)
		a.out.paragraph()
		if slices.ContainsFunc(findings, func(f doctor.Finding) bool { return strings.HasPrefix(f.Fix, "sysctl ") }) {
			a.out.line("To keep a sysctl's value after a reboot, also put it in a file in /etc/sysctl.d/.")
		}
		a.out.line("%s, %s", counted(counts[doctor.Fail], "failure"), counted(counts[doctor.Warn], "warning"))
	}
	if counts[doctor.Fail] > 0 {
		return exitFinding.err()
	}
	return nil
}

func (p *printer) findings(findings []doctor.Finding) {
	t := newTable("")
	for _, f := range findings {
		result := either(f.Fix == "", string(f.Result), strings.ToUpper(string(f.Result)))
		t.add(result, strings.TrimSpace(f.Check+" "+f.Subject), f.Detail)
		if f.Fix != "" {
			t.add(" ", " ", "fix: "+f.Fix)
		}
	}
	p.table(t)
}
