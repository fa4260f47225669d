package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/hostlist"
	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/rails"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

type railsReport struct {
	Ours rails.Verdict `json:"ours"`
	Rows []railsRow    `json:"rows"`
}

// A railsRow gathers the hosts that look alike.
type railsRow struct {
	Hosts []string `json:"hosts"`
	rails.Verdict
	Error *api.Error `json:"error,omitempty"`
}

func railsCommand(a *app) *cobra.Command {
	var file string
	command := &cobra.Command{
		Use:   "rails [TARGET...]",
		Short: "Show which of each host's ports ours reach, and at what rate",
		Long: `Show which of each host's ports ours reach, and at what rate in Gb/s.

Like hosts share a row. A port that is dead, missing, slow or miscabled gives
status 1. Hosts are judged by each other and by this one, so list like hosts together.`,
		Example:           "  ibarpctl rails 'gpu[001-512]'\n  ibarpctl rails \"$SLURM_JOB_NODELIST\"",
		ValidArgsFunction: a.completeHosts,
		RunE: func(c *cobra.Command, args []string) error {
			s, err := takeSurvey(c.Context(), a, file, args)
			if err != nil {
				return err
			}
			report := s.judge()
			if a.json {
				a.out.document(report)
			} else {
				a.out.rails(report)
			}
			return report.status().err()
		},
	}
	a.addDNSFlags(command)
	addHostFileFlag(command, &file)
	return command
}

func (s *survey) judge() railsReport {
	var answered []rails.Ports
	for _, h := range s.hosts {
		if h.err == nil {
			answered = append(answered, h.ports)
		}
	}
	job := rails.NewJob(s.ours, answered)
	report, rowOf := railsReport{Ours: job.Ours()}, map[string]int{}
	for _, h := range s.hosts {
		row := railsRow{Error: errorDocument(h.err)}
		if h.err == nil {
			row.Verdict = job.Judge(h.ports)
		}
		looks := fmt.Sprint(row.Verdict, h.err)
		if _, seen := rowOf[looks]; !seen {
			rowOf[looks], report.Rows = len(report.Rows), append(report.Rows, row)
		}
		alike := &report.Rows[rowOf[looks]]
		alike.Hosts = append(alike.Hosts, h.text)
	}
	slices.SortStableFunc(report.Rows, func(a, b railsRow) int { return len(b.Hosts) - len(a.Hosts) })
	return report
}

func (r railsReport) status() (status exitStatus) {
	for _, row := range append([]railsRow{{Verdict: r.Ours}}, r.Rows...) {
		if row.Error != nil {
			status = max(status, statusOf(row.Error))
		} else if len(row.Problems) > 0 {
			status = max(status, exitFinding)
		}
	}
	return status
}

func (p *printer) rails(report railsReport) {
	// A longer list would push the cells off the screen. One with a fault is given whole below.
	const thisHost, widestHosts = "(here)", 40
	t, headings := newTable(""), []any{"HOSTS"}
	for _, cell := range report.Ours.Cells {
		headings = append(headings, cell.From)
	}
	t.add(headings...)
	var problems []string
	for _, row := range append([]railsRow{{Hosts: []string{thisHost}, Verdict: report.Ours}}, report.Rows...) {
		hosts := hostlist.Fold(row.Hosts)
		cells := slices.Repeat([]any{""}, len(headings))
		if cells[0] = hosts; len(hosts) > widestHosts {
			cells[0] = fmt.Sprintf("%s…(%d)", hosts[:widestHosts], len(row.Hosts))
		}
		for i, cell := range row.Cells {
			cells[1+i] = cellText(cell)
		}
		t.add(cells...)
		if row.Error != nil {
			problems = append(problems, hosts+": "+row.Error.Message)
		}
		for _, problem := range row.Problems {
			problems = append(problems, hosts+": "+problem)
		}
	}
	p.table(t)
	for i, problem := range problems {
		if i == 0 {
			p.paragraph()
		}
		p.line("%s", problem)
	}
}

func cellText(c rails.Cell) string {
	text := c.To + either(c.Assumed, "?", "") + either(c.Rate != 0, "@"+c.Rate.String(), "")
	if fault := strings.ToUpper(string(c.Fault)); fault != "" {
		return either(c.Rate == 0, fault, text+","+fault)
	}
	return text
}
