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

func verifyCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "verify [TARGET...]",
		Short: "Compare the cache with the SA, and list the differences",
		Long: `Compare the cached LIDs and paths with those of the subnet administrator (SA), and list
the differences. This costs one SA query for each path. It does not change the cache:
use "flush" for that.

It also lists each host in the inventory whose IPs answer from different machines.`,
		ValidArgsFunction: a.completeHosts,
		RunE:              func(c *cobra.Command, args []string) error { return runVerify(c.Context(), a, args) },
	}
}

func runVerify(ctx context.Context, a *app, lists []string) error {
	report := verifyReport{Differences: []difference{}, Trouble: map[string]string{}}
	uncached, err := a.forCacheTargets(lists, func(target string) error {
		saIsSilent := report.Checked == 0 && report.Unchecked > 0
		if saIsSilent {
			return nil // Each further target would wait for the SA in vain.
		}
		return api.Call(ctx, a.socket(), api.Request{Op: api.OpVerify, Target: target}, report.addReply)
	})
	if err != nil {
		return err
	}
	report.Uncached = uncached
	report.sort()
	if a.json {
		a.out.document(report)
	} else {
		report.print(a.out)
	}
	warnOfUncached(a, uncached)
	return report.status().err()
}

func (r *verifyReport) addReply(reply api.Reply) error {
	if reply.Verdict != nil {
		r.addVerdict(*reply.Verdict)
	}
	if reply.Contradiction != "" {
		r.Contradictions = append(r.Contradictions, reply.Contradiction)
	}
	return nil
}

func (r *verifyReport) addVerdict(v api.Verdict) {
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

func (r *verifyReport) sort() {
	slices.SortStableFunc(r.Differences, func(a, b difference) int {
		return cmp.Or(
			cmp.Compare(a.Name, b.Name),
			slices.Compare(a.GID[:], b.GID[:]),
			cmp.Compare(a.Via, b.Via),
		)
	})
	slices.Sort(r.Contradictions)
	r.Contradictions = slices.Compact(r.Contradictions)
}

// status puts a fault that is certain before a path that could not be checked.
func (r *verifyReport) status() exitStatus {
	switch {
	case len(r.Differences) > 0 || len(r.Contradictions) > 0:
		return exitFinding
	case r.Unchecked > 0:
		return exitTryAgain
	case len(r.Uncached) > 0:
		return exitFinding
	}
	return exitOK
}

func (r *verifyReport) print(p *printer) {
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
