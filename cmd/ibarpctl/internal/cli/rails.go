package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/hostlist"
	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/rails"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

type railsReport struct {
	Ours rails.Verdict `json:"ours"`
	Rows []railsRow    `json:"rows"`
}

// A railsRow gathers the hosts that have the same result.
type railsRow struct {
	Hosts []string `json:"hosts"`
	rails.Verdict
	Error *api.Error `json:"error,omitempty"`
}

func railsCommand(a *app) *cobra.Command {
	var file string
	var expected rails.Expectation
	command := &cobra.Command{
		Use:   "rails [TARGET...]",
		Short: "Show how this host's ports reach those of other hosts, and find bad ports",
		Long: `For each port of this host, show the port that it reaches on each target, and that
port's rate in Gb/s. Hosts with the same result share a row. With no target, it checks every
host that the server knows.

The exit status is 1 if a port is dead, missing, slow or miscabled. Each host is compared
with the others and with this one, so list hosts of the same model together. With --expect, a
host that has fewer ports of that rate is a fault too.`,
		Example:           "  ibarpctl rails --expect 8x400 'gpu[001-512]'\n  ibarpctl rails \"$SLURM_JOB_NODELIST\"",
		ValidArgsFunction: a.completeHosts,
		RunE:              func(c *cobra.Command, args []string) error { return runRails(c.Context(), a, file, args, expected) },
	}
	a.addDNSFlags(command)
	addHostFileFlag(command, &file)
	addExpectFlag(command, &expected)
	return command
}

func runRails(ctx context.Context, a *app, file string, lists []string, expected rails.Expectation) error {
	if file == "" && len(lists) == 0 {
		var err error
		lists, err = a.fetchKnownHosts(ctx)
		if err != nil {
			return err
		}
	}
	s, err := takeSurvey(ctx, a, file, lists)
	if err != nil {
		return err
	}
	report := newRailsReport(s, expected)
	if a.json {
		a.out.document(report)
	} else {
		report.print(a.out)
	}
	return report.status().err()
}

func (a *app) fetchKnownHosts(ctx context.Context) ([]string, error) {
	var names []string
	err := api.Call(ctx, a.socket(), api.Request{Op: api.OpHosts}, func(reply api.Reply) error {
		// A name from the fabric must not be read as a list or as another kind of target.
		reference, err := query.Parse(reply.Host)
		if err == nil && reference.Name == reply.Host {
			names = append(names, reply.Host)
		}
		return nil
	})
	if err == nil && len(names) == 0 {
		err = errors.New("no target is given, and the server knows no other host yet")
	}
	return names, err
}

// newRailsReport judges each host. The row with the most hosts comes first.
func newRailsReport(s *survey, expected rails.Expectation) railsReport {
	var answered []rails.Ports
	for _, h := range s.hosts {
		if h.err == nil {
			answered = append(answered, h.ports)
		}
	}
	job := rails.NewJob(s.ours, answered)

	report := railsReport{Ours: job.JudgeOurs()}
	rowOfResult := map[string]int{}
	for _, h := range s.hosts {
		row := railsRow{Error: errorAsJSON(h.err)}
		if h.err == nil {
			row.Verdict = job.Judge(h.ports)
			if shortfall := expected.Shortfall(h.ports.WorkingRates()); shortfall != "" {
				row.Problems = append(row.Problems, shortfall)
			}
		}
		result := fmt.Sprint(row.Verdict, h.err)
		i, seen := rowOfResult[result]
		if !seen {
			i = len(report.Rows)
			rowOfResult[result] = i
			report.Rows = append(report.Rows, row)
		}
		report.Rows[i].Hosts = append(report.Rows[i].Hosts, h.text)
	}
	slices.SortStableFunc(report.Rows, func(a, b railsRow) int { return len(b.Hosts) - len(a.Hosts) })
	return report
}

// allRows returns this host's row, and then the others.
func (r railsReport) allRows() []railsRow {
	ours := railsRow{Hosts: []string{"(here)"}, Verdict: r.Ours}
	return append([]railsRow{ours}, r.Rows...)
}

func (r railsReport) status() exitStatus {
	status := exitOK
	for _, row := range r.allRows() {
		if row.Error != nil {
			status = max(status, statusOf(row.Error))
		}
		if len(row.Problems) > 0 {
			status = max(status, exitFinding)
		}
	}
	return status
}

func (r railsReport) print(p *printer) {
	headings := []any{"HOSTS"}
	for _, cell := range r.Ours.Cells {
		headings = append(headings, cell.From)
	}
	t := newTable("")
	t.add(headings...)
	var problems []string
	for _, row := range r.allRows() {
		t.add(row.cells(len(headings))...)
		problems = append(problems, row.problemLines()...)
	}
	p.table(t)

	if len(problems) > 0 {
		p.paragraph()
	}
	for _, problem := range problems {
		p.line("%s", problem)
	}
}

// widestHostList keeps a long list from pushing the cells off the screen. If its
// hosts have a fault, the line about the fault gives the whole list.
const widestHostList = 40

// cells returns the row as it stands in a table of the given number of columns.
func (row railsRow) cells(columns int) []any {
	hosts := hostlist.Fold(row.Hosts)
	if len(hosts) > widestHostList {
		hosts = fmt.Sprintf("%s…(%d)", hosts[:widestHostList], len(row.Hosts))
	}
	cells := []any{hosts}
	for _, cell := range row.Cells {
		cells = append(cells, cellText(cell))
	}
	for len(cells) < columns {
		cells = append(cells, "") // The hosts did not answer.
	}
	return cells
}

func (row railsRow) problemLines() []string {
	hosts := hostlist.Fold(row.Hosts)
	var lines []string
	if row.Error != nil {
		lines = append(lines, hosts+": "+row.Error.Message)
	}
	for _, problem := range row.Problems {
		lines = append(lines, hosts+": "+problem)
	}
	return lines
}

// cellText gives "mlx5_0/1@400", "mlx5_0/1@100,SLOW" or "DEAD".
func cellText(c rails.Cell) string {
	fault := strings.ToUpper(string(c.Fault))
	if fault != "" && c.Rate == 0 {
		return fault
	}
	text := c.To
	if c.Assumed {
		text += "?"
	}
	if c.Rate != 0 {
		text += "@" + c.Rate.String()
	}
	if fault != "" {
		text += "," + fault
	}
	return text
}
