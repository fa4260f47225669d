package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/devicelist"
	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/hostlist"
	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/rails"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

var libraries = map[string]*devicelist.Library{"nccl": devicelist.NCCL, "ucx": devicelist.UCX}

type envReport struct {
	Variable string       `json:"variable"`
	Value    string       `json:"value"`
	LeftOut  []portReason `json:"left_out"`
	Warnings []string     `json:"warnings,omitempty"`
}

type portReason struct {
	Port   string `json:"port"`
	Reason string `json:"reason"`
}

func envCommand(a *app) *cobra.Command {
	var file string
	command := &cobra.Command{
		Use:   "env nccl|ucx [TARGET...]",
		Short: "Print the setting that keeps NCCL or UCX to the ports that work on all hosts",
		Long: `Print the setting that keeps NCCL or UCX to the fastest ports that work on all the
hosts, for a shell to eval. It lists only ports that the current setting allows, whether
that is in the environment or in the library's configuration files.

Each port that is left out goes to standard error, with the reason. If a host cannot be
found, or no port is left, the command prints no setting and fails.`,
		Example:   `  eval "$(ibarpctl env nccl "$SLURM_JOB_NODELIST")"`,
		ValidArgs: []string{"nccl", "ucx"},
		Args:      cobra.MinimumNArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			library, ok := libraries[strings.ToLower(args[0])]
			if !ok {
				return fmt.Errorf("%.40q is not nccl or ucx", args[0])
			}
			return runEnv(c.Context(), a, library, file, args[1:])
		},
	}
	a.addDNSFlags(command)
	addHostFileFlag(command, &file)
	return command
}

func runEnv(ctx context.Context, a *app, library *devicelist.Library, file string, lists []string) error {
	site, err := library.ReadSite(a.Process)
	if err != nil {
		return api.Errorf(api.BadRequest, "%v", err)
	}
	s, err := takeSurvey(ctx, a, file, lists)
	if err != nil {
		return err
	}
	members, err := s.members()
	if err != nil {
		return err
	}

	choice := rails.Choose(s.ours, members, site.WhyExcluded)
	report := envReport{
		Variable: library.Variable,
		Value:    site.Value(choice.Kept),
		LeftOut:  []portReason{},
		Warnings: choice.Warnings,
	}
	for _, omission := range choice.LeftOut {
		report.LeftOut = append(report.LeftOut, portReason{devicelist.PortName(omission.Port), omission.Reason})
	}
	for _, entry := range site.Unmatched(s.ours.IDs()) {
		report.LeftOut = append(report.LeftOut, portReason{entry, "it is not an InfiniBand port that ibarp uses on this host"})
	}
	for _, port := range report.LeftOut {
		a.warn("left out %s: %s", port.Port, port.Reason)
	}
	if len(choice.Kept) == 0 {
		return api.Errorf(api.NotFound, "none of this host's ports is left for these hosts")
	}

	for _, warning := range report.Warnings {
		a.warn("%s", warning)
	}
	if a.json {
		a.out.document(report)
	} else {
		a.out.line("export %s=%s", report.Variable, shellQuoted(report.Value))
	}
	return nil
}

// shellQuoted always quotes, since zsh would expand a word that starts with "=".
func shellQuoted(text string) string {
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// members returns all the hosts of a survey. If one has not answered, it fails with that
// host's error, and names all hosts that have the same error.
func (s *survey) members() ([]rails.Member, error) {
	var members []rails.Member
	var firstErr error
	var failed []string
	for _, h := range s.hosts {
		if h.err == nil {
			members = append(members, rails.Member{Name: h.text, Ports: h.ports})
			continue
		}
		if firstErr == nil {
			firstErr = h.err
		}
		if h.err.Error() == firstErr.Error() {
			failed = append(failed, h.text)
		}
	}
	if firstErr != nil {
		return nil, fmt.Errorf("%s: %w", hostlist.Fold(failed), firstErr)
	}
	return members, nil
}
