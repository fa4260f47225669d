package cli

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

type verifyReport struct {
	Checked     int          `json:"checked"`
	Unchecked   int          `json:"unchecked"`
	Differences []difference `json:"differences"`
	// Contradictions describes the hosts in the files that are several machines.
	Contradictions []string `json:"contradictions,omitempty"`
	// Trouble says, for each local interface, why paths from it are unchecked.
	Trouble  map[string]string `json:"trouble,omitempty"`
	Uncached []string          `json:"uncached,omitempty"`
}

type difference struct {
	api.Subject
	api.Difference
}

func (a *app) verifyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "verify [TARGET...]",
		Short: "Hold the cache against the SA, and list the differences",
		Long: `Hold the cached LIDs and paths against the subnet administrator, and list the
differences. It costs one SA query for each path, and changes nothing: flush does.

It also lists each host in the inventory whose IPs answer from different machines.`,
		ValidArgsFunction: a.completeHosts,
		RunE:              func(c *cobra.Command, args []string) error { return a.verify(c.Context(), args) },
	}
}

func (a *app) verify(ctx context.Context, lists []string) (err error) {
	report := verifyReport{Differences: []difference{}, Trouble: map[string]string{}}
	report.Uncached, err = forTargets(lists, func(target string) error {
		if report.Checked == 0 && report.Unchecked > 0 {
			return nil // each further target would wait for the SA in vain
		}
		return api.Call(ctx, a.socket(), api.Request{Op: api.OpVerify, Target: target}, func(r api.Reply) error {
			if r.Verdict != nil {
				report.add(*r.Verdict)
			}
			if r.Contradiction != "" {
				report.Contradictions = append(report.Contradictions, r.Contradiction)
			}
			return nil
		})
	})
	if err != nil {
		return err
	}
	slices.SortStableFunc(report.Differences, func(d, e difference) int {
		return cmp.Or(cmp.Compare(d.Name, e.Name), slices.Compare(d.GID[:], e.GID[:]), cmp.Compare(d.Via, e.Via))
	})
	report.Contradictions = slices.Compact(slices.Sorted(slices.Values(report.Contradictions)))
	if a.json {
		a.out.document(report)
	} else {
		a.out.verifyReport(report)
	}

	status := a.reportUncached(report.Uncached)
	switch {
	case len(report.Differences)+len(report.Contradictions) > 0:
		status = exitFinding // a certain fault outweighs an open question
	case report.Unchecked > 0:
		status = exitTryAgain
	}
	return status.err()
}

func (r *verifyReport) add(v api.Verdict) {
	if v.Unchecked != "" {
		r.Unchecked++
		r.Trouble[v.Via] = v.Unchecked
		return
	}
	r.Checked++
	for _, d := range v.Differences {
		r.Differences = append(r.Differences, difference{v.Subject, d})
	}
}

func (p *printer) verifyReport(r verifyReport) {
	if len(r.Differences) > 0 {
		t := newTable("NODE GID VIA FIELD CACHED ACTUAL")
		for _, d := range r.Differences {
			t.add(cmp.Or(d.Name, known(d.Node)), d.GID, d.Via, d.Field, d.Cached, d.Actual)
		}
		p.table(t)
		p.paragraph()
	}
	p.line("checked %s against the SA: %s", counted(r.Checked, "path"), counted(len(r.Differences), "difference"))
	for _, via := range slices.Sorted(maps.Keys(r.Trouble)) {
		p.line("could not check from %s: %s", via, r.Trouble[via])
	}
	if len(r.Differences) > 0 {
		p.line("'ibarpctl flush NODE' makes the server ask again")
	}
	for _, text := range r.Contradictions {
		p.line("%s", text)
	}
}
